// Requests to the service. The token goes in a header and never in a cookie, so no other site can make use of it.
// The page keeps only a browser's token, which is of no use to whoever takes the port after gpuq has let go of it.

const STORED = "gpuq-browser-token";
const PATIENCE_MS = 60_000;
let token = recall(STORED);
let reads = new AbortController();
remember("gpuq-token", null); // a full token, which earlier versions kept

/** Fires "refused" when the service no longer takes the token, and "replaced" when another tab has signed in or out. */
export const session = new EventTarget();

export class ApiError extends Error {
  /** Status 0 means that there was no answer. */
  constructor(status, detail, code) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

/** Does nothing where the browser forbids storage. The sign-in then lasts as long as the page. */
export function remember(name, value) {
  try {
    if (value === null) localStorage.removeItem(name);
    else localStorage.setItem(name, value);
  } catch {}
}

export function recall(name) {
  try {
    return localStorage.getItem(name);
  } catch {
    return null;
  }
}

export const storedToken = () => token;

/** Exchanges a token of any kind for a browser's, and keeps that. Returns the service's status. */
export async function signIn(candidate) {
  if (!/^[ -~]+$/.test(candidate)) throw new ApiError(401, "that is not a token");
  const issued = (await send("POST", "v1/token?kind=browser", candidate).then(json)).token;
  const status = await send("GET", "v1/status", issued).then(json);
  remember(STORED, (token = issued));
  return status;
}

/** Loads the page anew, with the token in its address if the browser forbids storage. */
export function reloadSignedIn() {
  if (recall(STORED) !== token) history.replaceState(null, "", `#${new URLSearchParams({ token })}`);
  location.reload();
}

export function forgetToken() {
  remember(STORED, (token = null));
}

// Another tab has signed in or out.
addEventListener("storage", () => {
  if (recall(STORED) === token) return;
  token = recall(STORED);
  session.dispatchEvent(new Event("replaced"));
});

async function send(method, path, bearer, { body, headers, signal } = {}) {
  let response;
  try {
    response = await fetch(path, {
      method,
      headers: { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json", ...headers },
      body: body && JSON.stringify(body),
      signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
      cache: "no-store",
    });
  } catch {
    throw new ApiError(0, "the service does not answer");
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `the answer was HTTP ${response.status}`, problem.code);
}

async function request(method, path, options) {
  const used = token;
  try {
    return await send(method, path, used, options);
  } catch (error) {
    if (error.status === 401 && token !== null && used === token) session.dispatchEvent(new Event("refused"));
    throw error;
  }
}

async function json(response) {
  try {
    return await response.json();
  } catch {
    throw new ApiError(0, "the service broke off its answer");
  }
}

/** Drops an answer that arrives after its asker has been signed out. */
async function answerTo(method, path, options) {
  const used = token;
  const answer = await request(method, path, options).then(json);
  if (used !== token) throw new ApiError(401, "you are signed out");
  return answer;
}

const untilOutage = () => AbortSignal.any([reads.signal, AbortSignal.timeout(PATIENCE_MS)]);

export const get = (path, { signal = untilOutage() } = {}) => answerTo("GET", path, { signal });

/** For a question that has a body. */
export const post = (path, body) => answerTo("POST", path, { body, signal: untilOutage() });

/** For a change. Sent again with the same key, it does nothing twice. */
export const postOnce = (path, body, key) => answerTo("POST", path, { body, headers: { "Idempotency-Key": key } });

/** Gives up the questions that are under way, which on dead connections would keep all others waiting. */
export function abortReads() {
  reads.abort();
  reads = new AbortController();
}
