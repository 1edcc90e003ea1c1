// The buttons that change runs and GPUs.

import { post } from "../base/api.js";
import { h, sentence } from "../base/dom.js";
import { clip, count, gpuName, hasEnded, idRanges } from "../base/format.js";
import { runLink } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { askReason, confirm, toast } from "../base/messages.js";
import { alone } from "../base/send.js";
import { leadsTo } from "../base/view.js";
import { viewer } from "../base/viewer.js";
import { NO_FILTERS, stateOf } from "../runs/filters.js";
import { markNew } from "../runs/new-runs.js";

const BULK_VERBS = { running: ["Cancel"], frozen: ["Thaw", "Cancel"], staged: ["Cancel"], held: ["Release", "Cancel"], failed: ["Rerun"], cancelled: ["Rerun"] };
const PAST = { Cancel: "Cancelled", Release: "Released", Rerun: "Staged", Thaw: "Asked to thaw" };

// Each takes `send` and its button's details, and gives what to tell the user.
const COMMANDS = {
  async cancel(send, { run, owner }) {
    const isOthers = viewer.isShared && owner !== viewer.user;
    const question = isOthers ? `Cancel run ${run} of ${owner}?` : `Cancel run ${run}?`;
    const consequence = `If it has started, its command is told to stop, and killed if it does not.${isOthers ? ` ${owner} will see that you did it.` : ""}`;
    if (!(await confirm(question, consequence, "Cancel the run"))) return null;
    const { state } = await send(`v1/runs/${run}/cancel`);
    return `Run ${run} is ${state === "running" ? "being cancelled" : state}.`;
  },
  async rerun(send, { run }) {
    const { id } = await send(`v1/runs/${run}/rerun`);
    markNew([id]);
    return [`Run ${run} is staged again as `, runLink(id), "."];
  },
  hold: async (send, { run }) => `Run ${run} is ${(await send(`v1/runs/${run}/hold`)).state}.`,
  release: async (send, { run }) => `Run ${run} is ${(await send(`v1/runs/${run}/release`)).state}.`,
  async freeze(send, { run }) {
    toast(`Freezing run ${run}…`);
    const { frozen_at: frozenAt } = await send(`v1/runs/${run}/freeze`);
    return `Run ${run} is ${frozenAt ? "frozen" : "still being frozen"}.`;
  },
  async thaw(send, { run }) {
    await send(`v1/runs/${run}/thaw`);
    return `Run ${run} goes on as soon as there is room for it.`;
  },
  async pause(send, gpu) {
    const reason = viewer.isShared ? await askReason(`Pause ${gpuName(gpu)}?`, "Its runs go on, and it takes no new one.", "Pause it") : "";
    if (reason === null) return null;
    const { runs } = await send(gpuPath(gpu, "pause", reason));
    return `${gpuName(gpu)} is paused.${runs.length ? " Its runs go on." : ""}`;
  },
  async resume(send, gpu) {
    await send(gpuPath(gpu, "resume"));
    return `${gpuName(gpu)} is no longer paused.`;
  },
  async pauseAll(send, { host }) {
    const reason = await askReason(`Pause ${allGpus(host)}?`, "Running runs go on. No new run starts, with or without a GPU.", "Pause them");
    if (reason === null) return null;
    const { gpus } = await send(withQuery("v1/gpus/pause", { host, reason }));
    return `Paused ${count(gpus.length, "GPU")}.${gpus.some((gpu) => gpu.runs.length) ? " Their runs go on." : ""}`;
  },
  async resumeAll(send, { host }) {
    const { gpus } = await send(withQuery("v1/gpus/resume", { host }));
    return `Resumed ${count(gpus.length, "GPU")}.`;
  },

  /** The runs are fixed before the question, so that it acts on those that it has counted and on no other. */
  async bulk(send, { query, verb }) {
    const { runs, count: size, owners } = await post("v1/dashboard/changeable", query);
    if (!size) return `No such run is ${stateOf(query)} any more.`;
    const whose = owners.some((owner) => owner !== viewer.user) ? `. They belong to ${clip(owners.join(", "), 200)}.` : "";
    const which = `All that match the filters, on every page: ${clip(runs.join(" "), 200)}${whose}`;
    if (!(await confirm(`${verb} ${count(size, `${stateOf(query)} run`)}?`, which, `${verb} them`))) return null;
    const { run_ids: ids, warnings } = await send(`v1/actions/${verb.toLowerCase()}`, { runs, states: [query.state] });
    if (verb === "Rerun") markNew(ids);
    const others = ids.length < size && ` ${count(size - ids.length, "other")} had changed meanwhile.`;
    const what = verb === "Rerun" && ids.length ? linkToRuns(ids) : count(ids.length, "run");
    return [`${PAST[verb]} `, what, ".", others, warnings.map((each) => [" ", sentence(each)])];
  },
};

const allGpus = (host) => (host ? `all GPUs on ${host}` : "all GPUs");
const withQuery = (path, fields) => `${path}?${new URLSearchParams(Object.entries(fields).filter(([, value]) => value))}`;
const gpuPath = ({ index, host }, action, reason) => withQuery(`v1/gpus/${encodeURIComponent(index)}/${action}`, { host, reason });

function linkToRuns(ids) {
  const ranges = idRanges(ids).join(" ");
  // The filter takes 500 characters.
  const text = ranges.length <= 500 ? ranges : `${ids[0]}-${ids.at(-1)}`;
  return h("a", leadsTo({ ...NO_FILTERS, state: "all", text, run: "" }), count(ids.length, "new run"));
}

function commandButton(command, subject, details, text, label) {
  const data = { "data-command": command, "data-subject": subject, "data-details": JSON.stringify(details) };
  return h("button.small", { type: "button", ...data, "aria-label": label }, text);
}

export function runButtons(run, { all = false } = {}) {
  if (run.redacted) return null;
  const button = (command, text) => commandButton(command, `run ${run.id}`, { run: run.id, owner: run.owner }, text, `${text} run ${run.id}`);
  if (hasEnded(run)) return button("rerun", "Rerun");
  return [
    all && run.state === "running" && !run.frozen_at && button("freeze", "Freeze"),
    run.frozen_at && button("thaw", "Thaw"),
    all && run.state === "staged" && button("hold", "Hold"),
    run.state === "held" && button("release", "Release"),
    button("cancel", "Cancel"),
  ];
}

export function pauseButton({ index, host, paused }) {
  const [gpu, text] = [{ index, host }, paused ? "Resume" : "Pause"];
  return viewer.isAdmin && commandButton(text.toLowerCase(), gpuName(gpu), gpu, text, `${text} ${gpuName(gpu)}`);
}

/** For these GPUs, which are all that there are, or all of `host`. */
export function pauseAllButtons(gpus, host = null) {
  const button = (command, verb) => commandButton(command, allGpus(host), { host }, `${verb} all`, `${verb} ${allGpus(host)}`);
  return viewer.isAdmin && [gpus.some((gpu) => !gpu.paused) && button("pauseAll", "Pause"), gpus.some((gpu) => gpu.paused) && button("resumeAll", "Resume")];
}

/** For all pages of the table that this query gave. The viewer may change `size` of its runs, not counting those that were `alreadyRerun`. */
export function bulkButtons(query, size, alreadyRerun) {
  const runs = count(size, `${stateOf(query)} run`);
  const which = alreadyRerun ? `${viewer.isAdmin ? "the" : "your"} ${runs} not yet rerun` : `${viewer.isAdmin ? "all" : "your"} ${runs}`;
  return size > 1 && BULK_VERBS[stateOf(query)]?.map((verb) => commandButton("bulk", "bulk", { query, verb }, `${verb} ${which}`));
}

document.addEventListener("click", (event) => {
  const { command, subject, details } = event.target.closest("[data-command]")?.dataset ?? {};
  if (!command) return;
  alone(subject, async (send) => {
    try {
      const answer = await COMMANDS[command](send, JSON.parse(details));
      if (answer) toast(answer);
      Refresher.all();
    } catch (error) {
      const heading = error.code === "outcome_unknown" ? "That is not settled" : "That did not work";
      toast(sentence(`${heading}: ${error.message}`), { isProblem: true });
    }
  });
});
