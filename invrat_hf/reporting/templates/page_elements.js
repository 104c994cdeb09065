"use strict";

const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { kind, inputs, columns: features, beside, labels, labelSets, environments, gold, models, ids, idColumn } = data;
const hasSeveral = Array.isArray(labelSets);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const signed = (value) => `${value < 0 ? "" : "+"}${value.toFixed(2)}`;
const distinct = (values) => [...new Set(values)].filter((value) => value !== null).sort();
const printable = (text) => text.replace(CONTROLS, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

// The only way in which anything reaches the page: a string child becomes text, never markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child || child === 0) element.append(child instanceof Node ? child : printable(String(child)));
  }
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const isWrong = (model, row) => model.answers[row][0] !== labels[row];
const isGiven = (model, row, name) => model.answers[row][3].some(([label, , , given]) => given && label === name);
const thresholdOf = (model, name) => model.thresholds?.[model.classes.indexOf(name)] ?? 0.5;
// The two mistakes with one of several labels, each as a test of a row.
const MISTAKES = {
  Missed: (model, name) => (row) => labelSets[row].includes(name) && !isGiven(model, row, name),
  "Wrongly given": (model, name) => (row) => !labelSets[row].includes(name) && isGiven(model, row, name),
};
const mistakeName = (mistake, model, name) => `${mistake}${models.length > 1 ? ` by ${model.name}` : ""}: ${name}`;

function button(attributes, act, ...children) {
  const element = html("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", act);
  return element;
}
