// The list of sweeps, newest first.

import { $, emptyState, h, sentence, show, table } from "../base/dom.js";
import { count, expected, figure, number } from "../base/format.js";
import { runLink, sweepLink } from "../base/links.js";
import { goes, view } from "../base/view.js";
import { viewer } from "../base/viewer.js";
import { diskTotal, measureButton } from "./disk.js";
import { flawBadge, nameOf, outcomes } from "./words.js";

const PAGE = 50;

export const mayOpen = (sweep) => viewer.isAdmin || sweep.owner === viewer.user;

export function showList(sweeps) {
  if (!sweeps.length) return show($("#sweep-list"), emptyState("No sweeps yet", "Start one with `gpuq submit -p lr=0.1,0.01 -- python train.py`."));
  const shown = sweeps.toReversed().slice(0, Number(view.rows) || PAGE);
  const headers = ["Sweep", "Best run", "Runs", "GPU-hours", "Disk", "Expected end", "Owner"];
  const more = h("button.small", goes({ rows: shown.length + 4 * PAGE }), "Show more");
  const isWhole = shown.length === sweeps.length;
  const size = h("span", !isWhole && `${number(shown.length)} of `, count(sweeps.length, "sweep"));
  const footer = h("footer", size, measureButton(shown.filter(mayOpen).map((sweep) => sweep.id)), !isWhole && more);
  show($("#sweep-list"), table(headers, shown.map(row)), footer);
}

function row(sweep) {
  const title = [h("b", String(sweep.id)), ` ${nameOf(sweep)}`];
  const best = sweep.best_run !== null && [
    runLink(sweep.best_run, `#${sweep.best_run}`),
    ` ${sweep.metric} ${figure(sweep.objective)} `,
    sweep.best_run_flaw && flawBadge(sweep.best_run_flaw),
  ];
  const cells = [
    mayOpen(sweep) ? sweepLink(sweep.id, title) : title,
    best,
    [outcomes(sweep, sweep.id), sweep.packing && h("p.note", sentence(sweep.packing))],
    figure(sweep.gpu_hours, 3),
    diskTotal(sweep.id),
    sweep.expected_end_at && expected(sweep.expected_end_at),
    sweep.owner,
  ];
  return h("tr", { "data-key": sweep.id }, cells.map((cell) => h("td", cell)));
}
