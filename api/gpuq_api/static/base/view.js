// What the page shows. The address is its one source: every control writes there, and every part reads from there.

export const STATES = ["running", "staged", "held", "completed", "failed", "cancelled"];
// To the service, a frozen run is a running one.
export const SHOWN_STATES = STATES.toSpliced(1, 0, "frozen");

const ID = /^[1-9]\d{0,11}$/;
// Each field's form. A value that lacks it counts as left out, which is "".
const FIELDS = {
  state: new RegExp(`^(all|${SHOWN_STATES.join("|")})$`),
  text: /^.{1,500}$/,
  of_sweep: /^.{1,12}$/,
  user: /^.{1,200}$/,
  order: /^(oldest|newest)$/,
  pages: /^\d{1,12}(\.\d{1,12})*$/,
  range: /^(600|3600|21600|86400|604800)$/,
  usage: /^(1|7|30)d$/,
  sweep: /^(all|[1-9]\d{0,11})$/,
  beside: ID,
  where: /^.{1,5000}$/s,
  over: /^.{1,1000}$/,
  fit: /^all$/,
  metric: /^.{1,1000}$/,
  scale: /^log$/,
  sort: /^.{1,1000}$/,
  rows: /^[1-9]\d{0,3}$/,
  run: ID,
  curve: /^.{1,1000}$/,
};

const listeners = [];

/** Replaced whole at each change, and never changed in place. */
export let view = read();

function read() {
  const given = new URLSearchParams(location.hash.slice(1));
  const valueOf = (name) => (FIELDS[name].test(given.get(name) ?? "") ? given.get(name) : "");
  return Object.fromEntries(Object.keys(FIELDS).map((name) => [name, valueOf(name)]));
}

export function addressOf(fields) {
  const given = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return given.size ? `#${given}` : location.pathname;
}

function follow() {
  const before = view;
  view = read();
  for (const { names, listener } of listeners) {
    if (names.some((name) => view[name] !== before[name])) listener();
  }
}

/** With `replace`, the browser's Back does not stop at the view that is left. */
export function go(changes, { replace = false } = {}) {
  const address = addressOf({ ...view, ...changes });
  if (address === addressOf(view) && !replace) return;
  history[replace ? "replaceState" : "pushState"](null, "", address);
  follow();
}

/** Calls the listener, at once, whenever one of these fields has changed. */
export function onView(names, listener) {
  listeners.push({ names, listener });
}

/** The attributes of a button that makes these changes. */
export const goes = (changes) => ({ type: "button", "data-view": JSON.stringify(changes) });

/** Those of a link. Opened in a new tab, it shows these fields alone. */
export const leadsTo = (changes) => ({ href: addressOf(changes), "data-view": JSON.stringify(changes) });

document.addEventListener("click", (event) => {
  const element = event.target.closest("[data-view]");
  if (!element || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(JSON.parse(element.dataset.view));
});
addEventListener("hashchange", follow);
addEventListener("popstate", follow);
