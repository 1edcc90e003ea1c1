// A sweep's page, and the list of sweeps. They take the place of the other sections while the view has a sweep.

// First, since the other parts look up their elements as they load.
import "./layout.js";

import { get } from "../base/api.js";
import { $, emptyState, h, show } from "../base/dom.js";
import { WHOLE_SWEEP } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { leadsTo, onView, view } from "../base/view.js";
import { onTheme } from "../page/theme.js";
import { NO_FILTERS } from "../runs/filters.js";
import { clearCurves, fetchCurves, showCurves } from "./curves.js";
import { showHead } from "./head.js";
import { showList } from "./list.js";
import { queryOf, showNarrowing, showOtherSweeps } from "./narrowing.js";
import { clearPlots, showPlots } from "./plots.js";
import { clearRanking, showRanking } from "./ranking.js";
import { hideCopy, showTable } from "./table.js";

// Listing the sweeps reads the results of them all, so a sweep's page seldom asks.
const OTHER_SWEEPS_MS = 60_000;

let page = null;
let sweeps = [];
let listedAt = -Infinity;

const isList = () => view.sweep === "all";

const refresher = new Refresher(2000, async (isCurrent) => {
  if (!view.sweep) return;
  if (!isList()) await refreshPage(isCurrent);
  if (!isCurrent() || (!isList() && performance.now() - listedAt < OTHER_SWEEPS_MS)) return;
  ({ sweeps } = await get("v1/sweeps"));
  listedAt = performance.now();
  if (isCurrent()) (isList() ? showList : showOtherSweeps)(sweeps);
});

onView(["sweep"], () => {
  open();
  scrollTo(0, 0);
});
onView(["sweep", "beside", "where", "over", "sort", "rows", "metric"], () => {
  $("#sweep-body").ariaBusy = "true";
  hideCopy();
  showNarrowing(page);
  showOtherSweeps(sweeps);
  refresher.anew();
});
onView(["scale", "fit"], redraw);
onTheme(redraw);
open();

export function onNews(news) {
  const isOfThisPage = (run) => [view.sweep, view.beside].includes(String(run.sweep));
  if (!isList() && (news.partial || news.runs.some(isOfThisPage))) refresher.soon(1000);
}

async function refreshPage(isCurrent) {
  try {
    const found = await get(`v1/dashboard/sweeps/${view.sweep}?${queryOf({ metric: view.metric, rows: view.rows })}`);
    if (!isCurrent()) return;
    page = found;
    const fetching = fetchCurves(page, isCurrent);
    render();
    await fetching;
    if (!isCurrent()) return;
    if (page.selected) showCurves(page);
    $("#sweep-body").ariaBusy = "false";
  } catch (error) {
    if (![400, 403, 404, 422].includes(error.status)) throw error;
    if (isCurrent()) showRefusal(error);
  }
}

function open() {
  [page, listedAt] = [null, -Infinity];
  $("#queue-page").hidden = Boolean(view.sweep);
  $("#sweep-page").hidden = !view.sweep;
  $("#sweep-list").hidden = !isList();
  $("#sweep-facts").hidden = isList();
  $("#sweep-narrowing").hidden = $("#sweep-body").hidden = true;
  for (const clear of [clearCurves, clearPlots, clearRanking]) clear();
  const link = (changes, text) => h("a", leadsTo({ ...WHOLE_SWEEP, scale: "", ...changes }), text);
  const itsRuns = link({ ...NO_FILTERS, sweep: "", of_sweep: view.sweep, state: "all" }, "Its runs in the queue's table");
  show($("#sweep-title"), isList() ? "Sweeps" : `Sweep ${view.sweep}`);
  show($("#sweep-links"), link({ sweep: "" }, "← The queue"), !isList() && itsRuns);
  for (const part of ["#sweep-list", "#sweep-facts"]) show($(part), h("p.note", "Looking…"));
  show($("#sweep-runs"));
}

/** A refusal of the sweep itself is the whole page. One of its filter leaves the fields in view, to put that right. */
function showRefusal(error) {
  if ([403, 404].includes(error.status) && !view.beside) {
    open();
    return show($("#sweep-facts"), h("div.panel", emptyState(error.status === 403 ? "This sweep is somebody else's" : "There is no such sweep", error.message)));
  }
  if (!page) show($("#sweep-facts"));
  [$("#sweep-narrowing").hidden, $("#sweep-body").hidden] = [false, true];
  showNarrowing(page, error.message);
}

function render() {
  [$("#sweep-narrowing").hidden, $("#sweep-body").hidden] = [false, !page.selected];
  showHead(page);
  showRanking(page);
  showNarrowing(page);
  if (!page.selected) return;
  showTable(page);
  showPlots(page);
}

function redraw() {
  if (!page?.selected) return;
  showPlots(page);
  showCurves(page);
}
