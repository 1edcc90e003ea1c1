// Which values an axis spans, and how its ticks read.

import { figure } from "../base/format.js";

// A mark is far out if it gets so many times as far from zero as the median mark does.
const FAR_OUT = { linear: 10, log: 1000 };
// Over less than this ratio a logarithmic axis looks like a linear one, and would have no ticks.
const LEAST_LOG_RATIO = 2.5;
const MOST_DECADES = 7;

// Beyond this size the arithmetic of axes overflows. A run that has diverged so far is shown as a break.
export const isDrawable = (value) => value !== null && Math.abs(value) < 1e30;
export const isPositive = (value) => value > 1e-20;

const lowest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const highest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const sizeOf = (values) => Math.max(highest(values), -lowest(values));

/** A band that reaches below zero is no reason to refuse a logarithmic axis. */
function valuesOf({ ys, lows = [], highs = [] }, wantsLog) {
  return [...ys, ...highs, ...(wantsLog ? lows.filter(isPositive) : lows)].filter(isDrawable);
}

export function linearRange(values) {
  if (!values.length) return [0, 1];
  const [low, high] = [lowest(values), highest(values)];
  const margin = 0.04 * (high - low) || 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

/** The values of the sound marks that are not far out. A strong mark loses only those of its values that are. */
function soundValues(marks, wantsLog) {
  const drawn = marks.map((mark) => ({ mark, values: valuesOf(mark, wantsLog) })).filter(({ values }) => values.length);
  const sound = drawn.some(({ mark }) => !mark.isUnsound) ? drawn.filter(({ mark }) => !mark.isUnsound) : drawn;
  const sizes = sound.map(({ values }) => sizeOf(values)).sort((a, b) => a - b);
  // Where most runs learn nothing, the result of the best is far from the median, and must still be in view.
  const result = sound.find(({ mark }) => mark.isStrong)?.mark.result ?? 0;
  const limit = FAR_OUT[wantsLog ? "log" : "linear"] * Math.max(sizes[Math.floor((sizes.length - 1) / 2)], Math.abs(result)) || Infinity;
  const kept = sound.filter(({ mark, values }) => mark.isStrong || sizeOf(values) <= limit);
  return kept.flatMap(({ values }) => values).filter((value) => Math.abs(value) <= limit);
}

/** Returns {range, isLog, isLogRefused, beyond}, where `beyond` counts the marks that leave the range. */
export function valueAxis(marks, { wantsLog, fitsAll }) {
  const values = fitsAll ? marks.flatMap((mark) => valuesOf(mark, wantsLog)) : soundValues(marks, wantsLog);
  const positive = values.filter(isPositive);
  const [low, high] = [lowest(positive), highest(positive)];
  const isLogRefused = Boolean(wantsLog) && values.length > 0 && (lowest(values) < 0 || !positive.length);
  const isLog = Boolean(wantsLog) && !isLogRefused && high / low >= LEAST_LOG_RATIO;
  const margin = (high / low) ** 0.04;
  const range = isLog ? [low / margin, high * margin] : linearRange(values);
  const leaves = (value) => isDrawable(value) && (value < range[0] || value > range[1]);
  return { range, isLog, isLogRefused, beyond: marks.filter((mark) => mark.ys.some(leaves)).length };
}

/** The round values of a logarithmic axis: fewer to a decade as it has more decades. */
export function logTicks(low, high) {
  const [first, last, decades] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high)), Math.log10(high / low)];
  const multiples = decades < 1.3 ? [1, 2, 3, 5, 7] : decades < 3 ? [1, 3] : [1];
  const ticks = [];
  for (let power = first; power <= last; power += Math.ceil(decades / MOST_DECADES)) ticks.push(...multiples.map((each) => Number(`${each}e${power}`)));
  return ticks.filter((tick) => low <= tick && tick <= high);
}

/** With as many digits as tell them apart. A tick that is null has no label. */
export function tickLabels(ticks) {
  const shown = ticks.filter((tick) => tick !== null);
  let digits = 4;
  while (digits < 15 && new Set(shown.map((tick) => figure(tick, digits))).size < shown.length) digits += 1;
  return ticks.map((tick) => (tick === null ? "" : figure(tick, digits)));
}
