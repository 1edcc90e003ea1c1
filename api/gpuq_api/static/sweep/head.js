// The head of a sweep's page: the facts of the whole sweep, and of the one beside it.

import { $, factList, h, sentence, show } from "../base/dom.js";
import { clip, expected, figure, title } from "../base/format.js";
import { runLink, sweepLink } from "../base/links.js";
import { parameterChips } from "../runs/table.js";
import { diskLine } from "./disk.js";
import { SWEEP_COLOURS } from "./marks.js";
import { flawBadge, nameOf, outcomes } from "./words.js";

const MOST_PARAMETERS = 12;

export function showHead(page) {
  const heads = [page, page.beside].filter(Boolean);
  const titles = heads.map((head, place) => [place ? ` beside sweep ${head.id}` : `Sweep ${head.id}`, head.name && h("span.muted", ` ${nameOf(head)}`)]);
  const caption = (head, place) => h("h3.ink", { style: `--ink:var(--${SWEEP_COLOURS[place]})` }, sweepLink(head.id, `Sweep ${head.id}`));
  show($("#sweep-title"), titles);
  show($("#sweep-facts"), heads.map((head, place) => h("div.panel", { "data-key": head.id }, page.beside && caption(head, place), facts(head), lines(head))));
}

function facts(head) {
  const { report, best } = head;
  const isOpen = report.counts.running + report.counts.staged + report.counts.held > 0;
  return factList({
    "Best run": best && bestRun(best, report),
    Runs: outcomes(report, head.id),
    "GPU-hours": figure(report.gpu_hours, 3),
    "GPU-hours saved": report.stopped_early > 0 && `about ${figure(report.saved_gpu_hours, 3)}`,
    "Expected end": isOpen && (head.expected_end_at ? expected(head.expected_end_at) : "not known yet"),
    Owner: head.owner,
  });
}

function bestRun({ run, flaw, note }, report) {
  return [
    runLink(run.id, `#${run.id}`),
    h("b", ` ${report.metric} ${figure(report.objective)} `),
    flaw && flawBadge(flaw),
    h("p", Object.keys(run.params).length ? parameterChips(run, MOST_PARAMETERS) : h("code", title(run))),
    note && h("p.note", clip(note, 300)),
  ];
}

function stageList(stages) {
  const entry = (stage, place) => [place > 0 && "; ", sweepLink(stage.id, `sweep ${stage.id} ${nameOf(stage)}`.trim()), `: ${outcomes(stage, stage.id)}`];
  return stages.length > 0 && stages.map(entry);
}

/** What takes a sentence and not a figure, each on a line under the facts. An absent one is left out. */
function lines({ id, report, packing, stages_before: before, stages_after: after }) {
  const sentences = {
    Failed: report.failures.slice(0, 3).map((group) => `${group.run_ids.length} × ${clip(group.title, 200)}`).join("; "),
    "Earlier stages": stageList(before),
    "Later stages": stageList(after),
    Packing: packing && sentence(packing),
    Disk: diskLine(id),
  };
  return Object.entries(sentences).map(([name, text]) => text && h("p.line", { "data-key": name }, h("span.muted", `${name} `), text));
}
