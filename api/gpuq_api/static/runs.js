// Which runs the table shows. The page holds fifty at a time and the service does the choosing, however many there are.

import { post } from "./api.js";
import { $, emptyState, h, onAction, show } from "./dom.js";
import { hasEnded, number } from "./format.js";
import { Refresher } from "./live.js";
import { runTable } from "./run-table.js";
import { noteTitles } from "./titles.js";

const PAGE = 50;
const STATES = ["running", "staged", "held", "completed", "failed", "cancelled"];
const BULK = { running: "Cancel", staged: "Cancel", held: "Release", failed: "Rerun", cancelled: "Rerun" };
const IDS = /^(#?\d{1,12}(-\d{1,12})?([\s,]+|$))+$/;
const TYPING_MS = 200;

const fields = $("#filters").elements;
// Replaced whole at every change, so that an answer to an earlier query can be told apart.
let query = { tab: "current", text: "", sweep: "", cursors: [] };
let page = null;
let counts = null;
let hasHosts = false;
let typing;

const refresher = new Refresher(2000, async () => {
  const asked = query;
  try {
    const found = await fetchPage(asked);
    if (asked === query) page = { ...found, query };
  } catch (error) {
    if (![404, 422].includes(error.status)) throw error;
    if (asked === query) page = { runs: [], problem: error.message, query };
  }
  noteTitles(page?.runs ?? []);
  render();
});

export function onNews(news) {
  counts = news.counts;
  noteTitles(news.runs.filter((run) => run.state === "running"));
  if (page) page.isOutdated = true;
  refresher.soon();
}

export function onGpus(gpus) {
  hasHosts = gpus.some((gpu) => gpu.host !== gpus[0].host);
}

function ask(changes) {
  query = { ...query, cursors: [], ...changes };
  render();
  refresher.now();
}

function readFields() {
  clearTimeout(typing);
  ask({ text: fields.text.value.trim(), sweep: fields.sweep.value.trim() });
}

$("#filters").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(readFields, TYPING_MS);
});
onAction("tab", ({ tab }) => ask({ tab }));
onAction("next-page", () => page.query === query && page.next && ask({ cursors: [...query.cursors, page.next] }));
onAction("previous-page", () => ask({ cursors: query.cursors.slice(0, -1) }));
onAction("sweep", ({ sweep }) => {
  fields.sweep.value = sweep;
  readFields();
});
onAction("clear-filters", () => {
  $("#filters").reset();
  ask({ tab: "current", text: "", sweep: "" });
});

async function fetchPage(asked) {
  const { tab, text, sweep, cursors } = asked;
  if (!/^\d*$/.test(sweep)) return { runs: [], problem: "a sweep is named by its number" };
  const selection = { sweep: sweep ? Number(sweep) : null, states: STATES.includes(tab) ? [tab] : [] };
  const paging = { limit: PAGE, cursor: cursors.at(-1) ?? null };
  if (IDS.test(text)) selection.runs = text.match(/[\d-]+/g);
  else if (text) return find(asked, { ...selection, ...paging, text });
  else if (tab === "current") {
    const overview = await post("v1/overview", selection);
    return { runs: overview.runs.sort(byUrgency), total: Object.values(overview.counts).reduce((a, b) => a + b) };
  }
  return post("v1/search", { ...selection, ...paging, order: tab === "staged" || tab === "held" ? "oldest" : "newest" });
}

/** Running runs, then those that wait in the order in which they will start, then the latest to end. */
function byUrgency(a, b) {
  const rank = (run) => Math.min(3, STATES.indexOf(run.state));
  if (rank(a) !== rank(b)) return rank(a) - rank(b);
  if (hasEnded(a)) return Date.parse(b.ended_at) - Date.parse(a.ended_at);
  return (a.state === "running" ? 0 : b.priority - a.priority) || a.id - b.id;
}

/** Reading through all runs takes seconds. It is done again only after a change, and for a tenth of the time at most. */
async function find(asked, body) {
  const earlier = page?.query === asked && !page.problem && !page.reached ? page : null;
  if (earlier && !(earlier.isOutdated && performance.now() > earlier.restUntil)) {
    if (earlier.runs.every(hasEnded)) return earlier;
    const again = post("v1/search", { runs: earlier.runs.map((run) => run.id), limit: PAGE, order: "newest" });
    return { ...earlier, runs: (await again.catch(() => earlier)).runs };
  }
  const startedAt = performance.now();
  const countsBefore = counts;
  let [runs, next] = [[], body.cursor];
  do {
    const found = await post("v1/find", { ...body, cursor: next, limit: PAGE - runs.length });
    [runs, next] = [[...runs, ...found.runs], found.next];
    if (!earlier && asked === query && next && runs.length < PAGE) {
      page = { runs, reached: next, query };
      render();
    }
  } while (next && runs.length < PAGE && asked === query);
  return { runs, next, isOutdated: counts !== countsBefore, restUntil: performance.now() + 9 * (performance.now() - startedAt) };
}

function render() {
  const total = counts && Object.values(counts).reduce((a, b) => a + b);
  const tab = (name) => {
    const size = name === "all" ? total : counts?.[name];
    const attributes = { type: "button", "data-action": "tab", "data-tab": name, "aria-pressed": String(name === query.tab) };
    return h("button", attributes, name[0].toUpperCase() + name.slice(1), size > 0 && h("span.count", ` ${number(size)}`));
  };
  show($("#tabs"), ["current", ...STATES, "all"].map(tab));
  if (!page) return;
  $("#runs").ariaBusy = String(page.query !== query || Boolean(page.reached));
  show($("#runs"), page.runs.length ? runTable(page.runs, hasHosts) : !page.reached && nothing(total), footer());
}

function nothing(total) {
  if (total === 0) return emptyState("No runs yet", "Press Submit above, or stage one from a terminal: `gpuq submit -- python train.py`");
  const element = emptyState("No run matches", page.problem ?? "Try another state, or fewer words.");
  element.append(h("button", { type: "button", "data-action": "clear-filters" }, "Clear the filters"));
  return element;
}

function footer() {
  const { tab, text, sweep, cursors } = page.query;
  const button = (action, label, more = {}) => h("button.small", { type: "button", "data-action": action, ...more }, label);
  if (page.reached) return h("footer", h("span", `Searching, back to run ${number(Number(page.reached))} so far…`));
  if (page.total > page.runs.length) {
    const about = `The running, next and latest ${page.runs.length} of ${number(page.total)} runs`;
    return h("footer", h("span", about), button("tab", "Show all", { "data-tab": "all" }));
  }
  const verb = !text && page.runs.length > 1 && BULK[tab];
  const hasPages = page.next || cursors.length > 0;
  if (!verb && !hasPages) return null;
  const first = cursors.length * PAGE + 1;
  return h(
    "footer",
    h("span", page.runs.length > 0 && `Rows ${number(first)} to ${number(first + page.runs.length - 1)}`),
    verb && button("bulk", `${verb} all ${tab}`, { "data-verb": verb, "data-state": tab, "data-sweep": sweep }),
    hasPages && [
      button("previous-page", "Previous", { disabled: !cursors.length && "disabled" }),
      button("next-page", "Next", { disabled: !page.next && "disabled" }),
    ],
  );
}
