// What to call a run that a card or the timeline knows only by its id. A run's title never changes.

import { get } from "./api.js";
import { shortTitle } from "./format.js";
import { expectOutage } from "./live.js";
import { viewer } from "./viewer.js";

const MOST = 5000;
const titles = new Map();

export const titleOf = (id) => titles.get(id) ?? "";

export function noteTitles(runs) {
  for (const run of runs) titles.set(run.id, [viewer.isShared && `${run.owner}:`, shortTitle(run)].filter(Boolean).join(" "));
  for (const id of titles.keys()) {
    if (titles.size <= MOST) break;
    titles.delete(id);
  }
}

/** Resolves to whether any was missing. One request at a time leaves the connections to what matters more. */
export async function learnTitles(ids) {
  const missing = [...new Set(ids)].filter((id) => !titles.has(id));
  for (const id of missing) titles.set(id, "");
  for (const id of missing) {
    try {
      if (!titles.get(id)) noteTitles([await get(`v1/runs/${id}`)]);
    } catch (error) {
      expectOutage(error);
      if (error.status !== 404) titles.delete(id);
    }
  }
  return missing.length > 0;
}
