"""How many tasks and GPUs the options ask for, and which of the GPUs each task sees."""

import math
import re
from dataclasses import dataclass
from functools import partial

from gpuq.slurm.parse import values
from gpuq.slurm.parse.options import Options
from gpuq.slurm.parse.values import Resource

# A Slurm site chooses this number. gpuq needs the same one on every GPU.
SHARDS_PER_GPU = 8
_WHOLE = {"shard": SHARDS_PER_GPU, "mps": 100}
_MIG_PROFILE = re.compile(r"[0-9]g\.[0-9]+gb", re.IGNORECASE)


@dataclass(frozen=True)
class Resources:
    """What a job or a step asks for. None stands for what it leaves open."""

    nodes: int
    tasks: int | None
    gpus: int | None
    gpu_type: str | None
    per_gpu: int | None
    gpu_bind: str | None
    ignored: list[str]


def read(options: Options, default_tasks: int | None = None) -> Resources:
    """Reads the resources of a job, or of a step, whose `default_tasks` is its job's number."""
    nodes = options.read("nodes", values.min_nodes) or 1
    per_node = options.read("ntasks-per-node", values.count)
    tasks = options.read("ntasks", values.count) or (per_node and per_node * nodes)
    if tasks and per_node and "nodes" not in options.given:
        nodes = math.ceil(tasks / per_node)
    gres = options.read("gres", values.gres) or {}
    per_task, tasks_per_gpu = options.read("gpus-per-task", values.gpus), options.read("ntasks-per-gpu", values.count)
    total = _total(options, gres.get("gpu"), nodes)
    gpus, gpu_type = (total.count, total.type) if total else (None, None)

    implied = None
    if per_task and per_task.count:
        options.refuse("ntasks-per-gpu", "it contradicts --gpus-per-task: keep one of them")
        tasks = tasks or (gpus and gpus // per_task.count) or None
        needed = per_task.count * (tasks or default_tasks or nodes)
        if gpus is not None and gpus < needed:
            options.refuse("gpus-per-task", f"the tasks need {needed} GPUs and {gpus} are requested: make them agree")
        gpus, gpu_type, implied = gpus or needed, gpu_type or per_task.type, f"per_task:{per_task.count}"
    elif tasks_per_gpu:
        tasks = tasks or (gpus and gpus * tasks_per_gpu) or None
        needed = math.ceil((tasks or default_tasks or 1) / tasks_per_gpu)
        if gpus is not None and gpus < needed:
            options.refuse("ntasks-per-gpu", f"the tasks need {needed} GPUs and {gpus} are requested: make them agree")
        gpus, implied = gpus or needed, f"single:{tasks_per_gpu}"

    per_gpu = None
    for name, whole in _WHOLE.items():
        if (share := gres.get(name)) and share.count:
            if gpus or share.count > whole:
                options.refuse("gres", f"ask for whole GPUs, or for up to {name}:{whole}, which is all of one")
            gpus, gpu_type, per_gpu = nodes, share.type, whole // share.count

    # Sites put the GPU's name before a MIG profile, each in a spelling of its own.
    profile = _MIG_PROFILE.search(gpu_type or "")
    gpu_bind = options.read("gpu-bind", values.binding)
    ignored = [f"gres:{name}" for name, resource in gres.items() if resource is None]
    if "gpu-bind" in options.given and not gpu_bind:
        ignored.append("gpu-bind")
    gpu_type = (profile[0] if profile else gpu_type) if gpus else None
    return Resources(nodes, tasks, gpus, gpu_type, per_gpu, gpu_bind or implied, ignored)


def _total(options: Options, in_gres: Resource | None, nodes: int) -> Resource | None:
    """Returns the GPUs in all. The last of several spellings counts, so the command line can overrule the script."""
    read = partial(options.read, parse=values.gpus)
    spellings = {name: read(name) for name in ("gpus", "gpus-per-node", "gpus-per-socket")} | {"gres": in_gres}
    if options.text("gres") is not None and options.given["gres"].value.lower() == "none":
        spellings["gres"] = Resource(0)
    for name in reversed(options.given):
        if found := spellings.get(name):
            sockets = options.read("sockets-per-node", values.count) or 1 if name == "gpus-per-socket" else 1
            return Resource(found.count * (1 if name == "gpus" else nodes * sockets), found.type)
    return None


def gpus_bound(gpu_bind: str | None, tasks: int) -> int | None:
    """How many GPUs this many tasks occupy, where the binding says."""
    kind, _, number = (gpu_bind or "").partition(":")
    if kind == "per_task":
        return tasks * int(number)
    return math.ceil(tasks / int(number)) if kind == "single" else None


def bind(gpu_bind: str | None, task: int, gpus: list[str]) -> list[str]:
    kind, _, rest = (gpu_bind or "").partition(":")
    match kind if gpus else None:
        case "single":
            places = [task // int(rest)]
        case "per_task":
            places = list(range(task * int(rest), (task + 1) * int(rest)))
        case "map_gpu":
            listed = rest.split(",")
            places = [int(listed[task % len(listed)])]
        case _:
            return gpus
    return list(dict.fromkeys(gpus[place % len(gpus)] for place in places))
