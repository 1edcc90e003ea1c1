// The buttons that change runs and GPUs, with their questions and their answers.

import { post } from "./api.js";
import { $, h, onAction, sentence, show } from "./dom.js";
import { count, hasEnded } from "./format.js";

const TOAST_MS = 5000;
let toastTimer;

export function toast(isProblem, ...content) {
  const element = $("#toast");
  element.classList.toggle("problem", isProblem);
  show(element, content);
  // Opened anew, it comes above a dialog that has opened since.
  element.togglePopover(false);
  element.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), TOAST_MS * (isProblem ? 2 : 1));
}

function confirm(question, consequence, verb) {
  const dialog = $("#confirm");
  show($("h2", dialog), question);
  show($("p", dialog), consequence);
  show($("[value=yes]", dialog), verb);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/** A second click while the first is under way does nothing. */
function onCommand(name, command) {
  const busy = new WeakSet();
  onAction(name, async (data, button) => {
    if (busy.has(button)) return;
    busy.add(button);
    try {
      const answer = await command({ ...data });
      if (answer) toast(false, answer);
    } catch (error) {
      toast(true, sentence(`That did not work: ${error.message}`));
    }
    busy.delete(button);
  });
}

export const runLink = (id, text = `run ${id}`) => h("a", { href: `#run=${id}` }, text);

export function runButtons(run, { all = false } = {}) {
  const button = (action, text) =>
    h("button.small", { type: "button", "data-action": action, "data-run": run.id, "aria-label": `${text} run ${run.id}` }, text);
  if (hasEnded(run)) return button("rerun", "Rerun");
  return [
    all && run.state === "staged" && button("hold", "Hold"),
    run.state === "held" && button("release", "Release"),
    button("cancel", "Cancel"),
  ];
}

onCommand("cancel", async ({ run }) => {
  if (!(await confirm(`Cancel run ${run}?`, "If it has started, its command is told to stop, and killed if it does not.", "Cancel the run"))) return;
  const { state } = await post(`v1/runs/${run}/cancel`);
  return `Run ${run} is ${state === "running" ? "being " : ""}cancelled.`;
});
onCommand("rerun", async ({ run }) => [`Run ${run} is staged again as `, runLink((await post(`v1/runs/${run}/rerun`)).id), "."]);
for (const action of ["hold", "release"]) {
  onCommand(action, async ({ run }) => `Run ${run} is ${(await post(`v1/runs/${run}/${action}`)).state}.`);
}

onCommand("bulk", async ({ verb, sweep, state }) => {
  const selection = { sweep: sweep ? Number(sweep) : null, states: [state] };
  const question = `${verb} all ${state} runs${sweep ? ` of sweep ${sweep}` : ""}?`;
  if (!(await confirm(question, "That includes those on other pages.", `${verb} them`))) return;
  const { run_ids: ids } = await post(`v1/actions/${verb.toLowerCase()}`, selection);
  return `${{ Cancel: "Cancelled", Release: "Released", Rerun: "Staged" }[verb]} ${count(ids.length, "run")}.`;
});

for (const action of ["pause", "resume"]) {
  onCommand(action, async ({ gpu, host }) => {
    const after = await post(`v1/gpus/${encodeURIComponent(gpu)}/${action}?${new URLSearchParams({ host })}`);
    return `GPU ${gpu} is ${action === "pause" ? "paused" : after.state}.${action === "pause" && after.runs.length ? " Its runs go on." : ""}`;
  });
}

onAction("close", (_, button) => button.closest("dialog").close());
