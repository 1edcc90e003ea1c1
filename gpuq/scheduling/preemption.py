"""Which runs to stop or freeze so that a more urgent one can start: a pure function of the board.

A run gives way only to one that still ranks higher after the exchange, so no two take turns at it. Whether a stop is of
any use is asked of `place` itself.
"""

import bisect
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from gpuq.model import Board, Lease, Phase, Shape, StoredGpu
from gpuq.model.freezing import REFUSAL_LASTS_S
from gpuq.scheduling.fairness import FairOrder
from gpuq.scheduling.placement import Grant, place
from gpuq.scheduling.thawing import as_frozen, with_thaws


@dataclass(frozen=True)
class Preemption:
    run: int
    priority: int
    victims: tuple[Lease, ...]
    by_freezing: frozenset[int] = frozenset()  # the ids of those that are frozen, and not stopped


def preempt(board: Board) -> Preemption | None:
    """Chooses victims for the first waiting run that they would help.

    One that may be both is frozen, and is stopped only if that is refused or would not help.
    """
    willing = [lease for lease in board.leases if lease.shape.preemptible or lease.shape.freezable]
    if not willing:
        return None
    board = with_thaws(board)
    freezable = {lease.id for lease in willing if _can_be_frozen(lease, board.now)}
    if preemption := _preempt(board, willing, freezable):
        return preemption
    both = {lease.id for lease in willing if lease.shape.preemptible} & freezable
    return _preempt(board, willing, freezable - both) if both else None


def _preempt(board: Board, willing: list[Lease], freezable: set[int]) -> Preemption | None:
    """Runs that are being stopped or frozen count as gone."""
    online = {gpu.key for gpu in board.gpus if gpu.online}
    candidates = [
        lease
        for lease in willing
        if lease.worker in online and (lease.id in freezable or _can_be_stopped(lease, board))
    ]
    candidates.sort(key=lambda lease: (lease.started_at, lease.id), reverse=True)
    if not candidates or not board.lanes:
        return None
    leaving = [lease for lease in board.leases if lease.worker in online and _is_leaving(lease)]
    after_stops = _without(board, leaving, {lease.id for lease in leaving if not lease.stop})
    precedence = _Precedence(after_stops)
    choices = precedence.choices(candidates)
    if not choices:
        return None
    plan = place(after_stops)
    if plan.is_partial:  # more may start than the board shows
        return None
    served = {grant.run for grant in plan.grants}
    # What kept a run from its thaw may still be there, and victim after victim would then give way for nothing.
    kept_off = {lease.run for lease in board.leases if lease.freezing and lease.freezing.not_thawed}
    for choice in choices:
        tried: set[tuple[Shape, int]] = set()
        for grant in place(_without(after_stops, choice, freezable)).grants:
            shape = grant.bucket.shape
            if grant.run in served or grant.run in kept_off or (shape, grant.priority) in tried:
                continue
            tried.add((shape, grant.priority))
            outranked = precedence.outranked(shape, grant.priority, choice, grant.gpu_share)
            victims = _fewest_victims(after_stops, grant.run, outranked, freezable)
            if victims and precedence.is_fair(shape, victims, grant.gpu_share):
                by_freezing = frozenset(freezable.intersection(lease.id for lease in victims))
                return Preemption(grant.run, grant.priority, victims, by_freezing)
    return None


class _Precedence:
    """Which running runs a waiting one outranks."""

    def __init__(self, board: Board) -> None:
        self._board, self._order = board, FairOrder(board)
        self._leases_of: dict[str | None, list[Lease]] = {}
        for lease in board.occupying_leases:
            self._leases_of.setdefault(lease.shape.owner, []).append(lease)

    def choices(self, candidates: list[Lease]) -> list[list[Lease]]:
        """The candidates that some waiting run may outrank: each such set once, the largest first."""
        sets = (self.outranked(shape, priority, candidates, 0) for shape, priority in self._contenders())
        distinct = {tuple(lease.id for lease in each): each for each in sets if each}
        return sorted(distinct.values(), key=len, reverse=True)

    def outranked(self, shape: Shape, priority: int, candidates: list[Lease], gpu_share: float) -> list[Lease]:
        """The candidates that could give way to a run: its owner's of a lower priority, and others' where fair."""
        return [
            lease
            for lease in candidates
            if (
                lease.priority < priority
                if lease.shape.owner == shape.owner
                else self.is_fair(shape, [lease], gpu_share)
            )
        ]

    def is_fair(self, shape: Shape, victims: Collection[Lease], gpu_share: float) -> bool:
        """Whether each other person who loses runs is beyond their cap, or still holds as much as the winner."""
        losers = {lease.shape.owner for lease in victims} - {shape.owner}
        if not losers:
            return True
        winner = self._order.of(shape.owner)
        if self._order.turn(shape).is_beyond_cap:
            return False
        held = round((self._gpus_left(shape.owner, victims) + shape.gpus * gpu_share) / winner.limits.weight, 6)
        for owner in losers:
            loser = self._order.of(owner)
            left = round(self._gpus_left(owner, victims) / loser.limits.weight, 6)
            holds_more = left >= held and loser.held > winner.held
            if not holds_more and not self._are_beyond_cap(owner, victims):
                return False
        return True

    def _gpus_left(self, owner: str | None, victims: Collection[Lease]) -> float:
        lost = (lease.shape.gpus * lease.gpu_share for lease in victims if lease.shape.owner == owner)
        return self._order.of(owner).gpus - sum(lost)

    def _are_beyond_cap(self, owner: str | None, victims: Collection[Lease]) -> bool:
        """Whether the owner would still be over their cap with any one of their victims spared."""
        gone = {lease.id for lease in victims}
        kept = {key for lease in self._leases_of[owner] if lease.id not in gone for key in lease.gpu_keys}
        own = (lease for lease in victims if lease.shape.owner == owner)
        return all(len(kept.union(lease.gpu_keys)) > self._order.of(owner).cap for lease in own)

    def _contenders(self) -> Iterator[tuple[Shape, int]]:
        """Each lane that no limit holds, with each priority that waits in it."""
        for lane in self._board.lanes:
            if not self._order.is_held_back(lane.least):
                for priority in {each.priority for bucket in lane.buckets for each in bucket.head}:
                    yield lane.least, priority


def _can_be_stopped(lease: Lease, board: Board) -> bool:
    is_old_enough = lease.active_s(board.now) >= board.hosts[lease.host].preempt_after_s
    return lease.shape.preemptible and lease.phase in (Phase.LEASED, Phase.CLAIMED) and is_old_enough


def _can_be_frozen(lease: Lease, now: float) -> bool:
    """A freeze loses no work, so a young run is not spared."""
    was_refused = lease.not_frozen and lease.not_frozen.is_within(REFUSAL_LASTS_S, now)
    return lease.shape.freezable and lease.phase is Phase.CLAIMED and not was_refused


def _is_leaving(lease: Lease) -> bool:
    """A frozen run that is to end may first have to wait for a GPU."""
    return lease.phase is Phase.FREEZING or (lease.stop is not None and lease.phase is not Phase.FROZEN)


def _fewest_victims(board: Board, run: int, candidates: list[Lease], freezable: set[int]) -> tuple[Lease, ...]:
    """The most recently started candidates that let the run start, less any that it can do without."""

    def grant_after(victims: list[Lease]) -> Grant | None:
        grants = place(_without(board, victims, freezable)).grants
        return next((grant for grant in grants if grant.run == run), None)

    if not candidates or not grant_after(candidates):
        return ()
    count = bisect.bisect_left(range(len(candidates)), True, key=lambda n: grant_after(candidates[:n]) is not None)
    victims = candidates[:count]
    grant = grant_after(victims)
    on_its_host = [lease for lease in victims if grant and lease.host == grant.worker.host]
    if grant_after(on_its_host):
        victims = on_its_host
    for spared in reversed(victims.copy()):
        others = [lease for lease in victims if lease is not spared]
        if grant_after(others):
            victims = others
    return tuple(victims)


def _without(board: Board, leases: Collection[Lease], freezable: Collection[int]) -> Board:
    """The board once these leases have ended or are frozen, and readings have shown that their memory went too."""
    gone = {lease.id for lease in leases}
    staying = tuple(lease for lease in board.leases if lease.id not in gone)
    present = {lease.id for lease in staying if lease.phase is not Phase.FROZEN}
    frozen = tuple(as_frozen(lease) for lease in leases if lease.id in freezable)

    def confirmed(gpu: StoredGpu) -> StoredGpu:
        if present.issuperset(gpu.condition.unexplained_under):
            return gpu
        rest = tuple(each for each in gpu.condition.unexplained_under if each in present)
        return replace(gpu, condition=replace(gpu.condition, unexplained_under=rest))

    return replace(board, leases=staying + frozen, gpus=tuple(map(confirmed, board.gpus)))
