// Rows as CSV: each one's line, its own columns as the file has them, and then what each model said.

const FORMULA = /^[\t\r]|^\s*[=+\-@＝＋－＠]/;
const AMOUNT = /^[+-][$€£¥]?([\d.,][\d.,' \u00a0\u202f]*(e[+-]?\d+)? ?[%€]?)?$/i; // or a sign alone; neither can run

const savedProbability = (logOdds) => Number(probability(logOdds).toFixed(4));

// Each field is [name, a value of each row].
function classFields(model) {
  const reason = (row) => reasonsOf(model, row)[0];
  const fields = [["score", (row) => savedProbability(reason(row).logOdds)]];
  if (model.shifts) fields.push([`threshold of ${model.classes[model.shifted]}`, (row) => savedProbability(model.shifts[row][1])]);
  if (view.kept) fields.push(["rationale", (row) => view.kept(row, reason(row)).join(" | ")]);
  return fields;
}

function labelFields(model) {
  const scored = ({ name, logOdds }) => `${name}: ${savedProbability(logOdds)} (threshold ${thresholdOf(model, name)})`;
  const quoted = (row, reason) => view.kept(row, reason).join(" | ");
  const given = (row) => reasonsOf(model, row).filter(({ name }) => isGiven(model, row, name));
  const missed = (row) => reasonsOf(model, row).filter(({ name }) => !isGiven(model, row, name));
  const fields = [
    ["score", (row) => given(row).map(scored).join("\n")],
    ["rationale", (row) => given(row).map((reason) => `${reason.name}: ${quoted(row, reason)}`).join("\n")],
  ];
  if (labels) {
    fields.push(["missed", (row) => missed(row).map((reason) => `${scored(reason)} ${quoted(row, reason)}`).join("\n")]);
    fields.push(["wrongly given", (row) => given(row).map(({ name }) => name).filter((name) => !hasLabel(row, name)).join("\n")]);
  }
  return fields;
}

function modelFields(model) {
  const fields = [["answer", (row) => model.said[row]], ...(hasSeveral ? labelFields(model) : classFields(model))];
  if (model.knowsFamiliar) fields.push(["familiar", (row) => model.familiar[row] ?? ""]);
  return fields.map(([name, value]) => [`${model.name} ${name}`, value]);
}

// The file's own columns keep their names, and ours make way.
function madeWay([name, value]) {
  const isTaken = file.names.some((own) => own.toLowerCase() === name.toLowerCase());
  return isTaken ? madeWay([`invrat ${name}`, value]) : [name, value];
}

// An apostrophe keeps a spreadsheet from running a text as a formula.
function savedCell(value) {
  const text = String(value);
  const guard = FORMULA.test(text) && !AMOUNT.test(text) ? "'" : "";
  return `"${guard}${text.replaceAll('"', '""')}"`;
}

function download(rows) {
  const fields = [
    madeWay([file.numbering.toLowerCase(), (row) => file.numbers[row]]),
    ...allColumns.map((column) => [file.names[column], (row) => cells[column][row]]),
    ...models.flatMap(modelFields).map(madeWay),
  ];
  const lines = [fields.map(([name]) => name), ...rows.map((row) => fields.map(([, value]) => value(row)))];
  const text = lines.map((line) => `${line.map(savedCell).join(",")}\r\n`).join("");
  html("a", { href: URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" })), download: "rows.csv" }).click();
}
