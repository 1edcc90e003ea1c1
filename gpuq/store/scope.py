"""A selection of runs, as ranges of ids, states and an owner."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gpuq.base import units
from gpuq.views import State


@dataclass(frozen=True)
class Scope:
    """A selection of runs. Its ranges are sorted and don't overlap."""

    ranges: tuple[tuple[int, int], ...] = ((1, units.MAX_ID),)
    states: tuple[State, ...] = tuple(State)
    owner: str | None = None  # only a shared queue has an index of owners

    @classmethod
    def of_spans(cls, spans: Iterable[tuple[int, int]]) -> "Scope":
        merged: list[tuple[int, int]] = []
        for first, last in sorted(spans):
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
            else:
                merged.append((first, last))
        return cls(tuple(merged))

    @classmethod
    def of_ids(cls, ids: Iterable[int]) -> "Scope":
        return cls.of_spans((run_id, run_id) for run_id in ids)

    @property
    def size(self) -> int:
        """How many ids its ranges have."""
        return sum(last - first + 1 for first, last in self.ranges)

    def between(self, low: int, high: int = units.MAX_ID) -> "Scope":
        clipped = ((max(first, low), min(last, high)) for first, last in self.ranges)
        return replace(self, ranges=tuple((first, last) for first, last in clipped if first <= last))

    def within(self, other: "Scope") -> "Scope":
        """The scope with only the ids that the other has too."""
        return replace(
            self, ranges=tuple(span for low, high in other.ranges for span in self.between(low, high).ranges)
        )

    def of(self, owner: str | None) -> "Scope":
        return replace(self, owner=owner)

    def only(self, *states: State) -> "Scope":
        return replace(self, states=tuple(state for state in self.states if state in states))
