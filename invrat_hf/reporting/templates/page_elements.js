"use strict";

const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const byId = (id) => document.getElementById(id);
const printable = (text) => text.replace(CONTROLS, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const signed = (value) => `${value < 0 ? "" : "+"}${value.toFixed(2)}`;
const counted = (count) => count.toLocaleString("en");
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const distinct = (values) => [...new Set(values)].filter((value) => value !== null).sort(inOrder);

// The only way in which anything reaches the page: a string child becomes text, never markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child instanceof Node ? child : printable(String(child)));
  }
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
// A user's name or cell keeps its own direction of writing, and leaves that of its neighbours alone.
const isolated = (text) => html("bdi", {}, text);
const muted = (...children) => html("p", { class: "muted" }, children);

function button(attributes, act, ...children) {
  const element = html("button", { type: "button", ...attributes }, children);
  element.addEventListener("click", act);
  return element;
}
