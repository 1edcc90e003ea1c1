// Questions to the user, and answers.

import { $, show } from "./dom.js";

const TOAST_MS = 8000;
let toastTimer;

export function toast(content, { isProblem = false } = {}) {
  const element = $("#toast");
  element.classList.toggle("problem", isProblem);
  show(element, content);
  // Opened anew, it comes above a dialog that has opened since.
  element.togglePopover(false);
  element.togglePopover(true);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.togglePopover(false), isProblem ? 2 * TOAST_MS : TOAST_MS);
}

export function confirm(question, consequence, verb) {
  const dialog = $("#confirm");
  show($("h2", dialog), question);
  show($("p", dialog), consequence);
  show($("[value=yes]", dialog), verb);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true }));
}
