// What stands above the rows: the conclusion, and then the evidence for it.

const SCORES = {
  accuracy: labelSets ? "Rows with every label right" : "Accuracy",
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
const CURVES = {
  predictor_loss: "Training loss",
  gap: "Gap",
  eval_accuracy: "Validation accuracy",
};

const MARKS = new Map([[true, ["good", "OK"]], [false, ["bad", "Warning"]], [null, ["muted", "Inconclusive"]]]);
const NO_LABELS = "These rows have no labels, so it is not scored. Next, read its rationales below, or give labelled rows.";

function table(title, header, rows) {
  if (!rows.length) return [];
  const line = ([first, ...rest]) =>
    html("tr", {}, html("th", { scope: "row" }, first), rest.map((cell) => html("td", {}, cell)));
  const head = html("thead", {}, html("tr", {}, header.map((name) => html("th", { scope: "col" }, name))));
  const grid = html("table", { "aria-label": title }, header.length > 0 && head, html("tbody", {}, rows.map(line)));
  return [html("h3", {}, title), html("div", { class: "scroll" }, grid)];
}

function conclusion() {
  const lines = models.map(({ name, about, verdict: [overall] }) => [
    html("p", { class: "verdict" }, `${name}: `, html("span", { class: MARKS.get(overall?.passed)?.[0] ?? "" }, overall?.summary ?? NO_LABELS)),
    html("p", { class: "muted" }, `${name} is ${about}.`),
  ]);
  return [data.comparison && html("p", { class: "verdict" }, data.comparison), ...lines.flat()];
}

function scores() {
  const recalls = hasSeveral || models[0].classes.length > FEW_CLASSES ? [] : models[0].classes;
  const titles = [...Object.entries(SCORES), ...recalls.map((name) => [`class_${name}_recall`, `Recall of ${name}`])];
  const known = titles.filter(([key]) => models.some((model) => key in model.scores));
  const line = ([key, title]) => [title, ...models.map((model) => (key in model.scores ? percent(model.scores[key]) : ""))];
  return table("Scores", ["", ...models.map((model) => model.name)], known.map(line));
}

// A shortcut's mistakes cancel within an environment, and show in one label of it.
function groups(model) {
  if (!labels || !environments || labelSets) return [];
  const [names, classes] = [distinct(environments), distinct(labels)];
  const cells = new Map(names.map((name) => [name, new Map(classes.map((label) => [label, [0, 0]]))]));
  environments.forEach((name, row) => {
    const counts = cells.get(name)?.get(labels[row]) ?? [];
    counts[0] += !isWrong(model, row);
    counts[1]++;
  });
  const line = (name) =>
    [...cells.get(name)].map(([label, [right, count]]) => {
      const open = () => list({ environment: name, label });
      return count ? button({ class: "plain" }, open, `${percent(right / count)} of ${count}`) : "";
    });
  return table("Accuracy, label by environment", ["Environment", ...classes], names.map((name) => [name, ...line(name)]));
}

function checks(model) {
  const items = model.verdict.slice(1).map(({ passed, summary }) => {
    const [style, word] = MARKS.get(passed);
    return html("li", {}, html("b", { class: style }, `${word}: `), summary);
  });
  return items.length ? [html("h3", {}, "Checks"), html("ul", {}, items)] : [];
}

function byLabel(model) {
  const counted = (name) => ([mistake, test]) => {
    const count = [...inputs.keys()].filter(test(model, name)).length;
    return count && button({ class: "plain" }, () => list({ show: mistakeName(mistake, model, name) }), count);
  };
  const line = (name) => [
    button({ class: "plain" }, () => list({ label: name }), name),
    labelSets.filter((set) => set.includes(name)).length,
    ...["precision", "recall", "f1"].map((measure) => percent(model.scores[`class_${name}_${measure}`] ?? 0)),
    percent(thresholdOf(model, name)),
    ...Object.entries(MISTAKES).map(counted(name)),
  ];
  const header = ["Label", "Rows", "Precision", "Recall", "F1", "Threshold", ...Object.keys(MISTAKES)];
  return table("Each label", header, model.classes.map(line));
}

function confusion(model) {
  if (!labels) return [];
  if (labelSets) return byLabel(model);
  const places = new Map(model.classes.map((name, place) => [name, place]));
  const counts = new Map(distinct(labels).map((name) => [name, model.classes.map(() => 0)]));
  model.answers.forEach(([answer], row) => counts.get(labels[row])[places.get(answer)]++);
  const header = ["Label", ...model.classes.map((name) => `Said ${name}`)];
  return table("Confusion matrix", header, [...counts].map(([name, own]) => [name, ...own]));
}

function weighty(model) {
  const rival = models.find((other) => other !== model);
  const one = (word) => {
    const counts = ` ${Object.keys(word.rows).length}${rival ? ` / ${word.also}` : ""}`;
    return button({}, () => list({ word: word.name }), word.word, html("span", { class: "muted" }, counts));
  };
  const lines = model.words.map((group) => html("div", { class: "words" }, html("b", {}, group.label), group.words.map(one)));
  const key = `The rows with that answer in which it keeps each${rival ? ` / those of them in which ${rival.name} keeps it too` : ""}.`;
  return lines.length ? [html("h3", {}, `${view.parts} with most weight`), html("p", { class: "muted" }, key), ...lines] : [];
}

function plots(model) {
  const pictures = model.plots.map(([alt, src]) => html("img", { alt, src }));
  const key = html("p", { class: "muted" }, "In log-odds, all on one scale. Each step is a range of values.");
  return pictures.length ? [html("h3", {}, "Each column's vote"), key, html("div", { class: "plots" }, pictures)] : [];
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
  sideBySide("What does it decide on?", weighty, plots),
  sideBySide("What was checked?", checks),
  curves(),
]);
