"""How many runs a GPU should take next: a pure function of what has been measured."""

import math

from gpuq.model.packing import Choice
from gpuq.scheduling.packing.evidence import Evidence
from gpuq.scheduling.packing.gains import Gains

MAX_PER_GPU = 32
# Each run takes memory and delays the others' results, so twice as many have to gain 7%.
CROWD_COST = 0.1
# The crowd doubles while the last increase has gained at least this share of what it could.
DOUBLING_SHARE = 0.5
# Another crowd gets another look if, with so many standard deviations in its favour, it would be so much better.
DOUBT_DEVIATIONS, WORTH_A_LOOK = 1.5, 0.1
# Crowds that differ by less than this factor are not worth telling apart.
DISTINCT = 1.2
# A crowd loses if it has at most this share of the best pace.
LOSING_SHARE = 0.85
# No gain is shown that is less certain than this.
MAX_SHOWN_DEVIATION = 0.5


def choose(evidence: Evidence) -> Choice:
    if not evidence.crowd:
        return Choice()
    gains = Gains(evidence)
    best = max(gains.crowds, key=lambda crowd: _score(gains, crowd))
    limit = _crowd_without_a_duration(evidence) or min(MAX_PER_GPU, _next_crowd(gains, best, evidence))
    is_known = len(gains.crowds) > 1 and (best == 1 or gains.deviation(1, best) <= MAX_SHOWN_DEVIATION)
    # Noise can make neighbours seem to speed a run up.
    return Choice(limit, best, min(best, gains.of(best)) if is_known else None, _least_losing(gains, best, limit))


def _score(gains: Gains, crowd: int) -> float:
    return math.log(gains.of(crowd)) - CROWD_COST * math.log(crowd)


def _least_losing(gains: Gains, best: int, limit: int) -> int | None:
    """It may lie between the crowds that were measured, or else each run's end would set paused ones going."""
    first = max(best, limit) + 1
    for measured in gains.crowds:
        share = min(LOSING_SHARE, math.exp(-gains.deviation(best, measured)))
        if measured >= first and gains.of(measured) <= share * gains.of(best):
            return next(each for each in range(first, measured + 1) if gains.of(each) <= share * gains.of(best))
    return None


def _crowd_without_a_duration(evidence: Evidence) -> int | None:
    """The crowd to go back to for a whole run, if runs end too soon to be compared with themselves beyond it.

    Their durations then count, but say nothing until there is one from a crowd whose gain is known.
    """
    known = evidence.most_compared
    is_adrift = len(evidence.durations) >= 2 and all(round(each.crowd) > known for each in evidence.durations)
    return known if is_adrift else None


def _next_crowd(gains: Gains, best: int, evidence: Evidence) -> int:
    below = max((crowd for crowd in gains.crowds if crowd * DISTINCT <= best), default=None)
    above = min((crowd for crowd in gains.crowds if crowd >= best * DISTINCT), default=None)
    # A run can be compared only with itself just before, so looking again takes a change of crowd.
    if below and evidence.comparisons and _is_in_doubt(gains, best, below):
        return best if evidence.crowd <= below else below
    if above is None:
        return _raised(gains, best, below)
    if between := _untried_between(gains, below, best, above):
        return between
    if _is_in_doubt(gains, best, above):
        return best if evidence.crowd >= above else above
    return best


def _is_in_doubt(gains: Gains, best: int, other: int) -> bool:
    lead = _score(gains, best) - _score(gains, other)
    return DOUBT_DEVIATIONS * gains.deviation(best, other) - lead > WORTH_A_LOOK


def _raised(gains: Gains, best: int, below: int | None) -> int:
    if below is None or gains.of(best) / gains.of(below) - 1 >= DOUBLING_SHARE * (best / below - 1):
        return 2 * best
    return math.ceil(1.5 * best)


def _untried_between(gains: Gains, below: int | None, best: int, above: int) -> int | None:
    """Where the GPU may become full, if each run adds its whole pace until then."""
    crowds = []
    if below:
        crowds.append(math.ceil(below * gains.of(best) / gains.of(below)))
    if below is None or crowds[0] * DISTINCT > best:  # it may not be full yet
        crowds = [(best + above) // 2]
    is_new = (each for each in crowds if all(max(each / old, old / each) >= DISTINCT for old in gains.crowds))
    return next(is_new, None)


def working(choice: Choice, occupants: int) -> int:
    """How many of a GPU's runs should work. The others are paused, which is only done where they make it lose."""
    return choice.limit if choice.losing and occupants >= choice.losing else occupants
