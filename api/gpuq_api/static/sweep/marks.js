// How a run or a group of runs looks in a chart.

import { clip, parameters, title } from "../base/format.js";
import { view } from "../base/view.js";

export const SWEEP_COLOURS = ["blue", "amber"];
// Of the first rows of a table of means. More bands than this hide each other.
export const GROUP_COLOURS = ["purple", "blue", "amber", "green", "red"];
const STATE_COLOURS = { running: "blue", completed: "teal", stopped: "amber", failed: "red", diverged: "red" };

const stateOf = (run) => (run.stopped_early ? "stopped" : run.diverged ? "diverged" : run.state);

/** What the view asks of the y axes. */
export const scaleOf = () => ({ wantsLog: Boolean(view.scale), fitsAll: Boolean(view.fit) });

/** Its colour, and what the legend calls that. */
function inkOf(page, run, isBest) {
  if (page.beside) {
    const colour = SWEEP_COLOURS[[page.id, page.beside.id].indexOf(run.sweep)];
    return colour ? { ink: `sweep ${run.sweep}`, colour } : { ink: "others", colour: "muted" };
  }
  return isBest ? { ink: "best", colour: "purple" } : { ink: stateOf(run), colour: STATE_COLOURS[stateOf(run)] ?? "muted" };
}

export function runMark(page, run) {
  const bests = page.beside ? [page.report.best_run, page.beside.report.best_run] : [page.order.best_run];
  const isBest = bests.includes(run.id);
  const label = () => clip(`#${run.id} ${stateOf(run)} ${parameters(run).join(" ") || title(run)}`, 200);
  return { run: run.id, label, ...inkOf(page, run, isBest), isStrong: isBest, isCrossed: run.stopped_early, isUnsound: run.diverged || run.state === "failed" };
}

/** `place` is its row in the table. */
export function groupMark(page, group, place) {
  const setting = groupTitle(page, group);
  const isStrong = place < GROUP_COLOURS.length;
  return { label: () => clip(`${setting} (n=${group.run_ids.length})`, 200), ink: isStrong ? setting : "others", colour: GROUP_COLOURS[place] ?? "muted", isStrong };
}

/** The sweeps that a group's runs are of, where two are shown. */
export const sweepsOf = (page, group) => (page.beside ? group.sweeps.map((sweep) => `sweep ${sweep}`) : []);

function groupTitle(page, group) {
  const params = Object.fromEntries(Object.entries(group.params).filter(([name]) => page.varying.includes(name)));
  return [...sweepsOf(page, group), ...parameters({ params })].join(" ") || "mean";
}

/** The `lows` and `highs` that are one deviation from the means. */
export function spreadOf(means, deviations) {
  const edge = (side) => means.map((mean, index) => (mean === null || deviations[index] === null ? null : mean + side * deviations[index]));
  return { lows: edge(-1), highs: edge(1) };
}
