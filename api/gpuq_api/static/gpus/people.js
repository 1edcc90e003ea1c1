// On a shared queue: who holds what, whose turn is next, and what each has used.

import { get } from "../base/api.js";
import { $, h, show, table } from "../base/dom.js";
import { clip, expected, figure, number } from "../base/format.js";
import { choice } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { leadsTo, onView, view } from "../base/view.js";
import { viewer } from "../base/viewer.js";

const PERIODS = { "1d": "1 day", "7d": "1 week", "30d": "30 days" };
const COLUMNS = { person: "Person", turn: "Turn", start: "Next start", holds: "Holds", which: "Which", waiting: "Waiting runs", hours: "GPU-hours", unused: "Of them idle", runs: "Runs" };
const period = () => view.usage || "30d";

let shares = null;
let usage = null;

const sharesRefresher = new Refresher(4000, async () => {
  $("#people-section").hidden = !viewer.isShared;
  if (!viewer.isShared || view.sweep) return;
  shares = (await get("v1/shares")).users;
  render();
});

// Usage is added up from all runs, so it is asked for less often.
const usageRefresher = new Refresher(30_000, async (isCurrent) => {
  if (!viewer.isShared || view.sweep) return;
  const { users } = await get(`v1/usage?since=${period()}`);
  if (isCurrent()) usage = users;
  render();
});

onView(["usage", "sweep"], () => {
  usage = null;
  render();
  sharesRefresher.now();
  usageRefresher.anew();
});

export function onNews() {
  sharesRefresher.soon(1000);
  usageRefresher.soon(5000);
}

function render() {
  show($("#periods"), Object.entries(PERIODS).map(([since, text]) => choice({ usage: since }, since === period(), text)));
  if (!shares) return;
  const users = [...new Set([...shares, ...(usage ?? [])].map((each) => each.user))];
  show($("#people"), users.length ? table(Object.values(COLUMNS), users.map(row)) : h("p.note", "Nobody has used the queue in this time."));
}

function row(user) {
  const [share, used] = [shares, usage ?? []].map((list) => list.find((each) => each.user === user));
  const weight = share && share.weight !== 1 && h("span.muted", ` weight ${figure(share.weight)}`);
  const cells = {
    person: [h("a", leadsTo({ user, pages: "" }), user), user === viewer.user && h("span.muted", " (you)"), weight],
    turn: share && turn(share),
    start: share?.expected_start_at ? expected(share.expected_start_at) : share?.turn && "not known",
    holds: share && holdings(share),
    which: share && clip(share.gpus.join(", "), 120),
    waiting: used && number(used.waiting),
    hours: used?.gpu_hours.toFixed(2),
    unused: used && (used.idle_gpu_hours?.toFixed(2) ?? "unknown"),
    runs: used && number(used.runs),
  };
  return h("tr", { "data-key": user }, Object.entries(COLUMNS).map(([name, label]) => h(`td.${name}`, { "data-label": label }, cells[name])));
}

function turn({ turn: place, is_at_limit: isAtLimit }) {
  if (place === null) return isAtLimit && h("span.state.held", "at a limit");
  return place === 1 ? h("b", "next") : `number ${place}`;
}

function holdings({ gpus_held: held, max_gpus: cap }) {
  return [`${figure(held)} ${held === 1 ? "GPU" : "GPUs"}`, cap !== null && ` of ${cap} at most`];
}
