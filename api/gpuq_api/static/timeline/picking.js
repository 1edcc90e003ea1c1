// Reading the timeline by finger, mouse or keys. What is near the chosen place is listed below its row.

import { $, h } from "../base/dom.js";
import { count } from "../base/format.js";
import { runLink } from "../base/links.js";
import { describe } from "./items.js";
import { titleOf } from "../base/titles.js";
import { go } from "../base/view.js";

const NEAR_PX = 12;
const MOST_LISTED = 8;

// The GPU's key, and the items: those near a click, or the one that the keys have reached.
let picked = null;

/** The first gap's start, and the last one's end, move with the clock. */
const isSame = (a, b) => a.run === b.run && a.kind === b.kind && (a.from === b.from || a.to === b.to);

export const isPicked = (key, item) => picked?.key === key && picked.items.some((each) => isSame(each, item));

export function pickedList(key, items) {
  const listed = items.filter((item) => isPicked(key, item)).sort((a, b) => (b.kind === "failed") - (a.kind === "failed"));
  const entry = (item) => h("li", item.run ? runLink(item.run, [h("b", `#${item.run}`), ` ${titleOf(item.run)} `, describe(item)]) : describe(item));
  const more = listed.length > MOST_LISTED && h("li.muted", `and ${count(listed.length - MOST_LISTED, "other")}, which a shorter timeline shows apart`);
  return h("ul.picked", { "aria-live": "polite" }, listed.slice(0, MOST_LISTED).map(entry), more);
}

/** `rowOf(key)` gives a GPU's {items, since, now}, and `render` shows the change. */
export function enablePicking(rowOf, render) {
  const keyOf = (track) => track.closest(".row").dataset.key;

  $("#timeline").addEventListener("click", (event) => {
    const track = event.target.closest(".track");
    if (!track || event.target.closest("a")) return;
    const { items, since, now } = rowOf(keyOf(track));
    const { left, width } = track.getBoundingClientRect();
    const timeAt = (x) => since + ((x - left) / width) * (now - since);
    const [from, to] = [timeAt(event.clientX - NEAR_PX), timeAt(event.clientX + NEAR_PX)];
    picked = { key: keyOf(track), items: items.filter((item) => item.to >= from && item.from <= to) };
    render();
  });

  $("#timeline").addEventListener("keydown", (event) => {
    if (!event.target.matches(".track")) return;
    const key = keyOf(event.target);
    const { items } = rowOf(key);
    const place = items.findIndex((item) => isPicked(key, item));
    const last = items.length - 1;
    const moves = { ArrowLeft: place < 0 ? last : Math.max(0, place - 1), ArrowRight: Math.min(last, place + 1), Home: 0, End: last };
    if (Object.hasOwn(moves, event.key) && items.length) picked = { key, items: [items[moves[event.key]]] };
    else if (event.key === "Escape") picked = null;
    else if (event.key === "Enter" && items[place]?.run) go({ run: items[place].run });
    else return;
    event.preventDefault();
    render();
  });
}
