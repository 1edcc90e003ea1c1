// The allocations of a Slurm cluster that feed the queue. The section is hidden where there are none to be seen.

import { get } from "../base/api.js";
import { $, h, sentence, show, table } from "../base/dom.js";
import { commandLine, count, moment } from "../base/format.js";
import { runLink } from "../base/links.js";
import { Refresher } from "../base/live.js";

const TONES = { running: "running", completed: "completed", pending: "staged", submitting: "staged", cancelled: "cancelled", timeout: "cancelled" };

new Refresher(5000, async () => {
  try {
    render(await get("v1/cluster"));
  } catch (error) {
    if (![403, 404].includes(error.status)) throw error;
    $("#cluster-section").hidden = true;
  }
});

function render({ active, options, max_jobs: most, jobs, error, warnings }) {
  $("#cluster-section").hidden = !active && !jobs.length && !error;
  const asking = active && [`asking for up to ${count(most, "job")}`, options.length > 0 && [" with ", h("code", commandLine({ command: options }))]];
  show($("#cluster-order"), asking || "no more jobs are asked for");
  show(
    $("#cluster"),
    error && h("p.note.problem", sentence(error)),
    warnings.map((warning) => h("p.note.warning", sentence(warning))),
    jobs.length ? table(["Job", "State", "Hosts", "GPUs", "Runs", "Ends"], jobs.map(row)) : h("p.note", "No job at the moment."),
  );
}

function row(job) {
  return h(
    "tr",
    h("td", job.id),
    h("td", h(`span.state.${TONES[job.state] ?? "failed"}`, job.state), job.reason && h("p.note", sentence(job.reason))),
    h("td", job.hosts.join(", ")),
    h("td", job.gpus),
    h("td", job.runs.map((id) => [runLink(id, `#${id}`), " "])),
    h("td", job.ends_at && moment(job.ends_at)),
  );
}
