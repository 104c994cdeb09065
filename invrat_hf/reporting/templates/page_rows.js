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
    const amount = typeof vote === "number" && html("b", {}, ` ${signed(vote)}`);
    return html("li", {}, vote === undefined ? text : html("mark", { class: vote < 0 ? "against" : "" }, text, amount));
  });
  return html("ul", { class: "cells" }, items);
}

// Of two classes a plus is always for the second, as in the plots. Of more, it is for the row's answer.
const favoured = (model, answer) => (model.classes.length === 2 ? model.classes[1] : answer);

function tally(model, row, found) {
  const [answer, , kept, base] = model.answers[row];
  const sign = favoured(model, answer) === answer ? 1 : -1;
  const votes = kept.map(([column, vote]) => [column, sign * vote]).sort(([, one], [, other]) => Math.abs(other) - Math.abs(one));
  const total = votes.reduce((sum, [, vote]) => sum + vote, sign * base);
  const line = (name, vote) => html("tr", {}, html("th", { scope: "row" }, name), html("td", {}, signed(vote)));
  const ofColumn = ([column, vote]) => {
    const text = html("span", { class: found.flat().includes(column) ? "found" : "" }, cell(row, column));
    return line(html("mark", { class: vote < 0 ? "against" : "" }, text), vote);
  };
  const last = line(html("b", {}, `Total, in log-odds of ${favoured(model, answer)}`), total);
  const others = html("details", {}, html("summary", {}, "All of its columns"), cells(row, [], []));
  return [html("table", { class: "tally" }, line("Base, before any column", sign * base), votes.map(ofColumn), last), others];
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

function ofOneLabel(model, row, [label, sureness, own, given], found) {
  const figures = `${percent(sureness)}, ${given ? "over" : "under"} its threshold of ${percent(thresholdOf(model, label))}`;
  return [html("p", { class: given ? "muted" : "muted bad" }, `${given ? "" : "Missed: "}${label} (${figures})`), view.show(row, own, found)];
}

function reasons(model, row, found) {
  const [answer, , spans, more] = model.answers[row];
  if (hasSeveral && more.length) return more.flatMap((one) => ofOneLabel(model, row, one, found(one[0])));
  if (kind === "table" && typeof more === "number") return tally(model, row, found(answer));
  return [view.show(row, spans, found(answer)), beside && cells(row, more, [])];
}

function article(row, word) {
  const facts = [ids && `${idColumn}: ${ids[row]}`, labels && `label: ${labels[row]}`, environments?.[row] && `environment: ${environments[row]}`];
  const columns = models.map((model) => {
    const [answer, score] = model.answers[row];
    const outcome = labels && (isWrong(model, row) ? html("b", { class: "bad" }, " wrong") : html("span", { class: "good" }, " right"));
    const found = (label) => (word?.model === model && word.label === label ? word.rows[row] : []);
    const said = html("p", {}, `${model.name} says `, html("b", {}, answer), score !== null && ` (${percent(score)})`, outcome);
    return html("div", {}, said, reasons(model, row, found));
  });
  const link = html("a", { href: `#row=${row + 1}` }, `Row ${row + 1}`);
  link.addEventListener("click", (event) => {
    event.preventDefault();
    list({ row: row + 1 });
  });
  const heading = html("p", { class: "muted" }, link, facts.filter(Boolean).map((fact) => ` · ${fact}`));
  return html("article", {}, heading, html("div", { class: "columns" }, columns));
}
