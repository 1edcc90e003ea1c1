// A sweep's page. It takes the place of the other sections while the view has a sweep.

import { get } from "../base/api.js";
import { $, emptyState, h, factList, show } from "../base/dom.js";
import { NO_FILTERS } from "../runs/filters.js";
import { clip, expected, figure, number, parameters } from "../base/format.js";
import { runLink } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { clearCurves, fetchCurves, showCurves } from "./curves.js";
import { clearPlots, showPlots } from "./plots.js";
import { sweepTable } from "./table.js";
import { onTheme } from "../page/theme.js";
import { STATES, leadsTo, onView, view } from "../base/view.js";

let sweep = null;

const refresher = new Refresher(2000, async (isCurrent) => {
  if (!view.sweep) return;
  try {
    const found = await get(`v1/dashboard/sweeps/${view.sweep}`);
    if (!isCurrent()) return;
    sweep = found;
    const fetching = fetchCurves(sweep, isCurrent);
    render();
    await fetching;
    if (isCurrent()) showCurves(sweep);
  } catch (error) {
    if (![403, 404].includes(error.status)) throw error;
    if (isCurrent()) showProblem(error);
  }
});

onView(["sweep"], () => {
  open();
  scrollTo(0, 0);
  refresher.anew();
});
onView(["metric"], () => {
  clearCurves();
  refresher.anew();
});
onView(["sort", "rows", "scale"], renderWithCurves);
onTheme(renderWithCurves);
open();

export function onNews(news) {
  if (news.partial || news.runs.some((run) => String(run.sweep) === view.sweep)) refresher.soon(1000);
}

function open() {
  sweep = null;
  $("#queue-page").hidden = Boolean(view.sweep);
  $("#sweep-page").hidden = !view.sweep;
  $("#sweep-body").hidden = true;
  clearCurves();
  clearPlots();
  show($("#sweep-title"), `Sweep ${view.sweep}`);
  show($("#sweep-links"), h("a", leadsTo({ sweep: "", metric: "", scale: "", sort: "", rows: "" }), "← The queue"), listLink());
  show($("#sweep-facts"), h("p.muted", "Looking…"));
}

function listLink() {
  return h("a", leadsTo({ ...NO_FILTERS, sweep: "", of_sweep: view.sweep, state: "all" }), "Its runs in the queue's table");
}

function showProblem(error) {
  open();
  show($("#sweep-facts"), emptyState(error.status === 403 ? "This sweep is somebody else's" : "There is no such sweep", error.message));
}

function renderWithCurves() {
  if (!sweep) return;
  render();
  showCurves(sweep);
}

function render() {
  $("#sweep-body").hidden = false;
  show($("#sweep-title"), `Sweep ${sweep.id}`, sweep.name && h("span.muted", ` ${sweep.name}`));
  show($("#sweep-facts"), facts());
  show($("#sweep-runs"), sweepTable(sweep));
  showPlots(sweep);
}

const flawOf = (run) => (run.diverged ? " (diverged)" : run.state === "failed" ? " (failed)" : "");

function facts() {
  const { report } = sweep;
  const counts = { ...report.counts, cancelled: report.counts.cancelled - report.stopped_early };
  const states = STATES.filter((state) => counts[state] > 0).map((state) => `${number(counts[state])} ${state}`);
  if (report.stopped_early) states.push(`${number(report.stopped_early)} stopped early`);
  const isOpen = counts.running + counts.staged + counts.held > 0;
  const best = sweep.runs.find((run) => run.id === report.best_run);
  return factList({
    Runs: states.join(", "),
    "Best run": best && [runLink(best.id, `#${best.id}`), ` ${sweep.metric} ${figure(best.objective)}`, flawOf(best), h("p.note", clip(parameters(best).join(" "), 300))],
    Ranking: sweep.candidates.length > 0 && `None: ${sweep.metric} could be any of ${sweep.candidates.join(", ")}. Choose with gpuq set --sweep ${sweep.id}`,
    "GPU-hours": figure(report.gpu_hours, 3),
    "GPU-hours saved": report.stopped_early > 0 && `about ${figure(report.saved_gpu_hours, 3)}`,
    "Expected end": isOpen && (sweep.expected_end_at ? expected(sweep.expected_end_at) : "not known yet"),
    Owner: sweep.owner,
  });
}
