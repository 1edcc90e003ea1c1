// The one way in which the page changes anything. One intention acts once, however it is pressed or its answer lost.

import { ApiError, postOnce } from "./api.js";
import { sleep } from "./live.js";

const RETRIES_MS = [500, 1500];

// By subject, the last request whose outcome is not known. Sent again with its key, it does nothing twice.
const unsettled = new Map();
const underWay = new Set();

const isUnknown = (error) => error.status === 0 || error.code === "outcome_unknown" || (error.status >= 500 && !error.code);

/** Does nothing while something else is being done to the subject, such as "run 7". */
export async function alone(subject, work) {
  if (underWay.has(subject)) return;
  underWay.add(subject);
  try {
    await work((path, body) => send(subject, path, body));
  } finally {
    underWay.delete(subject);
  }
}

async function send(subject, path, body) {
  const request = JSON.stringify([path, body]);
  const earlier = unsettled.get(subject);
  let mayHaveActed = earlier?.request === request;
  const key = mayHaveActed ? earlier.key : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unsettled.set(subject, { request, key });
  for (const restMs of [0, ...RETRIES_MS]) {
    if (restMs) await sleep(restMs);
    try {
      const answer = await postOnce(path, body, key);
      unsettled.delete(subject);
      return answer;
    } catch (error) {
      mayHaveActed ||= isUnknown(error);
      // A service that can't reach its store says nothing of what an earlier try did.
      if (mayHaveActed && (isUnknown(error) || error.status >= 500)) continue;
      unsettled.delete(subject);
      throw error;
    }
  }
  throw new ApiError(0, "no answer came, so it may or may not have taken effect. Pressing again is safe", "outcome_unknown");
}

// What lies under the pointer at a double click's second half may be another button: Resume, where Pause was.
const SENDS = "[data-command], dialog button";
document.addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest(SENDS)) return;
    event.preventDefault();
    event.stopPropagation();
  },
  true,
);
document.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.target.closest(SENDS) && event.preventDefault());
