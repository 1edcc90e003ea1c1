"""Which GPUs are of the kind that a run asks for, whatever is on them now."""

import functools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from gpuq.model import Host, Shape, StoredGpu

LEAST_RUN_S = 1


def is_named(gpu: StoredGpu, name: str) -> bool:
    """Whether the name is the GPU's index, or its UUID or a prefix of that."""
    hardware = gpu.hardware
    return name == hardware.index or (len(name) > 4 and (hardware.uuid or "").lower().startswith(name.lower()))


def may_serve(gpu: StoredGpu, shape: Shape) -> bool:
    hardware = gpu.hardware
    return (
        shape.host in (None, gpu.host)
        and (not shape.on or any(is_named(gpu, name) for name in shape.on))
        and (shape.gpu_type is None or _normalized(shape.gpu_type) in _normalized(hardware.name or ""))
        and (shape.vram_mib or 0) <= (hardware.memory_total_mib or math.inf)
        and gpu.key not in shape.avoid
        and not (hardware.solo and shape.gpus > 1)
    )


def serving(shape: Shape, gpus: Iterable[StoredGpu]) -> list[StoredGpu]:
    """The GPUs that may serve the run, without the near matches of a type that has a true one.

    A type is any part of the name. But given an A100, `a100` does not mean a MIG slice of another, and given
    an A10, `a10` does not mean the A100.
    """
    if not shape.gpu_type:
        return [gpu for gpu in gpus if may_serve(gpu, shape)]
    lane = shape.lane
    found = [gpu for gpu in gpus if may_serve(gpu, lane)]
    exact = [gpu for gpu in found if _is_true_match(shape.gpu_type, gpu.hardware.name or "")] or found
    whole = [gpu for gpu in exact if ":" not in gpu.hardware.index] or exact
    return [gpu for gpu in whole if may_serve(gpu, shape)] if shape.vram_mib else whole


def on_suitable_hosts(shape: Shape, gpus: Iterable[StoredGpu], hosts: Mapping[str, Host]) -> list[StoredGpu]:
    """The GPUs whose host is large enough for the run, and knows its owner."""
    if not shape.needs_host and not shape.owner:
        return list(gpus)
    suitable = {
        name
        for name, host in hosts.items()
        if host.can_hold(shape.cpus, shape.mem_mib) and shape.owner not in host.strangers
    }
    return [gpu for gpu in gpus if gpu.host in suitable]


def with_time_for(shape: Shape, gpus: Iterable[StoredGpu], now: float) -> list[StoredGpu]:
    """The GPUs whose allocation lasts long enough. A run with no time limit needs the time for its grace."""
    ends_at = now + (shape.span_s or shape.grace_s + LEAST_RUN_S)
    return [
        gpu
        for gpu in gpus
        if not gpu.is_draining and not (gpu.worker.allocation and ends_at > (gpu.worker.allocation.ends_at or math.inf))
    ]


def can_be_served(shape: Shape, gpus: Iterable[StoredGpu]) -> bool:
    """Whether one host has enough GPUs of the right kind among these."""
    hosts = Counter(gpu.host for gpu in serving(shape, gpus))
    return any(number >= shape.gpus for number in hosts.values())


@functools.lru_cache(maxsize=1024)
def _is_true_match(gpu_type: str, name: str) -> bool:
    return bool(re.search("[ _-]*".join(map(re.escape, _normalized(gpu_type))) + r"(?!\d)", name, re.IGNORECASE))


@functools.lru_cache(maxsize=1024)
def _normalized(name: str) -> str:
    """Drops case and separators, so that rtx_3090 finds "GeForce RTX 3090"."""
    return name.casefold().replace(" ", "").replace("_", "").replace("-", "")
