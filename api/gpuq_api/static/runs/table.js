// Runs as a table.

import { runButtons } from "../page/actions.js";
import { conditionBadge } from "../base/conditions.js";
import { h, meter, onAction } from "../base/dom.js";
import { duration, expected, figure, memory, moment, parameters, shownState, title } from "../base/format.js";
import { runLink, sweepLink } from "../base/links.js";
import { isNew } from "./new-runs.js";
import { adminNote, notes } from "./notes.js";
import { go } from "../base/view.js";

const COLUMNS = { id: "ID", status: "State", run: "Run", sweep: "Sweep", owner: "Owner", gpu: "GPU", progress: "Progress", time: "Time", peak: "GPU memory", ram: "Host memory" };
const MOST_PARAMETERS = 8;

onAction("open", ({ key }, _, event) => {
  if (!event.target.closest("a, button") && getSelection().isCollapsed) go({ run: key });
});

export function runTable({ runs, reruns }, hasHosts) {
  const headers = Object.entries(COLUMNS).map(([name, text]) => h(`th.${name}`, { scope: "col" }, text));
  return h(
    hasHosts ? "table.hosts" : "table",
    h("thead", h("tr", headers, h("th.buttons", { scope: "col", "aria-label": "Actions" }))),
    h("tbody", runs.map((run, index) => row(run, runs[index - 1], reruns[run.id], hasHosts))),
  );
}

export function parameterChips(run, most = Infinity) {
  const all = parameters(run);
  return [all.slice(0, most).map((text) => [h("span.chip", text), " "]), all.length > most && h("span.chip", `+${all.length - most}`)];
}

export function stateBadges(run, tooltip) {
  return [
    h(`span.state.${shownState(run)}`, { title: tooltip }, shownState(run)),
    run.reason_code === "backed_off" ? conditionBadge("backed_off") : run.quiet_since && !run.frozen_at && conditionBadge("quiet"),
    run.diverged && h("span.state.failed", "diverged"),
  ];
}

export const pace = (run) => run.steps_per_s > 0 && `${figure(run.steps_per_s, 3)} steps/s`;

/** Only while it holds, so not of a run that stands still. */
function presentPace(run) {
  const isAtWork = run.state === "running" && !run.reason_code;
  return isAtWork && pace(run) && h("p.note", pace(run));
}

export function progress(run) {
  if (run.progress === null || run.state === "completed") return null;
  const left = run.time_left_s !== null && !run.frozen_at && ` · ${duration(run.time_left_s)} left`;
  return h("span.progress", meter(run.progress, shownState(run)), h("span", `${Math.floor(100 * run.progress)}%`, left));
}

const expectedStart = (run) => run.expected_start_at && h("span.progress", `starts ${expected(run.expected_start_at)}`);

/** What is booked for it while it is frozen, or its peak, or before it has one what it has asked for. */
function hostMemory({ frozen_mib: booked, peak_host_memory_mib: peak, mem_mib: asked }) {
  if (booked) return h("span", { title: "Booked for its GPU memory, while it is frozen" }, `books ${memory(booked)}`);
  if (peak !== null) return h("span", { title: asked !== null && `of ${memory(asked)} at most` }, memory(peak));
  return asked !== null && h("span.muted", `asks ${memory(asked)}`);
}

function row(run, above, rerun, hasHosts) {
  // Neighbours that wait for the same thing say so once.
  const isSaid = run.state === "staged" && above?.state === "staged" && `${above.reason}${above.warnings}` === `${run.reason}${run.warnings}`;
  return h(
    "tr",
    { "data-key": run.id, "data-action": "open" },
    h("td.id", runLink(run.id, String(run.id))),
    h("td.status", stateBadges(run, isSaid && run.reason)),
    h(
      "td.run",
      h(run.name ? "span.title" : "span.title.command", title(run)),
      isNew(run.id) && h("span.badge", "new"),
      " ",
      parameterChips(run, MOST_PARAMETERS),
      !isSaid && notes(run),
      run.admin_actions.slice(-1).map(adminNote),
      run.parent !== null && h("p.note", "Child of ", runLink(run.parent)),
      rerun && h("p.note", "Rerun as ", runLink(rerun)),
    ),
    h("td.sweep", run.sweep !== null && (run.redacted ? run.sweep : sweepLink(run.sweep, String(run.sweep)))),
    h("td.owner", run.owner),
    h("td.gpu", run.gpus.length > 0 && [hasHosts && h("span.muted", `${run.host} `), run.gpus.join(", ")]),
    h("td.progress", progress(run) ?? expectedStart(run), presentPace(run)),
    h("td.time", { title: run.started_at && `Started ${moment(run.started_at)}` }, run.elapsed_s !== null && duration(run.elapsed_s)),
    h("td.peak", run.peak_memory_mib !== null && memory(run.peak_memory_mib)),
    h("td.ram", hostMemory(run)),
    h("td.buttons", runButtons(run)),
  );
}
