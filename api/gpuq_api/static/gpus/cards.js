// A card for each GPU: its state, its plots, and who is on it.

import { pauseAllButtons, pauseButton } from "../page/actions.js";
import { get } from "../base/api.js";
import { conditionBadge, conditionOf } from "../base/conditions.js";
import { $, emptyState, h, show } from "../base/dom.js";
import { gpuKey, gpuName, memory, percent } from "../base/format.js";
import { hostLine } from "./hosts.js";
import { runLink, withRunLinks } from "../base/links.js";
import { Refresher } from "../base/live.js";
import { fetchReadings, plot, spanMs } from "../charts/gpu-plots.js";
import { learnTitles, titlePartsOf } from "../base/titles.js";
import { onView, view } from "../base/view.js";

const MOST_PROCESSES = 8;
let gpus = null;
let hosts = new Map();

const refresher = new Refresher(2000, async () => {
  if (view.sweep) return;
  const [found] = await Promise.all([get("v1/hosts"), fetchReadings()]);
  hosts = new Map(found.hosts.map((host) => [host.name, host]));
  render();
});

onView(["sweep"], () => refresher.now());

export const onNews = () => refresher.soon(1000);

export function onGpus(latest) {
  gpus = latest;
  render();
  const ids = gpus.flatMap((gpu) => [...gpu.runs, ...(gpu.processes ?? []).map((each) => each.run)]);
  learnTitles(ids.filter(Boolean)).then((hasLearnt) => hasLearnt && render());
}

function render() {
  if (!gpus) return;
  const minutes = Math.round(spanMs() / 60_000);
  show($("#plot-span"), gpus.length > 0 && `plots show the last ${minutes > 1 ? `${minutes} minutes` : "minute"}`);
  show($("#gpu-actions"), pauseAllButtons(gpus));
  const groups = [...Map.groupBy(gpus, (gpu) => gpu.host)].map(([name, own]) => [
    hostLine(name, hosts.get(name), own.length < gpus.length && pauseAllButtons(own, name)),
    h("div.cards", { "data-key": `cards of ${name}` }, own.map((gpu) => card(gpu, own.length < gpus.length))),
  ]);
  const none = emptyState("No GPU has a worker yet", "Run `gpuq up` on a machine with GPUs. If it finds none, `gpuq doctor` says why.");
  show($("#gpus"), gpus.length ? groups : h("div.panel", none));
}

/** Whatever the service takes it for, a card is not called free while nobody can tell who is on it. */
function stateOf(gpu) {
  const isUnsure = gpu.state === "free" && gpu.verified && gpu.processes === null;
  return [
    isUnsure ? h("span.state.offline", "no run") : h(`span.state.${gpu.state}`, gpu.state),
    gpu.paused && gpu.state !== "paused" && h("span.state.paused", "paused"),
  ];
}

function card(gpu, hasHosts) {
  const name = gpu.name?.replace(/^NVIDIA (GeForce )?/, "") ?? (gpu.verified ? "unknown model" : "unverified");
  // A MIG instance differs from its siblings only at the end of its name.
  const [model, profile] = name.split(" MIG ");
  const total = gpu.memory_total_mib;
  const used = gpu.memory_used_mib === null ? null : (gpu.memory_used_mib / 1024).toFixed(1);
  const reason = gpu.reason && gpu.reason_code !== "unverified" && withRunLinks(gpu.reason);
  return h(
    `article.card.panel.is-${gpu.state}`,
    { "data-key": gpuKey(gpu), "aria-label": gpuName(gpu) },
    h(
      "header",
      h("span.index", gpu.index),
      h("h3", { title: [gpu.name, gpu.uuid].filter(Boolean).join(", ") }, profile ? `${profile} of ${model}` : model),
      stateOf(gpu),
    ),
    h(
      "div.readings",
      reading("utilization", "Util", gpu.utilization, "%", plot(gpu, "utilization", 100)),
      reading("memory", "Mem", used, total ? ` / ${Math.round(total / 1024)} GiB` : " GiB", plot(gpu, "memory_used_mib", total)),
    ),
    memoryBar(gpu),
    h("ul.processes", tenants(gpu)),
    reason && h("p.note", gpu.state === "foreign" && "Exclusive runs wait: ", reason),
    gpu.warnings.map((warning) => h("p.note.warning", withRunLinks(warning))),
    h("footer", h("span", [...(hasHosts ? [gpu.host] : []), ...facts(gpu)].join(" · ")), pauseButton(gpu)),
  );
}

function reading(kind, label, value, unit, picture) {
  return h(`div.${kind}`, h("p", h("span", label), value === null ? h("span", "unknown") : h("span", h("b", value), unit)), picture);
}

function memoryBar({ processes, memory_total_mib: total, unexplained_memory_mib: unexplained }) {
  const parts = (total ? (processes ?? []) : []).filter((each) => each.memory_mib);
  const part = (each) => h(each.run === null ? "i.outside" : "i", { style: `width:${percent(each.memory_mib / total)}` });
  return h("div.memory-bar", { "aria-hidden": "true" }, parts.map(part), total && unexplained ? h("i.unexplained", { style: `width:${percent(unexplained / total)}` }) : null);
}

/** Every run is shown, by its largest process. Of the other processes, only the largest are. */
function tenants(gpu) {
  const processes = (gpu.processes ?? []).toSorted((a, b) => (b.memory_mib ?? 0) - (a.memory_mib ?? 0));
  const isFirstOfItsRun = (process) => process.run !== null && process === processes.find((each) => each.run === process.run);
  const shown = processes.filter((process, place) => place < MOST_PROCESSES || isFirstOfItsRun(process));
  const rest = processes.filter((process) => !shown.includes(process));
  const unseen = gpu.runs.filter((id) => !processes.some((each) => each.run === id));
  const rows = [
    ...shown.map(processRow),
    ...unseen.map((id) => h("li", { "data-key": `run ${id}` }, who(id), parameterLine(id), h("small", gpu.processes ? "no process on the GPU" : "its processes are unknown"))),
  ];
  if (rest.length) rows.push(h("li.muted", { title: rest.map((each) => `pid ${each.pid} (${each.user ?? "?"})`).join(", ") }, `and ${rest.length} smaller`));
  if (!rows.length && !gpu.processes) rows.push(h("li.muted", "Its processes are unknown"));
  if (gpu.unexplained_memory_mib) rows.push(unexplainedRow(gpu.unexplained_memory_mib));
  return rows.length ? rows : h("li.muted", "No processes");
}

function who(id) {
  return h("span.who", conditionBadge(conditionOf(id)), runLink(id, [h("b", `#${id}`), " ", titlePartsOf(id).name]));
}

function parameterLine(id) {
  const { params } = titlePartsOf(id);
  return params && h("span.params", { title: params }, params);
}

function unexplainedRow(mib) {
  return h("li", { "data-key": "unexplained" }, h("span.who.outside", h("b", "Unexplained")), h("span.size", memory(mib)), h("small", "NVML lists it for no process"));
}

function processRow(process) {
  const details = [`pid ${process.pid}`, process.user ?? "unknown user", process.command, process.mps && "MPS client"];
  return h(
    "li",
    { "data-key": process.pid },
    process.run === null ? h("span.who.outside", h("b", "Outside gpuq")) : who(process.run),
    h("span.size", memory(process.memory_mib)),
    parameterLine(process.run),
    h("small", details.filter(Boolean).join(" · ")),
  );
}

function facts(gpu) {
  return [
    gpu.temperature_c !== null && `${gpu.temperature_c} °C`,
    gpu.power_w !== null && `${Math.round(gpu.power_w)} W`,
    gpu.mps ? "MPS" : gpu.processes?.length > 1 && "time-sliced",
    gpu.compute_mode !== "default" && gpu.compute_mode?.replace("_", " "),
  ].filter(Boolean);
}
