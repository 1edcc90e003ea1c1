// Keeping the page current: what is fetched again and again.

import { ApiError } from "./api.js";

const REST_MS = 400;

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** For a catch block: a failed request is left to the banner that tells of outages, and a bug is not hidden. */
export function expectOutage(error) {
  if (!(error instanceof ApiError)) reportError(error);
}

/** Runs a task at an interval and on demand, never twice at once. The task gets `isCurrent`: see `anew`. */
export class Refresher {
  static #all = [];
  static #isOn = false;
  #task;
  #intervalMs;
  #timer;
  #startedAt = -Infinity;
  #isBusy = false;
  #isWanted = false;
  #version = 0;

  constructor(intervalMs, task) {
    [this.#intervalMs, this.#task] = [intervalMs, task];
    Refresher.#all.push(this);
  }

  static turn(isOn) {
    Refresher.#isOn = isOn;
    Refresher.all();
  }

  static all() {
    for (const each of Refresher.#all) each.now();
  }

  /** For a change of the view. An answer that is on its way is to the old one, so `isCurrent` is false for it. */
  anew() {
    this.#version += 1;
    this.now();
  }

  /** For what the user did. */
  now() {
    this.#plan(0);
  }

  /** For news, of which there may be a flood. */
  soon(restMs = REST_MS) {
    this.#plan(this.#startedAt + Math.min(restMs, this.#intervalMs) - performance.now());
  }

  #plan(delayMs) {
    clearTimeout(this.#timer);
    if (this.#isBusy) this.#isWanted = true;
    else if (Refresher.#isOn) this.#timer = setTimeout(() => this.#run(), delayMs);
  }

  async #run() {
    [this.#isBusy, this.#isWanted, this.#startedAt] = [true, false, performance.now()];
    const version = this.#version;
    const isCurrent = () => version === this.#version;
    await this.#task(isCurrent).catch(expectOutage);
    this.#isBusy = false;
    // What is slow to answer is asked less often, so that a page takes no more than half of the service's time.
    const restMs = Math.max(this.#isWanted ? 100 : this.#intervalMs, performance.now() - this.#startedAt);
    this.#plan(isCurrent() ? restMs : 0);
  }
}
