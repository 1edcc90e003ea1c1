"""A GPU's pace with each crowd, over its pace with one run: a least-squares fit to all comparisons, in logarithms."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gpuq.scheduling.packing.evidence import Evidence

# The standard deviations that are assumed: of one measurement of a pace, and among the durations of a sweep's runs.
PACE_NOISE, DURATION_NOISE = 0.1, 0.2
# Where nothing links two crowds, their gains are taken to be equal, with this standard deviation.
UNKNOWN = 2.0


class _Link(NamedTuple):
    fewer: int
    more: int
    log_gain: float
    precision: float


class Gains:
    def __init__(self, evidence: Evidence) -> None:
        links = list(_links(evidence))
        self.crowds = sorted({1, *(link.fewer for link in links), *(link.more for link in links)})
        links += [_Link(fewer, more, 0, UNKNOWN**-2) for fewer, more in itertools.pairwise(self.crowds)]
        self._index = {crowd: index for index, crowd in enumerate(self.crowds)}
        normal = [[0.0] * len(self.crowds) for _ in self.crowds]
        sums = [0.0] * len(self.crowds)
        for link in links:
            low, high = self._index[link.fewer], self._index[link.more]
            for own, other, sign in (low, high, -1), (high, low, 1):
                normal[own][own] += link.precision
                normal[own][other] -= link.precision
                sums[own] += sign * link.log_gain * link.precision
        # One run has the gain 1 by definition, so its row and column are left out.
        inverse = _inverse([row[1:] for row in normal[1:]])
        self._covariance = [[0.0] * len(self.crowds), *([0.0, *row] for row in inverse)]
        self._logs = [sum(each * total for each, total in zip(row, sums, strict=True)) for row in self._covariance]

    def of(self, crowd: int) -> float:
        """Between two crowds that were measured it is interpolated, and beyond the last it is that one's."""
        if crowd in self._index or crowd > self.crowds[-1]:
            return math.exp(self._logs[self._index.get(crowd, -1)])
        fewer, more = next(pair for pair in itertools.pairwise(self.crowds) if pair[1] > crowd)
        return self.of(fewer) + (self.of(more) - self.of(fewer)) * (crowd - fewer) / (more - fewer)

    def deviation(self, one: int, other: int) -> float:
        """The standard deviation of the logarithm of the ratio of two measured crowds' gains."""
        first, second, covariance = self._index[one], self._index[other], self._covariance
        return math.sqrt(max(0, covariance[first][first] + covariance[second][second] - 2 * covariance[first][second]))


def _links(evidence: Evidence) -> Iterator[_Link]:
    for each in evidence.comparisons:
        yield _Link(each.fewer, each.more, math.log(each.ratio * each.more / each.fewer), each.weight / PACE_NOISE**2)
    # Durations compare one run with another, so they count only beyond the crowds in which paces were compared.
    most_compared, paces = evidence.most_compared, defaultdict(list)
    for duration in evidence.durations:
        paces[round(duration.crowd)].append(math.log(duration.crowd / duration.seconds))
    for fewer, more in itertools.pairwise(sorted(paces)):
        if more > most_compared:
            variance = DURATION_NOISE**2 * (1 / len(paces[fewer]) + 1 / len(paces[more]))
            yield _Link(fewer, more, statistics.fmean(paces[more]) - statistics.fmean(paces[fewer]), 1 / variance)


def _inverse(matrix: list[list[float]]) -> list[list[float]]:
    """By Gauss-Jordan elimination, which needs no pivoting for a positive definite matrix. It has few rows."""
    size = len(matrix)
    rows = [[*row, *(float(column == number) for column in range(size))] for number, row in enumerate(matrix)]
    for number in range(size):
        pivot = rows[number] = [each / rows[number][number] for each in rows[number]]
        for other, row in enumerate(rows):
            if other != number and (factor := row[number]):
                rows[other] = [each - factor * of_pivot for each, of_pivot in zip(row, pivot, strict=True)]
    return [row[size:] for row in rows]
