// The timeline's axis.

const STEPS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400, 172_800];
const TICK_PX = 110;

/** Round times by the local clock, with their labels. */
export function ticks(since, now, width) {
  const step = 1000 * (STEPS_S.find((each) => (width * each * 1000) / (now - since) >= TICK_PX) ?? STEPS_S.at(-1));
  const clock = { hour: "2-digit", minute: "2-digit", second: step < 60_000 ? "2-digit" : undefined, hourCycle: "h23" };
  const format = new Intl.DateTimeFormat(undefined, step >= 86_400_000 ? { month: "short", day: "numeric" } : { ...clock, weekday: step >= 21_600_000 ? "short" : undefined });
  const offset = new Date(now).getTimezoneOffset() * 60_000;
  const margin = ((now - since) * 28) / width;
  const found = [];
  for (let time = Math.ceil((since + margin - offset) / step) * step + offset; time < now - margin; time += step) {
    found.push([time, format.format(time)]);
  }
  return found;
}
