// The curves of all of a sweep's runs. Only those that may have changed are fetched again.

import { post } from "../base/api.js";
import { Chart } from "../charts/chart.js";
import { $, show } from "../base/dom.js";
import { count } from "../base/format.js";
import { choice } from "../base/links.js";
import { chosenMetric, showMetrics } from "../charts/metric-choice.js";
import { markOf, metricNames } from "./runs.js";
import { view } from "../base/view.js";

// More points than this, in all, can't be told apart on a screen.
const MOST_POINTS = 30_000;
const [FEWEST_OF_A_RUN, MOST_OF_A_RUN] = [30, 500];

const section = $("#sweep-curves");
const chart = new Chart($(".chart", section), 340);
const curves = new Map();

export const shownMetric = (sweep) => chosenMetric(metricNames(sweep), view.metric, sweep.metric);
const versionOf = (run, metric) => JSON.stringify([metric, run.state, run.metrics]);

/** Such as ["1-4", "7-7"], of runs in the order of their ids. */
function rangesOf(runs) {
  const ranges = [];
  for (const { id } of runs) {
    if (ranges.at(-1)?.last === id - 1) ranges.at(-1).last = id;
    else ranges.push({ first: id, last: id });
  }
  return ranges.map(({ first, last }) => `${first}-${last}`);
}

export function clearCurves() {
  curves.clear();
  chart.clear();
}

export async function fetchCurves(sweep, isCurrent) {
  const metric = shownMetric(sweep);
  const reporting = sweep.runs.filter((run) => Object.hasOwn(run.metrics, metric));
  const outdated = reporting.filter((run) => run.state === "running" || curves.get(run.id)?.version !== versionOf(run, metric));
  if (!outdated.length) return;
  const points = Math.min(MOST_OF_A_RUN, Math.max(FEWEST_OF_A_RUN, Math.floor(MOST_POINTS / reporting.length)));
  const found = await post("v1/curves", { runs: rangesOf(outdated), metric, points }).catch((error) => {
    if (error.status !== 404) throw error;
    return { curves: [] }; // a run has just been removed
  });
  if (!isCurrent()) return;
  const versions = new Map(outdated.map((run) => [run.id, versionOf(run, metric)]));
  for (const { run, steps, values } of found.curves) curves.set(run, { metric, version: versions.get(run), xs: steps, ys: values });
}

export function showCurves(sweep) {
  const metric = shownMetric(sweep);
  const marks = sweep.runs.filter((run) => metric && curves.get(run.id)?.metric === metric).map((run) => ({ ...curves.get(run.id), ...markOf(sweep, run) }));
  const stopped = marks.filter((mark) => mark.isCrossed).length;
  const about = `${count(marks.length, "run")}${stopped ? `, ${stopped} stopped early` : ""}`;
  show($(".about", section), metric ? about : "no run has reported a metric yet");
  for (const part of section.querySelectorAll("select, .choices, .legend, .panel")) part.hidden = !metric;
  if (!metric) return;
  showMetrics($("select", section), metricNames(sweep), metric);
  show($(".choices", section), choice({ scale: "" }, !view.scale, "Linear"), choice({ scale: "log" }, Boolean(view.scale), "Log"));
  $(".chart", section).ariaLabel = `Curves of ${metric}: ${about}`;
  chart.draw(marks, { x: "step", y: metric, isLogY: Boolean(view.scale) });
}
