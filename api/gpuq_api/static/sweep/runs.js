// What the parts of a sweep's page all ask of its runs.

import { clip, parameters } from "../base/format.js";

const COLOURS = { running: "blue", completed: "teal", failed: "red" };

export const stateOf = (run) => (run.stopped_early ? "stopped early" : run.diverged && run.state === "completed" ? "diverged" : run.state);

export const metricNames = (sweep) => [...new Set(sweep.runs.flatMap((run) => Object.keys(run.metrics)))];

/** The parameters that differ among the runs which have any. */
export function varyingParameters(sweep) {
  const runs = sweep.runs.filter((run) => Object.keys(run.params).length);
  const names = [...new Set(runs.flatMap((run) => Object.keys(run.params)))];
  return names.filter((name) => runs.length === 1 || runs.some((run) => run.params[name] !== runs[0].params[name]));
}

/** Its objective, for the metric that ranks the runs, and for any other its value at that step. Null if there is none. */
export function metricOf(sweep, run, name) {
  if (name === sweep.metric) return run.objective;
  return Object.hasOwn(run.at_objective, name) ? run.at_objective[name] : null;
}

export const parameterOf = (run, name) => (Object.hasOwn(run.params, name) ? run.params[name] : null);

export const numberIn = (text) => (text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : null);

/** How a run looks in a chart. */
export function markOf(sweep, run) {
  const isBest = run.id === sweep.report.best_run;
  const colour = run.stopped_early ? "amber" : run.diverged ? "red" : (COLOURS[run.state] ?? "muted");
  const label = () => clip(`#${run.id} ${stateOf(run)} ${parameters(run).join(" ")}`, 200);
  return { run: run.id, label, colour: isBest ? "purple" : colour, isStrong: isBest, isCrossed: run.stopped_early };
}
