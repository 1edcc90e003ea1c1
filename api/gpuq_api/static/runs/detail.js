// One run, with its curves and its log. It is open while the view has a run.

import { runButtons } from "../page/actions.js";
import { get } from "../base/api.js";
import { $, factList, h, onAction, sentence, show } from "../base/dom.js";
import { clip, commandLine, duration, expected, figure, memory, moment, number, title } from "../base/format.js";
import { runLink, sweepLink } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { closeChange, mayChange, openChange } from "./change.js";
import { showLogOf } from "./log.js";
import { clearCurves, refreshCurves } from "../charts/run-curves.js";
import { adminNote, changeHistory, notes } from "./notes.js";
import { pace, parameterChips, progress, stateBadges } from "./table.js";
import { go, onView, view } from "../base/view.js";

const dialog = $("#detail");
let mayFetch = false;
let shown = null;

const refresher = new Refresher(1000, async (isCurrent) => {
  if (!view.run) return;
  try {
    const run = await get(`v1/runs/${view.run}`);
    const children = run.sweep !== null && !run.redacted && (await get(`v1/dashboard/runs/${run.id}/children`));
    if (!isCurrent()) return;
    render(run, children);
    showLogOf(run.redacted ? null : run.id);
    await refreshCurves(run, isCurrent);
  } catch (error) {
    if (![403, 404, 422].includes(error.status)) throw error;
    if (!isCurrent()) return;
    show($("#detail-actions"));
    show($("#detail-facts"), h("p.note.problem", sentence(error.message)));
  }
});

onView(["run"], () => {
  show($("#detail-title"), `Run ${view.run}`);
  for (const part of ["#detail-actions", "#detail-facts"]) show($(part));
  closeChange();
  clearCurves();
  showLogOf(null);
  turn(mayFetch);
});

onAction("change", () => openChange(shown));

/** It is off while the tab is hidden or nobody is signed in. */
export function turn(isOn) {
  mayFetch = isOn;
  refresher.anew();
  if (!view.run) dialog.close();
  else if (isOn && !dialog.open) dialog.showModal();
}

// The event comes late, and another run may have been opened since.
dialog.addEventListener("close", () => !dialog.open && mayFetch && go({ run: "", curve: "" }, { replace: true }));
// Only the backdrop counts as the dialog itself. The second half of the double click that opened it lands there too.
dialog.addEventListener("mousedown", (event) => {
  if (event.target === dialog && event.detail < 2 && event.clientX < dialog.getBoundingClientRect().left) dialog.close();
});

function noStartTime(run) {
  const waitsForRoom = ["waiting_for_gpus", "waiting_for_memory", "waiting_for_cpus", "max_parallel"].includes(run.reason_code);
  return waitsForRoom ? "not known: nothing tells yet when there will be room" : "not known";
}

function childList({ runs, count }) {
  const entry = (child) => h("li", { "data-key": child.id }, runLink(child.id, `#${child.id}`), child.name && ` ${clip(child.name, 40)}`, " ", stateBadges(child));
  return h("ul", runs.map(entry), count > runs.length && h("li.muted", `and ${number(count - runs.length)} more`));
}

function render(run, children) {
  shown = run;
  show($("#detail-title"), h("span.muted", `#${run.id} `), title(run));
  const change = mayChange(run) && h("button.small", { type: "button", "data-action": "change", "aria-label": `Change run ${run.id}` }, "Change");
  show($("#detail-actions"), stateBadges(run), change, runButtons(run, { all: true }));
  const facts = {
    Owner: run.owner,
    GPU: run.host ? `${run.gpus.join(", ") || "none"} on ${run.host}` : `asks for ${run.gpus_requested}`,
    Time: run.elapsed_s !== null && duration(run.elapsed_s),
    "Time limit": run.time_limit_s !== null && duration(run.time_limit_s),
    Progress: progress(run),
    Pace: pace(run),
    "Quiet since": run.quiet_since && moment(run.quiet_since),
    "Frozen since": run.frozen_at && moment(run.frozen_at),
    "Host memory booked while frozen": run.frozen_mib > 0 && memory(run.frozen_mib),
    "Time frozen": run.attempts.at(-1)?.frozen_s > 0 && duration(run.attempts.at(-1).frozen_s),
    Freezable: run.freezable && "yes",
    "Stops if silent for": run.request?.stall > 0 && duration(run.request.stall),
    Notifies: run.request?.notify,
    "Peak GPU memory": run.peak_memory_mib !== null && memory(run.peak_memory_mib),
    "Mean utilization": run.mean_utilization !== null && `${Math.round(run.mean_utilization)}%`,
    "Exit code": run.exit_code !== null && String(run.exit_code),
    Sweep: run.sweep !== null && (run.redacted ? run.sweep : sweepLink(run.sweep)),
    [`${run.rank_by === "last" ? "Last" : "Best"} ${run.objective_metric}`]: run.objective !== null && figure(run.objective),
    Cores: run.cpus,
    "Host memory": run.mem_mib !== null && memory(run.mem_mib),
    "Peak host memory": run.peak_host_memory_mib !== null && memory(run.peak_host_memory_mib),
    Priority: run.priority !== 0 && run.priority,
    Code: run.code,
    Parent: run.parent !== null && runLink(run.parent),
    Children: children?.count > 0 && childList(children),
    Replaces: run.replaces !== null && runLink(run.replaces),
    Commit: run.git_commit && `${run.git_commit.slice(0, 10)}${run.git_dirty ? ", with changes" : ""}`,
    Submitted: moment(run.submitted_at),
    "Expected start": run.expected_start_at ? expected(run.expected_start_at) : run.state === "staged" && noStartTime(run),
    "Expected end": run.expected_end_at && expected(run.expected_end_at),
    Started: run.started_at && moment(run.started_at),
    Ended: run.ended_at && moment(run.ended_at),
  };
  const earlier = run.attempts.filter((attempt) => attempt.ended_at && (attempt.attempt < run.attempt || !run.ended_at));
  const attempt = (each) => h("p.note", `Attempt ${each.attempt}, GPU ${each.gpus.join(", ") || "none"} on ${each.host}: ${each.reason ?? each.cause ?? "ended"}`);
  show(
    $("#detail-facts"),
    notes(run),
    run.admin_actions.map(adminNote),
    h("pre", run.cwd && h("span.muted", `${run.cwd} $ `), clip(commandLine(run), 20_000)),
    Object.keys(run.params).length > 0 && h("p", parameterChips(run)),
    factList(facts),
    run.packing && h("p.note", "Packing: ", sentence(run.packing)),
    changeHistory(run),
    earlier.map(attempt),
    run.redacted && h("p.note", `Only ${run.owner} and the admins see its arguments, metrics and log.`),
  );
}
