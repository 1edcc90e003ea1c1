// A row for each GPU, with its runs as bars and the time without any as hatching.

import { get } from "../base/api.js";
import { $, emptyState, h, show } from "../base/dom.js";
import { count, duration, gpuKey, gpuName, percent, sum } from "../base/format.js";
import { choice } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { ticks } from "./axis.js";
import { describe, intoBars, intoLanes, itemsOf, lengthOf } from "./items.js";
import { enablePicking, isPicked, pickedList } from "./picking.js";
import { learnTitles, titleOf } from "../base/titles.js";
import { leadsTo, onView, view } from "../base/view.js";

const RANGES = { "10 min": 600, "1 h": 3600, "6 h": 21_600, "1 day": 86_400, "1 week": 604_800 };
const [GAP_LABEL_PX, TITLE_PX, LABEL_PX, LINK_PX] = [150, 90, 44, 24];
// The style sheet gives a row room for so many labels, one above another.
const MOST_LABELLED_LANES = 4;

const seconds = () => Number(view.range || 3600);
let timeline = null;

const refresher = new Refresher(4000, async (isCurrent) => {
  showRanges();
  if (view.sweep) return;
  const found = await get(`v1/timeline?seconds=${seconds()}`);
  if (!isCurrent()) return;
  const [since, now] = [found.since, found.now].map(Date.parse);
  timeline = { since, now, seconds: seconds(), gpus: found.gpus.map((gpu) => ({ ...gpu, items: itemsOf(gpu, now) })) };
  if (await learnTitles(render())) render();
});

export const onNews = () => refresher.soon(2000);

onView(["range", "sweep"], () => refresher.anew());
addEventListener("resize", () => timeline && render());
enablePicking((key) => ({ ...timeline, items: timeline.gpus.find((gpu) => gpuKey(gpu) === key).items }), render);

function showRanges() {
  show($("#ranges"), Object.entries(RANGES).map(([text, range]) => choice({ range }, range === seconds(), text)));
}

/** Returns the runs whose bars have room for a title. */
function render() {
  const { since, now, gpus } = timeline;
  $("#timeline-section").hidden = !gpus.length;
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
    // What is drawn wider than it lasted must not begin so late that it is cut off.
    box: ({ from, to }) => `left:min(${percent(share(from))},100% - var(--least));width:${percent(share(to) - share(from))}`,
    titled: [],
  };
  const hosts = Map.groupBy(gpus, (gpu) => gpu.host);
  const rows = [...hosts].map(([host, own]) => [hosts.size > 1 && h("h3", host), own.map((gpu) => row(gpu, scale))]);
  const labels = ticks(since, now, width).map(([time, text]) => h("span", { style: `left:${percent(share(time))}` }, text));
  show($("#timeline"), rows, h("div.row.axis", { "aria-hidden": "true" }, h("span"), h("div", labels), h("span", "no run")));
  return scale.titled;
}

/** Of the time in which the GPU was in service and not paused, in percent. Null if there was none. */
function idleShare(items) {
  const lengthMs = (kind) => sum(items.filter((item) => item.kind === kind).map((item) => item.to - item.from));
  const inServiceMs = timeline.now - timeline.since - lengthMs("out") - lengthMs("pause");
  return inServiceMs < 1000 ? null : Math.min(100, Math.round((100 * lengthMs("gap")) / inServiceMs));
}

function row(gpu, scale) {
  const [key, idle] = [gpuKey(gpu), idleShare(gpu.items)];
  const lanes = intoLanes(gpu.items.filter((item) => item.run));
  const about = idle === null ? "paused or out of service" : `${idle}% of its time in service without a run`;
  const mark = (item) => (isPicked(key, item) ? `${item.kind}.is-picked` : item.kind);
  const gap = (item) =>
    h(`span.${mark(item)}`, { style: scale.box(item), title: describe(item) }, scale.pixels(item) > GAP_LABEL_PX && h("span", `${item.outcome} for ${lengthOf(item)}`));
  return h(
    "div.row",
    { "data-key": key },
    h("span.name", "GPU ", h("b", gpu.index)),
    h(
      "div.track",
      { tabindex: 0, role: "group", style: `--lanes:${Math.max(1, ...lanes.map((lane) => lane.parts))}`, "aria-label": `Timeline of ${gpuName(gpu)}, ${about}. The arrow keys go through it` },
      gpu.items.filter((item) => !item.run && scale.pixels(item) >= 1).map(gap),
      lanes.map(({ place, parts, attempts }) =>
        h("div.lane", { style: `top:${percent(place / parts)};height:${percent(1 / parts)}` }, intoBars(attempts, scale.pixels).map((each) => bar(each, mark(each), scale, parts))),
      ),
    ),
    h(idle >= 25 ? "span.idle.much" : "span.idle", idle === null ? "–" : `${idle}%`),
    pickedList(key, gpu.items),
  );
}

/** Only a bar that is large enough to hit is a link. A click on another lists what is there. */
function bar(item, classes, scale, lanes) {
  const room = lanes > MOST_LABELLED_LANES ? 0 : scale.pixels(item);
  if (room > TITLE_PX) scale.titled.push(item.run);
  const name = `#${item.run} ${titleOf(item.run)}`.trim();
  const attributes = {
    "data-key": `${item.run} ${item.from}`,
    style: scale.box(item),
    title: `${name}${item.others ? ` and ${count(item.others, "other run")}` : ""}: ${describe(item)}`,
  };
  if (room < LINK_PX) return h(`span.span.${classes}`, attributes);
  return h(`a.span.${classes}`, { ...attributes, ...leadsTo({ run: item.run }), tabindex: -1 }, room > LABEL_PX && h("span", room > TITLE_PX ? name : `#${item.run}`));
}
