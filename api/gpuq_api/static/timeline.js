// A row for each GPU, with its runs as bars and the time without any as hatching.

import { get } from "./api.js";
import { $, emptyState, h, onAction, show } from "./dom.js";
import { count, duration, gpuKey, moment, percent } from "./format.js";
import { Refresher } from "./live.js";
import { learnTitles, titleOf } from "./titles.js";

const RANGES = { "10 min": 600, "1 h": 3600, "6 h": 21_600, "1 day": 86_400, "1 week": 604_800 };
const STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800];
const [TICK_PX, TITLE_PX, LABEL_PX, THINNEST_PX] = [110, 90, 44, 4];
const MOST_LANES = 4;

let seconds = 3600;
let timeline = null;

export const refresher = new Refresher(4000, async () => {
  timeline = { seconds, ...(await get(`v1/timeline?seconds=${seconds}`)) };
  if (await learnTitles(render())) render();
});

onAction("range", (data) => {
  seconds = Number(data.seconds);
  showRanges();
  refresher.now();
});
addEventListener("resize", () => timeline && render());
showRanges();

function showRanges() {
  const button = ([text, length]) =>
    h("button", { type: "button", "data-action": "range", "data-seconds": length, "aria-pressed": String(length === seconds) }, text);
  show($("#ranges"), Object.entries(RANGES).map(button));
}

/** Returns the runs whose bars have room for a title. */
function render() {
  const [since, now] = [timeline.since, timeline.now].map(Date.parse);
  $("#timeline-section").hidden = !timeline.gpus.length;
  const isShort = now > since && now - since < timeline.seconds * 1000 - 1000;
  show($("#record"), isShort && `all ${duration((now - since) / 1000)} on record`);
  if (now <= since) {
    show($("#timeline"), emptyState("Nothing has run on a GPU yet", "Each GPU's runs will appear here, with the gaps between them."));
    return [];
  }
  const width = $("#timeline .track")?.clientWidth || 0.8 * innerWidth;
  const share = (time) => Math.max(0, (time - since) / (now - since));
  const scale = {
    pixels: ({ from, to }) => width * (share(to) - share(from)),
    box: ({ from, to }) => `left:${percent(share(from))};width:${percent(share(to) - share(from))}`,
    read: (each) => ({ ...each, from: Date.parse(each.started_at), to: each.ended_at ? Date.parse(each.ended_at) : now }),
    titled: [],
  };
  const hasHosts = timeline.gpus.some((gpu) => gpu.host !== timeline.gpus[0].host);
  const labels = ticks(since, now, width).map(([time, text]) => h("span", { style: `left:${percent(share(time))}` }, text));
  show(
    $("#timeline"),
    timeline.gpus.map((gpu) => row(gpu, hasHosts, scale, now - since)),
    h("div.row.axis", { "aria-hidden": "true" }, h("span"), h("div", labels), h("span", "no run")),
  );
  return scale.titled;
}

function row(gpu, hasHosts, scale, lengthMs) {
  const gaps = gpu.gaps.map(scale.read);
  const idleMs = gaps.reduce((sum, gap) => sum + gap.to - gap.from, 0);
  const lanes = intoLanes(gpu.spans.map(scale.read)).map((lane) => merged(lane, scale));
  const idle = Math.round((100 * idleMs) / lengthMs);
  const gapBox = (gap) => {
    const text = `no run for ${duration((gap.to - gap.from) / 1000)}`;
    return h("span.gap", { style: scale.box(gap), title: `${text} from ${moment(gap.from)}` }, scale.pixels(gap) > 115 && h("span", text));
  };
  return h(
    "div.row",
    { "data-key": gpuKey(gpu), role: "group", "aria-label": `Timeline of GPU ${gpu.index} on ${gpu.host}, ${idle}% of the time without a run` },
    h("span.name", hasHosts ? h("span", { title: gpu.host }, gpu.host) : h("span", "GPU"), h("b", gpu.index)),
    h(
      `div.track.lanes-${lanes.length}`,
      gaps.filter((gap) => scale.pixels(gap) >= 1).map(gapBox),
      lanes.map((lane) => h("div.lane", lane.map((span) => bar(span, scale, lanes.length)))),
    ),
    h(idle >= 25 ? "span.idle.much" : "span.idle", `${idle}%`),
  );
}

/** Runs that shared the GPU lie one above another. */
function intoLanes(spans) {
  const lanes = [];
  for (const span of spans) {
    const free = lanes.find((lane) => lane.at(-1).to <= span.from);
    if (free) free.push(span);
    else if (lanes.length < MOST_LANES) lanes.push([span]);
    else lanes.reduce((a, b) => (b.at(-1).to < a.at(-1).to ? b : a)).push(span);
  }
  return lanes;
}

/** Neighbours that are too thin to see become one bar, which keeps the page light at thousands of runs. */
function merged(lane, scale) {
  const bars = [];
  for (const span of lane) {
    const last = bars.at(-1);
    const isThin = scale.pixels(span) < THINNEST_PX && span.state !== "running";
    if (isThin && last?.isThin && scale.pixels({ from: last.to, to: span.from }) < 1 && scale.pixels(last) < 3 * THINNEST_PX) {
      last.to = Math.max(last.to, span.to);
      last.others += 1;
      if (span.state === "failed") Object.assign(last, { state: span.state, run: span.run });
    } else bars.push({ ...span, isThin, others: 0 });
  }
  return bars;
}

function bar(span, scale, lanes) {
  const room = lanes > 2 ? 0 : scale.pixels(span);
  if (room > TITLE_PX) scale.titled.push(span.run);
  const name = `#${span.run} ${titleOf(span.run)}`.trim();
  const about = `${name}, ${span.state}${span.others ? `, and ${count(span.others, "other run")}` : ""}`;
  return h(
    `a.span.${span.state}`,
    {
      "data-key": `${span.run} ${span.from}`,
      href: `#run=${span.run}`,
      // There may be hundreds, and the table reaches the same runs.
      tabindex: -1,
      style: scale.box(span),
      title: `${about}: ${duration((span.to - span.from) / 1000)} from ${moment(span.from)}`,
    },
    room > LABEL_PX && h("span", room > TITLE_PX ? name : `#${span.run}`),
  );
}

/** Round times by the local clock, with their labels. */
function ticks(since, now, width) {
  const step = 1000 * (STEPS_S.find((each) => (width * each * 1000) / (now - since) >= TICK_PX) ?? STEPS_S.at(-1));
  const clock = { hour: "2-digit", minute: "2-digit", second: step < 60_000 ? "2-digit" : undefined, hourCycle: "h23" };
  const format = new Intl.DateTimeFormat(undefined, step >= 86_400_000 ? { month: "short", day: "numeric" } : { ...clock, weekday: step >= 21_600_000 ? "short" : undefined });
  const offset = new Date(now).getTimezoneOffset() * 60_000;
  const margin = ((now - since) * 28) / width;
  const found = [];
  for (let time = Math.ceil((since + margin - offset) / step) * step + offset; time < now - margin; time += step) {
    found.push([time, format.format(time)]);
  }
  return found;
}
