// A plot of a sweep's results against each parameter that varies, by the metric that the curves show.

import { $, h, show } from "../base/dom.js";
import { clip } from "../base/format.js";
import { view } from "../base/view.js";
import { Chart } from "../charts/chart.js";
import { groupMark, runMark, scaleOf, spreadOf } from "./marks.js";
import { parameterAxis } from "./parameter-axis.js";

const MOST_PLOTS = 24;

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

/** A dot for each run or group that has a value: the one that its row in the table has. */
function dotsOf(page) {
  const isRanked = page.plotted_metric === page.order.metric;
  const ofRun = (run) => ({ params: run.params, ys: [isRanked ? run.objective : run.plotted], ...runMark(page, run) });
  const ofGroup = (group, place) => {
    const { mean = null, std = null } = (isRanked ? group.objective : group.plotted) ?? {};
    return { params: group.params, ys: [mean], ...spreadOf([mean], [std]), ...groupMark(page, group, place) };
  };
  return (page.groups ? page.groups.map(ofGroup) : page.runs.map(ofRun)).filter((dot) => typeof dot.ys[0] === "number");
}

function valueName({ plotted_metric: metric, order }) {
  if (!order.metric || order.rank_by !== "best") return `Latest ${metric}`;
  return metric === order.metric ? `Best ${metric}` : `${metric} at the best ${order.metric}`;
}

export function showPlots(page) {
  const metric = page.plotted_metric;
  const dots = dotsOf(page);
  const dotsWith = (name) => dots.filter((dot) => Object.hasOwn(dot.params, name));
  const varying = page.varying.filter((name) => name !== view.over && dotsWith(name).length);
  const names = varying.slice(0, MOST_PLOTS);
  clearPlots(names);
  section.hidden = !names.length;
  const which = varying.length > names.length ? `the first ${MOST_PLOTS} parameters` : "each parameter";
  show($("h2", section), `${valueName(page)} against ${which}`);
  for (const name of names) {
    const having = dotsWith(name);
    const { placeOf, ...axis } = parameterAxis(having.map((dot) => dot.params[name]));
    const marks = having.map((dot) => ({ ...dot, result: dot.ys[0], xs: [placeOf(dot.params[name])], xText: clip(dot.params[name], 80) }));
    chartOf(name).draw(marks, { x: clip(name, 40), y: metric, ...scaleOf(), ...axis });
  }
}

function chartOf(name) {
  if (!plots.has(name)) {
    const canvas = h("div.chart", { role: "img", "aria-label": `Results against ${name}` });
    const element = $(".plots", section).appendChild(h("div.panel", canvas));
    plots.set(name, { element, chart: new Chart(canvas, 200) });
  }
  return plots.get(name).chart;
}
