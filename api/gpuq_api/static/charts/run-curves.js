// The curves on a run's page.

import { get } from "../base/api.js";
import { Chart } from "./chart.js";
import { $ } from "../base/dom.js";
import { chosenMetric, showMetrics } from "./metric-choice.js";
import { onTheme } from "../page/theme.js";
import { onView, view } from "../base/view.js";

const section = $("#run-curves");
const chart = new Chart($(".chart", section), 150);
let shown = null;

onView(["curve"], render);
onTheme(render);

export function clearCurves() {
  shown = null;
  chart.clear();
  section.hidden = true;
}

/** Those of a run that has ended are fetched again only if its metrics have changed. */
export async function refreshCurves(run, isCurrent) {
  const version = JSON.stringify([run.ended_at, run.metrics]);
  if (!Object.keys(run.metrics).length) return clearCurves();
  if (run.ended_at && version === shown?.version) return;
  const { metrics } = await get(`v1/runs/${run.id}/metrics`);
  if (!isCurrent()) return;
  shown = { version, curves: new Map(Object.entries(metrics)), ranking: run.objective_metric };
  render();
}

function render() {
  section.hidden = !shown?.curves.size;
  if (section.hidden) return;
  const names = [...shown.curves.keys()];
  const name = chosenMetric(names, view.curve, shown.ranking);
  const points = shown.curves.get(name);
  showMetrics($("select", section), names, name);
  chart.draw([{ xs: points.map(([step]) => step), ys: points.map(([, value]) => value), colour: "blue", isStrong: true }], { x: "step", y: name });
}
