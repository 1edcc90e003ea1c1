// Building and updating the page. Strings become text nodes here and nowhere become markup.

import { percent } from "./format.js";

const SVG_TAGS = new Set(["svg", "path"]);
// Control characters other than tab and newline, and the marks that reverse the text around them.
const UNPRINTABLE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

export const $ = (selector, root = document) => root.querySelector(selector);

export function printable(text) {
  return String(text).replace(UNPRINTABLE, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

const isAbsent = (value) => value === null || value === undefined || value === false || value === "";

function nodes(children) {
  return children
    .flat(Infinity)
    .filter((child) => !isAbsent(child))
    .map((child) => (child instanceof Node ? child : document.createTextNode(printable(child))));
}

// The page's policy forbids the style attribute, but not the style property.
function setAttribute(element, name, value) {
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/** h("a.name", {href}, "text"). The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (!isAbsent(value)) setAttribute(element, name, printable(value));
  }
  element.append(...nodes(rest));
  return element;
}

/** Gives `parent` these children while keeping the nodes that it has, and with them focus, selection and hover. */
export function show(parent, ...children) {
  const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.dataset?.command ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const focused = document.activeElement;
  const hadFocus = focused !== parent && parent.contains(focused);
  const wanted = nodes(children).map((fresh) => update(spare.get(identity(fresh))?.shift(), fresh));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of wanted) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  if (hadFocus && document.activeElement === document.body) focusOn(focused.isConnected ? focused : successorOf(focused, parent));
}

/** Where the focus goes when its element is gone: from Pause to Resume, or else to the part of the page that had it. */
function successorOf(element, parent) {
  const { subject } = element.dataset;
  const twin = subject && [...parent.querySelectorAll("[data-subject]")].find((each) => each.dataset.subject === subject);
  return twin || parent.closest("section, dialog");
}

/** Also for an element that Tab does not stop at. Tab goes on from there. */
export function focusOn(element) {
  if (element?.tabIndex < 0) element.tabIndex = -1;
  element?.focus({ preventScroll: true });
}

function update(node, fresh) {
  if (!node) return fresh;
  if (node.isEqualNode(fresh)) return node;
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = fresh.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) setAttribute(node, name, value);
  show(node, ...fresh.childNodes);
  return node;
}

/** Handles clicks on every element with this data-action, present or future. */
export function onAction(name, handler) {
  document.addEventListener("click", (event) => {
    const element = event.target.closest("[data-action]");
    if (element?.dataset.action === name) handler(element.dataset, element, event);
  });
}

/** One of gpuq's sentences, with what it has between backticks set as code. */
export function sentence(text) {
  const parts = text.split("`");
  return parts.length % 2 ? parts.map((part, index) => (index % 2 ? h("code", part) : part)) : text;
}

export function emptyState(title, text) {
  return h("div.empty", h("strong", title), h("p", sentence(text)));
}

export const meter = (share, tone = "running") => h(`span.meter.${tone}`, h("i", { style: `width:${percent(Math.min(1, share))}` }));

/** Leaves out the facts that are absent. */
export function factList(facts) {
  const present = Object.entries(facts).filter(([, value]) => !isAbsent(value));
  return h("dl", present.map(([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value))));
}

/** Where it is too wide, it scrolls and the page does not. */
export function table(headers, rows) {
  return h("div.scrolls", h("table.plain", h("thead", h("tr", headers.map((text) => h("th", { scope: "col" }, text)))), h("tbody", rows)));
}
