// On a shared queue: who holds what, whose turn is next, and what each has used.

import { get } from "../base/api.js";
import { $, h, show, table } from "../base/dom.js";
import { clip, figure, number } from "../base/format.js";
import { choice } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { leadsTo, onView, view } from "../base/view.js";
import { viewer } from "../base/viewer.js";

const PERIODS = { "1d": "1 day", "7d": "1 week", "30d": "30 days" };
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
  const headers = ["Person", "Turn", "Holds", "Waiting runs", "GPU-hours", "Of them idle", "Runs"];
  show($("#people"), users.length ? table(headers, users.map(row)) : h("p.note", "Nobody has used the queue in this time."));
}

function row(user) {
  const [share, used] = [shares, usage ?? []].map((list) => list.find((each) => each.user === user));
  const weight = share && share.weight !== 1 && h("span.muted", ` weight ${figure(share.weight)}`);
  return h(
    "tr",
    { "data-key": user },
    h("td", h("a", leadsTo({ user, pages: "" }), user), user === viewer.user && h("span.muted", " (you)"), weight),
    h("td.turn", share && turn(share)),
    h("td.holds", share && holdings(share)),
    h("td", used && number(used.waiting)),
    h("td.hours", used && used.gpu_hours.toFixed(2)),
    h("td", used && (used.idle_gpu_hours?.toFixed(2) ?? "unknown")),
    h("td", used && number(used.runs)),
  );
}

function turn({ turn: place, is_at_limit: isAtLimit }) {
  if (place === null) return isAtLimit && h("span.state.held", "at a limit");
  return place === 1 ? h("b", "next") : `number ${place}`;
}

function holdings({ gpus_held: held, gpus, max_gpus: cap }) {
  return [figure(held), cap !== null && ` of ${cap} at most`, gpus.length > 0 && h("span.muted", ` ${clip(gpus.join(", "), 120)}`)];
}
