// What the page was given. A row is its place among the rows; a column is its place among the file's names.

const SHORT_CELL = 100; // letters, on average; a longer column is no name for a row
const NAMING_COLUMNS = 3; // that stand in a row's heading, besides its label and environment

const unpacked = (list) => (list?.codes ? list.codes.map((code) => list.values[code]) : list);
const data = JSON.parse(byId("data").textContent);
const { kind, file, labelSets, gold, models } = data;
const labels = unpacked(data.labels);
const environments = unpacked(data.environments);
const cells = file.cells.map(unpacked); // by column, then by row
const allRows = [...file.numbers.keys()];
const allColumns = [...file.names.keys()];
const hasSeveral = Array.isArray(labelSets);

for (const model of models) {
  model.said = unpacked(model.said);
  model.familiar = unpacked(model.familiar);
  model.knowsFamiliar = model.familiar.some((isFamiliar) => isFamiliar !== null);
  // Where columns vote on two classes, a plus is always for the second, as in the plots. Else it is for the answer.
  model.plus = model.plots && model.classes.length === 2 ? model.classes[1] : null;
}

// The columns that the model does not read. Those with the most different cells tell best which row this is.
function namingColumns() {
  const { texts, questions, features, annotations, files } = file;
  const taken = [texts, questions, features, annotations, files, file.labels, file.environments].flat();
  const isShort = (column) => cells[column].reduce((sum, cell) => sum + cell.length, 0) <= SHORT_CELL * allRows.length;
  const others = allColumns.filter((column) => !taken.includes(column) && isShort(column));
  const varieties = new Map(others.map((column) => [column, new Set(cells[column]).size]));
  others.sort((one, other) => varieties.get(other) - varieties.get(one));
  return [...files, ...others.slice(0, NAMING_COLUMNS)];
}

const probability = (logOdds) => 1 / (1 + Math.exp(-logOdds));
const isWrong = (model, row) => model.said[row] !== labels[row];
const givenTo = (model, row) => (hasSeveral ? model.given[row].map((label) => model.classes[label]) : [model.said[row]]);
const labelsOf = (row) => (hasSeveral ? labelSets[row] : [labels[row]]);
const isGiven = (model, row, name) => givenTo(model, row).includes(name);
const hasLabel = (row, name) => labelsOf(row).includes(name);
const thresholdOf = (model, name) => model.thresholds[model.classes.indexOf(name)];

// Why a row has its class, or each label that was given or missed.
function reasonsOf(model, row) {
  return model.reasons[row].map(([label, logOdds, base, marks, votes]) => {
    const name = model.classes[label];
    const sign = model.plus === null || model.plus === name ? 1 : -1;
    return { name, logOdds, base, marks, votes, sign };
  });
}

// The two mistakes with a label, each as a test of a row.
const MISTAKES = {
  Missed: (model, name) => (row) => hasLabel(row, name) && !isGiven(model, row, name),
  "Wrongly given": (model, name) => (row) => !hasLabel(row, name) && isGiven(model, row, name),
};
const ofModel = (model) => (models.length > 1 ? ` (${model.name})` : "");
const mistakeName = (mistake, model, name) => `${mistake}: ${name}${ofModel(model)}`;
