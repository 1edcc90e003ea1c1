// The form's fields by the names that the user sees.

import { $, show } from "../base/dom.js";

const labelOf = (field) => field.closest("label").firstChild.data.trim();

export const isFilled = (field) => (field.type === "checkbox" ? field.checked : Boolean(field.value.trim()));

/** Lines of NAME=VALUE, as an object. `noun` and `form` are for its errors. */
export function assignments(text, noun, form) {
  const found = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const [, name, value] = /^\s*([^=\s]+)\s*=(.*)$/.exec(line) ?? [];
    if (!name) throw new Error(`a ${noun} is written ${form}, and not ${line.trim()}`);
    if (found.has(name)) throw new Error(`the ${noun} ${name} is given twice`);
    found.set(name, value.trim());
  }
  return Object.fromEntries(found);
}

/** What is filled in within the sections that can be closed, such as "Time limit 2h". */
export function foldedSettings(root) {
  const filled = [...root.querySelectorAll("details input")].filter(isFilled);
  return filled.map((field) => (field.type === "checkbox" ? labelOf(field) : `${labelOf(field)} ${field.value.trim()}`)).join(", ");
}

/** A section's heading has what is set in it, so that closing it hides nothing. */
export function showFoldedSettings(form) {
  for (const section of form.querySelectorAll("details")) show($("summary b", section), foldedSettings(section));
}

/** The service names a field as the API does. */
export function withLabels(form, message) {
  return message.replace(/(?<=^|; )\w+(?=: | must )/g, (name) => {
    const field = form.elements.namedItem(name);
    return field ? labelOf(field) : name;
  });
}
