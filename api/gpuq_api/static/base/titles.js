// What to call a run that a card or the timeline knows only by its id.

import { get } from "./api.js";
import { parameters, shortTitle, title } from "./format.js";
import { expectOutage } from "./live.js";
import { viewer } from "./viewer.js";

const MOST = 5000;
const titles = new Map();

const UNKNOWN = { line: "", name: "", params: "" };

/** On one line. */
export const titleOf = (id) => (titles.get(id) ?? UNKNOWN).line;

/** As {name, params}, for where a long name must not push the parameters out of view. */
export const titlePartsOf = (id) => titles.get(id) ?? UNKNOWN;

export const forgetTitles = () => titles.clear();

export function noteTitles(runs) {
  for (const run of runs) {
    const owner = viewer.isShared ? `${run.owner}: ` : "";
    titles.set(run.id, { line: owner + shortTitle(run), name: owner + title(run), params: parameters(run).join(" ") });
  }
  for (const id of titles.keys()) {
    if (titles.size <= MOST) break;
    titles.delete(id);
  }
}

/** Resolves to whether any was missing. One request at a time leaves the connections to what matters more. */
export async function learnTitles(ids) {
  const missing = [...new Set(ids)].filter((id) => !titles.has(id));
  for (const id of missing) titles.set(id, UNKNOWN);
  for (const id of missing) {
    try {
      if (titlePartsOf(id) === UNKNOWN) noteTitles([await get(`v1/runs/${id}`)]);
    } catch (error) {
      expectOutage(error);
      if (error.status !== 404) titles.delete(id);
    }
  }
  return missing.length > 0;
}
