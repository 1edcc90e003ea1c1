// Numbers, times and runs in words, as the CLI has them.

export const number = (value) => value.toLocaleString("en-US");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
export const percent = (share) => `${(100 * share).toFixed(3)}%`;
export const gpuKey = (gpu) => `${gpu.host}/${gpu.index}`;
export const gpuName = (gpu) => `GPU ${gpu.index} on ${gpu.host}`;
export const isInService = (gpu) => !["offline", "error"].includes(gpu.state);
export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const hasEnded = (run) => ["completed", "failed", "cancelled"].includes(run.state);

export function shownState(run) {
  if (run.frozen_at) return "frozen";
  return run.reason_code === "stopped_early" ? "stopped" : run.state;
}

/** Rising ids as ranges, such as ["1-3", "7"]. */
export function idRanges(ids) {
  const firsts = ids.filter((id, place) => ids[place - 1] !== id - 1);
  const lasts = ids.filter((id, place) => ids[place + 1] !== id + 1);
  return firsts.map((first, place) => (first === lasts[place] ? `${first}` : `${first}-${lasts[place]}`));
}

/** A metric's value, which is null if it is not finite. */
export function figure(value, digits = 4) {
  if (value === null) return "not finite";
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-3 || size >= 1e7)) return Number(value.toPrecision(digits)).toExponential();
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
}

export function memory(mib) {
  if (mib === null) return "?";
  return mib < 1024 ? `${mib} MiB` : `${(mib / 1024).toFixed(1)} GiB`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return power ? `${(size / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${size} B`;
}

export function duration(seconds) {
  const whole = Math.round(seconds);
  const pair = (large, name, small, unit) => `${Math.floor(large)}${name} ${String(Math.floor(small)).padStart(2, "0")}${unit}`;
  if (seconds < 1) return `${Math.max(0, seconds).toFixed(1)}s`;
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return pair(whole / 60, "m", whole % 60, "s");
  if (whole < 86400) return pair(whole / 3600, "h", (whole % 3600) / 60, "m");
  return pair(whole / 86400, "d", (whole % 86400) / 3600, "h");
}

const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const moment = (time) => MOMENT.format(new Date(time));

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const DAY_AND_CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** An estimate. */
export function expected(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return `about ${(isToday ? CLOCK : DAY_AND_CLOCK).format(date)}`;
}

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

export function commandLine({ command }) {
  const isShell = command.length === 3 && command[0] === "sh" && command[1] === "-c";
  return isShell ? command[2] : command.map(quoted).join(" ");
}

export const title = (run) => clip(run.name || commandLine(run), 200);
export const parameters = (run) => Object.entries(run.params).map(([name, value]) => clip(`${name}=${value}`, 80));

/** For where a run gets one line. */
export const shortTitle = (run) => clip([title(run), ...(run.name ? parameters(run) : [])].join(" "), 200);
