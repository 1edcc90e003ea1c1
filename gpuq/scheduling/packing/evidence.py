"""What has been measured of one sweep on one kind of GPU. A *crowd* is the number of runs that work on a GPU."""

import math
from dataclasses import dataclass, replace

KEPT_OF_EACH = 8  # comparisons of two crowds, and durations in one
MAX_COMPARISONS = 160
# Evidence counts half once so many more runs have been measured, or four times the crowd if that is more.
HALF_LIFE_RUNS = 12
# The runs have changed if one is so many times faster, or slower, than all before it.
UNLIKE = 2
# What is left of the evidence then.
OUTDATED = 0.01


@dataclass(frozen=True)
class Comparison:
    """One run's pace in two crowds, one just after the other."""

    id: str  # it replaces an earlier one of this id, which had fewer measurements
    fewer: int
    more: int
    ratio: float  # its pace among more, over its pace among fewer
    weight: float  # the inverse of its variance, where that of one measurement is 1


@dataclass(frozen=True)
class Duration:
    """Of a run that has completed."""

    crowd: float  # on average
    seconds: float


@dataclass(frozen=True)
class Evidence:
    comparisons: tuple[Comparison, ...] = ()
    durations: tuple[Duration, ...] = ()
    crowd: int = 0  # that was measured last; 0 until one is
    slowest: float | None = None  # of its runs' steps a second, as they would be alone
    fastest: float | None = None

    @property
    def most_compared(self) -> int:
        """The largest crowd to which a chain of comparisons leads from one run alone."""
        reached, pairs = {1}, [{each.fewer, each.more} for each in self.comparisons]
        while further := {crowd for pair in pairs if pair & reached for crowd in pair} - reached:
            reached |= further
        return max(reached)

    def with_comparison(self, new: Comparison) -> "Evidence":
        others = [each for each in self.comparisons if each.id != new.id]
        alike = [each for each in others if (each.fewer, each.more) == (new.fewer, new.more)]
        if len(alike) >= KEPT_OF_EACH:
            others.remove(alike[0])
        return replace(self, comparisons=(*others, new)[-MAX_COMPARISONS:])

    def with_duration(self, new: Duration) -> "Evidence":
        durations = list(self.durations)
        alike = [each for each in durations if round(each.crowd) == round(new.crowd)]
        if len(alike) >= KEPT_OF_EACH:
            durations.remove(alike[0])
        return replace(self, durations=(*durations, new), crowd=self.crowd if self.comparisons else round(new.crowd))

    def with_new_run(self, steps_per_s_alone: float, crowd: int) -> "Evidence":
        """Ages the comparisons: a little with each run, and at once with one that is unlike all before it."""
        slowest, fastest = self.slowest or steps_per_s_alone, self.fastest or steps_per_s_alone
        is_alike = slowest / UNLIKE <= steps_per_s_alone <= fastest * UNLIKE
        kept = math.pow(0.5, 1 / max(HALF_LIFE_RUNS, 4 * crowd)) if is_alike else OUTDATED
        return replace(
            self,
            comparisons=tuple(replace(each, weight=each.weight * kept) for each in self.comparisons),
            slowest=min(slowest, steps_per_s_alone),
            fastest=max(fastest, steps_per_s_alone),
        )
