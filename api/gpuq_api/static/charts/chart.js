// Lines and dots on two axes. uPlot does the scales, axes and zooming. The marks are drawn in one pass of its canvas,
// since a thousand runs as a thousand series, each with steps of its own, would be slow.

import { h, show } from "../base/dom.js";
import { figure } from "../base/format.js";
import { go } from "../base/view.js";
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { colour, nearest, paint, shapeOf } from "./painting.js";
import { linearRange, logTicks, tickLabels, valueAxis } from "./ranges.js";

// The pointer reads the nearest mark however far it is, but a click opens only one that is so near.
const CLICK_PX = 16;
const FONT = "11px sans-serif";
const [LETTER_PX, LINE_PX] = [6.2, 16];
const LEAST_LETTERS = 6;
const MOST_LINES = 3;
const WHOLE_STEPS = Array.from({ length: 16 }, (_, power) => [1, 2, 5].map((each) => each * 10 ** power)).flat();

/** A label in lines of so many letters, broken after a separator where there is one. One that is too long loses its middle. */
function wrapped(label, letters) {
  const room = letters * MOST_LINES;
  const text = label.length > room ? `${label.slice(0, letters - 1)}…${label.slice(letters - room)}` : label;
  return text.match(new RegExp(`.{1,${letters}}(?:$|(?<=[-_/ ]))|.{1,${letters}}`, "gsu"))?.join("\n") ?? "";
}

/** The options of an x axis that has these ticks, [place, label], or as many of them as fit. */
function namedAxis(ticks) {
  const labels = new Map(ticks);
  const widthOf = (plot) => plot.width - 60;
  const lettersNeeded = Math.min(2 * LEAST_LETTERS, Math.max(...ticks.map(([, label]) => label.length)));
  const splits = (plot, _, low, high) => {
    const places = [...labels.keys()].filter((place) => low <= place && place <= high);
    const every = Math.ceil((places.length * (lettersNeeded + 1) * LETTER_PX) / widthOf(plot) / (lettersNeeded > LEAST_LETTERS ? 1.5 : 1));
    return places.filter((_, order) => order % every === 0);
  };
  const values = (plot, places) => {
    const letters = Math.max(LEAST_LETTERS, Math.floor(widthOf(plot) / places.length / LETTER_PX) - 1);
    return places.map((place) => wrapped(labels.get(place), letters));
  };
  const size = (_, texts) => 8 + LINE_PX * Math.max(1, ...(texts ?? []).map((text) => text.split("\n").length));
  return { splits, values, size };
}

/**
 * A mark is {xs, ys, lows, highs, colour, label, run, result, isStrong, isCrossed, isUnsound}: a line, or a dot if it has one point.
 * `label` is a function. A y that is null breaks the line. `lows` and `highs` make a band. A crossed mark ends in a cross.
 * An unsound one is dashed or hollow, and the axis is not fitted to it. The `result` of the first strong one is always in view.
 */
export class Chart {
  #element;
  #height;
  #canvas = h("div");
  #readout = h("p.readout");
  #plot = null;
  #marks = [];
  #shapes = [];
  #pointedAt = null;
  #axes = {};
  #ranges = {};
  #isZoomed = false;

  constructor(element, height) {
    [this.#element, this.#height] = [element, height];
    element.replaceChildren(this.#canvas, this.#readout);
    new ResizeObserver(() => this.#fit()).observe(element);
  }

  /**
   * `axes` is {x, y, ticks, xRange, wantsLog, fitsAll}. With `ticks` the xs are only places, and each mark has an `xText`.
   * Returns what `valueAxis` made of the y axis.
   */
  draw(marks, axes) {
    const xs = marks.flatMap((mark) => mark.xs);
    const yAxis = valueAxis(marks, axes);
    const look = { ...axes, isLogY: yAxis.isLog, isWholeX: xs.every(Number.isInteger), text: colour("muted"), grid: colour("line") };
    if (JSON.stringify(look) !== JSON.stringify(this.#axes)) this.clear();
    [this.#marks, this.#axes] = [marks, look];
    this.#ranges = { x: axes.xRange ?? linearRange(xs), y: yAxis.range };
    if (!this.#plot) this.#create();
    else if (this.#isZoomed) this.#plot.redraw(false);
    else this.#plot.setData([this.#ranges.x, this.#ranges.y]);
    return yAxis;
  }

  clear() {
    this.#plot?.destroy();
    [this.#plot, this.#isZoomed, this.#shapes] = [null, false, []];
    delete this.#element.dataset.drawn;
    show(this.#readout);
  }

  #fit() {
    const width = this.#element.clientWidth;
    if (width && this.#plot && width !== this.#plot.width) this.#plot.setSize({ width, height: this.#height });
  }

  #create() {
    const { x, ticks, isLogY, isWholeX, text, grid } = this.#axes;
    const axis = { stroke: text, font: FONT, labelFont: FONT, grid: { stroke: grid, width: 1 }, ticks: { show: false }, values: (_, values) => tickLabels(values) };
    const ySize = (_, labels) => 16 + Math.ceil(LETTER_PX * Math.max(5, ...(labels ?? []).map((label) => label.length)));
    const logAxis = { splits: (_, __, low, high) => logTicks(low, high), filter: (_, all) => all };
    const options = {
      width: this.#element.clientWidth || 300,
      height: this.#height,
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, drag: { x: true, y: true, dist: 8 } },
      scales: {
        x: { time: false, range: (_, low, high) => [low, high] },
        y: { distr: isLogY ? 3 : 1, range: () => this.#ranges.y },
      },
      axes: [
        { ...axis, label: x, labelSize: 16, size: 24, ...(ticks ? namedAxis(ticks) : isWholeX && { incrs: WHOLE_STEPS }) },
        { ...axis, size: ySize, space: 26, ...(isLogY && logAxis) },
      ],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [(plot) => this.#paint(plot)], setSelect: [() => (this.#isZoomed = true)] },
    };
    this.#plot = new uPlot(options, [this.#ranges.x, this.#ranges.y], this.#canvas);
    const { over } = this.#plot;
    over.addEventListener("dblclick", () => (this.#isZoomed = false));
    over.addEventListener("pointermove", (event) => this.#point(event));
    over.addEventListener("mouseleave", () => this.#emphasize(null));
    over.addEventListener("click", (event) => {
      const run = this.#point(event);
      // A double click undoes the zoom, and a finger has had no chance to read what it points at.
      if (run && !this.#isZoomed && event.pointerType === "mouse") go({ run });
    });
  }

  #paint(plot) {
    const { ctx, bbox } = plot;
    const faint = Math.max(0.3, 0.9 - this.#marks.length / 200);
    const isStrong = ({ mark }) => Boolean(mark.isStrong) || mark === this.#pointedAt;
    this.#shapes = this.#marks.map((mark) => shapeOf(plot, mark));
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    // The strong marks lie on top, and of those the first.
    for (const shape of this.#shapes.toReversed().sort((a, b) => isStrong(a) - isStrong(b))) {
      paint(plot, shape, { opacity: isStrong(shape) ? 1 : faint, isStrong: isStrong(shape) });
    }
    ctx.restore();
    this.#element.dataset.drawn = this.#marks.length;
  }

  #emphasize(mark) {
    if (mark === this.#pointedAt) return;
    this.#pointedAt = mark;
    this.#plot.redraw(false);
  }

  /** Says which point is nearest to the pointer. Returns the run that a click would open. */
  #point({ offsetX, offsetY }) {
    const { bbox, over } = this.#plot;
    const { shape, index, distance } = nearest(this.#shapes, bbox.left + offsetX * uPlot.pxRatio, bbox.top + offsetY * uPlot.pxRatio);
    if (!shape) return null;
    const { mark } = shape;
    const { x, y } = this.#axes;
    const spread = mark.lows && mark.highs[index] !== null && ` ± ${figure(mark.highs[index] - mark.ys[index], 2)}`;
    show(this.#readout, `${y} ${figure(mark.ys[index])}`, spread, ` at ${x} ${mark.xText ?? figure(mark.xs[index])}`, mark.label && ` · ${mark.label()}`);
    this.#emphasize(mark);
    const run = distance <= CLICK_PX * uPlot.pxRatio ? mark.run : null;
    over.style.cursor = run ? "pointer" : "";
    return run;
  }
}
