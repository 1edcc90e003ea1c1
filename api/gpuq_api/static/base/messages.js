// Questions to the user, and answers.

import { $, show } from "./dom.js";

const TOAST_MS = 8000;
let toastTimer;

export function toast(content, { isProblem = false } = {}) {
  const element = $("#toast");
  element.classList.toggle("problem", isProblem);
  show(element, content);
  raise(element);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), isProblem ? 2 * TOAST_MS : TOAST_MS);
}

/** A modal dialog makes all that is outside it dead to clicks and keys, so the toast goes into the topmost. */
function raise(element) {
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? document.body).append(element);
  element.togglePopover(true);
}

const dialogWatch = new MutationObserver(() => {
  const element = $("#toast:popover-open");
  if (element) raise(element);
});
for (const dialog of document.querySelectorAll("dialog")) dialogWatch.observe(dialog, { attributeFilter: ["open"] });

export function confirm(question, consequence, verb, { asksReason = false } = {}) {
  const dialog = $("#confirm");
  show($("h2", dialog), question);
  show($("p", dialog), consequence);
  show($("[value=yes]", dialog), verb);
  $("label", dialog).hidden = !asksReason;
  $("form", dialog).reset();
  dialog.returnValue = "";
  dialog.showModal();
  if (asksReason) $("input", dialog).focus();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}

/** Resolves to the reason, which may be empty, or to null if the user goes back. */
export async function askReason(question, consequence, verb) {
  return (await confirm(question, consequence, verb, { asksReason: true })) ? $("#confirm input").value.trim() : null;
}
