// A host's line above its cards: its cores and memory, and how much of them its runs have declared.

import { h, meter } from "../base/dom.js";
import { memory, moment } from "../base/format.js";

/** `host` is undefined until the service has told of it. */
export function hostLine(name, host, buttons) {
  return h("div.host", { "data-key": name }, h("h3", name), host && facts(host), buttons);
}

function facts(host) {
  const hasMemory = host.memory_mib !== null;
  return [
    host.state !== "online" && h("span.state.offline", host.state),
    h("span", meter(host.cpus_reserved / host.cpus), `${host.cpus_reserved} of ${host.cpus} cores reserved`),
    h(
      "span",
      hasMemory && meter(host.memory_reserved_mib / host.memory_mib),
      `${memory(host.memory_reserved_mib)} of ${hasMemory ? memory(host.memory_mib) : "unknown"} memory reserved`,
    ),
    host.slurm_job && h("span", `Slurm job ${host.slurm_job}`, host.ends_at && `, until ${moment(host.ends_at)}`),
  ];
}
