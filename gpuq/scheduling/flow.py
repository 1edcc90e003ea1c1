"""When each of very many like runs starts, if each takes the first slot that is free."""

import bisect
import heapq
import itertools
import math
import operator

# So many runs are played one by one. The rest are taken as a steady flow, which is off by less than one run's time.
PLAYED = 64


class Flow:
    """Plays `count` runs through slots that open at the times in `free_at`. Infinity stands for "not known".

    A slot that opens at `a` has started about (t - a) / duration + 1/2 runs by the time t. Summed over the k slots
    that are open by then, and solved for t, run number n starts at ((n - k/2) * duration + the sum of their a) / k.
    """

    def __init__(self, free_at: list[float], duration: float, count: int) -> None:
        self.duration = duration
        line = sorted((at, slot) for slot, at in enumerate(free_at))
        self._played: list[float] = []
        while line and line[0][0] < math.inf and len(self._played) < min(count, max(PLAYED, len(line))):
            start, slot = line[0]
            self._played.append(start)
            heapq.heapreplace(line, (start + duration, slot))
        self._openings = sorted(at for at, _ in line if at < math.inf)
        self._sums = list(itertools.accumulate(self._openings))
        # The n at which each further slot opens.
        self._joins = [
            (opened * at - total) / duration + opened / 2
            for opened, (at, total) in enumerate(zip(self._openings[1:], self._sums, strict=False), 1)
        ]
        last_start = self.start_of(count - 1)
        self.end = last_start + duration
        drained_at = last_start + duration / 2 if count > len(self._played) else -math.inf
        self.free_afterwards = [max(at, drained_at) for at, _ in sorted(line, key=operator.itemgetter(1))]

    def start_of(self, position: int) -> float:
        if position < len(self._played):
            return self._played[position]
        if not self._openings:
            return math.inf
        number = position - len(self._played) + 0.5
        opened = 1 + bisect.bisect(self._joins, number)
        return max(
            self._openings[opened - 1], ((number - opened / 2) * self.duration + self._sums[opened - 1]) / opened
        )
