// What sweeps take on disk, as `gpuq du` tells it. It is measured only on request, since that reads their directories.

import { post } from "../base/api.js";
import { h, onAction, sentence } from "../base/dom.js";
import { bytes, count, moment } from "../base/format.js";
import { Refresher } from "../base/live.js";
import { toast } from "../base/messages.js";

const MOST_SWEEPS = 1000;
// By sweep: its row of the answer, and when that came.
const measured = new Map();
let isMeasuring = false;

const total = (use) => bytes(use.log_bytes + use.snapshot_bytes + use.dir_bytes);

function parts(use) {
  const unseen = Object.entries(use.elsewhere).map(([host, runs]) => `, without the directories of ${count(runs, "run")} on ${host}`);
  const sizes = `logs ${bytes(use.log_bytes)}, snapshots ${bytes(use.snapshot_bytes)}, run directories ${bytes(use.dir_bytes)}`;
  return `${sizes}${unseen.join("")}, as of ${moment(use.at)}`;
}

/** For a line of its own. */
export function diskLine(sweep) {
  const use = measured.get(sweep);
  return [use && [h("b", total(use)), `: ${parts(use)} `], measureButton([sweep])];
}

/** For a cell. */
export function diskTotal(sweep) {
  const use = measured.get(sweep);
  return use && h("span", { title: parts(use) }, Object.keys(use.elsewhere).length > 0 && "at least ", total(use));
}

export function measureButton(sweeps) {
  const attributes = { type: "button", "data-action": "measure-disk", "data-sweeps": JSON.stringify(sweeps.slice(0, MOST_SWEEPS)) };
  return sweeps.length > 0 && h("button.small", attributes, isMeasuring ? "Measuring…" : "Measure disk use");
}

onAction("measure-disk", async ({ sweeps }) => {
  if (isMeasuring) return;
  isMeasuring = true;
  Refresher.all();
  try {
    const found = await post("v1/du", { sweep: JSON.parse(sweeps) });
    for (const use of found.sweeps) measured.set(use.sweep, { ...use, at: Date.now() });
    toast([`Measured ${total(found)} on ${found.host}.`, found.warnings.map((each) => [" Warning: ", sentence(each)])]);
  } catch (error) {
    toast(sentence(`That did not work: ${error.message}`), { isProblem: true });
  }
  isMeasuring = false;
  Refresher.all();
});
