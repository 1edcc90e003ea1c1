"""Goes through the lanes in the order in which runs are offered room: by turn, then by priority, then by age."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass

from gpuq.model import Bucket, Lane, Shape, Waiting
from gpuq.scheduling.fairness import FairOrder


@dataclass(frozen=True)
class Room:
    """A bound on the sizes and time limit of the runs that are still worth a look."""

    mib: float = math.inf
    span_s: float = math.inf
    cpus: float = math.inf
    mem_mib: float = math.inf


@dataclass(frozen=True)
class Contender:
    """A waiting run that is up for placement."""

    lane: "LaneCursor"
    bucket: Bucket
    position: int = 0

    @property
    def shape(self) -> Shape:
        return self.bucket.shape

    @property
    def waiting(self) -> Waiting:
        return self.bucket.head[self.position]


class LaneCursor:
    """Goes through one lane. Setting `rooms` passes over the runs that fit none of them, at little cost each."""

    def __init__(self, lane: Lane) -> None:
        self.least = lane.least
        self.rooms = [Room()]
        self.has_reservation = False
        self._buckets = lane.buckets
        self._unread = 0
        self._followers: list[tuple[tuple[int, int], Contender]] = []

    def follow(self, contender: Contender) -> None:
        """Queues the run behind one that has started. Only then is it worth a look: what stops one stops all."""
        if contender.position + 1 < len(contender.bucket.head):
            follower = Contender(self, contender.bucket, contender.position + 1)
            heapq.heappush(self._followers, (follower.waiting.rank, follower))

    def next_contender(self) -> Contender | None:
        if not self.rooms:
            return None
        self._unread = min(map(self._first_that_fits, self.rooms))
        unread = self._buckets[self._unread] if self._unread < len(self._buckets) else None
        if self._followers and (unread is None or self._followers[0][0] < unread.head[0].rank):
            return heapq.heappop(self._followers)[1]
        if unread is None:
            return None
        self._unread += 1
        return Contender(self, unread)

    def _first_that_fits(self, room: Room) -> int:
        for position in range(self._unread, len(self._buckets)):
            shape = self._buckets[position].shape
            if (
                (shape.vram_mib or 0) <= room.mib
                and (shape.span_s or math.inf) <= room.span_s
                and (shape.cpus or 0) <= room.cpus
                and (shape.mem_mib or 0) <= room.mem_mib
            ):
                return position
        return len(self._buckets)


def contenders(lanes: tuple[Lane, ...], order: FairOrder) -> Iterator[Contender]:
    """The runs of all lanes in one order, which follows what is added to `order` meanwhile.

    A lane is asked for its next only once its last has been dealt with.
    """
    line = [(order.turn(lane.least), lane.buckets[0].head[0].rank, number) for number, lane in enumerate(lanes)]
    heapq.heapify(line)
    upcoming: dict[int, Contender] = {}
    while line:
        turn, rank, number = heapq.heappop(line)
        least = lanes[number].least
        if turn != order.turn(least):  # another lane of that person has had a grant
            heapq.heappush(line, (order.turn(least), rank, number))
            continue
        contender = upcoming.pop(number, None) or LaneCursor(lanes[number]).next_contender()
        assert contender
        yield contender
        if following := contender.lane.next_contender():
            upcoming[number] = following
            heapq.heappush(line, (order.turn(least), following.waiting.rank, number))
