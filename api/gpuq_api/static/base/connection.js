// Whether what the page shows is current. This is the one source of that, and of the news of the queue.
//
// A browser has six connections to a server for all of its windows. So no request stays open: each window asks once a
// second, and a connection is free again as soon as the answer is there.

import { abortReads, get } from "./api.js";
import { Refresher, expectOutage } from "./live.js";
import { viewer } from "./viewer.js";

const ASK_EVERY_MS = 1000;
// A dead tunnel or a stopped service sends no error, only nothing.
const STALE_AFTER_MS = 3000;
const GIVE_UP_AFTER_MS = 5000;

/** `outage` is null while the page is live, and else {headline, advice}. `currentAt` is the time of the last news. */
export const connection = { outage: null, currentAt: null };

const listeners = [];
export const onConnection = (listener) => listeners.push(listener);

function setOutage(outage) {
  const [wasLive, isLive] = [connection.outage === null, outage === null];
  connection.outage = outage;
  if (isLive) connection.currentAt = Date.now();
  if (isLive !== wasLive) Refresher.turn(isLive);
  for (const listener of listeners) listener();
}

function silence() {
  const remedy = viewer.isShared ? "root starts it with `gpuq up --shared`" : "`gpuq up` starts it again";
  return { headline: "The service does not answer.", advice: `Running commands go on. If it is down, ${remedy}.` };
}

/** The service words a refusal itself, as it does for the command line. */
function refusal(error) {
  return { headline: error.status === 403 ? "The service refuses you:" : "The queue can't be read:", advice: `${error.message}.` };
}

/** Calls `onPulse` with each answer, until the signal is aborted. */
export function watchQueue(onPulse, signal) {
  let [asked, answered, watchdog] = [0, 0, null];

  function expectAnswer() {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => setOutage(silence()), STALE_AFTER_MS);
  }

  // A question does not wait for the one before, which may be on a connection that is dead.
  async function ask() {
    const number = ++asked;
    const { pulse, error } = await get("v1/dashboard/pulse", { signal: AbortSignal.any([signal, AbortSignal.timeout(GIVE_UP_AFTER_MS)]) }).then(
      (found) => ({ pulse: found }),
      (failure) => ({ error: failure }),
    );
    if (signal.aborted || number < answered) return;
    if (error) expectOutage(error);
    // After a crash, the process that keeps the port answers "unavailable" in the service's place.
    if (error && (!error.status || error.code === "unavailable")) {
      abortReads();
      return setOutage(silence());
    }
    answered = number;
    expectAnswer();
    setOutage(error ? refusal(error) : null);
    if (pulse) onPulse(pulse);
  }

  const timer = setInterval(ask, ASK_EVERY_MS);
  signal.addEventListener("abort", () => {
    clearInterval(timer);
    clearTimeout(watchdog);
  });
  expectAnswer();
  ask();
}
