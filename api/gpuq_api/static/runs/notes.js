// What there is to say of a run, in its row and in its panel: its reason, its warnings, and what admins did to it.

import { h } from "../base/dom.js";
import { clip, moment } from "../base/format.js";
import { withRunLinks } from "../base/links.js";

const DONE = { cancel: "Cancelled", hold: "Held", release: "Released", requeue: "Requeued", abandon: "Given up", set: "Changed", rerun: "Rerun", prune_logs: "Log deleted" };

export function notes(run) {
  const isPlain = ["completed", "cancelled"].includes(run.reason_code);
  return [
    run.reason && !isPlain && h(run.state === "failed" ? "p.note.problem" : "p.note", withRunLinks(clip(run.reason, 600))),
    run.warnings.filter((each) => each !== run.reason).map((each) => h("p.note.warning", withRunLinks(each))),
  ];
}

export function adminNote({ action, by, at }) {
  return h("p.note.by-admin", `${DONE[action] ?? action} by the admin ${by}, ${moment(at)}`);
}
