// The form that stages a run or a sweep. It keeps what was typed, for the next one is mostly much the same.

import { runLink, toast } from "./actions.js";
import { post } from "./api.js";
import { $, sentence, show } from "./dom.js";
import { count } from "./format.js";

const dialog = $("#submit");
const form = $("form", dialog);
const button = $("[type=submit]", form);
// The same until the form changes or succeeds, so that pressing again after a lost answer stages nothing twice.
let key = null;

$("#new-run").addEventListener("click", () => {
  show($(".problem", form));
  dialog.showModal();
});
form.addEventListener("input", () => (key = null));
form.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);
form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) button.click();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  button.disabled = true;
  try {
    const body = requested();
    const staged = await post(body.params ? "v1/sweeps" : "v1/runs", body, { "Idempotency-Key": key });
    key = null;
    dialog.close();
    const what = body.params ? `sweep ${staged.id}, with ${count(staged.run_ids.length, "run")}` : runLink(staged.id);
    toast(false, "Staged ", what, ".");
  } catch (error) {
    show($(".problem", form), sentence(error.message));
  }
  button.disabled = false;
});

function requested() {
  const filled = [...form.elements].filter((field) => field.name && field.value.trim());
  const { command = "", params, ...options } = Object.fromEntries(
    filled.map((field) => [field.name, field.type === "number" ? field.valueAsNumber : field.value.trim()]),
  );
  return { ...options, command: [command], shell: true, params: params && grid(params) };
}

function grid(text) {
  const params = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const [, name, values] = /^\s*([^=\s]+)\s*=(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`a parameter is written NAME=VALUES, such as lr=0.1,0.01, and not ${line.trim()}`);
    if (params.has(name)) throw new Error(`the parameter ${name} is given twice`);
    params.set(name, values.trim());
  }
  return Object.fromEntries(params);
}
