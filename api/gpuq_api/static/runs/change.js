// The form in a run's panel that changes it while it waits, as `gpuq set` does. It sends only what was edited.

import { $, focusOn, h, sentence, show } from "../base/dom.js";
import { clip } from "../base/format.js";
import { Refresher } from "../base/live.js";
import { toast } from "../base/messages.js";
import { alone } from "../base/send.js";
import { viewer } from "../base/viewer.js";
import { assignments, withLabels } from "../submit/fields.js";

const PARAMETER = "params.";
const form = $("#change");
// The run's id, and what the fields held when the form was opened.
let opened = null;

export const mayChange = (run) => !run.redacted && ["staged", "held"].includes(run.state);

export function openChange(run) {
  if (!opened) {
    form.replaceChildren();
    show(form, h("h3.wide", `Change run ${run.id}`), isOwn(run) && parameterFields(run), resourceFields(run), isOwn(run) && ownersFields(run), footer());
    form.hidden = false;
    opened = { id: run.id, values: new Map(new FormData(form)) };
  }
  $("input:enabled", form).focus();
}

export function closeChange() {
  const hadFocus = form.contains(document.activeElement);
  [opened, form.hidden] = [null, true];
  form.replaceChildren();
  if (hadFocus) focusOn($("#detail [data-action=change]") ?? $("#detail"));
}

/** An admin may change what another's run gets, but not what it runs. */
const isOwn = (run) => !viewer.isShared || run.owner === viewer.user;

const PLAIN_TEXT = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
const field = (label, name, value, attributes) => h("label", label, h("input", { name, value, ...PLAIN_TEXT, ...attributes }));

/** In the largest unit that holds it whole, such as 90m. */
function withUnit(amount, units) {
  if (amount === null) return "";
  const [unit, size] = Object.entries(units).find(([, each]) => amount % each === 0) ?? Object.entries(units).at(-1);
  return `${amount / size}${unit}`;
}

function parameterFields(run) {
  const params = Object.entries(run.params);
  if (params.length && run.attempts.length) return h("p.note.wide", "It has had an attempt, so it keeps its parameters.");
  const fields = params.map(([name, value]) => field(clip(name, 60), PARAMETER + name, value));
  return fields.length > 0 && h("fieldset.wide", h("legend", "Parameters"), fields);
}

function resourceFields(run) {
  return [
    field("GPUs", "gpus", run.gpus_requested, { type: "number", min: 0, required: "required" }),
    field("Cores", "cpus", run.cpus, { type: "number", min: 1, placeholder: "Not declared" }),
    field("Host memory", "mem", withUnit(run.mem_mib, { G: 1024, M: 1 }), { placeholder: "Such as 32G" }),
    field("Time limit", "time", withUnit(run.time_limit_s, { h: 3600, m: 60, s: 1 }), { placeholder: "Such as 2h" }),
    field("Priority", "priority", run.priority, { type: "number", placeholder: "0" }),
  ];
}

function ownersFields(run) {
  const variables = h("textarea", { name: "env", rows: 2, placeholder: "WANDB_MODE=offline", ...PLAIN_TEXT });
  return [
    h("label.wide", "Variables to set", variables, h("small", "One NAME=VALUE to a line. Their values are never shown again.")),
    h("label.wide", "Variables to remove", h("input", { name: "removed", placeholder: "Names, with spaces between", ...PLAIN_TEXT })),
    run.snapshot
      ? h("label.check.wide", "Take the current code in place of its snapshot", h("input", { name: "current_code", type: "checkbox" }))
      : h("p.note.wide", "It has no snapshot, so it runs the code as it is when it starts."),
  ];
}

function footer() {
  const buttons = h("div.buttons", h("button", { type: "reset" }, "Discard"), h("button.primary", { type: "submit" }, "Save"));
  return h("footer.wide", h("p.problem", { role: "alert" }), buttons);
}

/** An option whose field was emptied gets its default. */
function changeOf(edited) {
  const change = { params: {}, unset: [] };
  for (const [name, value] of edited) {
    if (name.startsWith(PARAMETER)) change.params[name.slice(PARAMETER.length)] = [value];
    else if (name === "env") change.env = assignments(value, "variable", "NAME=VALUE, such as WANDB_MODE=offline");
    else if (name === "removed") change.unset.push(...(value.match(/[^\s,]+/g) ?? []).map((each) => `env.${each}`));
    else if (name === "current_code") change.current_code = true;
    else if (!value.trim()) change.unset.push(name);
    else change[name] = form.elements[name].type === "number" ? Number(value) : value.trim();
  }
  return change;
}

async function save(send, { id, values }) {
  const edited = [...new FormData(form)].filter(([name, value]) => value !== values.get(name));
  if (!edited.length) throw new Error("Nothing is edited yet.");
  const { run_ids: changed, warnings } = await send("v1/actions/set", { runs: [id], ...changeOf(edited) });
  if (!changed.length) throw new Error(warnings[0] ?? `Run ${id} no longer waits, so nothing was changed.`);
  if (opened?.id === id) closeChange();
  toast([`Run ${id} is changed.`, warnings.map((each) => [" Warning: ", sentence(each)])]);
  Refresher.all();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const problem = $(".problem", form);
  show(problem);
  alone(`run ${opened.id}`, (send) => save(send, opened).catch((error) => show(problem, sentence(withLabels(form, error.message)))));
});
form.addEventListener("reset", closeChange);
form.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  event.preventDefault(); // the panel stays open
  closeChange();
});
