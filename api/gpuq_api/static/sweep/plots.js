// A plot of a sweep's objective against each parameter that varies.

import { Chart } from "../charts/chart.js";
import { $, h, show } from "../base/dom.js";
import { clip } from "../base/format.js";
import { shownMetric } from "./curves.js";
import { markOf, metricOf, numberIn, parameterOf, varyingParameters } from "./runs.js";
import { view } from "../base/view.js";

const MOST_PLOTS = 24;
// Positive values of which the largest is so many times the smallest may have a logarithmic axis.
const LOG_RATIO = 50;

const section = $("#sweep-plots");
const plots = new Map();

export function clearPlots(keep = []) {
  for (const [name, { element, chart }] of plots) {
    if (keep.includes(name)) continue;
    chart.clear();
    element.remove();
    plots.delete(name);
  }
}

/** Where no metric ranks the runs, that of the curves stands in. */
export function showPlots(sweep) {
  const metric = sweep.metric ?? shownMetric(sweep);
  const scored = sweep.runs.filter((run) => metricOf(sweep, run, metric) !== null);
  const varying = scored.length ? varyingParameters(sweep) : [];
  const names = varying.slice(0, MOST_PLOTS);
  clearPlots(names);
  section.hidden = !names.length;
  const which = varying.length > names.length ? `the first ${MOST_PLOTS} parameters` : "each parameter";
  show($("h2", section), `${sweep.metric && sweep.rank_by === "best" ? "Best" : "Latest"} ${metric} against ${which}`);
  for (const name of names) {
    const runs = scored.filter((run) => parameterOf(run, name) !== null);
    const { place, ...axis } = axisOf(runs.map((run) => run.params[name]));
    const marks = runs.map((run) => ({ xs: [place(run.params[name])], ys: [metricOf(sweep, run, metric)], ...markOf(sweep, run) }));
    chartOf(name).draw(marks, { x: clip(name, 40), y: metric, isLogY: Boolean(view.scale), ...axis });
  }
}

function chartOf(name) {
  if (!plots.has(name)) {
    const canvas = h("div.chart", { role: "img", "aria-label": `The objective against ${name}` });
    const element = $(".plots", section).appendChild(h("div.panel", canvas));
    plots.set(name, { element, chart: new Chart(canvas, 190) });
  }
  return plots.get(name).chart;
}

function axisOf(texts) {
  const distinct = [...new Set(texts)];
  if (distinct.some((text) => numberIn(text) === null)) {
    const places = new Map(distinct.sort().map((text, place) => [text, place]));
    return { place: (text) => places.get(text), categories: distinct.map((text) => clip(text, 12)) };
  }
  const values = distinct.map(Number).sort((a, b) => a - b);
  const [low, middle, high] = [values[0], values[Math.floor((values.length - 1) / 2)], values.at(-1)];
  return { place: Number, isLogX: low > 0 && high / low >= LOG_RATIO && middle < high / 5 };
}
