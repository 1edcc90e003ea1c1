// Links and buttons that change the view.

import { h, sentence } from "./dom.js";
import { goes, leadsTo } from "./view.js";

export const runLink = (id, text = `run ${id}`) => h("a", leadsTo({ run: id }), text);

/** The fields of the view that belong to one sweep's page. */
export const WHOLE_SWEEP = { beside: "", where: "", over: "", metric: "", fit: "", sort: "", rows: "" };

export function sweepLink(id, text = `sweep ${id}`) {
  return h("a", leadsTo({ sweep: id, run: "", ...WHOLE_SWEEP }), text);
}

const NAMED_RUNS = /((?<=\brun )\d+\b|(?<=\bruns (?:\d+, )*)\d+\b)/;

/** One of gpuq's sentences, in which each run that it names is a link. */
export function withRunLinks(text) {
  const linked = (words) => words.split(NAMED_RUNS).map((part, index) => (index % 2 ? runLink(part, part) : part));
  return [sentence(text)].flat().map((part) => (part instanceof Node ? part : linked(part)));
}

/** One of a group of which one is chosen. */
export function choice(changes, isChosen, ...content) {
  return h("button", { ...goes(changes), "data-key": JSON.stringify(changes), "aria-pressed": String(isChosen) }, content);
}
