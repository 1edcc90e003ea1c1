// The curves of a sweep's runs, or the means of its groups. Only those that may have changed are fetched again.

import { post } from "../base/api.js";
import { $, h, show } from "../base/dom.js";
import { clip, count, idRanges, number } from "../base/format.js";
import { choice } from "../base/links.js";
import { goes, view } from "../base/view.js";
import { Chart } from "../charts/chart.js";
import { showMetrics } from "../charts/metric-choice.js";
import { groupMark, runMark, scaleOf, spreadOf } from "./marks.js";

// More points than this, in all, can't be told apart on a screen.
const MOST_POINTS = 30_000;
const [FEWEST_OF_A_RUN, MOST_OF_A_RUN] = [30, 500];

const section = $("#sweep-curves");
const chart = new Chart($(".chart", section), 340);
const curves = new Map();

const versionOf = (run, metric) => JSON.stringify([metric, run.state, run.metrics]);

export function clearCurves() {
  curves.clear();
  chart.clear();
}

export async function fetchCurves(page, isCurrent) {
  const metric = page.plotted_metric;
  const reporting = page.groups ? [] : page.runs.filter((run) => Object.hasOwn(run.metrics, metric));
  const points = Math.min(MOST_OF_A_RUN, Math.max(FEWEST_OF_A_RUN, Math.floor(MOST_POINTS / reporting.length)));
  // Once the page is narrowed to a few runs, there is room for more of their points.
  const isGood = (curve, run) => run.state !== "running" && curve?.version === versionOf(run, metric) && 2 * curve.points > points;
  const outdated = reporting.filter((run) => !isGood(curves.get(run.id), run));
  if (!outdated.length) return;
  const found = await post("v1/curves", { runs: idRanges(outdated.map((run) => run.id)), metric, points }).catch((error) => {
    if (error.status !== 404) throw error;
    return { curves: [] }; // a run has just been removed
  });
  if (!isCurrent()) return;
  for (const run of outdated) curves.set(run.id, { metric, points, version: versionOf(run, metric), xs: [], ys: [] });
  for (const { run, steps, values } of found.curves) Object.assign(curves.get(run), { xs: steps, ys: values });
}

function marksOf(page) {
  if (!page.groups) {
    const fetched = page.runs.filter((run) => curves.get(run.id)?.metric === page.plotted_metric && curves.get(run.id).xs.length);
    return fetched.map((run) => ({ ...curves.get(run.id), result: run.plotted, ...runMark(page, run) }));
  }
  return page.groups.flatMap((group, place) => {
    if (!group.band) return [];
    const { steps, means, deviations } = group.band;
    const mark = groupMark(page, group, place);
    return { xs: steps, ys: means, result: group.plotted?.mean, ...mark, ...(mark.isStrong && spreadOf(means, deviations)) };
  });
}

function about(page, marks) {
  if (page.child_metrics.includes(page.plotted_metric)) return "This is a metric of the children. Its curves are on the page of its stage.";
  if (!marks.length) return page.groups ? "no completed run has a curve of it" : "no run has a curve of it";
  if (page.groups) return `${count(marks.length, "mean")} over ${clip(view.over, 40)}, ± one standard deviation`;
  const stopped = marks.filter((mark) => mark.isCrossed).length;
  return `${count(marks.length, "run")}${stopped ? `, ${stopped} stopped early` : ""}`;
}

function legend(marks) {
  const inks = new Map(marks.toSorted((a, b) => b.isStrong - a.isStrong).map((mark) => [mark.ink, mark.colour]));
  return [...inks].map(([ink, colour]) => h("li.ink", { style: `--ink:var(--${colour})` }, clip(ink, 60)));
}

function notes(page, { beyond, isLogRefused }) {
  const [plotted, all, what] = page.groups ? [page.groups.length, page.table.size, "means"] : [page.runs.length, page.selected, "runs"];
  return [
    plotted < all && h("p.note", `The plots have ${number(plotted)} of the ${number(all)} ${what}: the first of the table. A filter shows others.`),
    isLogRefused && h("p.note", "A log scale needs values above zero, so this one is linear."),
    (beyond > 0 || view.fit) &&
      h(
        "p.note",
        view.fit ? "The axes fit every run." : `The axes fit the sound runs. ${count(beyond, "curve")} ${beyond === 1 ? "goes" : "go"} beyond.`,
        h("button.link", goes({ fit: view.fit ? "" : "all" }), view.fit ? "Fit the sound runs" : "Fit all"),
      ),
  ];
}

export function showCurves(page) {
  const metric = page.plotted_metric;
  for (const part of section.querySelectorAll("select, .choices, .inks, .panel, .notes")) part.hidden = !metric;
  if (!metric) return show($(".about", section), "no run has reported a metric yet");
  const marks = marksOf(page);
  $(".panel", section).hidden = !marks.length;
  show($(".about", section), about(page, marks));
  showMetrics($("select", section), page.metrics, metric);
  show($(".choices", section), choice({ scale: "" }, !view.scale, "Linear"), choice({ scale: "log" }, Boolean(view.scale), "Log"));
  show($(".inks", section), legend(marks));
  $(".chart", section).ariaLabel = `Curves of ${metric}: ${about(page, marks)}`;
  show($(".notes", section), notes(page, chart.draw(marks, { x: "step", y: metric, ...scaleOf() })));
}
