"use strict";

const PAGE_ROWS = 25;
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const SCORES = {
  accuracy: "Accuracy",
  macro_f1: "Macro-F1",
  share_highlighted: "Share highlighted",
  bias_highlighted: "Shortcut highlighted",
  flip_rate: "Answers that flip with the shortcut",
  tpr: "True positive rate",
  fdr: "False discovery rate",
  random_fdr: "False discovery rate of a random selection",
  agreement: "Agreement with the explained classifier",
  random_agreement: "Agreement of a random selection",
  token_f1: "Token F1 against people",
  random_token_f1: "Token F1 of a random selection",
};
const CURVES = {
  predictor_loss: "Training loss",
  gap: "Gap",
  eval_accuracy: "Validation accuracy",
};

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { kind, inputs, columns: features, labels, environments, gold, models } = data;
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const distinct = (values) => [...new Set(values)].filter((value) => value !== null).sort();
const printable = (text) => text.replace(CONTROLS, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

// The only way in which anything reaches the page: a string child becomes text, never markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child || child === 0) element.append(child instanceof Node ? child : printable(String(child)));
  }
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The summary

function table(title, header, rows) {
  if (!rows.length) return [];
  const line = ([first, ...rest]) =>
    html("tr", {}, html("th", { scope: "row" }, first), rest.map((cell) => html("td", {}, cell)));
  const head = html("thead", {}, html("tr", {}, header.map((name) => html("th", { scope: "col" }, name))));
  const grid = html("table", { "aria-label": title }, header.length > 0 && head, html("tbody", {}, rows.map(line)));
  return [html("h3", {}, title), html("div", { class: "scroll" }, grid)];
}

function verdict(model) {
  const marks = new Map([[true, ["good", "OK"]], [false, ["bad", "Warning"]], [null, ["muted", "Not checked"]]]);
  const items = model.verdict.map(({ passed, summary }) => {
    const [style, word] = marks.get(passed);
    return html("li", {}, html("b", { class: style }, `${word}: `), summary);
  });
  return items.length ? [html("h3", {}, "Verdict"), html("ul", {}, items)] : [];
}

function scores(model) {
  const overall = Object.entries(SCORES).filter(([key]) => key in model.scores);
  const names = labels && environments ? distinct(environments) : [];
  const own = (name) => ["accuracy", "macro_f1"].map((key) => percent(model.scores[`env_${name}_${key}`]));
  return [
    ...table("Scores", [], overall.map(([key, title]) => [title, percent(model.scores[key])])),
    ...table("By environment", ["Environment", "Accuracy", "Macro-F1"], names.map((name) => [name, ...own(name)])),
  ];
}

function confusion(model) {
  if (!labels) return [];
  const places = new Map(model.classes.map((name, place) => [name, place]));
  const counts = new Map(distinct(labels).map((name) => [name, model.classes.map(() => 0)]));
  model.answers.forEach(([answer], row) => counts.get(labels[row])[places.get(answer)]++);
  const header = ["Label", ...model.classes.map((name) => `Said ${name}`)];
  return table("Confusion matrix", header, [...counts].map(([name, own]) => [name, ...own]));
}

function curve([name, points]) {
  const values = points.map(([, value]) => value);
  const [low, high, last] = [Math.min(...values), Math.max(...values), points.at(-1)[0]];
  const places = points.map(([step, value]) => [50 + (195 * step) / (last || 1), 85 - (73 * (value - low)) / (high - low || 1)]);
  const short = (value) => String(Number(value.toPrecision(2)));
  const picture = svg(
    "svg",
    { viewBox: "0 0 256 110", role: "img", "aria-label": `${CURVES[name]}: ${short(values[0])} to ${short(values.at(-1))}` },
    svg("polyline", { points: places.join(" ") }),
    svg("circle", { cx: places.at(-1)[0], cy: places.at(-1)[1], r: 3 }),
    high > low && svg("text", { x: 4, y: 16 }, short(high)),
    svg("text", { x: 4, y: 89 }, short(low)),
    svg("text", { x: 250, y: 104, "text-anchor": "end" }, `step ${last}`),
  );
  return html("figure", {}, html("figcaption", { class: "muted" }, CURVES[name]), picture);
}

function curves(model) {
  const figures = Object.entries(model.curves).map(curve);
  return figures.length ? [html("h3", {}, "Training"), html("div", { class: "curves" }, figures)] : [];
}

function words(model) {
  const rival = models.find((other) => other !== model);
  const buttons = model.words.map(([word, own, other]) => {
    const button = html("button", { type: "button" }, word, html("span", { class: "muted" }, ` ${own} / ${other}`));
    button.addEventListener("click", () => {
      byId("search").value = word;
      byId("inside").checked = true;
      filter();
      byId("search").focus();
    });
    return button;
  });
  if (!buttons.length) return [];
  const key = `Rows in which it keeps each / ${rival ? `in which ${rival.name} does` : "that have it"}`;
  return [
    html("h3", {}, `${view.parts} that it relies on${rival ? ` and ${rival.name} dropped` : ""}`),
    html("p", { class: "muted" }, key),
    html("div", { class: "words" }, buttons),
  ];
}

// The rows. Offsets in a text count code points, as Python's do.

function highlighted(row, spans) {
  const letters = Array.from(inputs[row]);
  const marked = gold ? gold[row] : [];
  const edges = [...new Set([0, letters.length, ...[...spans, ...marked].flatMap(([start, end]) => [start, end])])];
  edges.sort((first, second) => first - second);
  return edges.slice(1).map((end, place) => {
    const covers = (span) => span[0] <= edges[place] && end <= span[1];
    let piece = letters.slice(edges[place], end).join("");
    if (marked.some(covers)) piece = html("span", { class: "gold" }, piece);
    const span = spans.find(covers);
    if (!span) return piece;
    const title = span[2] === null ? {} : { title: `Contribution ${span[2]}` };
    return html("mark", { class: span[2] < 0 ? "against" : "", ...title }, piece);
  });
}

function keptText(row, spans) {
  const letters = /[\ud800-\udfff]/.test(inputs[row]) ? Array.from(inputs[row]) : null;
  return spans.map(([start, end]) => (letters ? letters.slice(start, end).join("") : inputs[row].slice(start, end)));
}

const cell = (row, column) => `${features[column]} = ${inputs[row][column]}`;

function cells(row, kept) {
  const items = features.map((_, column) => {
    const text = html("span", { class: gold?.[row].includes(column) ? "gold" : "" }, cell(row, column));
    return html("li", {}, kept.includes(column) ? html("mark", {}, text) : text);
  });
  return html("ul", { class: "cells" }, items);
}

function picture(row, mask, style, description) {
  const over = mask && html("span", { class: style });
  if (over) over.style.maskImage = `url(${mask})`;
  return html("span", { class: "picture" }, html("img", { src: inputs[row], alt: description }), over);
}

function pictures(row, mask) {
  const truth = gold && picture(row, gold[row], "true", "The part marked in the file");
  return html("p", {}, picture(row, null, "", "The image"), picture(row, mask, "kept", "The rationale"), truth);
}

// For each kind of input: how a row is drawn, and what of it can be searched.
const view = {
  text: {
    parts: "Words",
    show: (row, spans) => html("p", { class: "text", dir: "auto" }, highlighted(row, spans)),
    whole: (row) => [inputs[row]],
    kept: keptText,
  },
  table: {
    parts: "Features",
    show: cells,
    whole: (row) => features.map((_, column) => cell(row, column)),
    kept: (row, kept) => kept.map((column) => cell(row, column)),
  },
  image: { show: pictures },
}[kind];

const isWrong = (model, row) => model.answers[row][0] !== labels[row];

function article(row) {
  const facts = [`Row ${row + 1}`, labels && `label: ${labels[row]}`, environments?.[row] && `environment: ${environments[row]}`];
  const columns = models.map((model) => {
    const [answer, score, spans] = model.answers[row];
    const outcome = labels && (isWrong(model, row) ? html("b", { class: "bad" }, " wrong") : html("span", { class: "good" }, " right"));
    return html(
      "div",
      {},
      html("p", {}, `${model.name} says `, html("b", {}, answer), ` (${percent(score)})`, outcome),
      view.show(row, spans),
    );
  });
  return html("article", {}, html("p", { class: "muted" }, facts.filter(Boolean).join(" · ")), html("div", { class: "columns" }, columns));
}

// Filters. Each menu is a list of [name, test of a row].

const all = ["All", () => true];
const equalTo = (values) => distinct(values).map((name) => [name, (row) => values[row] === name]);
const menus = {
  label: [all, ...equalTo(labels ?? models[0].answers.map(([answer]) => answer))],
  environment: [all, ...equalTo(environments ?? [])],
  show: [all, ...(labels ? models.map((model) => [`Mistakes of ${model.name}`, (row) => isWrong(model, row)]) : [])],
};
if (models.length > 1) menus.show.push(["Disagreements", (row) => models[0].answers[row][0] !== models[1].answers[row][0]]);

const searchable = { whole: [], inside: [] }; // filled as rows are first searched
function haystack(row, inside) {
  const pieces = () => (inside ? models.flatMap((model) => view.kept(row, model.answers[row][2])) : view.whole(row));
  return (searchable[inside ? "inside" : "whole"][row] ??= pieces().join("\n").toLowerCase());
}

let shown = [];
let first = 0;

function filter() {
  const [query, inside] = [byId("search").value.toLowerCase(), byId("inside").checked];
  const tests = Object.entries(menus).map(([id, menu]) => menu[byId(id).selectedIndex][1]);
  if (query) tests.push((row) => haystack(row, inside).includes(query));
  shown = [...inputs.keys()].filter((row) => tests.every((test) => test(row)));
  first = 0;
  draw();
}

function draw() {
  const end = Math.min(first + PAGE_ROWS, shown.length);
  byId("rows").replaceChildren(...shown.slice(first, end).map(article));
  byId("status").textContent = shown.length ? `${first + 1} to ${end} of ${shown.length}` : "No row matches";
  byId("previous").setAttribute("aria-disabled", first === 0); // `disabled` would take the keyboard's focus away
  byId("next").setAttribute("aria-disabled", end === shown.length);
}

function turn(pages) {
  const wanted = first + pages * PAGE_ROWS;
  if (wanted < 0 || wanted >= shown.length) return;
  first = wanted;
  draw();
  byId("texts").scrollIntoView();
}

document.title = byId("title").textContent = printable(data.title);
byId("gold-key").hidden = !gold;
byId("against-key").hidden = kind !== "text";
if (kind !== "text") byId("kept-key").textContent = "kept";
for (const id of ["search", "inside"]) byId(id).parentElement.hidden = !view.whole;
for (const model of models) {
  const parts = [scores, verdict, confusion, words, curves].flatMap((part) => part(model));
  byId("summary").append(html("div", {}, html("h2", {}, model.name), parts));
}
for (const [id, menu] of Object.entries(menus)) {
  byId(id).append(...menu.map(([name]) => html("option", {}, name)));
  byId(id).parentElement.hidden = menu.length === 1;
}
byId("filters").addEventListener("input", filter);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
const keys = { "/": () => byId("search").focus(), n: () => turn(1), p: () => turn(-1) };
byId("next").addEventListener("click", keys.n);
byId("previous").addEventListener("click", keys.p);
document.addEventListener("keydown", (event) => {
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("#search, select")) return;
  event.preventDefault();
  keys[event.key]();
});
filter();
