// The table of `gpuq compare`, and copying it. The service orders it and writes its cells.

import { get } from "../base/api.js";
import { conditionOf } from "../base/conditions.js";
import { $, h, onAction, sentence, show } from "../base/dom.js";
import { clip, commandLine, count, number } from "../base/format.js";
import { runLink } from "../base/links.js";
import { toast } from "../base/messages.js";
import { goes, leadsTo, view } from "../base/view.js";
import { GROUP_COLOURS, sweepsOf } from "./marks.js";
import { conditions, narrowedBy, queryOf } from "./narrowing.js";
import { flawBadge } from "./words.js";

const MORE_ROWS = 200;
const MOST_LETTERS = 60;
const FORMS = { csv: "CSV", markdown: "Markdown", latex: "LaTeX" };

const section = $("#sweep-table");
const byHand = $("textarea", section);

/** The end of a command or a path is often what sets it apart. */
const withoutMiddle = (text) => (text.length > MOST_LETTERS ? `${text.slice(0, MOST_LETTERS / 3)}…${text.slice((-2 * MOST_LETTERS) / 3)}` : text);

/** A row's name and its score come first, so that a phone shows both. Each has the `place` of its cells. */
function columnsOf({ headings }) {
  const all = headings.map((heading, place) => ({ ...heading, place }));
  const [first, ...others] = all;
  const [score, ...metrics] = others.filter((column) => column.kind === "metric");
  const [parameters, facts] = ["parameter", "fact"].map((kind) => others.filter((column) => column.kind === kind));
  return [first, score, ...parameters, ...facts, ...metrics].filter(Boolean);
}

function header(page, column) {
  const { sorted_by: sortedBy, highest_first: isHighestFirst } = page.order;
  const chosen = view.sort.replace(/^-/, "");
  const isOfRuns = ["id", "state"].includes(chosen) && !page.groups;
  const sorts = isOfRuns ? [chosen] : [`param.${sortedBy}`, `metric.${sortedBy}`];
  const isSorted = sorts.includes(column.sort);
  const isDescending = isOfRuns ? view.sort.startsWith("-") : isHighestFirst;
  const next = isSorted && !view.sort.startsWith("-") ? `-${column.sort}` : column.sort;
  const title = clip(column.title, 40);
  const attributes = { scope: "col", "data-key": `${column.kind} ${column.title}`, "aria-sort": isSorted && (isDescending ? "descending" : "ascending") };
  return h(`th.${column.kind}`, attributes, column.sort ? h("button.link", goes({ sort: next }), title) : title);
}

function cell(page, row, column) {
  const text = row.cells[column.place];
  if (column.sort === "id") return [runLink(row.run, `#${row.run}`), row.run === page.order.best_run && h("span.badge", "best")];
  if (column.sort === "state") return [flawBadge(conditionOf(row.run) === "frozen" ? text.replace("running", "frozen") : text), row.note && h("span.note", { title: row.note }, clip(row.note, 200))];
  if (column.kind === "fact" && ["Parent", "Replaces"].includes(column.title)) return text && runLink(text, `#${text}`);
  if (column.kind !== "parameter" || !text || text.length > 200) return h("span", { title: text.length > MOST_LETTERS && text }, withoutMiddle(text));
  const condition = `${column.title}=${text}`;
  // The keyboard has the filter's field for this, and is spared a stop at each cell.
  return h("button.value", { ...goes(narrowedBy(condition)), tabindex: -1, title: `Only ${condition}` }, withoutMiddle(text));
}

/** A group's runs, as a link to the page that has only them. */
function groupCell(page, place, ids) {
  const group = page.groups[place];
  const setting = Object.entries(group.params).filter(([name]) => page.varying.includes(name));
  const itsRuns = { sweep: view.sweep, beside: view.beside, over: "", ...narrowedBy(...setting.map(([name, value]) => `${name}=${value}`)) };
  return [
    h("a.ink", { ...leadsTo(itsRuns), style: `--ink:var(--${GROUP_COLOURS[place] ?? "edge"})` }, clip(ids, 24) || "none"),
    place === 0 && !view.sort && group.objective && h("span.badge", "best"),
    h("p.note", sweepsOf(page, group).join(", ")),
  ];
}

function bodyRow(page, columns, row, place) {
  const isOfGroup = (column) => column === columns[0] && page.groups?.[place];
  const cells = columns.map((column) => h(`td.${column.kind}`, isOfGroup(column) ? groupCell(page, place, row.cells[0]) : cell(page, row, column)));
  return h(row.flaw?.match(/failed|diverged/) ? "tr.unsound" : "tr", { "data-key": row.run ?? `group ${place}` }, cells);
}

/** The command that prints this table. */
function command() {
  const name = view.sort.match(/^-?(?:param|metric)\.(.+)/)?.[1];
  const options = [["--sweep", view.sweep], ["--sweep", view.beside], ...conditions().map((each) => ["--where", each]), ["--over", view.over], ["--sort", name]];
  const reverse = name && view.sort.startsWith("-") ? ["--reverse"] : [];
  return commandLine({ command: ["gpuq", "compare", ...options.filter(([, value]) => value).flat(), ...reverse] });
}

export function showTable(page) {
  const { rows, size } = page.table;
  const columns = columnsOf(page.table);
  const head = h("thead", h("tr", columns.map((column) => header(page, column))));
  const body = h("tbody", rows.map((row, place) => bodyRow(page, columns, row, place)));
  const all = count(size, page.groups ? "setting" : "run");
  const more = rows.length < size && h("button.small", goes({ rows: Math.min(9999, rows.length + MORE_ROWS) }), "Show more");
  const footer = h("footer", h("span", more ? `${number(rows.length)} of ${all}` : all), h("code", command()), more);
  show($("#sweep-runs"), h("div.scrolls", { tabindex: 0, role: "group", "aria-label": "Results" }, h("table.plain", head, body)), footer);
  const copy = ([form, name]) => h("button.small", { type: "button", "data-action": "copy-table", "data-key": form }, `Copy ${name}`);
  show($(".copies", section), Object.entries(FORMS).map(copy));
}

export function hideCopy() {
  [byHand.hidden, byHand.value] = [true, ""];
}

onAction("copy-table", async ({ key: form }) => {
  hideCopy();
  let text;
  try {
    ({ text } = await get(`v1/dashboard/sweeps/${view.sweep}/table?${queryOf({ form })}`));
  } catch (error) {
    return toast(sentence(`That did not work: ${error.message}`), { isProblem: true });
  }
  try {
    await navigator.clipboard.writeText(text);
    toast(`Copied the table as ${FORMS[form]}.`);
  } catch {
    // A page that comes by plain HTTP from another machine has no clipboard.
    [byHand.hidden, byHand.value] = [false, text];
    byHand.focus();
    byHand.select();
    toast("The browser does not let this page copy. The table is selected: press Ctrl-C.");
  }
});
