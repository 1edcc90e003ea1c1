// Which metric a chart shows.

import { h, show } from "../base/dom.js";
import { clip } from "../base/format.js";
import { go } from "../base/view.js";

/** The one in the view if there is such, else the one that ranks the runs, else a loss, else the first. */
export function chosenMetric(names, wanted, ranking) {
  return [wanted, ranking].find((name) => names.includes(name)) ?? names.find((name) => /loss/i.test(name)) ?? names[0];
}

export function showMetrics(select, names, chosen) {
  show(select, names.map((name) => h("option", { "data-key": name, value: name }, clip(name, 60))));
  select.value = chosen;
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("select[data-field]")) go({ [target.dataset.field]: target.value }, { replace: true });
});
