// The list of rows. The address holds its whole state, and the controls and the list are both drawn from that.

const PAGE_ROWS = 25;
const PRINTED_ROWS = 5000;
const SUGGESTED = 200; // of a column's values

const answerName = (model, name) => `${name}${ofModel(model)}`;
const unfamiliarName = (model) => `Unfamiliar${ofModel(model)}`;

function answersOf(model) {
  const entries = model.classes.map((name) => [answerName(model, name), (row) => isGiven(model, row, name)]);
  if (hasSeveral) entries.push([answerName(model, "no label"), (row) => model.given[row].length === 0]);
  return entries;
}

function mistakesOf(model) {
  const ofLabel = (name) => Object.entries(MISTAKES).map(([mistake, test]) => [mistakeName(mistake, model, name), test(model, name)]);
  return [[`Mistakes of ${model.name}`, (row) => isWrong(model, row)], ...model.classes.flatMap(ofLabel)];
}

function familiarityOf(model) {
  if (!model.knowsFamiliar) return [];
  return [
    [`Familiar${ofModel(model)}`, (row) => model.familiar[row] === true],
    [unfamiliarName(model), (row) => model.familiar[row] === false],
  ];
}

// Each menu is a list of [name, test of a row].
const all = ["All", () => true];
const disagreements = models.length > 1 ? [["Disagreements", (row) => models[0].said[row] !== models[1].said[row]]] : [];
const menus = {
  label: [all, ...distinct(labelSets?.flat() ?? labels ?? []).map((name) => [name, (row) => hasLabel(row, name)])],
  answer: [all, ...models.flatMap(answersOf)],
  environment: [all, ...distinct(environments ?? []).map((name) => [name, (row) => environments[row] === name])],
  show: [all, ...disagreements, ...(labels ? models.flatMap(mistakesOf) : [])],
  familiar: [all, ...models.flatMap(familiarityOf)],
};
const choices = {
  ...menus,
  column: [["None"], ...allColumns.map((column) => [file.names[column], column])],
  order: [
    ["As in the file", (row) => row],
    ["Least sure first", (row) => models[0].margins[row]],
    ["Surest first", (row) => -models[0].margins[row]],
  ],
};

// The label and the environment have menus, and annotations would find words that are not shown.
const searchedColumns = allColumns.filter((column) => ![file.labels, file.environments, file.annotations].flat().includes(column));
const searchable = { whole: [], inside: [] }; // filled as rows are first searched
const searched = {
  whole: (row) => searchedColumns.map((column) => (file.features.includes(column) ? equation(row, column) : cells[column][row])),
  inside: (row) => models.flatMap((model) => reasonsOf(model, row).flatMap((reason) => view.kept(row, reason))),
};

// In a table only whole values match, so that "male" is not "female", nor "1" "10".
function holding(query, where) {
  const escaped = query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
  const whole = new RegExp(`(?<![\\p{L}\\p{N}.])${escaped}(?![\\p{L}\\p{N}.])`, "u");
  return (row) => {
    const text = (searchable[where][row] ??= searched[where](row).join("\n").toLowerCase());
    return kind === "table" ? whole.test(text) : text.includes(query);
  };
}

// A value is looked for as the file spells it. If no cell does, 20 also finds 20.0.
function equalTo(column, value) {
  const cell = (row) => shownCell(row, column).trim().toLowerCase();
  const isSpelled = (row) => cell(row) === value;
  return allRows.some(isSpelled) ? isSpelled : (row) => Number(cell(row)) === Number(value);
}

const words = [];
for (const model of models) {
  for (const { label, words: own } of model.words) {
    for (const word of own) words.push(Object.assign(word, { model, label, name: `${word.word} (${model.name} says ${label})` }));
  }
}

let state = {};
let chosen = {}; // for each of the `choices`, what goes with the name that the state holds
let shown = [];
let word;

function go(wanted, replaces = false) {
  const hash = `#${new URLSearchParams(Object.entries(wanted).filter(([, value]) => value))}`;
  try {
    history[replaces ? "replaceState" : "pushState"](null, "", hash);
  } catch {
    // A notebook's frame has no address of its own.
  }
  show(hash);
}

function show(hash) {
  const asked = new URLSearchParams(hash.slice(1));
  const whole = (name) => Math.max(Math.trunc(asked.get(name)) || 0, 0);
  word = words.find(({ name }) => name === asked.get("word"));
  state = { search: asked.get("search") ?? "", inside: view.kept && whole("inside"), word: word?.name, row: whole("row") };
  for (const [id, menu] of Object.entries(choices)) {
    const place = Math.max(menu.findIndex(([name], at) => at > 0 && name === asked.get(id)), 0);
    byId(id).selectedIndex = place;
    state[id] = place > 0 ? menu[place][0] : "";
    chosen[id] = menu[place][1];
  }
  state.value = state.column && (asked.get("value") ?? "");
  shown = matchingRows();
  state.page = Math.min(whole("page"), Math.max(Math.ceil(shown.length / PAGE_ROWS) - 1, 0));
  drawControls();
  draw(state.page * PAGE_ROWS, PAGE_ROWS);
}

function matchingRows() {
  const tests = Object.keys(menus).map((id) => chosen[id]);
  if (word) tests.push((row) => row in word.rows);
  if (state.row) tests.push((row) => file.numbers[row] === state.row);
  if (state.value.trim()) tests.push(equalTo(chosen.column, state.value.trim().toLowerCase()));
  if (state.search) tests.push(holding(state.search.toLowerCase(), state.inside ? "inside" : "whole"));
  const rows = allRows.filter((row) => tests.every((test) => test(row)));
  return rows.sort((one, other) => chosen.order(one) - chosen.order(other));
}

// A column's commonest values.
function suggestions(column) {
  const counts = new Map();
  for (const row of allRows) counts.set(shownCell(row, column), (counts.get(shownCell(row, column)) ?? 0) + 1);
  const short = [...counts.keys()].filter((value) => value.length <= SHORT_CELL);
  return distinct(short.sort((one, other) => counts.get(other) - counts.get(one)).slice(0, SUGGESTED));
}

function drawControls() {
  for (const id of ["search", "value"]) {
    if (byId(id).value !== state[id]) byId(id).value = state[id];
  }
  byId("inside").checked = state.inside;
  byId("value").parentElement.hidden = !state.column;
  byId("values").replaceChildren(...(state.column ? suggestions(chosen.column) : []).map((value) => html("option", {}, value)));
  byId("filter").textContent = printable(inWords());
  byId("clear").hidden = !Object.entries(state).some(([name, value]) => value && name !== "page");
}

// The controls are not printed, and may be far from what an address opens at.
function inWords() {
  const parts = [
    state.row && `${file.numbering.toLowerCase()} ${state.row}`,
    state.label && `label ${state.label}`,
    state.answer && `answer ${state.answer}`,
    state.environment && `environment ${state.environment}`,
    state.show,
    state.familiar,
    state.value && `${state.column} = ${state.value}`,
    word && `rows in which ${word.model.name} keeps "${word.word}" and says ${word.label}`,
    state.search && `"${state.search}"${state.inside ? " in the highlights" : ""}`,
    state.order.toLowerCase(),
  ].filter(Boolean);
  return parts.length ? `Showing: ${parts.join("; ")}.` : "";
}

function draw(first, count) {
  const end = Math.min(first + count, shown.length);
  byId("rows").replaceChildren(...shown.slice(first, end).map((row) => article(row, word, chosen.column)));
  byId("status").textContent = shown.length ? `${first + 1} to ${end} of ${shown.length}` : "No row matches";
  byId("previous").setAttribute("aria-disabled", first === 0); // `disabled` would take the keyboard's focus away
  byId("next").setAttribute("aria-disabled", end === shown.length);
}

function moveTo(focused, scrolled) {
  byId(focused).focus({ preventScroll: true });
  byId(scrolled).scrollIntoView();
}

function list(wanted) {
  go(wanted);
  moveTo("status", "texts");
}

function turn(pages) {
  const page = state.page + pages;
  if (page < 0 || page * PAGE_ROWS >= shown.length) return;
  go({ ...state, page });
  byId("listing").scrollIntoView();
}

function valueOf(control) {
  if (control.id in choices) return control.selectedIndex > 0 ? choices[control.id][control.selectedIndex][0] : "";
  return control.type === "checkbox" ? Number(control.checked) : control.value;
}

function changed({ target }) {
  const wanted = { ...state, [target.id]: valueOf(target), row: 0, page: 0 };
  if (target.id === "column") wanted.value = "";
  const isTyping = target.type === "search" && state[target.id] !== ""; // a word is one entry of the history
  go(wanted, isTyping);
}

const SHORTCUTS = { "/": () => byId("search").select(), n: () => turn(1), p: () => turn(-1) };
const SHORTCUTS_IN_TEXT = { Enter: () => byId("status").focus(), Escape: () => byId("status").focus() };

function pressed(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.target.matches("select")) return;
  const act = (event.target.matches("input[type=search]") ? SHORTCUTS_IN_TEXT : SHORTCUTS)[event.key];
  if (!act) return;
  event.preventDefault();
  act();
}

function leftOut() {
  if (!data.leftOut.length) return [];
  const notes = html("ul", {}, data.leftOut.map((note) => html("li", {}, note)));
  return [html("details", {}, html("summary", {}, "Which of the file's rows these are"), notes)];
}

fill(byId("keys"), {}, keys());
fill(byId("left-out"), {}, leftOut());
byId("inside").parentElement.hidden = !view.kept;
for (const [id, menu] of Object.entries(choices)) {
  fill(byId(id), {}, menu.map(([name]) => html("option", {}, name)));
  byId(id).parentElement.hidden = menu.length === 1;
}

byId("filters").addEventListener("input", changed);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => list({}));
byId("download").addEventListener("click", () => download(shown));
byId("to-rows").addEventListener("click", () => moveTo("rows-heading", "texts"));
byId("next").addEventListener("click", SHORTCUTS.n);
byId("previous").addEventListener("click", SHORTCUTS.p);
document.addEventListener("keydown", pressed);

const forPrint = (isOn) => (isOn ? draw(0, PRINTED_ROWS) : draw(state.page * PAGE_ROWS, PAGE_ROWS));
addEventListener("beforeprint", () => forPrint(true));
addEventListener("afterprint", () => forPrint(false));
matchMedia("print").addEventListener("change", (event) => forPrint(event.matches));
for (const name of ["popstate", "pageshow"]) addEventListener(name, () => show(location.hash));
show(location.hash);
if (byId("filter").textContent) addEventListener("load", () => byId("texts").scrollIntoView());
