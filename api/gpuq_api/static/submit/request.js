// From the form's fields to the request that they mean.

import { assignments, isFilled } from "./fields.js";

/** `kind` is the route: runs or sweeps. */
export function requestOf(form) {
  const filled = [...form.elements].filter((field) => field.name && isFilled(field));
  const { command = "", params, ...options } = Object.fromEntries(filled.map((field) => [field.name, valueOf(field)]));
  if (!params && (options.trials || options.early_stop)) throw new Error("trials and early stopping are for a sweep: add parameters");
  const grid = params && assignments(params, "parameter", "NAME=VALUES, such as lr=0.1,0.01");
  return { kind: params ? "sweeps" : "runs", body: { ...options, command: [command], shell: true, params: grid } };
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  return field.type === "number" ? field.valueAsNumber : field.value.trim();
}
