"""How long runs will take, where there is evidence. Infinity stands for "not known"."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuq.model import Lease, Phase, Shape

# A run that has taken this many times as long as its siblings is not like them.
OUTLIER_FACTOR = 2
OVERDUE_SHARE = 0.1


@dataclass(frozen=True)
class Durations:
    now: float
    mean_durations: Mapping[int, float]  # by sweep: the mean time of its runs that completed or were stopped early
    times_left: Mapping[int, float]  # by lease: what its progress bar says
    paced_times_left: Mapping[int, float] = field(default_factory=dict)  # likewise, by its measured pace

    def end_of(self, lease: Lease) -> float:
        """When an attempt should end. Its siblings count before its bar, which may be that of one epoch.

        Its pace counts before both, unless it gives a time so short that it too must be that of a first epoch.
        """
        if lease.phase is Phase.FROZEN:
            return math.inf
        if lease.stop:
            return self.now
        mean_s, elapsed = self.mean_durations.get(lease.sweep or 0, 0), lease.active_s(self.now)
        if lease.id in self.paced_times_left and OUTLIER_FACTOR * (elapsed + self.paced_times_left[lease.id]) > mean_s:
            left = self.paced_times_left[lease.id]
        elif elapsed < mean_s:
            left = mean_s - elapsed
        elif lease.id in self.times_left:
            left = self.times_left[lease.id]
        else:
            left = mean_s * OVERDUE_SHARE if elapsed < OUTLIER_FACTOR * mean_s else math.inf
        return self.now + max(0, min(left, (lease.shape.time_s or math.inf) - elapsed))

    def of_waiting(self, shape: Shape, sweep: int | None, leases: tuple[Lease, ...]) -> float:
        """How long a waiting run should take: as its siblings took, or else as the progress of those that run says."""
        mean_s = self.mean_durations.get(sweep or 0)
        if mean_s is None and sweep is not None:
            running = [each for each in leases if each.sweep == sweep and each.id in self.times_left]
            lefts = (self.paced_times_left.get(each.id, self.times_left[each.id]) for each in running)
            totals = [each.active_s(self.now) + left for each, left in zip(running, lefts, strict=True)]
            mean_s = statistics.mean(totals) if totals else None
        return min(mean_s or math.inf, shape.time_s or math.inf)
