// What stands above the rows: the conclusion, and then the evidence for it.

const SCORES = {
  accuracy: hasSeveral ? "Rows with every label right" : "Accuracy",
  balanced_accuracy: "Balanced accuracy",
  worst_group_accuracy: "Worst label in an environment",
  auc: "AUC",
  macro_f1: "Macro-F1",
  micro_f1: "Micro-F1",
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
const FEW_CLASSES = 5; // whose recall is among the scores
const MATRIX_CLASSES = 8; // with more, a confusion matrix is too wide to read
const CURVES = {
  predictor_loss: "Training loss",
  gap: "Gap",
  eval_accuracy: "Validation accuracy",
};

const MARKS = new Map([[true, ["good", "OK"]], [false, ["bad", "Warning"]], [null, ["muted", "Inconclusive"]]]);
const NO_LABELS = "These rows have no labels, so it is not scored. Next, read its rationales below, or give labelled rows.";

function table(title, header, rows) {
  if (!rows.length) return [];
  const name = (scope, content) => html("th", { scope }, html("div", {}, content));
  const line = ([first, ...rest]) => html("tr", {}, name("row", first), rest.map((cell) => html("td", {}, cell)));
  const head = html("thead", {}, html("tr", {}, header.map((title) => name("col", title))));
  const grid = html("table", { class: "named", "aria-label": title }, head, html("tbody", {}, rows.map(line)));
  return [html("h3", {}, title), html("div", { class: "scroll" }, grid)];
}

const opening = (wanted, text) => button({ class: "plain" }, () => list(wanted), text);
const openingCount = (wanted, count) => (count > 0 ? opening(wanted, count) : 0);
const withCode = (text) => text.split(/`([^`]+)`/).map((piece, place) => (place % 2 ? html("code", {}, piece) : piece));
const labelledClasses = (model) => model.classes.filter((name) => labels.includes(name));
const accuracyOn = (model, rows) => percent(rows.filter((row) => !isWrong(model, row)).length / rows.length);

function unfamiliarRows(model) {
  const [known, unknown] = [true, false].map((wanted) => allRows.filter((row) => model.familiar[row] === wanted));
  if (!unknown.length) return null;
  const found = opening({ familiar: unfamiliarName(model) }, `${counted(unknown.length)} of ${counted(allRows.length)} rows`);
  const scored = labels && known.length > 0 && ` It gets ${accuracyOn(model, unknown)} of those right, and ${accuracyOn(model, known)} of the familiar ones.`;
  return html("p", {}, "Unlike its training rows: ", found, ".", scored);
}

function conclusion() {
  const lines = models.map((model) => {
    const [overall] = model.verdict;
    const advice = html("span", { class: MARKS.get(overall?.passed)?.[0] ?? "" }, withCode(overall?.summary ?? NO_LABELS));
    return [html("p", { class: "verdict" }, `${model.name}: `, advice), muted(`${model.name} is ${model.about}.`), unfamiliarRows(model)];
  });
  return [data.comparison && html("p", { class: "verdict" }, data.comparison), lines];
}

function scores() {
  const recalls = hasSeveral || models[0].classes.length > FEW_CLASSES ? [] : models[0].classes;
  const titles = [...Object.entries(SCORES), ...recalls.map((name) => [`class_${name}_recall`, `Recall of ${name}`])];
  const known = titles.filter(([key]) => models.some((model) => key in model.scores));
  const line = ([key, title]) => [title, ...models.map((model) => (key in model.scores ? percent(model.scores[key]) : ""))];
  return table("Scores", ["", ...models.map((model) => model.name)], known.map(line));
}

// The rows under each of their keys.
function grouped(rows, keysOf) {
  const groups = new Map();
  for (const row of rows) {
    for (const key of keysOf(row)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(row);
    }
  }
  return groups;
}

// A shortcut's mistakes cancel within an environment, and show in one label of it.
function groups(model) {
  if (!labels || !environments || hasSeveral) return [];
  const classes = labelledClasses(model);
  const byEnvironment = grouped(allRows, (row) => [environments[row]]);
  const line = (environment) => {
    const byLabel = grouped(byEnvironment.get(environment), labelsOf);
    const cell = (label, rows) => rows && opening({ environment, label }, `${accuracyOn(model, rows)} of ${rows.length}`);
    return [environment, ...classes.map((label) => cell(label, byLabel.get(label)))];
  };
  return table("Accuracy, label by environment", ["Environment", ...classes], distinct(environments).map(line));
}

function checks(model) {
  const items = model.verdict.slice(1).map(({ passed, summary }) => {
    const [style, word] = MARKS.get(passed);
    return html("li", {}, html("b", { class: style }, `${word}: `), withCode(summary));
  });
  return items.length ? [html("h3", {}, "Checks"), html("ul", {}, items)] : [];
}

// What the rows of a class are most often taken for.
function commonestMistake(model, label, missed) {
  const [name, rows] = [...grouped(missed, (row) => givenTo(model, row))].sort(([, one], [, other]) => other.length - one.length)[0] ?? [];
  return rows && html("span", { class: "taken-for" }, opening({ label, answer: answerName(model, name) }, `${name} (${rows.length})`));
}

function byLabel(model) {
  const [holders, receivers] = [grouped(allRows, labelsOf), grouped(allRows, (row) => givenTo(model, row))];
  const line = (name) => {
    const count = holders.get(name)?.length ?? 0;
    const given = receivers.get(name)?.length ?? 0;
    const missed = holders.get(name)?.filter((row) => !isGiven(model, row, name)) ?? [];
    const right = count - missed.length;
    return [
      count > 0 ? opening({ label: name }, name) : name,
      count,
      given > 0 && percent(right / given),
      count > 0 && percent(right / count),
      count + given > 0 && percent((2 * right) / (count + given)),
      openingCount({ show: mistakeName("Missed", model, name) }, missed.length),
      openingCount({ show: mistakeName("Wrongly given", model, name) }, given - right),
      hasSeveral ? percent(thresholdOf(model, name)) : commonestMistake(model, name, missed),
    ];
  };
  const header = ["Label", "Rows", "Precision", "Recall", "F1", ...Object.keys(MISTAKES), hasSeveral ? "Threshold" : "Most often taken for"];
  return table("Each label", header, model.classes.map(line));
}

function confusion(model) {
  if (!labels) return [];
  if (hasSeveral || model.classes.length > MATRIX_CLASSES) return byLabel(model);
  const holders = grouped(allRows, labelsOf);
  const line = (label) => {
    const count = (name) => holders.get(label).filter((row) => model.said[row] === name).length;
    return [label, ...model.classes.map((name) => openingCount({ label, answer: answerName(model, name) }, count(name)))];
  };
  const header = ["Label", ...model.classes.map((name) => `Said ${name}`)];
  return table("Confusion matrix", header, labelledClasses(model).map(line));
}

function weighty(model) {
  if (!model.words.length) return [];
  const rival = models.find((other) => other !== model);
  const one = (word) => {
    const counts = ` ${Object.keys(word.rows).length}${rival ? ` / ${word.also}` : ""}`;
    return button({ class: word.isClear ? "" : "doubtful" }, () => list({ word: word.name }), isolated(word.word), html("span", { class: "muted" }, counts));
  };
  const remark = (group) => {
    if (!group) return "never the answer";
    return group.words.length ? "" : "none stands out";
  };
  const lines = model.classes.map((name) => {
    const group = model.words.find(({ label }) => label === name);
    return html("div", { class: "words" }, html("b", {}, name), group?.words.map(one), html("span", { class: "muted" }, remark(group)));
  });
  const key = `Each number counts the rows with that answer in which it was kept${rival ? `, and then those of them in which ${rival.name} keeps it too` : ""}.`;
  const hasDoubts = model.words.some((group) => group.words.some((word) => !word.isClear));
  return [html("h3", {}, `${view.parts} with most weight`), muted(key, hasDoubts && " One in a dashed box could be chance."), lines];
}

function plots(model) {
  if (!model.plots) return [];
  const pictures = model.plots.map(([alt, src]) => html("img", { alt, src }));
  return [html("h3", {}, "Each column's vote"), muted(model.caption), html("div", { class: "plots" }, pictures)];
}

// The models share one scale, and each has a dot at the step that was kept.
function curve([name, title]) {
  const drawn = models.filter((model) => model.curves[name]);
  if (!drawn.length) return null;
  const points = drawn.flatMap((model) => model.curves[name]);
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const last = Math.max(...points.map(([step]) => step), ...drawn.map((model) => model.keptStep ?? 0));
  const place = ([step, value]) => [50 + (195 * step) / (last || 1), 85 - (73 * (value - low)) / (high - low || 1)];
  const short = (value) => String(Number(value.toPrecision(2)));
  const line = (model) => {
    const own = model.curves[name];
    const step = model.keptStep ?? own.at(-1)[0];
    const [cx, cy] = place([step, (own.findLast(([at]) => at <= step) ?? own[0])[1]]);
    const label = `${title} of ${model.name}: ${short(own[0][1])} to ${short(own.at(-1)[1])}, kept at step ${step}`;
    const attributes = { class: `model-${models.indexOf(model)}`, role: "img", "aria-label": label };
    return svg("g", attributes, svg("polyline", { points: own.map(place).join(" ") }), svg("circle", { cx, cy, r: 4 }));
  };
  const picture = svg(
    "svg",
    { viewBox: "0 0 256 110" },
    drawn.map(line),
    high > low && svg("text", { x: 4, y: 16 }, short(high)),
    svg("text", { x: 4, y: 89 }, short(low)),
    svg("text", { x: 250, y: 104, "text-anchor": "end" }, `step ${last}`),
  );
  return html("figure", {}, html("figcaption", { class: "muted" }, title), picture);
}

function curves() {
  const figures = Object.entries(CURVES).map(curve).filter(Boolean);
  const key = models.map((model, place) => html("b", { class: `model-${place}` }, `${model.name} `));
  const note = html("p", { class: "muted" }, key, "A dot marks the step that was kept.");
  return figures.length ? [html("h2", {}, "How did training go?"), note, html("div", { class: "curves" }, figures)] : [];
}

function sideBySide(title, ...parts) {
  const columns = models.map((model) => parts.flatMap((part) => part(model)));
  if (!columns.flat().length) return [];
  const named = columns.map((column, place) => html("div", {}, models.length > 1 && html("p", { class: `name model-${place}` }, models[place].name), column));
  return [html("h2", {}, title), html("div", { class: "columns" }, named)];
}

document.title = byId("title").textContent = printable(data.title);
fill(byId("conclusion"), {}, [conclusion(), scores()]);
fill(byId("summary"), {}, [
  sideBySide("Where does it fail?", groups, confusion),
  sideBySide("What was checked?", checks),
  sideBySide("What does it decide on?", weighty, plots),
  curves(),
]);
