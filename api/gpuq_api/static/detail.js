// One run, with its log. It is open while the address ends in #run=ID.

import { runButtons } from "./actions.js";
import { get } from "./api.js";
import { $, h, sentence, show } from "./dom.js";
import { clip, commandLine, duration, memory, moment, title } from "./format.js";
import { Refresher } from "./live.js";
import { followLog } from "./log.js";
import { notes, parameterChips, progress } from "./run-table.js";

const dialog = $("#detail");
let id = null;
let following = null;

const refresher = new Refresher(1000, async () => {
  const asked = id;
  if (asked === null) return;
  try {
    const run = await get(`v1/runs/${asked}`);
    if (asked === id) render(run);
  } catch (error) {
    if (asked !== id) return;
    show($("#detail-actions"));
    show($("#detail-facts"), h("p.note.problem", sentence(error.message)));
  }
});

export function onNews(news) {
  if (news.runs.some((run) => run.id === id)) refresher.soon();
}

/** `mayFetch` is false while the tab is hidden or nobody is signed in. */
export function followAddress(mayFetch) {
  following?.abort();
  if (!mayFetch) return;
  const wanted = Number(/^#run=(\d{1,12})$/.exec(location.hash)?.[1]) || null;
  if (wanted !== id) {
    show($("#detail-title"), `Run ${wanted ?? ""}`);
    for (const part of ["#detail-actions", "#detail-facts"]) show($(part));
  }
  id = wanted;
  if (id === null) return dialog.close();
  if (!dialog.open) dialog.showModal();
  refresher.now();
  following = new AbortController();
  followLog(id, following.signal);
}

dialog.addEventListener("close", () => {
  if (dialog.open) return; // the event comes late, and another run has been opened since
  if (location.hash === `#run=${id}`) history.replaceState(null, "", location.pathname);
  following?.abort();
  id = null;
});
// Only the backdrop counts as the dialog itself, since its children cover the rest.
dialog.addEventListener("pointerdown", (event) => event.target === dialog && dialog.close());

function render(run) {
  show($("#detail-title"), h("span.muted", `#${run.id} `), title(run));
  show($("#detail-actions"), h(`span.state.${run.state}`, run.state), runButtons(run, { all: true }));
  const limit = run.time_limit_s !== null && ` of ${duration(run.time_limit_s)} at most`;
  const facts = {
    Owner: run.owner,
    GPU: run.host ? `${run.gpus.join(", ") || "none"} on ${run.host}` : `asks for ${run.gpus_requested}`,
    Time: run.elapsed_s !== null && [duration(run.elapsed_s), limit],
    Progress: progress(run),
    "Peak memory": run.peak_memory_mib !== null && memory(run.peak_memory_mib),
    "Mean utilization": run.mean_utilization !== null && `${Math.round(run.mean_utilization)}%`,
    "Exit code": run.exit_code !== null && String(run.exit_code),
    Sweep: run.sweep,
    Priority: run.priority,
    Commit: run.git_commit && `${run.git_commit.slice(0, 10)}${run.git_dirty ? ", with changes" : ""}`,
    Submitted: moment(run.submitted_at),
    Started: run.started_at && moment(run.started_at),
    Ended: run.ended_at && moment(run.ended_at),
  };
  const earlier = run.attempts.filter((attempt) => attempt.ended_at && (attempt.attempt < run.attempt || !run.ended_at));
  const attempt = (each) => h("p.note", `Attempt ${each.attempt}, GPU ${each.gpus.join(", ") || "none"} on ${each.host}: ${each.reason}`);
  show(
    $("#detail-facts"),
    notes(run),
    h("pre", run.cwd && h("span.muted", `${run.cwd} $ `), clip(commandLine(run), 20_000)),
    Object.keys(run.params).length > 0 && h("p", parameterChips(run)),
    h("dl", Object.entries(facts).map(([name, value]) => value && h("div", { "data-key": name }, h("dt", name), h("dd", value)) || null)),
    earlier.map(attempt),
  );
}
