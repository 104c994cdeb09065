// One row, as each model read it. `found` are the places of the word that is being listed.
// Offsets count code points, as Python's do, in the row's texts joined.

const MOST_DIGITS = 6; // of a percentage that must be told from its threshold
const LONGEST_FACT = 200; // letters of a cell in a row's heading
const EMPTY = "(empty)";
const naming = namingColumns();

const shownCell = (row, column) => (cells[column][row].trim() ? cells[column][row] : EMPTY);
const equation = (row, column) => `${file.names[column]} = ${shownCell(row, column)}`;
const shownEquation = (row, column) => [isolated(file.names[column]), " = ", isolated(shownCell(row, column))];
const marked = (vote, attributes, ...children) => html("mark", { class: vote < 0 ? "against" : "", ...attributes }, children);
const spansOf = (marks) => marks.filter(([, , , isWord]) => !isWord);

// A row's texts, in the order of the file's columns.
function textsOf(row) {
  const texts = file.texts.map((column, place) => {
    return { column, letters: Array.from(cells[column][row]), start: data.starts[row]?.[place] ?? 0 };
  });
  return texts.sort((one, other) => one.column - other.column);
}

function highlighted({ letters, start }, { marks, sign }, golden, found) {
  const bounds = [...marks, ...golden, ...found].flatMap((span) => [span[0] - start, span[1] - start]);
  const edges = [...new Set([0, letters.length, ...bounds.filter((edge) => 0 < edge && edge < letters.length)])];
  edges.sort((first, second) => first - second);
  return edges.slice(1).map((end, place) => {
    const covers = (span) => span[0] <= start + edges[place] && start + end <= span[1];
    let piece = letters.slice(edges[place], end).join("");
    if (golden.some(covers)) piece = html("span", { class: "gold" }, piece);
    if (found.some(covers)) piece = html("span", { class: "found" }, piece);
    const mark = marks.findLast(covers); // a strong word comes after the span that holds it
    if (!mark) return piece;
    const [, , vote, isWord] = mark;
    if (vote === null) return marked(0, {}, piece);
    const title = `${isWord ? "Share" : "Contribution"} ${signed(sign * vote)}`;
    return marked(sign * vote, { title }, isWord ? html("b", {}, piece) : piece);
  });
}

function texts(row, reason, found) {
  const hasNames = file.texts.length + file.questions.length > 1;
  return textsOf(row).map((text) => [
    hasNames && html("p", { class: "muted text-name" }, isolated(file.names[text.column])),
    html("p", { class: "text", dir: "auto" }, highlighted(text, reason, gold?.[row] ?? [], found)),
  ]);
}

function keptTexts(row, marks) {
  return textsOf(row).flatMap(({ column, letters, start }) => {
    const own = spansOf(marks).filter((span) => start <= span[0] && span[0] < start + letters.length);
    const name = file.texts.length > 1 ? `${file.names[column]}: ` : "";
    return own.map((span) => name + letters.slice(span[0] - start, span[1] - start).join(""));
  });
}

// A feature's cell, with what the file and the listed word say of it.
function feature(row, place, found) {
  const isAmong = (parts) => kind === "table" && parts.some(([at]) => at === place);
  const styles = [isAmong(gold?.[row] ?? []) && "gold", isAmong(found) && "found"];
  return html("span", { class: styles.filter(Boolean).join(" ") }, shownEquation(row, file.features[place]));
}

// The columns of a model whose choices have no votes.
function keptFeatures(row, { votes }, found) {
  const items = file.features.map((_, place) => {
    const text = feature(row, place, found);
    return html("li", {}, votes.some(([at]) => at === place) ? marked(0, {}, text) : text);
  });
  return html("ul", { class: "cells" }, items);
}

const highlightsVote = (marks) => spansOf(marks).reduce((sum, [, , vote]) => sum + vote, 0);
const hasRivals = (model) => !hasSeveral && model.classes.length > 2;
const summed = ({ base, marks, votes }) => votes.reduce((sum, [, vote]) => sum + vote, base + highlightsVote(marks));

// Among three or more classes the votes add up to a lead over the mean of the others, which is more than the log-odds.
const total = (model, reason) => (hasRivals(model) ? reason.logOdds : summed(reason));
const rivalsVote = (reason) => reason.logOdds - summed(reason);

function tally(model, row, reason, found) {
  const { name, base, marks, votes, sign } = reason;
  const line = (title, vote) => html("tr", {}, html("th", { scope: "row" }, title), html("td", {}, signed(sign * vote)));
  const kept = votes.map(([place]) => place);
  const lines = votes.map(([place, vote]) => {
    const pairs = model.pairs.filter((pair) => pair.includes(place) && pair.every((at) => kept.includes(at)));
    const partners = pairs.flat().filter((at) => at !== place).map((at) => file.names[file.features[at]]);
    const note = partners.length > 0 && html("span", { class: "muted" }, ` with ${partners.join(", ")}`);
    return line([marked(sign * vote, {}, feature(row, place, found)), note], vote);
  });
  return html(
    "table",
    { class: "tally" },
    line("Base", base),
    kind === "text" && line("The highlighted text", highlightsVote(marks)),
    lines,
    hasRivals(model) && line("Rival classes", rivalsVote(reason)),
    line(html("b", {}, "Total, in log-odds of ", isolated(model.plus ?? name)), total(model, reason)),
  );
}

// A text's tally, in one line.
function shortTally(model, reason) {
  if (reason.base === null) return null;
  const terms = [`Base ${signed(reason.base)}`, `highlights ${signed(highlightsVote(reason.marks))}`];
  if (hasRivals(model)) terms.push(`rival classes ${signed(rivalsVote(reason))}`);
  return html("p", { class: "muted sum" }, `${terms.join(", ")}: log-odds ${signed(total(model, reason))}`);
}

function picture(row, mask, style, description) {
  const over = mask && html("span", { class: style });
  if (over) over.style.maskImage = `url(${mask})`;
  return html("span", { class: "picture" }, html("img", { src: data.pictures[row], alt: description }), over);
}

const keptCells = (row, votes) => votes.map(([place]) => equation(row, file.features[place]));

// For each kind of input: what its parts are called, how a reason is drawn, and how its parts are spelled.
const view = {
  text: {
    parts: "Words",
    show: (model, row, reason, found) => [texts(row, reason, found), model.plots ? tally(model, row, reason, found) : shortTally(model, reason)],
    kept: (row, { marks, votes }) => [...keptTexts(row, marks), ...keptCells(row, votes)],
  },
  table: {
    parts: "Columns",
    show: (model, row, reason, found) => (model.plots ? tally(model, row, reason, found) : keptFeatures(row, reason, found)),
    kept: (row, { votes }) => keptCells(row, votes),
  },
  image: {
    show: (model, row, { marks }) => {
      const truth = gold && picture(row, gold[row], "true", "The part marked in the file");
      return html("p", {}, picture(row, null, "", "The image"), picture(row, marks, "kept", "The rationale"), truth);
    },
  },
}[kind];

// Both figures get as many digits as tell them apart.
function besideThreshold(own, threshold, isOver) {
  let digits = 1;
  while (digits < MOST_DIGITS && percent(own, digits) === percent(threshold, digits)) digits++;
  return `${percent(own, digits)}, ${isOver ? "over" : "under"} its threshold of ${percent(threshold, digits)}`;
}

function labelFigures(model, row, name, logOdds) {
  return [isolated(name), ` (${besideThreshold(probability(logOdds), thresholdOf(model, name), isGiven(model, row, name))})`];
}

function severalLabels(model, row, found) {
  const reasons = reasonsOf(model, row);
  const blocks = reasons.map((reason) => {
    const mistake = labels && Object.keys(MISTAKES).find((name) => MISTAKES[name](model, reason.name)(row));
    const outcome = labels && (mistake ? html("b", { class: "bad" }, `${mistake}: `) : html("span", { class: "good" }, "Right: "));
    const heading = html("p", { class: "label" }, outcome, labelFigures(model, row, reason.name, reason.logOdds));
    return [heading, view.show(model, row, reason, found(reason.name))];
  });
  if (!reasons.length) blocks.push(texts(row, { marks: [] }, []));
  const [label, logOdds] = model.nearest[row];
  if (!reasons.some(({ name }) => name === model.classes[label])) {
    blocks.push(muted("Nearest miss: ", labelFigures(model, row, model.classes[label], logOdds)));
  }
  return blocks;
}

// How likely the one class is; and how it, or another, stands to a threshold.
function classFigures(model, row) {
  const [{ name, logOdds }] = reasonsOf(model, row);
  const figures = [percent(probability(logOdds))];
  const shifted = model.classes[model.shifted];
  if (shifted !== undefined) {
    const standing = besideThreshold(...model.shifts[row].map(probability), name === shifted);
    if (name === shifted) return ` (${standing})`;
    figures.push("; ", isolated(shifted), ` has ${standing}`);
  }
  const [second, itsLogOdds] = model.nearest[row];
  if (hasRivals(model) && second !== model.shifted) {
    figures.push("; next is ", isolated(model.classes[second]), `, ${percent(probability(itsLogOdds))}`);
  }
  return [" (", figures, ")"];
}

function answerOf(model, row, word) {
  const found = (label) => (word?.model === model && word.label === label ? word.rows[row] : []);
  const outcome = labels && (isWrong(model, row) ? html("b", { class: "bad" }, " wrong") : html("span", { class: "good" }, " right"));
  const warning = model.familiar[row] === false && html("span", { class: "unfamiliar" }, " · unfamiliar");
  const figures = !hasSeveral && classFigures(model, row);
  const said = html("p", { class: "said" }, isolated(model.name), " says ", html("b", {}, isolated(model.said[row])), figures, outcome, warning);
  if (hasSeveral) return html("div", {}, said, severalLabels(model, row, found));
  return html("div", {}, said, view.show(model, row, reasonsOf(model, row)[0], found(model.said[row])));
}

// `filtered` is the column by whose value the rows are being listed.
function heading(row, filtered) {
  const number = file.numbers[row];
  const link = html("a", { href: `#row=${number}` }, `${file.numbering} ${number}`);
  link.addEventListener("click", (event) => {
    event.preventDefault();
    list({ row: number });
  });
  const columns = new Set([...naming, ...file.environments, filtered].filter((column) => column !== undefined));
  const facts = [...columns].map((column) => [file.names[column], shownCell(row, column)]);
  if (labels) facts.push([file.labels.length === 1 ? file.names[file.labels[0]] : "labels", labels[row]]);
  const shortened = (cell) => (cell.length > LONGEST_FACT ? `${cell.slice(0, LONGEST_FACT)}…` : cell);
  return muted(link, facts.map(([name, cell]) => [" · ", isolated(name), ": ", isolated(shortened(cell))]));
}

// It is filled when it is first opened, since a file may have thousands of columns.
function writtenCells(row) {
  const details = html("details", {}, html("summary", { class: "muted" }, "All of its columns"));
  const line = (column) => html("tr", {}, html("th", { scope: "row" }, file.names[column]), html("td", { dir: "auto" }, cells[column][row]));
  details.addEventListener("click", () => details.append(html("table", { class: "written" }, allColumns.map(line))), { once: true });
  return details;
}

function article(row, word, filtered) {
  const questions = file.questions.map((column) => {
    return html("div", { class: "question" }, html("span", { class: "muted" }, `${file.names[column]}: `), isolated(shownCell(row, column)));
  });
  const answers = html("div", { class: "columns" }, models.map((model) => answerOf(model, row, word)));
  return html("article", {}, heading(row, filtered), questions, answers, writtenCells(row));
}

// What the colours of a model's rows mean.
function coloursOf(model) {
  if (model.plus !== null) return [`+ speaks for ${model.plus}`, `- speaks for ${model.classes[0]}`];
  const hasVotes = model.plots || (kind === "text" && model.reasons.flat().some(([, , , marks]) => typeof marks[0]?.[2] === "number"));
  if (!hasVotes) return ["kept"];
  return [`spoke for the ${hasSeveral ? "label" : "answer"}`, "spoke against it"];
}

function keys() {
  const each = models.map(coloursOf);
  const differ = each.some(([first]) => first !== each[0][0]);
  return (differ ? each : [each[0]]).map(([plus, minus], place) => {
    const marks = [marked(1, {}, plus), " ", minus && marked(-1, {}, minus), " "];
    return html("p", {}, differ && `${models[place].name}: `, marks, gold && html("span", { class: "gold" }, "marked in the file"));
  });
}
