// The form's fields by the names that the user sees.

import { $, show } from "../base/dom.js";

const labelOf = (field) => field.closest("label").firstChild.data.trim();

/** What is filled in within the sections that can be closed, such as "Time limit 2h". */
export function foldedSettings(root) {
  const filled = [...root.querySelectorAll("details input")].filter((field) => field.value.trim());
  return filled.map((field) => `${labelOf(field)} ${field.value.trim()}`).join(", ");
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
