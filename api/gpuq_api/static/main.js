// Signing in and out, and the wiring of events to the parts of the page.

import { forgetToken, reloadSignedIn, session, signIn, storedToken } from "./base/api.js";
import { noteConditions } from "./base/conditions.js";
import { watchQueue } from "./base/connection.js";
import { $, onAction, sentence, show } from "./base/dom.js";
import { Refresher } from "./base/live.js";
import { toast } from "./base/messages.js";
import { forgetTitles } from "./base/titles.js";
import { go, view } from "./base/view.js";
import { noteStatus, viewer } from "./base/viewer.js";
import * as cards from "./gpus/cards.js";
import "./gpus/cluster.js";
import * as people from "./gpus/people.js";
import * as header from "./page/header.js";
import "./page/keys.js";
import "./page/theme.js";
import * as detail from "./runs/detail.js";
import * as runs from "./runs/runs.js";
import "./submit/submit.js";
import * as sweep from "./sweep/sweep.js";
import * as timeline from "./timeline/timeline.js";

const REFUSED = "The service did not take that token. Run `gpuq web` for a current link.";
const ENDED = "You are signed out: the service was stopped, or the token was revoked. Run `gpuq web` for a new link.";
// Each part of the page that shows the queue, with a copy of it from before it has shown anything.
const BLANKS = [...document.querySelectorAll("#summary, body > :not(header, #sign-in)")].map((part) => [part, part.cloneNode(true)]);

let isSignedIn = false;
// The token with which this page first showed the queue. It is loaded anew before it shows any more with another.
let shownWith = null;
let isBlanked = false;
let watch = null;
let version = null;

function onPulse(pulse) {
  if (pulse.is_admin !== viewer.isAdmin) {
    // The policy has changed, and with it what the viewer may see.
    viewer.isAdmin = pulse.is_admin;
    forgetTitles();
    Refresher.all();
  }
  noteConditions(pulse);
  header.onPulse(pulse);
  for (const part of [cards, runs]) part.onGpus(pulse.gpus);
  if (pulse.version === version) return;
  version = pulse.version;
  // A pulse does not say which runs have changed.
  for (const part of [runs, sweep, timeline, people, cards]) part.onNews({ partial: true, runs: [] });
}

// A hidden tab asks for nothing.
function connect() {
  const isWanted = isSignedIn && !document.hidden;
  watch?.abort();
  watch = isWanted ? new AbortController() : null;
  Refresher.turn(isWanted);
  if (isWanted) watchQueue(onPulse, watch.signal);
  else document.title = "gpuq";
  detail.turn(isWanted);
}

/** Leaves nothing of the last person. It does not reload: whoever has the port by now would supply the new page. */
function blank() {
  isBlanked = true;
  go(Object.fromEntries(Object.keys(view).map((name) => [name, ""])), { replace: true });
  for (const [part, copy] of BLANKS) part.replaceWith(copy);
}

function setSignedIn(is, problem = "") {
  if (is) shownWith ??= storedToken();
  if (is && (isBlanked || shownWith !== storedToken())) return reloadSignedIn();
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
  if (!is && shownWith !== null && !isBlanked) blank();
}

const tokenIn = (link) => new URLSearchParams(link.split("#")[1]).get("token");

/** A token that is refused signs nobody out: the stored one is tried in its place. */
async function tryToken(token, problem = "") {
  const stored = storedToken();
  try {
    noteStatus(await signIn(token));
    setSignedIn(true);
    if (problem) toast(sentence(`${problem} You are still signed in as before.`), { isProblem: true });
  } catch (error) {
    const isRefused = [401, 403].includes(error.status);
    const words = error.status === 401 ? (token === stored ? ENDED : REFUSED) : `Could not sign in: ${error.message}.`;
    if (token === stored && isRefused) forgetToken();
    if (stored === null || (token === stored && isRefused)) setSignedIn(false, problem || words);
    else if (token !== stored) await tryToken(stored, words);
    else setSignedIn(true); // the service is away, which the page says while it goes on trying
  }
}

function takeTokenFromAddress() {
  const token = tokenIn(location.href);
  if (token !== null) go({}, { replace: true });
  return token;
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const text = event.target.elements.token.value.trim();
  tryToken(tokenIn(text) ?? text);
});
$("#sign-out").addEventListener("click", () => {
  forgetToken();
  setSignedIn(false);
});
session.addEventListener("refused", () => {
  forgetToken();
  setSignedIn(false, ENDED);
});
session.addEventListener("replaced", () => (storedToken() === null ? setSignedIn(false) : reloadSignedIn()));
onAction("close", (_, button) => button.closest("dialog").close());
document.addEventListener("visibilitychange", connect);
addEventListener("hashchange", () => {
  const token = takeTokenFromAddress();
  if (token !== null) tryToken(token);
});

const firstToken = takeTokenFromAddress() ?? storedToken();
if (firstToken === null) setSignedIn(false);
else tryToken(firstToken);
