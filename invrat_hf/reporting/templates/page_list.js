// The list of rows. The address holds its whole state, and the controls and the list are both drawn from that.

const PAGE_ROWS = 25;
const PRINTED_ROWS = 5000;
const SUGGESTED = 200; // of a column's values
const AMOUNT = /^[+-]\d[\d.,' ]*(e[+-]?\d+)?%?$/i;
const FORMULA = /^[\t\r]|^\s*[=+\-@＝＋－＠]/;

// Each menu is a list of [name, test of a row].
const all = ["All", () => true];
const equalTo = (values) => distinct(values).map((name) => [name, (row) => values[row] === name]);
const holding = (sets) => distinct(sets.flat()).map((name) => [name, (row) => sets[row].includes(name)]);
const given = hasSeveral && models[0].answers.map((answer) => answer[3].filter((one) => one[3]).map(([label]) => label));
const mistakesOf = (model) => [
  [`Mistakes of ${model.name}`, (row) => isWrong(model, row)],
  ...(hasSeveral ? model.classes : []).flatMap((name) =>
    Object.entries(MISTAKES).map(([mistake, test]) => [mistakeName(mistake, model, name), test(model, name)]),
  ),
];
const menus = {
  label: [all, ...(hasSeveral ? holding(labels ? labelSets : given) : equalTo(labels ?? models[0].answers.map(([answer]) => answer)))],
  environment: [all, ...equalTo(environments ?? [])],
  show: [all, ...(labels ? models.flatMap(mistakesOf) : [])],
};
if (models.length > 1) menus.show.push(["Disagreements", (row) => models[0].answers[row][0] !== models[1].answers[row][0]]);

// These two are lists of [name, a value of each row].
const columns = [["None"], ...(ids ? [[idColumn, (row) => ids[row]]] : [])];
features?.forEach((name, at) => columns.push([name, (row) => (beside ?? inputs)[row][at]]));
const nearest = (model, row) => Math.min(1, ...model.answers[row][3].map(([name, score]) => Math.abs(score - thresholdOf(model, name))));
const sureness = (row) => (hasSeveral ? nearest(models[0], row) : models[0].answers[row][1]);
const orders = [["As in the file", (row) => row], ["Least sure first", sureness], ["Surest first", (row) => -sureness(row)]];
const choices = { ...menus, column: columns, order: orders };

const searchable = { whole: [], inside: [] }; // filled as rows are first searched
function haystack(row, inside) {
  const pieces = () => (inside ? models.flatMap((model) => view.kept(row, model.answers[row][2])) : [...view.whole(row), ids?.[row] ?? ""]);
  return (searchable[inside ? "inside" : "whole"][row] ??= pieces().join("\n").toLowerCase());
}

// In a table only whole values match, so that "male" is not "female", nor "1" "10".
function finder(query) {
  const whole = new RegExp(`(?<![\\p{L}\\p{N}.])${query.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")}(?![\\p{L}\\p{N}.])`, "u");
  return kind === "table" ? (text) => whole.test(text) : (text) => text.includes(query);
}

const words = models.flatMap((model) =>
  model.words.flatMap((group) => group.words.map((word) => Object.assign(word, { model, label: group.label, name: `${word.word} (${model.name} says ${group.label})` }))),
);

let state = {};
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
  const within = (name, count) => Math.min(Math.max(Math.trunc(asked.get(name)) || 0, 0), count - 1);
  word = words.find(({ name }) => name === asked.get("word"));
  state = { search: asked.get("search") ?? "", inside: within("inside", 2), word: word?.name, row: within("row", inputs.length + 1) };
  const chosen = {};
  for (const [id, menu] of Object.entries(choices)) {
    const place = Math.max(menu.findIndex(([name], at) => at && name === asked.get(id)), 0);
    [byId(id).selectedIndex, state[id], chosen[id]] = [place, place ? menu[place][0] : "", menu[place][1]];
  }
  state.value = state.column && (asked.get("value") ?? "");

  const [query, value] = [state.search.toLowerCase(), state.value.trim().toLowerCase()];
  const [tests, finds] = [Object.keys(menus).map((id) => chosen[id]), finder(query)];
  if (word) tests.push((row) => row in word.rows);
  if (state.row) tests.push((row) => row === state.row - 1);
  if (value) tests.push((row) => chosen.column(row)?.toLowerCase() === value);
  if (query && view.whole) tests.push((row) => finds(haystack(row, state.inside)));
  shown = [...inputs.keys()].filter((row) => tests.every((test) => test(row)));
  if (state.order) shown.sort((one, other) => chosen.order(one) - chosen.order(other));
  state.page = within("page", Math.max(Math.ceil(shown.length / PAGE_ROWS), 1));

  for (const id of ["search", "value"]) if (byId(id).value !== state[id]) byId(id).value = state[id];
  byId("inside").checked = state.inside;
  byId("value").parentElement.hidden = !state.column;
  const suggested = state.column ? distinct([...inputs.keys()].map(chosen.column)).slice(0, SUGGESTED) : [];
  byId("values").replaceChildren(...suggested.map((name) => html("option", {}, name)));
  byId("filter").textContent = printable(inWords());
  byId("clear").hidden = !Object.entries(state).some(([name, value]) => value && name !== "page");
  draw(state.page * PAGE_ROWS, PAGE_ROWS);
}

// The controls are not printed, and may be far from what an address opens at.
function inWords() {
  const parts = [
    state.row && `row ${state.row}`,
    state.label && `label ${state.label}`,
    state.environment && `environment ${state.environment}`,
    state.show,
    state.value && `${state.column} = ${state.value}`,
    word && `rows in which ${word.model.name} keeps "${word.word}" and says ${word.label}`,
    state.search && `"${state.search}"${state.inside ? " in the highlights" : ""}`,
    state.order.toLowerCase(),
  ].filter(Boolean);
  return parts.length ? `Showing: ${parts.join("; ")}.` : "";
}

function draw(first, count) {
  const end = Math.min(first + count, shown.length);
  byId("rows").replaceChildren(...shown.slice(first, end).map((row) => article(row, word)));
  byId("status").textContent = shown.length ? `${first + 1} to ${end} of ${shown.length}` : "No row matches";
  byId("previous").setAttribute("aria-disabled", first === 0); // `disabled` would take the keyboard's focus away
  byId("next").setAttribute("aria-disabled", end === shown.length);
}

function list(wanted) {
  go(wanted);
  byId("status").focus({ preventScroll: true });
  byId("texts").scrollIntoView();
}

function turn(pages) {
  const page = state.page + pages;
  if (page < 0 || page * PAGE_ROWS >= shown.length) return;
  go({ ...state, page });
  byId("texts").scrollIntoView();
}

function saved(model, row) {
  const [answer, score, parts, more] = model.answers[row];
  if (!hasSeveral) return [answer, score, [...(view.kept?.(row, parts) ?? []), ...(beside ? more.map(([at]) => cell(row, at)) : [])].join(" | ")];
  const scored = ([name, own]) => `${name}: ${own} (threshold ${thresholdOf(model, name)})`;
  const quoted = ([, , own]) => view.kept(row, own).join(" | ");
  const [applied, missed] = [true, false].map((wanted) => more.filter((one) => one[3] === wanted));
  const lines = (each, spell) => each.map(spell).join("\n");
  return [answer, lines(applied, scored), lines(applied, (one) => `${one[0]}: ${quoted(one)}`), lines(missed, (one) => `${scored(one)} ${quoted(one)}`)];
}

function download() {
  const read = [...(kind === "text" ? ["text"] : []), ...(features ?? [])];
  const header = ["row", idColumn, ...read, labels && "label", environments && "environment"].filter(Boolean);
  const fields = ["answer", "score", view.kept && "rationale", hasSeveral && labels && "missed"].filter(Boolean);
  const said = (model) => fields.map((name) => `${model.name} ${name}`);
  const lines = shown.map((row) => [
    row + 1,
    ...(ids ? [ids[row] ?? ""] : []),
    ...(read.length ? [inputs[row], beside?.[row] ?? []].flat() : []),
    ...[labels, environments].filter(Boolean).map((column) => column[row] ?? ""),
    ...models.flatMap((model) => saved(model, row).slice(0, fields.length)),
  ]);
  // An apostrophe keeps a spreadsheet from running a text as a formula.
  const quoted = (cell) => `"${FORMULA.test(cell) && !AMOUNT.test(cell) ? "'" : ""}${String(cell).replaceAll('"', '""')}"`;
  const file = [[...header, ...models.flatMap(said)], ...lines].map((line) => `${line.map(quoted).join(",")}\r\n`);
  html("a", { href: URL.createObjectURL(new Blob(["\ufeff", ...file], { type: "text/csv" })), download: "rows.csv" }).click();
}

byId("gold-key").hidden = !gold;
const hasTally = kind === "table" && typeof models[0].answers[0][3] === "number";
byId("against-key").hidden = kind !== "text" && !hasTally;
if (kind !== "text" && !hasTally) byId("kept-key").textContent = "kept";
if (hasTally && models[0].classes.length === 2) {
  byId("kept-key").textContent = printable(`+ speaks for ${models[0].classes[1]}`);
  byId("against-key").textContent = printable(`- speaks for ${models[0].classes[0]}`);
}
for (const id of ["search", "inside"]) byId(id).parentElement.hidden = !view.whole;
for (const [id, menu] of Object.entries(choices)) {
  byId(id).append(...menu.map(([name]) => html("option", {}, name)));
  byId(id).parentElement.hidden = menu.length === 1;
}

byId("filters").addEventListener("input", ({ target }) => {
  const chosen = target.selectedIndex > 0 && choices[target.id][target.selectedIndex][0];
  const value = { search: target.value, value: target.value, inside: Number(target.checked) }[target.id] ?? chosen;
  const isTyping = ["search", "value"].includes(target.id) && state[target.id] !== ""; // one entry for a word
  go({ ...state, ...(target.id === "column" && { value: "" }), [target.id]: value, row: 0, page: 0 }, isTyping);
});
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => list({}));
byId("download").addEventListener("click", download);
byId("to-rows").addEventListener("click", () => byId("texts").scrollIntoView());

const keys = { "/": () => byId("search").select(), n: () => turn(1), p: () => turn(-1) };
byId("next").addEventListener("click", keys.n);
byId("previous").addEventListener("click", keys.p);
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const leave = ["Enter", "Escape"].includes(event.key) && (() => byId("status").focus());
  const isTyping = event.target.matches("input[type=search]");
  const act = isTyping ? leave : !event.target.matches("select") && keys[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});

const forPrint = (isOn) => (isOn ? draw(0, PRINTED_ROWS) : draw(state.page * PAGE_ROWS, PAGE_ROWS));
addEventListener("beforeprint", () => forPrint(true));
addEventListener("afterprint", () => forPrint(false));
matchMedia("print").addEventListener("change", (event) => forPrint(event.matches));
for (const name of ["popstate", "pageshow"]) addEventListener(name, () => show(location.hash));
show(location.hash);
if (byId("filter").textContent) addEventListener("load", () => byId("texts").scrollIntoView());
