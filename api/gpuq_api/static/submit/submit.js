// The form that stages a run or a sweep. It keeps what was typed, for the next one is mostly much the same.

import { post } from "../base/api.js";
import { $, focusOn, h, sentence, show } from "../base/dom.js";
import { NO_FILTERS } from "../runs/filters.js";
import { clip, commandLine, count } from "../base/format.js";
import { runLink, sweepLink } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { toast } from "../base/messages.js";
import { markNew } from "../runs/new-runs.js";
import { alone } from "../base/send.js";
import { foldedSettings, showFoldedSettings, withLabels } from "./fields.js";
import { requestOf } from "./request.js";
import { go } from "../base/view.js";

const TYPING_MS = 300;

const dialog = $("#submit");
const form = $("form", dialog);
const button = $("[type=submit]", form);
// The preview that is in view, if it is of the form as it stands.
let preview = null;
let typing;

$("#new-run").addEventListener("click", () => {
  dialog.showModal();
  onChange();
});
form.addEventListener("input", onChange);
form.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) button.click();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  clearTimeout(typing);
  alone("submit", async (send) => {
    button.disabled = true;
    await submit(send).catch(showProblem);
    button.disabled = false;
  });
});

function onChange() {
  preview = null;
  showFoldedSettings(form);
  show($("#preview"));
  show($("#submit-problem"));
  clearTimeout(typing);
  if (form.elements.command.value.trim()) typing = setTimeout(() => showPreview().catch(showProblem), TYPING_MS);
}

function showProblem(error) {
  show($("#submit-problem"), sentence(withLabels(form, error.message)));
}

const formText = () => JSON.stringify([...new FormData(form)]);

/** Does nothing if the form changes meanwhile. */
async function showPreview() {
  const [asked, { kind, body }] = [formText(), requestOf(form)];
  const found = await post(`v1/dashboard/preview/${kind}`, body).catch((error) => {
    if (asked === formText()) throw error;
  });
  if (asked !== formText()) return;
  preview = found;
  const settings = foldedSettings(form);
  const lines = found.commands.map((command) => clip(commandLine({ command }), 300));
  if (found.count > lines.length) lines.push("…");
  show(
    $("#preview"),
    found.warnings.map((warning) => h("p.note.warning", sentence(warning))),
    h("p.note", `${count(found.count, "run")} would be staged`, settings && [" with ", h("b", settings)], body.trials ? ", drawn like these:" : ":"),
    h("pre", lines.join("\n")),
  );
}

/** Nothing is staged over a warning that has not been in view. */
async function submit(send) {
  show($("#submit-problem"));
  if (!preview) {
    await showPreview();
    if (!preview) return;
    if (preview.warnings.length) return show($("#submit-problem"), "Nothing is staged yet. Press Submit again to go on despite the warning.");
  }
  const [{ kind, body }, said] = [requestOf(form), preview];
  const staged = await send(`v1/${kind}`, { ...body, cwd: said.cwd });
  dialog.close();
  markNew(staged.run_ids ?? [staged.id]);
  go({ ...NO_FILTERS, state: "all", sweep: "" });
  Refresher.all();
  $("#runs-title").scrollIntoView();
  focusOn($("#runs-title"));
  const what = staged.run_ids ? [sweepLink(staged.id), `, with ${count(staged.run_ids.length, "run")}`] : runLink(staged.id);
  const unsaid = staged.warnings.filter((warning) => !said.warnings.includes(warning));
  toast(["Staged ", what, ".", unsaid.map((warning) => [" Warning: ", sentence(warning)])]);
}
