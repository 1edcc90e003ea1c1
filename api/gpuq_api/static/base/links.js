// Links and buttons that change the view.

import { h } from "./dom.js";
import { goes, leadsTo } from "./view.js";

export const runLink = (id, text = `run ${id}`) => h("a", leadsTo({ run: id }), text);

export function sweepLink(id, text = `sweep ${id}`) {
  return h("a", leadsTo({ sweep: id, run: "", metric: "", sort: "", rows: "" }), text);
}

/** One of a group of which one is chosen. */
export function choice(changes, isChosen, ...content) {
  return h("button", { ...goes(changes), "aria-pressed": String(isChosen) }, content);
}
