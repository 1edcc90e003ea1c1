// A mark on a chart's canvas, and how far the pointer is from it.

import { h } from "../base/dom.js";
import { onTheme } from "../page/theme.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { isDrawable, isPositive } from "./ranges.js";

// A canvas drops a line whose end is too far outside it.
const FARTHEST_PX = 100_000;
const BAND_OPACITY = 0.16;
const LOG_DISTRIBUTION = 3;

const colours = new Map();
onTheme(() => colours.clear());

/** The colour that a variable of the style sheet has in the present theme. */
export function colour(name) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(h("span", { style: `color:var(--${name})` }));
    colours.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return colours.get(name);
}

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));

/** The unbroken stretches of a line, each a list of {left, top, index} in the canvas's pixels. */
function stretchesOf(plot, xs, ys) {
  const stretches = [[]];
  ys.forEach((y, index) => {
    if (!isDrawable(y)) return stretches.push([]);
    const isBelowLogAxis = plot.scales.y.distr === LOG_DISTRIBUTION && !isPositive(y);
    const top = isBelowLogAxis ? FARTHEST_PX : clamp(plot.valToPos(y, "y", true), -FARTHEST_PX, FARTHEST_PX);
    stretches.at(-1).push({ left: plot.valToPos(xs[index], "x", true), top, index });
  });
  return stretches.filter((stretch) => stretch.length);
}

/** Where a mark is. A dot beyond the axis is pinned to its end, with `points` 1 for down and -1 for up. */
export function shapeOf(plot, mark) {
  const stretches = stretchesOf(plot, mark.xs, mark.ys);
  if (mark.xs.length > 1 || !stretches.length) return { mark, stretches };
  const [[dot]] = stretches;
  const top = clamp(dot.top, plot.bbox.top, plot.bbox.top + plot.bbox.height);
  return { mark, stretches: [[{ ...dot, top }]], points: Math.sign(dot.top - top) };
}

function trace(ctx, corners) {
  ctx.moveTo(corners[0].left, corners[0].top);
  for (const { left, top } of corners) ctx.lineTo(left, top);
}

/** A band around a line, or a bar through a dot. It ends where the line is far off the axis, or it would tint the whole chart. */
function paintSpread(plot, { xs, ys, lows, highs }) {
  const { ctx } = plot;
  const { min, max } = plot.scales.y;
  const isNear = (index) => Math.abs(ys[index] - clamp(ys[index], min, max)) <= max - min;
  const [lowers, uppers] = [lows, highs].map((edge) => stretchesOf(plot, xs, edge.map((y, index) => (isNear(index) ? y : null))));
  ctx.save();
  ctx.beginPath();
  lowers.forEach((lower, place) => trace(ctx, [...lower, ...(uppers[place] ?? []).toReversed()]));
  if (xs.length === 1) ctx.stroke();
  ctx.globalAlpha *= BAND_OPACITY;
  ctx.fill();
  ctx.restore();
}

export function paint(plot, { mark, stretches, points }, { opacity, isStrong }) {
  const { ctx } = plot;
  const [unit, size] = [uPlot.pxRatio, (isStrong ? 5 : 3) * uPlot.pxRatio];
  ctx.strokeStyle = ctx.fillStyle = colour(mark.colour);
  ctx.globalAlpha = opacity;
  ctx.lineWidth = (isStrong ? 2.5 : 1) * unit;
  if (mark.lows) paintSpread(plot, mark);
  if (!stretches.length) return;
  ctx.setLineDash(mark.isUnsound ? [4 * unit, 3 * unit] : []);
  ctx.beginPath();
  for (const stretch of stretches) trace(ctx, stretch);
  ctx.stroke();
  ctx.setLineDash([]);

  const { left, top } = stretches.at(-1).at(-1);
  const offset = (across, down) => ({ left: left + across * size, top: top + down * size });
  ctx.beginPath();
  if (points) {
    trace(ctx, [offset(0, 0), offset(-1.5, -2.5 * points), offset(1.5, -2.5 * points)]);
    ctx.fill();
  } else if (mark.isCrossed) {
    for (const slope of [1, -1]) trace(ctx, [offset(-1, -slope), offset(1, slope)]);
    ctx.stroke();
  } else if (stretches.at(-1).length === 1) {
    ctx.arc(left, top, size, 0, 2 * Math.PI);
    if (mark.isUnsound) ctx.stroke();
    else ctx.fill();
  }
}

/** The line or dot that is nearest to a place on the canvas: {shape, index, distance}. `index` is of its nearer point. */
export function nearest(shapes, left, top) {
  let found = { distance: Infinity };
  for (const shape of shapes) {
    for (const stretch of shape.stretches) {
      stretch.forEach((to, place) => {
        const from = stretch[place - 1] ?? to;
        const [across, down] = [to.left - from.left, to.top - from.top];
        const share = clamp(((left - from.left) * across + (top - from.top) * down) / (across ** 2 + down ** 2 || 1), 0, 1);
        const distance = Math.hypot(from.left + share * across - left, from.top + share * down - top);
        if (distance <= found.distance) found = { shape, index: (share < 0.5 ? from : to).index, distance };
      });
    }
  }
  return found;
}
