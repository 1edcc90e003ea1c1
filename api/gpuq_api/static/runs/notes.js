// What there is to say of a run, in its row and in its panel: its reason, its warnings, and what admins did to it.

import { h } from "../base/dom.js";
import { clip, moment } from "../base/format.js";
import { sweepLink, withRunLinks } from "../base/links.js";

const DONE = { cancel: "Cancelled", hold: "Held", release: "Released", requeue: "Requeued", abandon: "Given up", set: "Changed", rerun: "Rerun", freeze: "Frozen", thaw: "Thawed", prune_logs: "Log deleted" };

export function notes(run) {
  const isPlain = ["completed", "cancelled"].includes(run.reason_code);
  return [
    run.reason && !isPlain && h(run.state === "failed" ? "p.note.problem" : "p.note", withRunLinks(clip(run.reason, 600))),
    run.warnings.filter((each) => each !== run.reason).map((each) => h("p.note.warning", withRunLinks(each), rankingLink(run, each))),
  ];
}

/** A warning about the metric that ranks the run is settled on its sweep's page. */
function rankingLink(run, warning) {
  const isAboutRanking = run.metric_warnings.includes(warning) && warning.includes(`'${run.minimize ?? run.maximize}'`);
  return isAboutRanking && run.sweep !== null && [" ", sweepLink(run.sweep, "Choose the metric")];
}

/** What `gpuq set` has changed, latest first. */
export function changeHistory({ changes }) {
  const what = ({ field, old, new: now }) => (field === "env" ? `variables: ${now}` : `${field.replace(/^params\./, "")} from ${old ?? "none"} to ${now ?? "none"}`);
  const entries = changes.toReversed().map((change) => h("li.note", `Changed ${what(change)}, ${moment(change.at)}`));
  return entries.length > 0 && h("ul", { "aria-label": "Changes" }, entries);
}

export function adminNote({ action, by, at }) {
  return h("p.note.by-admin", `${DONE[action] ?? action} by the admin ${by}, ${moment(at)}`);
}
