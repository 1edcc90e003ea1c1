// Lines and dots on two axes. uPlot does the scales, axes and zooming. The marks are drawn in one pass of its canvas,
// since a thousand runs as a thousand series, each with steps of its own, would be slow.

import { h, show } from "../base/dom.js";
import { figure } from "../base/format.js";
import { onTheme } from "../page/theme.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { go } from "../base/view.js";

const NEAR_PX = 16;
const FONT = "11px sans-serif";

const colours = new Map();
onTheme(() => colours.clear());

/** The colour that a variable of the style sheet has in the present theme. */
function colour(name) {
  if (!colours.has(name)) {
    const probe = document.body.appendChild(h("span", { style: `color:var(--${name})` }));
    colours.set(name, getComputedStyle(probe).color);
    probe.remove();
  }
  return colours.get(name);
}

function extent(marks, field, isLog) {
  let [low, high] = [Infinity, -Infinity];
  for (const mark of marks) {
    for (const value of mark[field]) {
      if (!isDrawable(value, isLog)) continue;
      if (value < low) low = value;
      if (value > high) high = value;
    }
  }
  if (low > high) return [1, 10];
  if (isLog) {
    const margin = Math.max(1.02, (high / low) ** 0.04);
    return [low / margin, high * margin];
  }
  const margin = 0.04 * (high - low) || 0.1 * Math.abs(high) || 1;
  return [low - margin, high + margin];
}

// Beyond these sizes the arithmetic of axes overflows. A run that has diverged so far is shown as a break.
const isDrawable = (value, isLog) => value !== null && Math.abs(value) < 1e30 && (!isLog || value > 1e-20);

/**
 * A mark is {xs, ys, colour, label, run, isStrong, isCrossed}: a line, or a dot if it has one point.
 * `label` is a function. A y that is null breaks the line, and a crossed mark ends in a cross.
 */
export class Chart {
  #element;
  #height;
  #canvas = h("div");
  #readout = h("p.readout");
  #plot = null;
  #marks = [];
  #axes = {};
  #ranges = {};
  #isZoomed = false;

  constructor(element, height) {
    [this.#element, this.#height] = [element, height];
    element.replaceChildren(this.#canvas, this.#readout);
    new ResizeObserver(() => this.#fit()).observe(element);
  }

  /** `axes` is {x, y, isLogX, isLogY, categories}: two names, and for an x that is no number the names of 0, 1, ... */
  draw(marks, axes) {
    const look = { ...axes, text: colour("muted"), grid: colour("line") };
    if (JSON.stringify(look) !== JSON.stringify(this.#axes)) this.clear();
    [this.#marks, this.#axes] = [marks, look];
    this.#ranges = { x: axes.categories ? [-0.5, axes.categories.length - 0.5] : extent(marks, "xs", axes.isLogX), y: extent(marks, "ys", axes.isLogY) };
    if (!this.#plot) this.#create();
    else if (this.#isZoomed) this.#plot.redraw(false);
    else this.#plot.setData([this.#ranges.x, this.#ranges.y]);
  }

  clear() {
    this.#plot?.destroy();
    [this.#plot, this.#isZoomed] = [null, false];
    delete this.#element.dataset.drawn;
    show(this.#readout);
  }

  #fit() {
    const width = this.#element.clientWidth;
    if (width && this.#plot && width !== this.#plot.width) this.#plot.setSize({ width, height: this.#height });
  }

  #create() {
    const { x, isLogX, isLogY, categories, text, grid } = this.#axes;
    const axis = { stroke: text, font: FONT, labelFont: FONT, grid: { stroke: grid, width: 1 }, ticks: { show: false } };
    const numbers = (_, values) => values.map((value) => (value === null ? "" : figure(value)));
    const named = categories && { incrs: [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000], values: (_, places) => places.map((place) => categories[place] ?? "") };
    const options = {
      width: this.#element.clientWidth || 300,
      height: this.#height,
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { x: true, y: true, dist: 8 } },
      scales: {
        x: { time: false, distr: isLogX ? 3 : 1, range: (_, low, high) => [low, high] },
        y: { distr: isLogY ? 3 : 1, range: () => this.#ranges.y },
      },
      axes: [{ ...axis, label: x, labelSize: 16, size: 24, values: numbers, ...named }, { ...axis, size: 54, values: numbers }],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [(plot) => this.#paint(plot)], setSelect: [() => (this.#isZoomed = true)] },
    };
    this.#plot = new uPlot(options, [this.#ranges.x, this.#ranges.y], this.#canvas);
    const { over } = this.#plot;
    over.addEventListener("dblclick", () => (this.#isZoomed = false));
    over.addEventListener("pointermove", (event) => this.#point(event));
    over.addEventListener("click", (event) => {
      const run = this.#point(event)?.run;
      // A double click undoes the zoom, and a finger has had no chance to read what it points at.
      if (run && !this.#isZoomed && event.pointerType === "mouse") go({ run });
    });
  }

  /** Calls `visit(left, top, index, isJoined)` for each point that can be drawn. */
  #eachPoint(plot, mark, inCanvas, visit) {
    let isJoined = false;
    for (let index = 0; index < mark.xs.length; index += 1) {
      const isShown = isDrawable(mark.xs[index], this.#axes.isLogX) && isDrawable(mark.ys[index], this.#axes.isLogY);
      if (isShown) visit(plot.valToPos(mark.xs[index], "x", inCanvas), plot.valToPos(mark.ys[index], "y", inCanvas), index, isJoined);
      isJoined = isShown;
    }
  }

  #paint(plot) {
    const { ctx, bbox } = plot;
    const faint = Math.max(0.3, 0.9 - this.#marks.length / 200);
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    for (const mark of this.#marks.toSorted((a, b) => Boolean(a.isStrong) - Boolean(b.isStrong))) {
      ctx.strokeStyle = ctx.fillStyle = colour(mark.colour);
      ctx.globalAlpha = mark.isStrong ? 1 : faint;
      ctx.lineWidth = (mark.isStrong ? 2.5 : 1) * uPlot.pxRatio;
      this.#paintMark(plot, mark);
    }
    ctx.restore();
    this.#element.dataset.drawn = this.#marks.length;
  }

  #paintMark(plot, mark) {
    const { ctx } = plot;
    const size = (mark.isStrong ? 5 : 3) * uPlot.pxRatio;
    let [left, top, isAlone] = [null, null, false];
    ctx.beginPath();
    this.#eachPoint(plot, mark, true, (x, y, _, isJoined) => {
      if (isJoined) ctx.lineTo(x, y);
      else ctx.moveTo(x, y);
      [left, top, isAlone] = [x, y, !isJoined];
    });
    if (left !== null && mark.isCrossed) {
      for (const slope of [1, -1]) {
        ctx.moveTo(left - size, top - slope * size);
        ctx.lineTo(left + size, top + slope * size);
      }
    }
    ctx.stroke();
    if (!isAlone || mark.isCrossed) return;
    ctx.beginPath();
    ctx.arc(left, top, size, 0, 2 * Math.PI);
    ctx.fill();
  }

  /** Says which point is under the pointer, and returns its mark. */
  #point({ offsetX, offsetY }) {
    let nearest = { distance: NEAR_PX };
    for (const mark of this.#marks) {
      this.#eachPoint(this.#plot, mark, false, (left, top, index) => {
        const distance = Math.hypot(left - offsetX, top - offsetY);
        if (distance <= nearest.distance) nearest = { distance, mark, index };
      });
    }
    const { mark, index } = nearest;
    const { x, y, categories } = this.#axes;
    this.#plot.over.style.cursor = mark?.run ? "pointer" : "";
    show(this.#readout, mark && [`${y} ${figure(mark.ys[index])} at ${x} ${categories?.[mark.xs[index]] ?? figure(mark.xs[index])}`, mark.label && ` · ${mark.label()}`]);
    return mark;
  }
}
