// A sweep's runs as a table of parameters against metrics, sorted by any column.

import { h } from "../base/dom.js";
import { clip, figure, number, sum } from "../base/format.js";
import { runLink } from "../base/links.js";
import { metricNames, metricOf, numberIn, parameterOf, stateOf, varyingParameters } from "./runs.js";
import { goes, view } from "../base/view.js";

const PAGE = 50;

function columnsOf(sweep) {
  const parameter = (name) => ({
    key: `param.${name}`,
    title: name,
    value: (run) => numberIn(parameterOf(run, name) ?? "") ?? parameterOf(run, name),
    cell: (run) => clip(parameterOf(run, name) ?? "", 60),
  });
  const metric = (name) => ({
    key: `metric.${name}`,
    title: name === sweep.metric ? `${sweep.rank_by} ${name}` : name,
    value: (run) => metricOf(sweep, run, name),
    cell: (run) => Object.hasOwn(run.at_objective, name) && figure(metricOf(sweep, run, name)),
  });
  const state = (run) => h(`span.state.${run.stopped_early ? "stopped" : run.diverged ? "failed" : run.state}`, stateOf(run));
  return [
    { key: "id", title: "Run", value: (run) => run.id, cell: (run) => [runLink(run.id, `#${run.id}`), run.id === sweep.report.best_run && h("span.badge", "best")] },
    { key: "state", title: "State", value: stateOf, cell: state },
    ...varyingParameters(sweep).map(parameter),
    ...metricNames(sweep).sort((a, b) => (b === sweep.metric) - (a === sweep.metric)).map(metric),
  ];
}

/** The view has a column's key, after a minus for highest first. Without one, the best run is first. */
function sortOf(sweep, columns) {
  const find = (key) => columns.find((column) => column.key === key);
  const chosen = find(view.sort.replace(/^-/, ""));
  if (chosen) return { column: chosen, isDescending: view.sort.startsWith("-") };
  const ranking = find(`metric.${sweep.metric}`);
  return { column: ranking ?? find("id"), isDescending: Boolean(ranking) && sweep.maximize, isRanking: Boolean(ranking) };
}

/** Numbers, then text, then what is missing, in either direction. */
function sorted(runs, { column, isDescending, isRanking }) {
  if (isRanking) return runs.toSorted((a, b) => (a.place ?? Number.MAX_VALUE) - (b.place ?? Number.MAX_VALUE));
  const kind = (value) => ["number", "string", "object"].indexOf(typeof value);
  const compare = (a, b) => (typeof a === "number" ? a - b : String(a).localeCompare(b));
  return runs
    .map((run) => ({ run, value: column.value(run) }))
    .sort((a, b) => kind(a.value) - kind(b.value) || (isDescending ? compare(b.value, a.value) : compare(a.value, b.value)))
    .map(({ run }) => run);
}

export function sweepTable(sweep) {
  const columns = columnsOf(sweep);
  const sort = sortOf(sweep, columns);
  const header = (column) => {
    const isSorted = column === sort.column;
    const next = isSorted && !sort.isDescending ? `-${column.key}` : column.key;
    const direction = isSorted && (sort.isDescending ? "descending" : "ascending");
    return h("th", { scope: "col", "data-key": column.key, "aria-sort": direction }, h("button.link", goes({ sort: next }), clip(column.title, 40)));
  };
  const runs = sorted(sweep.runs, sort).slice(0, Number(view.rows) || PAGE);
  const row = (run) => h("tr", { "data-key": run.id }, columns.map((column) => h("td", column.cell(run))));
  return [h("div.scrolls", h("table.plain", h("thead", h("tr", columns.map(header))), h("tbody", runs.map(row)))), footer(sweep, runs.length)];
}

function footer(sweep, shown) {
  const total = sum(Object.values(sweep.report.counts));
  if (shown >= total) return null;
  const part = sweep.runs.length < total && `. This page has ${number(sweep.runs.length)}: the best, the running, the latest and the next`;
  const more = shown < sweep.runs.length && h("button.small", goes({ rows: shown + 4 * PAGE }), "Show more");
  return h("footer", h("span", `${number(shown)} of ${number(total)} runs`, part), more);
}
