// The end of the open run's log. The service draws it, with the code of `gpuq logs`, and the page appends what is new.

import { get } from "../base/api.js";
import { connection, onConnection } from "../base/connection.js";
import { $, printable, sentence, show } from "../base/dom.js";
import { Refresher } from "../base/live.js";

const MOST_CHARACTERS = 600_000;

const box = $("#log");
// The rows that a progress bar may still draw over. Finished lines go before it and are never rewritten, so a selection in them lasts.
const openRows = document.createTextNode("");
const isAtEnd = () => box.scrollHeight - box.scrollTop - box.clientHeight < 30;
let isPinned = true;
let lastTop = 0;
// The run whose log is shown, and what the service last said of it.
let log = null;

const refresher = new Refresher(500, async (isCurrent) => {
  if (!log || log.isOver) return;
  try {
    const part = await get(`v1/dashboard/runs/${log.run}/log?${new URLSearchParams({ cursor: log.cursor })}`);
    if (isCurrent()) add(part);
  } catch (error) {
    if (!error.status) throw error;
    if (isCurrent()) Object.assign(log, { status: error.message, isOver: [403, 404].includes(error.status) });
  }
  showStatus();
});

onConnection(showStatus);

/** Shows this run's log, or with null none. For the run that is shown already it does nothing, so the reader keeps their place. */
export function showLogOf(run) {
  if (run === (log?.run ?? null)) return;
  log = run && { run, cursor: "", size: 0, status: "loading", isCut: false, isOver: false };
  for (const part of ["#log", "#log-heading"]) $(part).hidden = !log;
  openRows.data = "";
  box.replaceChildren(openRows);
  $("#log-end").hidden = isPinned = true;
  showStatus();
  refresher.anew();
}

function add(part) {
  const top = box.scrollTop;
  const lines = printable(part.lines);
  if (!part.continues) {
    box.replaceChildren(openRows);
    log.size = 0;
  }
  if (lines) openRows.before(lines);
  if (openRows.data !== printable(part.open_rows)) openRows.data = printable(part.open_rows);
  log.size += lines.length;
  log.cursor = part.cursor;
  log.isCut ||= part.is_cut;
  log.isOver = part.is_final && !part.missing_host;
  log.status = statusOf(part, !log.size && !part.open_rows);
  dropOldest();
  if (isPinned) toEnd();
  else if (!part.continues) box.scrollTop = top;
}

function statusOf(part, isEmpty) {
  if (part.missing_host) return `a part is still on ${part.missing_host}`;
  if (part.is_final) return isEmpty ? "no output" : "complete";
  return isEmpty ? "no output yet" : "following";
}

function dropOldest() {
  while (log.size > MOST_CHARACTERS) {
    log.size -= box.firstChild.length;
    log.isCut = true;
    box.firstChild.remove();
  }
}

function showStatus() {
  if (!log) return;
  const status = connection.outage && !log.isOver ? "not current" : log.status;
  show($("#log-status"), sentence(log.isCut ? `${status} · only the end is shown: \`gpuq logs ${log.run}\` has it all` : status));
}

function toEnd() {
  box.scrollTop = box.scrollHeight;
  lastTop = box.scrollTop;
}

// Only scrolling up lets go of the end. Being short of it does not: the event comes late, and the log or its box may
// have changed size since.
box.addEventListener("scroll", () => {
  if (isAtEnd()) isPinned = true;
  else if (box.scrollTop < lastTop) isPinned = false;
  lastTop = box.scrollTop;
  $("#log-end").hidden = isPinned;
});
$("#log-end").addEventListener("click", toEnd);
new ResizeObserver(() => isPinned && toEnd()).observe(box);
