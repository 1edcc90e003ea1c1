// Where a parameter's values lie on an axis.

import { figure } from "../base/format.js";
import { tickLabels } from "../charts/ranges.js";

// Up to so many numbers are a grid's, and each gets a tick.
const MOST_OF_A_GRID = 8;
// Positive values of which the largest is so many times the smallest may have a logarithmic axis.
const LOG_RATIO = 50;
const LONG_LABEL = 24;

const isNumber = (text) => text.trim() !== "" && Math.abs(Number(text)) < 1e30;

/** Returns {placeOf, ticks, xRange}. Without `ticks`, a value's place is its number. */
export function parameterAxis(texts) {
  const distinct = [...new Set(texts)];
  if (!distinct.every(isNumber)) {
    distinct.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    return evenAxis(distinct, withoutCommonStart(distinct), String);
  }
  const values = [...new Set(distinct.map(Number))].sort((a, b) => a - b);
  if (values.length <= MOST_OF_A_GRID) return evenAxis(values, tickLabels(values), Number);
  const positive = values.filter((value) => value > 0);
  const [low, middle, high] = [positive[0], positive[Math.floor((positive.length - 1) / 2)], positive.at(-1)];
  return values[0] >= 0 && high / low >= LOG_RATIO && middle < high / 5 ? logAxis(low, high, values[0] === 0) : { placeOf: Number };
}

function evenAxis(values, labels, valueOf) {
  const places = new Map(values.map((value, place) => [value, place]));
  return { placeOf: (text) => places.get(valueOf(text)), ticks: labels.map((label, place) => [place, label]), xRange: [-0.5, values.length - 0.5] };
}

/** A zero, such as no weight decay, is one tick to the left of the rest. */
function logAxis(low, high, hasZero) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const powers = Array.from({ length: last - first + 1 }, (_, step) => [first + step, figure(Number(`1e${first + step}`))]);
  const ticks = hasZero ? [[first - 1, "0"], ...powers] : powers;
  return { placeOf: (text) => (Number(text) === 0 ? first - 1 : Math.log10(Number(text))), ticks, xRange: [ticks[0][0] - 0.2, last + 0.2] };
}

/** Long texts lose the directory that they all begin with. */
function withoutCommonStart(texts) {
  const directories = [...texts[0].matchAll(/\//g)].map(({ index }) => texts[0].slice(0, index + 1));
  const common = directories.findLast((start) => texts.every((text) => text.startsWith(start)));
  return common && texts.some((text) => text.length > LONG_LABEL) ? texts.map((text) => `…/${text.slice(common.length)}`) : texts;
}
