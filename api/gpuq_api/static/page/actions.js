// The buttons that change runs and GPUs.

import { post } from "../base/api.js";
import { h, sentence } from "../base/dom.js";
import { clip, count, gpuName, hasEnded } from "../base/format.js";
import { runLink } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { confirm, toast } from "../base/messages.js";
import { markNew } from "../runs/new-runs.js";
import { alone } from "../base/send.js";
import { viewer } from "../base/viewer.js";

const BULK_VERBS = { running: "Cancel", staged: "Cancel", held: "Release", failed: "Rerun", cancelled: "Rerun" };
const PAST = { Cancel: "Cancelled", Release: "Released", Rerun: "Staged" };

// Each takes `send` and its button's details, and gives what to tell the user.
const COMMANDS = {
  async cancel(send, { run }) {
    if (!(await confirm(`Cancel run ${run}?`, "If it has started, its command is told to stop, and killed if it does not.", "Cancel the run"))) return null;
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
  async pause(send, gpu) {
    const { runs } = await send(gpuPath(gpu, "pause"));
    return `${gpuName(gpu)} is paused.${runs.length ? " Its runs go on." : ""}`;
  },
  async resume(send, gpu) {
    await send(gpuPath(gpu, "resume"));
    return `${gpuName(gpu)} is no longer paused.`;
  },

  /** The runs are fixed before the question, so that it acts on those that it has counted and on no other. */
  async bulk(send, { query }) {
    const verb = BULK_VERBS[query.state];
    const { runs, count: size } = await post("v1/dashboard/changeable", query);
    if (!size) return `No such run is ${query.state} any more.`;
    const whose = viewer.isShared && viewer.isAdmin && !query.user ? ", whoever owns them" : "";
    const which = `All that match the filters, on every page${whose}: ${clip(runs.join(" "), 200)}`;
    if (!(await confirm(`${verb} ${count(size, `${query.state} run`)}?`, which, `${verb} them`))) return null;
    const { run_ids: ids, warnings } = await send(`v1/actions/${verb.toLowerCase()}`, { runs, states: [query.state] });
    if (verb === "Rerun") markNew(ids);
    const others = ids.length < size && ` ${count(size - ids.length, "other")} had changed meanwhile.`;
    return [`${PAST[verb]} ${count(ids.length, "run")}.`, others, warnings.map((each) => [" ", sentence(each)])];
  },
};

const gpuPath = ({ index, host }, action) => `v1/gpus/${encodeURIComponent(index)}/${action}?${new URLSearchParams({ host })}`;

function commandButton(command, subject, details, text, label) {
  const data = { "data-command": command, "data-subject": subject, "data-details": JSON.stringify(details) };
  return h("button.small", { type: "button", ...data, "aria-label": label }, text);
}

export function runButtons(run, { all = false } = {}) {
  if (run.redacted) return null;
  const button = (command, text) => commandButton(command, `run ${run.id}`, { run: run.id }, text, `${text} run ${run.id}`);
  if (hasEnded(run)) return button("rerun", "Rerun");
  return [
    all && run.state === "staged" && button("hold", "Hold"),
    run.state === "held" && button("release", "Release"),
    button("cancel", "Cancel"),
  ];
}

export function pauseButton({ index, host, paused }) {
  const [gpu, text] = [{ index, host }, paused ? "Resume" : "Pause"];
  return viewer.isAdmin && commandButton(text.toLowerCase(), gpuName(gpu), gpu, text, `${text} ${gpuName(gpu)}`);
}

/** For all pages of the table that this query gave, of which the viewer may change `size` runs. */
export function bulkButton(query, size) {
  const verb = BULK_VERBS[query.state];
  if (!verb || size < 2) return null;
  return commandButton("bulk", "bulk", { query }, `${verb} ${viewer.isAdmin ? "all" : "your"} ${count(size, `${query.state} run`)}`);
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
