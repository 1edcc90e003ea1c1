// The section of runs. The page holds fifty at a time and the service does the choosing, however many there are.

import { bulkButtons } from "../page/actions.js";
import { post } from "../base/api.js";
import { $, emptyState, h, show } from "../base/dom.js";
import { FILTER_FIELDS, NO_FILTERS, cursors, stateOf, tableQuery } from "./filters.js";
import { hasEnded, number, sum } from "../base/format.js";
import { choice } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { runTable } from "./table.js";
import { noteTitles } from "../base/titles.js";
import { SHOWN_STATES, STATES, goes, onView, view } from "../base/view.js";
import { viewer } from "../base/viewer.js";

// The answer to the view as it is. At a change of the view it goes at once, and with it every button for its runs.
let table = null;
let hasHosts = false;

const refresher = new Refresher(2000, async (isCurrent) => {
  if (view.sweep) return;
  const found = await fetchTable(tableQuery());
  if (!isCurrent()) return;
  table = found;
  noteTitles(table.runs);
  render();
});

onView([...FILTER_FIELDS, "sweep"], () => {
  table = null;
  render();
  refresher.anew();
});

export const onNews = () => refresher.soon();

export function onGpus(gpus) {
  hasHosts = gpus.some((gpu) => gpu.host !== gpus[0].host);
}

async function fetchTable(query) {
  if (!query) return { runs: [], counts: {}, problem: "A sweep is named by its number." };
  try {
    const found = await post("v1/dashboard/runs", query);
    return { ...found, query, runs: query.current ? found.runs.sort(byUrgency) : found.runs };
  } catch (error) {
    if (![404, 422].includes(error.status)) throw error;
    return { runs: [], counts: {}, problem: error.message };
  }
}

/** Running and frozen runs, then those that wait in the order in which they should start, then the latest to end. */
function byUrgency(a, b) {
  const rank = (run) => Math.min(3, STATES.indexOf(run.state));
  if (rank(a) !== rank(b)) return rank(a) - rank(b);
  if (hasEnded(a)) return Date.parse(b.ended_at) - Date.parse(a.ended_at);
  if (a.state === "running") return Boolean(a.frozen_at) - Boolean(b.frozen_at) || a.id - b.id;
  const start = (run) => (run.expected_start_at ? Date.parse(run.expected_start_at) : Number.MAX_SAFE_INTEGER);
  return start(a) - start(b) || b.priority - a.priority || a.id - b.id;
}

function render() {
  const total = table && sum(Object.values(table.counts));
  const tab = (state, name, size) => choice({ state, order: "", pages: "" }, state === view.state, name, size > 0 && h("span.count", ` ${number(size)}`));
  const stateTab = (state) => tab(state, state[0].toUpperCase() + state.slice(1), table?.counts[state]);
  const states = view.state === "frozen" || table?.counts.frozen ? SHOWN_STATES : STATES;
  show($("#tabs"), tab("", "Current"), states.map(stateTab), tab("all", "All", total));
  showOwners();
  const element = $("#runs");
  // Without its height the page would jump while the rows are away.
  element.style.minHeight = table ? "" : `${element.offsetHeight}px`;
  element.ariaBusy = String(!table);
  if (!table) show(element, h("p.empty.muted", "Looking…"));
  else show(element, table.runs.length ? runTable(table, hasHosts) : nothing(), footer(total));
}

function showOwners() {
  const owners = new Map([["", "Everybody"], [viewer.user, "Mine"]]);
  if (!owners.has(view.user)) owners.set(view.user, view.user);
  $("#owners").hidden = !viewer.isShared && !view.user;
  show($("#owners"), [...owners].map(([user, name]) => user !== null && choice({ user, pages: "" }, user === view.user, name)));
}

function nothing() {
  if (FILTER_FIELDS.every((name) => !view[name])) {
    return emptyState("No runs yet", "Press Submit above, or stage one from a terminal: `gpuq submit -- python train.py`");
  }
  const element = emptyState("No run matches", table.problem ?? "Try another state, or fewer words.");
  element.append(h("button", goes(NO_FILTERS), "Clear the filters"));
  return element;
}

function footer(total) {
  const { query, runs, next, changeable, already_rerun: alreadyRerun, rows_before: rowsBefore } = table;
  if (!query) return null;
  const button = (changes, text, isPossible = true) => h("button.small", { ...goes(changes), disabled: !isPossible && "disabled" }, text);
  if (query.current) {
    const about = `The running, next and latest ${runs.length} of ${number(total)} runs`;
    return total > runs.length && h("footer", h("span", about), button({ state: "all" }, "Show all"));
  }
  const [before, otherOrder] = [cursors(), query.order === "newest" ? "oldest" : "newest"];
  if (!runs.length && !before.length) return null;
  const size = query.state ? table.counts[stateOf(query)] : total;
  const first = rowsBefore + 1;
  return h(
    "footer",
    h("span", runs.length > 0 && `Rows ${number(first)} to ${number(first + runs.length - 1)} of ${number(size)}, ${query.order} first`),
    bulkButtons(query, changeable, alreadyRerun),
    size > 1 && button({ order: otherOrder, pages: "" }, `Show the ${otherOrder} first`),
    (next || before.length > 0) && [
      button({ pages: before.slice(0, -1).join(".") }, "Previous", before.length > 0),
      button({ pages: [...before, next].join(".") }, "Next", Boolean(next)),
    ],
  );
}
