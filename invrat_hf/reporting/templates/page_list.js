// The list of rows. The address holds its whole state, and the controls and the list are both drawn from that.

const PAGE_ROWS = 25;
const PRINTED_ROWS = 5000;
const AMOUNT = /^[+-]\d[\d.,' ]*(e[+-]?\d+)?%?$/i;
const FORMULA = /^[\t\r]|^\s*[=+\-@＝＋－＠]/;

// Each menu is a list of [name, test of a row].
const all = ["All", () => true];
const equalTo = (values) => distinct(values).map((name) => [name, (row) => values[row] === name]);
const holding = (sets) => distinct(sets.flat()).map((name) => [name, (row) => sets[row].includes(name)]);
const given = labelSets && models[0].answers.map((answer) => answer[3].map(([label]) => label));
const menus = {
  label: [all, ...(labelSets ? holding(labels ? labelSets : given) : equalTo(labels ?? models[0].answers.map(([answer]) => answer)))],
  environment: [all, ...equalTo(environments ?? [])],
  show: [all, ...(labels ? models.map((model) => [`Mistakes of ${model.name}`, (row) => isWrong(model, row)]) : [])],
};
if (models.length > 1) menus.show.push(["Disagreements", (row) => models[0].answers[row][0] !== models[1].answers[row][0]]);

const searchable = { whole: [], inside: [] }; // filled as rows are first searched
function haystack(row, inside) {
  const pieces = () => (inside ? models.flatMap((model) => view.kept(row, model.answers[row][2])) : view.whole(row));
  return (searchable[inside ? "inside" : "whole"][row] ??= pieces().join("\n").toLowerCase());
}

const words = models.flatMap((model) =>
  model.words.flatMap((group) => group.words.map((word) => Object.assign(word, { model, label: group.label }))),
);

let state = {};
let shown = [];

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
  state = { search: asked.get("search") ?? "", inside: within("inside", 2), word: within("word", words.length + 1) };
  const tests = Object.entries(menus).map(([id, menu]) => {
    byId(id).selectedIndex = state[id] = within(id, menu.length);
    return menu[state[id]][1];
  });
  const [word, query] = [words[state.word - 1], state.search.toLowerCase()];
  if (word) tests.push((row) => row in word.rows);
  if (query && view.whole) tests.push((row) => haystack(row, state.inside).includes(query));
  shown = [...inputs.keys()].filter((row) => tests.every((test) => test(row)));
  state.page = within("page", Math.max(Math.ceil(shown.length / PAGE_ROWS), 1));

  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("inside").checked = state.inside;
  byId("word").textContent = word ? printable(`Rows in which ${word.model.name} keeps "${word.word}" and says ${word.label}.`) : "";
  byId("clear").hidden = !Object.entries(state).some(([name, value]) => value && name !== "page");
  draw(state.page * PAGE_ROWS, PAGE_ROWS);
}

function draw(first, count) {
  const end = Math.min(first + count, shown.length);
  byId("rows").replaceChildren(...shown.slice(first, end).map((row) => article(row, words[state.word - 1])));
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

function download() {
  const read = [...(kind === "text" ? ["text"] : []), ...(features ?? [])];
  const header = ["row", ...read, labels && "label", environments && "environment"].filter(Boolean);
  const said = (model) => ["answer", "score", view.kept && "rationale"].filter(Boolean).map((name) => `${model.name} ${name}`);
  const lines = shown.map((row) => [
    row + 1,
    ...(read.length ? [inputs[row], beside?.[row] ?? []].flat() : []),
    ...[labels, environments].filter(Boolean).map((column) => column[row] ?? ""),
    ...models.flatMap(({ answers: { [row]: [answer, score, parts, more] } }) => [
      answer,
      score ?? "",
      ...(view.kept ? [[...view.kept(row, parts), ...(beside ? more.map(([at]) => cell(row, at)) : [])].join(" | ")] : []),
    ]),
  ]);
  // An apostrophe keeps a spreadsheet from running a text as a formula.
  const quoted = (cell) => `"${FORMULA.test(cell) && !AMOUNT.test(cell) ? "'" : ""}${String(cell).replaceAll('"', '""')}"`;
  const file = [[...header, ...models.flatMap(said)], ...lines].map((line) => `${line.map(quoted).join(",")}\r\n`);
  html("a", { href: URL.createObjectURL(new Blob(["\ufeff", ...file], { type: "text/csv" })), download: "rows.csv" }).click();
}

byId("gold-key").hidden = !gold;
byId("against-key").hidden = kind !== "text";
if (kind !== "text") byId("kept-key").textContent = "kept";
for (const id of ["search", "inside"]) byId(id).parentElement.hidden = !view.whole;
for (const [id, menu] of Object.entries(menus)) {
  byId(id).append(...menu.map(([name]) => html("option", {}, name)));
  byId(id).parentElement.hidden = menu.length === 1;
}

byId("filters").addEventListener("input", ({ target }) => {
  const value = { search: target.value, inside: Number(target.checked) }[target.id] ?? target.selectedIndex;
  go({ ...state, [target.id]: value, page: 0 }, target.id === "search" && state.search !== ""); // one entry for a word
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
  const act = event.target.id === "search" ? leave : keys[event.key];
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
