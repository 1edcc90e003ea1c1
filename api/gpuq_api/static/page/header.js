// The bar at the top: totals, and whether what the page shows is current.

import { $, h, sentence, show } from "../base/dom.js";
import { count, isInService, moment, number } from "../base/format.js";
import { viewer } from "../base/viewer.js";

let gpus = null;
let counts = null;
// When the service last showed that nothing had changed which the page does not know.
let currentAt = null;
let isOut = false;

export function onNews(news) {
  counts = news.counts;
  showSummary();
}

export function onGpus(latest) {
  gpus = latest;
  isOut = false;
  onHeard();
  showConnection();
  showSummary();
}

export function onHeard() {
  if (!isOut) currentAt = Date.now();
}

export function showOutage(headline, advice) {
  isOut = true;
  showConnection();
  const age = currentAt && [" This page shows how things stood at ", h("time", { datetime: new Date(currentAt).toISOString() }, moment(currentAt)), "."];
  show($("#outage"), h("strong", headline), " ", sentence(advice), age, " Trying again…");
  document.title = "Disconnected · gpuq";
}

function showConnection() {
  $("#outage").hidden = !isOut;
  document.body.classList.toggle("stale", isOut);
  show($("#connection"), isOut ? h("span.state.error", "Disconnected") : h("span.state.free", "Live"));
}

function showSummary() {
  if (!gpus || !counts) return;
  const inService = gpus.filter(isInService);
  const working = inService.filter((gpu) => gpu.runs.length);
  const totals = ["running", "staged", "held", "failed"].filter((state) => counts[state]);
  show(
    $("#summary"),
    inService.length > 0 && h("span", h("b", working.length), ` of ${count(inService.length, "GPU")} with runs`),
    inService.length < gpus.length && h("span.problem", `${count(gpus.length - inService.length, "GPU")} out of service`),
    totals.map((state) => h("span", h("b", number(counts[state])), ` ${state}`)),
    viewer.isShared && h("span.viewer", "You are ", h("b", viewer.user), viewer.isAdmin && ", an admin"),
  );
  document.title = counts.running + counts.staged ? `${counts.running} running, ${number(counts.staged)} staged · gpuq` : "gpuq";
}
