// Which runs a sweep's page compares: the conditions, the parameter to take means over, and the sweep beside it.

import { $, h, printable, sentence, show } from "../base/dom.js";
import { clip, count } from "../base/format.js";
import { go, goes, view } from "../base/view.js";
import { mayOpen } from "./list.js";
import { nameOf, ownMetrics, remark } from "./words.js";

const [MOST_CONDITIONS, MOST_SUGGESTED_VALUES] = [20, 12];
// The spaces in "lr<0.1 seed=1", and not those in "val acc > 0.5".
const BETWEEN_CONDITIONS = /(?<=[<>=] *\S+) +(?=[^ <>=!]+ *[<>=!])/;

const section = $("#sweep-narrowing");
const input = $("input", section);

// The address has a condition to a line, since a value may have any other character.
export const conditions = () => view.where.split("\n").filter(Boolean);
const changeTo = (all) => ({ where: [...new Set(all)].slice(-MOST_CONDITIONS).join("\n"), rows: "" });
export const narrowedBy = (...more) => changeTo([...conditions(), ...more]);

/** The query that says which comparison the view means, with these fields too. */
export function queryOf(fields) {
  const pairs = [...Object.entries({ beside: view.beside, over: view.over, sort: view.sort, ...fields }), ...conditions().map((each) => ["where", each])];
  return new URLSearchParams(pairs.filter(([, value]) => value));
}

/** `options` has [value, text]. What the view has chosen is always among them, so that it can be undone. */
function showOptions(name, none, options) {
  const select = $(`[name=${name}]`, section);
  const all = new Map([["", none], ...options]);
  if (!all.has(view[name])) all.set(view[name], view[name]);
  show(select, [...all].map(([value, text]) => new Option(printable(clip(text, 40)), value)));
  select.value = view[name];
}

export function showOtherSweeps(sweeps) {
  const others = sweeps.filter((sweep) => mayOpen(sweep) && String(sweep.id) !== view.sweep).toReversed();
  showOptions("beside", "no other sweep", others.map((sweep) => [String(sweep.id), `sweep ${sweep.id} ${nameOf(sweep)}`]));
}

/** `page` is null until the service has answered, and `problem` is why it refused. */
export function showNarrowing(page, problem = null) {
  const remove = (text) => goes(changeTo(conditions().filter((each) => each !== text)));
  const chips = conditions().map((text) => h("button.chip", { ...remove(text), "data-key": text, "aria-label": `Remove ${text}` }, `${clip(text, 80)} ×`));
  show($(".conditions", section), chips, chips.length > 0 && page && !problem && h("span.muted", `${count(page.selected, "run")} selected`));
  showOptions("over", "nothing", (page?.varying ?? []).map((name) => [name, name]));
  show($("datalist", section), page && suggestions(page).map((value) => h("option", { value })));
  const reset = h("button.link", goes({ where: "", over: "", beside: "", sort: "" }), "Show the whole sweep");
  show($(".notes", section), problem ? h("p.problem", sentence(problem), reset) : page?.selection_notes.map(remark));
}

function suggestions(page) {
  const ofParameter = (name) => {
    const values = [...new Set(page.runs.filter((run) => Object.hasOwn(run.params, name)).map((run) => run.params[name]))];
    return values.length <= MOST_SUGGESTED_VALUES ? values.map((value) => `${name}=${value}`) : [`${name}<`, `${name}>`];
  };
  const ofMetric = (name) => `${name}${page.higher_is_better.includes(name) ? ">" : "<"}`;
  const objective = page.order.metric ? [`objective${page.maximize ? ">" : "<"}`] : [];
  return [...objective, ...page.varying.flatMap(ofParameter), ...ownMetrics(page).map(ofMetric)].slice(0, 200);
}

section.addEventListener("submit", (event) => {
  event.preventDefault();
  if (input.value.trim()) go(narrowedBy(...input.value.trim().split(BETWEEN_CONDITIONS)));
  input.value = "";
});
section.addEventListener("change", ({ target }) => target.matches("select") && go({ [target.name]: target.value, rows: "" }));
// A chip is gone once it is pressed, and the keyboard goes on from the field.
$(".conditions", section).addEventListener("click", (event) => event.detail === 0 && input.focus());
