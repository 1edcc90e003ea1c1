// A sweep in words, for the list and for its page.

import { countFrozenIn } from "../base/conditions.js";
import { h, sentence } from "../base/dom.js";
import { clip, number } from "../base/format.js";
import { SHOWN_STATES } from "../base/view.js";

/** Without its placeholders, which each run fills otherwise. */
export const nameOf = (sweep) => clip((sweep.name ?? "").replace(/\{[^{}]+\}/g, "…"), 100);

/** Such as "3 completed, 37 stopped early". */
export function outcomes({ counts, stopped_early: stopped }, sweep) {
  const frozen = Math.min(counts.running, countFrozenIn(sweep));
  const others = { ...counts, running: counts.running - frozen, frozen, cancelled: counts.cancelled - stopped };
  const states = SHOWN_STATES.filter((state) => others[state] > 0).map((state) => `${number(others[state])} ${state}`);
  return [...states, ...(stopped ? [`${number(stopped)} stopped early`] : [])].join(", ");
}

/** Only these can rank or filter its runs. */
export const ownMetrics = (page) => page.metrics.filter((name) => !page.child_metrics.includes(name));

/** A run's flaw as the service words it, such as "failed" or "running, diverged". */
export const flawBadge = (flaw) => h(`span.state.${flaw.includes("diverged") ? "failed" : flaw}`, flaw);

/** One of the service's remarks, as a sentence. */
export const remark = (text) => h("p.note", sentence(`${text[0].toUpperCase()}${text.slice(1)}`));
