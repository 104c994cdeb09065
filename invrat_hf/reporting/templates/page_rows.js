// One row, as each model read it. `found` are the places of the word that is being listed.
// Offsets in a text count code points, as Python's do.

function highlighted(row, spans, found) {
  const letters = Array.from(inputs[row]);
  const marked = gold ? gold[row] : [];
  const edges = [...new Set([0, letters.length, ...[...spans, ...marked, ...found].flatMap(([start, end]) => [start, end])])];
  edges.sort((first, second) => first - second);
  return edges.slice(1).map((end, place) => {
    const covers = (span) => span[0] <= edges[place] && end <= span[1];
    let piece = letters.slice(edges[place], end).join("");
    if (marked.some(covers)) piece = html("span", { class: "gold" }, piece);
    if (found.some(covers)) piece = html("span", { class: "found" }, piece);
    const span = spans.findLast(covers); // a strong word comes after the span that holds it
    if (!span) return piece;
    const title = span[2] === null ? {} : { title: `${span[3] ? "Share" : "Contribution"} ${span[2]}` };
    if (span[3]) piece = html("b", {}, piece);
    return html("mark", { class: span[2] < 0 ? "against" : "", ...title }, piece);
  });
}

function keptText(row, spans) {
  const letters = /[\ud800-\udfff]/.test(inputs[row]) ? Array.from(inputs[row]) : null;
  const cut = ([start, end]) => (letters ? letters.slice(start, end).join("") : inputs[row].slice(start, end));
  return spans.filter((span) => !span[3]).map(cut);
}

const cell = (row, column) => `${features[column]} = ${(beside ?? inputs)[row][column]}`;

function cells(row, kept, found) {
  const items = features.map((_, column) => {
    const styles = [!beside && gold?.[row].some(([at]) => at === column) && "gold", found.flat().includes(column) && "found"];
    const text = html("span", { class: styles.filter(Boolean).join(" ") }, cell(row, column));
    const vote = kept.find(([at]) => at === column)?.[1];
    const signed = typeof vote === "number" && html("b", {}, ` ${vote < 0 ? "" : "+"}${vote.toFixed(2)}`);
    return html("li", {}, vote === undefined ? text : html("mark", { class: vote < 0 ? "against" : "" }, text, signed));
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
    show: (row, spans, found) => html("p", { class: "text", dir: "auto" }, highlighted(row, spans, found)),
    whole: (row) => [inputs[row], ...(beside ? features.map((_, column) => cell(row, column)) : [])],
    kept: keptText,
  },
  table: {
    parts: "Features",
    show: cells,
    whole: (row) => features.map((_, column) => cell(row, column)),
    kept: (row, kept) => kept.map(([column]) => cell(row, column)),
  },
  image: { show: pictures },
}[kind];

function article(row, word) {
  const facts = [`Row ${row + 1}`, labels && `label: ${labels[row]}`, environments?.[row] && `environment: ${environments[row]}`];
  const columns = models.map((model) => {
    const [answer, score, spans, more] = model.answers[row];
    const outcome = labels && (isWrong(model, row) ? html("b", { class: "bad" }, " wrong") : html("span", { class: "good" }, " right"));
    const found = (label) => (word?.model === model && word.label === label ? word.rows[row] : []);
    const ofOne = ([label, sureness, own]) => [html("p", { class: "muted" }, `${label} (${percent(sureness)})`), view.show(row, own, found(label))];
    return html(
      "div",
      {},
      html("p", {}, `${model.name} says `, html("b", {}, answer), score !== null && ` (${percent(score)})`, outcome),
      labelSets && more.length ? more.flatMap(ofOne) : view.show(row, spans, found(answer)),
      beside && cells(row, more, []),
    );
  });
  return html("article", {}, html("p", { class: "muted" }, facts.filter(Boolean).join(" · ")), html("div", { class: "columns" }, columns));
}
