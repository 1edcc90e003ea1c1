// Signing in and out, and the wiring of events to the parts of the page.

import { resumeSession, session, signIn, signOut } from "./api.js";
import * as cards from "./cards.js";
import * as detail from "./detail.js";
import { $, h, sentence, show } from "./dom.js";
import { count, moment, number } from "./format.js";
import "./keys.js";
import { Refresher, listen } from "./live.js";
import * as runs from "./runs.js";
import "./submit.js";
import "./theme.js";
import * as timeline from "./timeline.js";

const REFUSED = "The service did not take that token. Run `gpuq web` for a current link.";

let isSignedIn = false;
let stream = null;
let lostAt = null;
const known = { gpus: null, counts: null };

const handlers = {
  runs(news) {
    known.counts = news.counts;
    runs.onNews(news);
    detail.onNews(news);
    timeline.refresher.soon(2000);
    showSummary();
  },
  gpus({ gpus }) {
    known.gpus = gpus;
    showOutage(null);
    cards.onGpus(gpus);
    runs.onGpus(gpus);
    showSummary();
  },
  unavailable: ({ detail: why }) => showOutage("The store is unreachable.", `${why}. \`gpuq doctor\` says more.`),
  lost: () => showOutage("The service does not answer.", "Running commands go on. If it is down, `gpuq up` starts it."),
};

function showSummary() {
  const { gpus, counts } = known;
  if (!gpus || !counts) return;
  const working = gpus.filter((gpu) => gpu.runs.length).length;
  const totals = ["running", "staged", "held", "failed"].filter((state) => counts[state]);
  show(
    $("#summary"),
    gpus.length > 0 && h("span", h("b", working), ` of ${count(gpus.length, "GPU")} with runs`),
    totals.map((state) => h("span", h("b", number(counts[state])), ` ${state}`)),
  );
  document.title = counts.running + counts.staged ? `${counts.running} running, ${number(counts.staged)} staged · gpuq` : "gpuq";
}

function showOutage(headline, advice) {
  lostAt = headline && (lostAt ?? Date.now());
  $("#outage").hidden = !headline;
  document.body.classList.toggle("stale", Boolean(headline));
  show($("#connection"), headline ? h("span.state.error", "Disconnected") : h("span.state.free", "Live"));
  if (!headline) return;
  const age = known.gpus && ` This page shows how things stood at ${moment(lostAt)}.`;
  show($("#outage"), h("strong", headline), " ", sentence(advice), age, " Trying again…");
  document.title = "Disconnected · gpuq";
}

// A browser has six connections to a server for all of its tabs, so a hidden tab gives its own up.
function connect() {
  const isWanted = isSignedIn && !document.hidden;
  stream?.abort();
  stream = isWanted ? new AbortController() : null;
  Refresher.turn(isWanted);
  if (isWanted) listen(handlers, stream.signal);
  else document.title = "gpuq";
  detail.followAddress(isWanted);
}

function setSignedIn(is, problem = "") {
  isSignedIn = is;
  for (const element of document.querySelectorAll(".signed-in")) element.hidden = !is;
  $("#sign-in").hidden = is;
  $("#sign-in").reset();
  show($("#sign-in .problem"), sentence(problem));
  if (!is) {
    $("#outage").hidden = true;
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  }
  connect();
}

const tokenIn = (link) => new URLSearchParams(link.split("#")[1]).get("token");

async function tryToken(token) {
  try {
    await signIn(token);
    setSignedIn(true);
  } catch (error) {
    setSignedIn(resumeSession(), error.status === 401 ? REFUSED : `Could not sign in: ${error.message}.`);
  }
}

/** Returns whether the address had a token. */
function takeToken() {
  const token = tokenIn(location.href);
  if (token === null) return false;
  history.replaceState(null, "", location.pathname);
  tryToken(token);
  return true;
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = event.target.elements.token.value.trim();
  tryToken(tokenIn(text) ?? text);
});
$("#sign-out").addEventListener("click", () => {
  signOut();
  location.reload();
});
session.addEventListener("refused", () => {
  signOut();
  setSignedIn(false, REFUSED);
});
document.addEventListener("visibilitychange", connect);
addEventListener("hashchange", () => takeToken() || detail.followAddress(isSignedIn));
if (!takeToken()) setSignedIn(resumeSession());
