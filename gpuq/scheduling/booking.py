"""What one run takes: of its GPUs, of its host, and of its sweep's and its owner's limits."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpuq.model import Board, Lease, Phase, Shape, StoredGpu
from gpuq.model.packing import Packing
from gpuq.scheduling.packing.limit import runs_per_gpu, unsized_runs_per_gpu

AUTO_MARGIN = 1.15
# An estimate this close to the whole GPU leaves no room to share, and would wait on any small outside process.
AUTO_ALONE_ABOVE = 0.9


class Demand(NamedTuple):
    """What a run takes of one GPU. With neither a count nor a size, it takes all."""

    per_gpu: int | None = None
    mib: int | None = None
    owner: str | None = None
    is_packed: bool = False

    @property
    def is_exclusive(self) -> bool:
        return self.per_gpu is None and self.mib is None

    @property
    def most_runs(self) -> float:
        """How many runs it lets the GPU have, itself included."""
        return self.per_gpu or (1 if self.mib is None else math.inf)


@dataclass(eq=False, slots=True)
class Booking:
    """What an attempt holds, or what a plan gives to a waiting run."""

    run: int
    shape: Shape
    host: str
    worker: str  # key of the GPU whose worker supervises
    ends_at: float  # at the latest
    gpu_keys: tuple[str, ...] = ()
    gpu_share: float = 1  # of each of them
    estimate_mib: int | None = None  # for `--vram auto`
    cpus: int = 0
    mem_mib: int = 0
    is_cpu_run: bool = False  # a host takes one run without a GPU for each of its cores
    lease: float = math.inf  # its id: one that is only planned is newer than all
    peak_mib: int = 0
    is_stopping: bool = False
    is_frozen: bool = False  # so it does not count towards its sweep's limit


def leased_bookings(board: Board) -> list[Booking]:
    return [_booking_of(lease, board) for lease in board.leases]


def _booking_of(lease: Lease, board: Board) -> Booking:
    """What a lease holds in its present phase.

    One that is being stopped counts as gone at any moment, so that nothing is slipped in before its end.
    """
    shape = lease.shape
    if lease.phase is Phase.RETURNING:  # it only counts towards its sweep's limit
        return Booking(lease.run, shape, lease.host, lease.worker, board.now, lease=lease.id)
    mem_mib = (shape.mem_mib or 0) + (lease.freezing.host_mib if lease.freezing else 0)
    if lease.phase is Phase.FROZEN:  # it only holds host memory
        return Booking(
            lease.run, shape, lease.host, lease.worker, math.inf, mem_mib=mem_mib, lease=lease.id, is_frozen=True
        )
    if lease.phase is Phase.THAWING:  # a new neighbour could take the room, and a thaw without room is final
        shape = replace(shape, alone=True)
    left_s = shape.span_s - lease.active_s(board.now) if shape.span_s else math.inf
    ends_at = board.now if lease.stop or lease.phase is Phase.FREEZING else board.now + left_s
    booking = Booking(lease.run, shape, lease.host, lease.worker, ends_at, lease.gpu_keys, lease.gpu_share)
    booking.cpus, booking.mem_mib, booking.is_cpu_run = shape.cpus or 0, mem_mib, not shape.gpus
    booking.lease, booking.peak_mib, booking.is_stopping = lease.id, lease.peak_mib or 0, lease.stop is not None
    if shape.group:
        booking.estimate_mib = board.estimates.get(shape.group)
    elif lease.is_peak_steady:  # a `--vram auto` run that is no part of a sweep goes by its own peak
        booking.estimate_mib = lease.peak_mib
    return booking


def demand_of(shape: Shape, gpu: StoredGpu, estimate_mib: int | None, packings: Mapping[str, Packing]) -> Demand:
    """What a run takes of this GPU. Nothing else decides how many runs may share one."""
    is_sized, whole_gpu = shape.auto or shape.vram_mib, _whole_gpu(shape.owner)
    if not (is_sized or shape.per_gpu) or shape.alone:
        return whole_gpu
    # A run of several GPUs can't use their MPS daemons, each of which serves one.
    if takes_one_process(gpu) or (gpu.condition.is_exclusive_process and shape.gpus > 1):
        return whole_gpu
    packing = packings.get(shape.group or "")
    if is_sized and not (is_measurable(gpu) and (shape.vram_mib or estimate_mib)):
        per_gpu = unsized_runs_per_gpu(shape, gpu, packing) if shape.is_packed else 1
        return Demand(per_gpu, None, shape.owner, is_packed=True) if per_gpu > 1 else whole_gpu
    mib = math.ceil((estimate_mib or 0) * AUTO_MARGIN) if shape.auto else shape.vram_mib
    if shape.auto and (mib or 0) > (gpu.hardware.memory_total_mib or 0) * AUTO_ALONE_ABOVE:
        return whole_gpu
    return Demand(runs_per_gpu(shape, gpu, packing), mib, shape.owner, shape.is_packed)


@functools.cache
def _whole_gpu(owner: str | None) -> Demand:
    return Demand(owner=owner)


def is_measurable(gpu: StoredGpu) -> bool:
    return gpu.hardware.memory_total_mib is not None and gpu.condition.outside_mib is not None


def takes_one_process(gpu: StoredGpu) -> bool:
    """Whether the GPU refuses a second process, as it does in Exclusive_Process mode without MPS."""
    return gpu.condition.is_exclusive_process and not gpu.worker.mps_directory
