// The fields above the table of runs, and the query that the view amounts to.

import { $ } from "../base/dom.js";
import { STATES, go, onView, view } from "../base/view.js";

export const FILTER_FIELDS = ["state", "text", "of_sweep", "user", "order", "pages"];
export const NO_FILTERS = Object.fromEntries(FILTER_FIELDS.map((name) => [name, ""]));

const IDS = /^#?\d{1,12}(-\d{1,12})?([\s,]+#?\d{1,12}(-\d{1,12})?)*,?$/;
const form = $("#filters");
const TYPED = ["text", "of_sweep"];

export const cursors = () => view.pages.split(".").filter(Boolean);

export const stateOf = (query) => (query.frozen ? "frozen" : query.state);

/** Null if the sweep is no number. */
export function tableQuery() {
  if (!/^\d*$/.test(view.of_sweep)) return null;
  const text = view.text.trim();
  const words = IDS.test(text) ? { runs: text.match(/[\d-]+/g) } : { text };
  const state = view.state === "frozen" ? "running" : view.state;
  return {
    ...words,
    sweep: view.of_sweep ? Number(view.of_sweep) : null,
    user: view.user || null,
    state: STATES.includes(state) ? state : null,
    frozen: view.state === "frozen",
    current: !view.state,
    order: view.order || (["staged", "held"].includes(view.state) ? "oldest" : "newest"),
    cursor: cursors().at(-1) ?? null,
  };
}

function fillFields() {
  for (const name of TYPED) {
    if (form.elements[name].value.trim() !== view[name].trim()) form.elements[name].value = view[name];
  }
}

form.addEventListener("input", ({ target }) => go({ [target.name]: target.value.trim(), pages: "" }, { replace: true }));
form.addEventListener("submit", (event) => event.preventDefault());
onView(TYPED, fillFields);
fillFields();
