// Following a run's log. It holds only the end, with each progress bar in its last state.

import { pieces, request } from "../base/api.js";
import { $, printable, sentence, show } from "../base/dom.js";
import { expectOutage, sleep } from "../base/live.js";

const FIRST_LINES = 1000;
const MOST_CHARACTERS = 300_000;
const LONGEST_LINE = 5000;
const PAINT_MS = 100;
// Terminal escape sequences, and other control characters than tab.
const CONTROL = /\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|[\]PX^_][^\x07\x1b]{0,2048}(?:\x07|\x1b\\)|[ -/]?[0-~])|[\x00-\x08\x0b-\x1f\x7f-\x9f]/g;

const box = $("#log");
const isAtEnd = () => box.scrollHeight - box.scrollTop - box.clientHeight < 30;
let isPinned = true;
let lastTop = 0;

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

/** What a terminal would be left showing of a line. */
function cooked(line) {
  let end = line.length;
  while (line[end - 1] === "\r") end -= 1;
  const last = line.slice(line.lastIndexOf("\r", end - 1) + 1, end);
  return printable(`${last.length > LONGEST_LINE ? "…" : ""}${last.slice(-LONGEST_LINE)}`.replace(CONTROL, ""));
}

/** Finished lines are appended and never rewritten, so a selection in them lasts. */
class Tail {
  #unpainted = "";
  #size = 0;
  #openLine = document.createTextNode("");
  isCut = false;

  constructor() {
    box.replaceChildren(this.#openLine);
    $("#log-end").hidden = isPinned = true;
    toEnd();
  }

  get isEmpty() {
    return !this.#size && !this.#unpainted;
  }

  add(text) {
    this.#unpainted += text;
    if (this.#unpainted.length <= 2 * MOST_CHARACTERS) return;
    this.#unpainted = this.#unpainted.slice(-MOST_CHARACTERS);
    this.#drop(0);
  }

  paint() {
    const lines = this.#unpainted.split("\n");
    this.#unpainted = lines.pop().slice(-2 * LONGEST_LINE);
    const text = lines.map((line) => `${cooked(line)}\n`).join("");
    if (text) this.#openLine.before(text);
    this.#size += text.length;
    this.#openLine.data = cooked(this.#unpainted);
    if (this.#size > 2 * MOST_CHARACTERS) this.#drop(MOST_CHARACTERS);
    if (isPinned) toEnd();
  }

  #drop(keep) {
    this.isCut = true;
    while (this.#size > keep) {
      const first = box.firstChild;
      const length = Math.min(first.length, this.#size - keep);
      this.#size -= length;
      if (length === first.length) first.remove();
      else first.deleteData(0, length);
    }
  }
}

export async function followLog(id, signal) {
  const tail = new Tail();
  const decoder = new TextDecoder();
  let [offset, painting, state] = [null, null, "loading"];
  const paint = () => {
    painting = null;
    if (signal.aborted) return;
    tail.paint();
    const words = { following: tail.isEmpty ? "no output yet" : "following", final: tail.isEmpty ? "no output" : "complete" };
    show($("#log-status"), sentence(`${words[state] ?? state}${tail.isCut ? ` · only the end is shown: \`gpuq logs ${id}\` has it all` : ""}`));
  };
  paint();
  while (!signal.aborted && state !== "final") {
    try {
      const from = offset === null ? `tail=${FIRST_LINES}` : `offset=${offset}`;
      const response = await request("GET", `v1/runs/${id}/logs?raw=true&follow=true&resumable=true&${from}`, { signal });
      tail.isCut ||= offset === null && response.headers.get("Gpuq-Log-Offset") !== "0";
      offset = Number(response.headers.get("Gpuq-Log-Offset"));
      const isFinal = response.headers.get("Gpuq-Log-Final") === "true";
      if (!isFinal) state = "following";
      paint();
      for await (const piece of pieces(response)) {
        if (signal.aborted) return;
        offset += piece.length;
        tail.add(decoder.decode(piece, { stream: true }));
        painting ??= setTimeout(paint, PAINT_MS);
      }
      const missing = response.headers.get("Gpuq-Log-Missing");
      if (isFinal) state = missing ? `a part is still on ${decodeURIComponent(missing)}` : "final";
      paint();
      if (missing) await sleep(5000);
    } catch (error) {
      expectOutage(error);
      state = error.message;
      paint();
      if ([401, 403, 404].includes(error.status)) return;
      await sleep(1000);
    }
  }
}
