// The bar at the top: totals, and whether what the page shows is current.

import { connection, onConnection } from "../base/connection.js";
import { $, h, sentence, show } from "../base/dom.js";
import { count, isInService, moment, number } from "../base/format.js";
import { viewer } from "../base/viewer.js";

onConnection(() => {
  const { outage, currentAt } = connection;
  document.body.classList.toggle("stale", outage !== null);
  show($("#connection"), outage ? h("span.state.error", "Disconnected") : h("span.state.free", "Live"));
  // A dialog covers the page's banner, so it has one of its own.
  for (const banner of document.querySelectorAll(".outage")) {
    banner.hidden = !outage;
    if (outage) show(banner, h("strong", outage.headline), " ", sentence(outage.advice), currentAt && age(currentAt), " Trying again…");
  }
  if (outage) document.title = "Disconnected · gpuq";
});

function age(currentAt) {
  return [" This page shows how things stood at ", h("time", { datetime: new Date(currentAt).toISOString() }, moment(currentAt)), "."];
}

export function onPulse({ gpus, counts }) {
  const inService = gpus.filter(isInService);
  const working = inService.filter((gpu) => gpu.runs.length);
  const totals = ["running", "frozen", "staged", "held", "failed"].filter((state) => counts[state]);
  show(
    $("#summary"),
    inService.length > 0 && h("span", h("b", working.length), ` of ${count(inService.length, "GPU")} with runs`),
    inService.length < gpus.length && h("span.problem", `${count(gpus.length - inService.length, "GPU")} out of service`),
    totals.map((state) => h("span", h("b", number(counts[state])), ` ${state}`)),
    viewer.isShared && h("span.viewer", "You are ", h("b", viewer.user), viewer.isAdmin && ", an admin"),
  );
  document.title = counts.running + counts.staged ? `${counts.running} running, ${number(counts.staged)} staged · gpuq` : "gpuq";
}
