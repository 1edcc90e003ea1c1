// Getting around: keyboard shortcuts, and the jumps that spare a phone the scrolling.

import { $, focusOn, onAction } from "../base/dom.js";
import { view } from "../base/view.js";

function moveFocus(step) {
  const rows = [...document.querySelectorAll(view.sweep ? "#sweep-page tbody tr:has(a)" : "#runs tbody tr")];
  const from = rows.indexOf(document.activeElement.closest("tr"));
  rows[from < 0 ? 0 : from + step]?.querySelector("a").focus();
}

onAction("jump", ({ to }) => {
  const heading = document.getElementById(to);
  heading.scrollIntoView();
  focusOn(heading);
});

const SHORTCUTS = {
  n: () => $("#new-run").click(),
  "/": () => $(view.sweep ? "#sweep-narrowing input" : "#filters [name=text]").focus(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, textarea, select");
  if (isTyping && event.key === "Escape" && event.target.form?.role === "search") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]") || $("main").hidden) return;
  if (!Object.hasOwn(SHORTCUTS, event.key)) return;
  event.preventDefault();
  SHORTCUTS[event.key]();
});
