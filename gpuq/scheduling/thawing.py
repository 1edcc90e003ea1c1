"""Frozen runs in the backlog. Each that is to go on waits in its old place, for the GPUs that it had."""

import math
from collections.abc import Iterator
from dataclasses import replace

from gpuq.model import Board, Bucket, Lane, Lease, Phase, Shape, Stop, Waiting
from gpuq.model.freezing import FreezeCause, Freezing
from gpuq.scheduling.eligibility import LEAST_RUN_S, serving

RETRY_THAW_S = 3
# An idle run stays out of the backlog for so long, since in its old place it would get its GPUs back at once.
IDLE_STANDS_BACK_S = 10


def with_thaws(board: Board) -> Board:
    """The board with a lane for each frozen run that waits for room."""
    waiting = [lease for lease in board.leases if lease.phase is Phase.FROZEN and waits_for_room(lease, board.now)]
    if not waiting:
        return board
    staged = [lane for lane in board.lanes if not lane.buckets[0].head[0].frozen_lease]
    return replace(board, lanes=(*staged, *(_lane_of(lease, board.now) for lease in waiting)))


def waits_for_room(lease: Lease, now: float) -> bool:
    """Whether a frozen attempt is to be thawed as soon as there is room."""
    freezing = lease.freezing
    if freezing is None or (freezing.not_thawed and freezing.not_thawed.is_within(RETRY_THAW_S, now)):
        return False
    stands_back = freezing.cause is FreezeCause.IDLE and 0 <= now - lease.freezes[-1].frozen_at < IDLE_STANDS_BACK_S
    return is_due_a_thaw(lease) and (lease.stop is not None or not stands_back)


def is_due_a_thaw(lease: Lease) -> bool:
    """Whether a frozen attempt will be thawed without a word from its owner or its sweep."""
    if lease.stop:
        return not ends_without_thaw(lease)
    return lease.freezing is not None and not (lease.freezing.is_held or lease.at_rung)


def ends_without_thaw(lease: Lease) -> bool:
    """Whether an attempt gets its signal where it is: nobody waits for what it would save, or it needs no GPU to."""
    if lease.freezing is None or lease.stop is None:
        return False
    if lease.freezing.skips_thaw or lease.stop is Stop.ABANDON:
        return True
    return lease.phase is Phase.FROZEN and (lease.stop is Stop.EARLY or not lease.freezing.gpu_mib)


def needs_of(lease: Lease, now: float) -> tuple[Shape, Waiting]:
    """What a frozen attempt needs to go on, and its place. It has kept its host memory."""
    shape, keys = lease.shape, lease.as_granted().gpu_keys or (lease.worker,)
    span_s = max(_span_left_s(lease, shape.span_s, now), shape.grace_s, 1) if shape.span_s else None
    on = tuple(key.removeprefix(f"{lease.host}/") for key in keys)
    shape = replace(shape, host=lease.host, on=on, gpu_type=None, mem_mib=None, span_s=span_s, borrow=None)
    if lease.stop:  # it only saves
        shape = replace(shape, span_s=max(shape.grace_s, 1), max_parallel=None)
    return shape, Waiting(lease.run, lease.priority, shape.owner, lease.id)


def _span_left_s(lease: Lease, span_s: float, now: float) -> float:
    """It can't move to another Slurm job, so it takes what is left of its own, even if that is less than its limit."""
    allocation = lease.claim.allocation if lease.claim else None
    ends_at = allocation.ends_at if allocation and allocation.ends_at else math.inf
    return min(span_s - lease.active_s(now), ends_at - now - LEAST_RUN_S)


def as_frozen(lease: Lease) -> Lease:
    """The lease once its attempt is frozen, if that stays out of the backlog."""
    host_mib = (lease.freezing and lease.freezing.host_mib) or (lease.peak_mib or 0) * len(lease.gpu_keys)
    freezing = Freezing(FreezeCause.ASKED, is_held=True, host_mib=host_mib)
    return replace(lease, phase=Phase.FROZEN, freezing=freezing, gpu_keys=(), vacated_gpu_keys=lease.gpu_keys)


def loans_first(board: Board) -> list[tuple[Lane, ...]]:
    """The lanes in groups, each served before the next: GPUs that are lent go to their borrower, and then back."""
    lenders = [lease for lease in board.leases if lease.freezing and lease.freezing.cause is FreezeCause.LENT]
    if not lenders:
        return [board.lanes]
    by_run = {lane.buckets[0].head[0].run: lane for lane in board.lanes}
    borrowing = [lane for each in lenders if (lane := by_run.get(each.lent_to or 0)) and _borrows(lane, each, board)]
    returning = [by_run[each.run] for each in lenders if each.run in by_run and may_return(each, board.now)]
    return [(*borrowing,), (*returning,), tuple(lane for lane in board.lanes if lane not in borrowing + returning)]


def _borrows(lane: Lane, lender: Lease, board: Board) -> bool:
    """Whether a borrower still asks for the lender's GPUs alone, which `gpuq set` could have changed."""
    return {gpu.key for gpu in serving(lane.least, board.gpus)} == set(lender.as_granted().gpu_keys)


def may_return(lender: Lease, now: float) -> bool:
    """Once it has been frozen for its whole time limit it waits like any other, or loans could hold a GPU for ever."""
    return now - lender.started_at - lender.active_s(now) < (lender.shape.time_s or math.inf)


def loans(board: Board) -> Iterator[tuple[Lease, int]]:
    """Each attempt that is to be frozen for a borrower, and that run. No run is frozen twice for one borrower."""
    borrowers = {lane.least.borrow: lane.buckets[0].head[0] for lane in board.lanes if lane.least.borrow}
    for lease in board.leases if borrowers else ():
        borrower = borrowers.get(lease.run)
        if borrower and lease.phase is Phase.CLAIMED and borrower.run != lease.lent_to:
            yield lease, borrower.run


def _lane_of(lease: Lease, now: float) -> Lane:
    shape, waiting = needs_of(lease, now)
    return Lane(shape.lane, (Bucket(shape, 1, (waiting,)),))
