"""How many more jobs the backlog can fill. It asks `place` itself, on a board with those jobs imagined."""

import bisect
import math
from dataclasses import dataclass, replace

from gpuq.model import Allocation, Board, Bucket, Hardware, Host, Lane, Shape, StoredGpu, Waiting, WorkerInfo
from gpuq.scheduling.placement import place
from gpuq.slurm.cluster.options import RequestedResources
from gpuq.slurm.cluster.this_job import MARGIN_S

# One job takes longer to start its workers than another.
START_S = 5
# What a node is taken to have until one has been seen.
ASSUMED_GPUS = 8
ASSUMED_CORES = 1024
ASSUMED_MIB = 2**20


@dataclass(frozen=True)
class Node:
    gpus: tuple[Hardware, ...]
    cores: int = ASSUMED_CORES
    memory_mib: int | None = None


@dataclass(frozen=True)
class JobSize:
    """What one job brings."""

    nodes: tuple[Node, ...]
    lasts_s: float | None = None
    is_seen: bool = False  # or else it is guessed from the options

    @classmethod
    def guessed(cls, requested: RequestedResources) -> "JobSize":
        each = math.ceil(requested.gpus / requested.nodes) if requested.gpus else ASSUMED_GPUS
        gpus = tuple(Hardware(str(index), str(index), memory_total_mib=ASSUMED_MIB) for index in range(each))
        return cls(
            (Node(gpus),) * requested.nodes, None if requested.time_s is None else requested.time_s - MARGIN_S - START_S
        )

    @classmethod
    def seen(cls, gpus: list[StoredGpu], board: Board) -> "JobSize":
        hosts = (board.hosts[name] for name in dict.fromkeys(gpu.host for gpu in gpus))
        nodes = tuple(
            Node(tuple(gpu.hardware for gpu in gpus if gpu.host == host.name), host.cores, host.memory_mib)
            for host in hosts
        )
        spans = [each.lasts_s for gpu in gpus if (each := gpu.worker.allocation) and each.lasts_s is not None]
        return cls(nodes, max(spans) - START_S if spans else None, is_seen=True)


def jobs_wanted(board: Board, size: JobSize, max_jobs: int) -> int:
    """Returns the fewest jobs with which as many runs would start now as with `max_jobs`."""
    if not board.lanes or max_jobs < 1:
        return 0
    gpus = len(board.gpus) + max_jobs * sum(len(node.gpus) for node in size.nodes)
    lanes = tuple(_with_full_buckets(lane, gpus, size) for lane in board.lanes)

    def starts(jobs: int) -> int:
        return len(place(_with_jobs(replace(board, lanes=lanes), size, jobs)).grants)

    return bisect.bisect_left(range(max_jobs), starts(max_jobs), key=starts)


def _with_full_buckets(lane: Lane, gpus: int, size: JobSize) -> Lane:
    """Repeats each bucket's last run for as many as might start, since the board has only its head."""

    def filled(bucket: Bucket) -> Bucket:
        shape = bucket.shape
        may_share = shape.per_gpu or shape.vram_mib or shape.auto or not shape.gpus
        count = min(bucket.size, gpus * (shape.per_gpu or 16 if may_share else 1))
        head: tuple[Waiting, ...] = (bucket.head + bucket.head[-1:] * count)[:count]
        return Bucket(_without_unknown_gpu_type(shape, size), count, head)

    return Lane(_without_unknown_gpu_type(lane.least, size), tuple(map(filled, lane.buckets)))


def _without_unknown_gpu_type(shape: Shape, size: JobSize) -> Shape:
    """Drops the GPU type until a job has been seen: its GPUs are taken to be what a run asks for."""
    return shape if size.is_seen else replace(shape, gpu_type=None)


def _with_jobs(board: Board, size: JobSize, jobs: int) -> Board:
    ends_at = None if size.lasts_s is None else board.now + size.lasts_s
    worker = WorkerInfo(0, "", "", allocation=Allocation(0, ends_at=ends_at))
    gpus, hosts = list(board.gpus), dict(board.hosts)
    for number, node in enumerate(size.nodes * jobs):
        name = f"imagined/{number}"  # no real host has a slash
        hosts[name] = Host(name, node.cores, node.memory_mib)
        gpus += [StoredGpu(f"{name}/{each.index}", name, replace(each, memory_pool=None), worker) for each in node.gpus]
    return replace(board, gpus=tuple(gpus), hosts=hosts)
