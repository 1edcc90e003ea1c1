// What ranks a sweep's runs, why nothing does, and choosing it as `gpuq set --sweep ID --maximize NAME` does.

import { $, h, onAction, sentence, show } from "../base/dom.js";
import { clip } from "../base/format.js";
import { Refresher } from "../base/live.js";
import { toast } from "../base/messages.js";
import { alone } from "../base/send.js";
import { go, view } from "../base/view.js";
import { ownMetrics, remark } from "./words.js";

const DIRECTIONS = { minimize: "lowest", maximize: "highest" };
const element = $("#sweep-ranking");
let isChanging = false;
let shown = null;

export function clearRanking() {
  [shown, isChanging] = [null, false];
  show(element);
}

/** Why the sweep has no best run, if that is for its owner to settle. */
function problemOf(page) {
  if (page.candidates.length) return `“${page.metric}” could mean several curves, so there is no best run. Rank by:`;
  const mayStillCome = page.metric && !page.report.counts.completed;
  if (page.report.metric || mayStillCome || !ownMetrics(page).length) return null;
  return page.metric ? `No run has reported “${page.metric}”, so there is no best run.` : "No metric ranks these runs, so there is no best run.";
}

export function showRanking(page) {
  shown = page;
  const problem = problemOf(page);
  const direction = page.maximize ? "maximize" : "minimize";
  const candidate = (name) => h("button", { type: "button", "data-action": "rank", "data-key": name, "data-direction": direction }, `${DIRECTIONS[direction]} ${clip(name, 60)}`);
  const last = page.best?.run.rank_by === "last" ? "last " : "";
  const ranking = `${page.beside ? `Sweep ${page.id} is ranked` : "Ranked"} by the ${DIRECTIONS[direction]} ${last}${page.metric}.`;
  const isAsking = isChanging || (problem && !page.candidates.length);
  const change = ownMetrics(page).length > 0 && h("button.link", { type: "button", "data-action": "change-ranking", "aria-expanded": String(isChanging) }, "Change");
  show(
    element,
    problem && h("div.asks", h("p", problem), page.candidates.map(candidate)),
    !problem && page.metric && h("p.note", ranking, !page.report.metric && " No run has reported it yet.", change),
    isAsking && form(page),
    !page.candidates.length && page.ranking_notes.map(remark),
  );
}

function form(page) {
  const usual = [page.report.metric, page.order.sorted_by, page.plotted_metric].find((name) => ownMetrics(page).includes(name));
  const option = (value, text, isSelected) => h("option", { "data-key": value, value, selected: isSelected && "selected" }, clip(text, 60));
  const isMaximized = usual === page.report.metric ? page.maximize : page.higher_is_better.includes(usual);
  const directions = Object.entries(DIRECTIONS).map(([value, text]) => option(value, text, (value === "maximize") === isMaximized));
  return h(
    "form.asks",
    h("label.inline", `Rank sweep ${page.id} by the`, h("select", { name: "direction" }, directions)),
    h("select", { name: "metric", "aria-label": "Ranking metric" }, ownMetrics(page).map((name) => option(name, name, name === usual))),
    h("button", "Rank"),
    h("small", "Early stopping and the search follow it too."),
  );
}

function rank(direction, metric) {
  const sweep = Number(view.sweep);
  alone(`sweep ${sweep}`, async (send) => {
    try {
      const { warnings } = await send("v1/actions/set", { sweep, [direction]: metric });
      toast([`Sweep ${sweep} is ranked by the ${DIRECTIONS[direction]} ${metric}.`, warnings.map((each) => [" ", sentence(each)])]);
      isChanging = false;
      if (view.sweep === String(sweep)) go({ sort: "", metric: "" }, { replace: true });
      Refresher.all();
    } catch (error) {
      toast(sentence(`${error.code === "outcome_unknown" ? "That is not settled" : "That did not work"}: ${error.message}`), { isProblem: true });
    }
  });
}

onAction("rank", ({ direction, key }) => rank(direction, key));
onAction("change-ranking", () => {
  isChanging = !isChanging;
  showRanking(shown);
});
element.addEventListener("change", ({ target }) => {
  if (target.name === "metric") target.form.elements.direction.value = shown.higher_is_better.includes(target.value) ? "maximize" : "minimize";
});
element.addEventListener("submit", (event) => {
  event.preventDefault();
  rank(event.target.elements.direction.value, event.target.elements.metric.value);
});
