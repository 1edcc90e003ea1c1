// Each GPU's recent readings, and the small plots of them.

import { get } from "../base/api.js";
import { h } from "../base/dom.js";
import { gpuKey } from "../base/format.js";

const LONGEST_MS = 600_000;
const SHORTEST_MS = 60_000;
// Readings that are further apart are not joined: what happened in between is not known.
const BREAK_MS = 5000;
const COLUMNS = 100;
const HEIGHT = 40;

let points = new Map();
let now = 0;
let fetchedAt = -Infinity;

/** Fetches only what is new. */
export async function fetchReadings() {
  const askedAt = Date.now();
  const seconds = Math.ceil(Math.min(LONGEST_MS, Math.abs(askedAt - fetchedAt) + 3000) / 1000);
  const history = await get(`v1/history?seconds=${seconds}`);
  [now, fetchedAt] = [Date.parse(history.now), askedAt];
  points = new Map(
    history.gpus.map((gpu) => {
      const kept = (points.get(gpuKey(gpu)) ?? []).filter(({ at }) => at >= now - LONGEST_MS);
      const fresh = gpu.points.map((point) => ({ ...point, at: Date.parse(point.at) }));
      return [gpuKey(gpu), [...kept, ...fresh.filter(({ at }) => at > (kept.at(-1)?.at ?? 0))]];
    }),
  );
}

/** How far back all plots go. */
export function spanMs() {
  return Math.max(SHORTEST_MS, ...[...points.values()].map((each) => now - (each[0]?.at ?? now)));
}

/** Unbroken stretches of [x, share], with the mean of the readings that fall into one column. */
function stretches(gpu, field, most) {
  const found = [];
  const span = spanMs();
  let previous = null;
  for (const point of points.get(gpuKey(gpu)) ?? []) {
    const isKnown = point[field] !== null && most;
    if (isKnown) {
      if (previous === null || point.at - previous > BREAK_MS) found.push(new Map());
      // Columns are fixed in time and not on the page, so that the line slides and does not shimmer.
      const column = Math.floor(point.at / (1000 * Math.ceil(span / COLUMNS / 1000)));
      const [at, sum, size] = found.at(-1).get(column) ?? [point.at, 0, 0];
      found.at(-1).set(column, [at, sum + Math.min(1, point[field] / most), size + 1]);
    }
    previous = isKnown ? point.at : null;
  }
  return found.map((columns) => [...columns.values()].map(([at, sum, size]) => [COLUMNS * (1 - (now - at) / span), sum / size]));
}

export function plot(gpu, field, most) {
  const paths = stretches(gpu, field, most).flatMap((stretch) => {
    const line = stretch.map(([x, share]) => `${x.toFixed(1)},${(HEIGHT - 1 - share * (HEIGHT - 2)).toFixed(1)}`).join("L");
    return [h("path.area", { d: `M${line}V${HEIGHT}H${stretch[0][0].toFixed(1)}Z` }), h("path.line", { d: `M${line}` })];
  });
  return h("svg.plot", { viewBox: `0 0 ${COLUMNS} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" }, paths);
}
