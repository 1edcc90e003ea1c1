// What a GPU's row of the timeline holds: attempts, gaps, and time paused or out of service, each from and to a time.

import { duration, moment } from "../base/format.js";

const STOPS = { requeue: "requeued", preempt: "pre-empted", early: "stopped early" };
const THINNEST_PX = 4;

/** In order of time. An item's `kind` is its class in the style sheet. */
export function itemsOf(gpu, now) {
  const period = (each) => ({ from: Date.parse(each.started_at), to: each.ended_at ? Date.parse(each.ended_at) : now });
  const attempt = (span) => {
    if (span.ends_frozen) return { ...period(span), run: span.run, kind: "frozen", outcome: "ran until it was frozen" };
    const stop = span.state === "cancelled" && STOPS[span.stop];
    return { ...period(span), run: span.run, kind: stop ? "stopped" : span.state, outcome: stop || span.state };
  };
  return [
    ...gpu.spans.map(attempt),
    ...gpu.gaps.map((gap) => ({ ...period(gap), kind: "gap", outcome: "no run" })),
    ...gpu.paused.map((gap) => ({ ...period(gap), kind: "pause", outcome: "paused" })),
    ...gpu.out_of_service.map((gap) => ({ ...period(gap), kind: "out", outcome: "out of service" })),
  ].sort((a, b) => a.from - b.from);
}

export const lengthOf = (item) => duration((item.to - item.from) / 1000);
export const describe = (item) => `${item.outcome}, ${lengthOf(item)} from ${moment(item.from)}`;

/** Each lane has its `attempts`, and is number `place` of `parts` equal parts of the row's height. Only a period that was shared is divided. */
export function intoLanes(attempts) {
  const lanes = new Map();
  for (const stack of overlapping(attempts).map(stacked)) {
    stack.forEach((own, place) => {
      const key = `${place} of ${stack.length}`;
      if (!lanes.has(key)) lanes.set(key, { place, parts: stack.length, attempts: [] });
      lanes.get(key).attempts.push(...own);
    });
  }
  return [...lanes.values()];
}

/** Groups of attempts between which no attempt goes on. */
function overlapping(attempts) {
  const groups = [];
  let end = -Infinity;
  for (const attempt of attempts) {
    if (attempt.from >= end) groups.push([]);
    groups.at(-1).push(attempt);
    end = Math.max(end, attempt.to);
  }
  return groups;
}

/** Attempts that shared the GPU lie one above another, however many. */
function stacked(attempts) {
  const stack = [];
  for (const attempt of attempts) {
    const free = stack.find((lane) => lane.at(-1).to <= attempt.from);
    if (free) free.push(attempt);
    else stack.push([attempt]);
  }
  return stack;
}

/** Neighbours that are too thin to see become one bar, which keeps the page light. Only those that ended alike do. */
export function intoBars(lane, pixels) {
  const bars = [];
  const lastOfKind = new Map();
  for (const attempt of lane) {
    const last = lastOfKind.get(attempt.kind);
    const isThin = pixels(attempt) < THINNEST_PX;
    if (isThin && last?.isThin && pixels({ from: last.from, to: attempt.to }) < THINNEST_PX) {
      last.to = attempt.to;
      last.others += 1;
    } else {
      bars.push({ ...attempt, isThin, others: 0 });
      lastOfKind.set(attempt.kind, bars.at(-1));
    }
  }
  return bars;
}
