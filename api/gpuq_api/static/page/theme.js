// Light or dark: the system's choice, until the user makes another.

import { recall, remember } from "../base/api.js";
import { $ } from "../base/dom.js";

const STORED = "gpuq-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const systemTheme = () => (system.matches ? "dark" : "light");
const otherTheme = () => ((chosen ?? systemTheme()) === "dark" ? "light" : "dark");
let chosen = recall(STORED);
const listeners = [];

/** For what is drawn, and so does not follow the style sheet by itself. */
export const onTheme = (listener) => listeners.push(listener);

function apply() {
  document.documentElement.style.colorScheme = chosen ?? "";
  $("#theme").textContent = otherTheme() === "dark" ? "Dark" : "Light";
  $("#theme").ariaLabel = `Switch to the ${otherTheme()} theme`;
  for (const listener of listeners) listener();
}

$("#theme").addEventListener("click", () => {
  chosen = otherTheme() === systemTheme() ? null : otherTheme();
  remember(STORED, chosen);
  apply();
});
system.addEventListener("change", apply);
apply();
