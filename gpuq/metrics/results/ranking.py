"""Which run is the best. Every view gets its order, and its best run, from `rank`."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuq.model import Ranking, Score
from gpuq.views import State


class Entry(NamedTuple):
    run: int
    state: State
    score: Score | None
    latest: Mapping[str, float | None]  # needed only of a run that is ranked otherwise than the latest one


class _Tier(enum.IntEnum):
    SOUND = 0
    UNFINISHED = 1  # ranked by a last value that is not that of its end
    UNSOUND = 2  # it has failed or diverged


@dataclass(frozen=True)
class Ranked:
    ranking: Ranking | None
    metric: str | None  # the curve that it means. None if no run has it, or it can't be told which
    values: dict[int, float]  # by run, best first. A run with no finite value is absent
    candidates: tuple[str, ...] = ()  # the curves to choose from, if it can't be told which is meant

    @property
    def best_run(self) -> int | None:
        return next(iter(self.values), None)


def rank(entries: Sequence[Entry], preferred: str | None = None) -> Ranked:
    """Ranks runs as the latest that has reported its metric does, or by `preferred` if a run is ranked by that.

    A run that is ranked by another metric counts with its latest value of this one.
    """
    ranking = ranking_of(entries, preferred)
    own = {entry.run: entry.score for entry in entries if entry.score and entry.score.ranking == ranking}
    completed = {entry.run for entry in entries if entry.run in own and entry.state is State.COMPLETED}
    ambiguous = [run for run, score in own.items() if score.candidates and not score.metric]
    reporting = sorted((score.is_held_out, run) for run, score in own.items() if score.metric)
    unclear, clear = len(completed.intersection(ambiguous)), len(completed.difference(ambiguous))
    if ranking is None or not reporting or unclear >= max(1, clear):
        return Ranked(ranking, None, {}, own[max(ambiguous)].candidates if ambiguous else ())
    model = own[reporting[-1][1]]
    keys = {}
    for entry in entries:
        value, diverged = _value(entry, ranking, model)
        if value is not None:
            tier = _Tier.UNFINISHED if ranking.by_last and entry.state is not State.COMPLETED else _Tier.SOUND
            tier = _Tier.UNSOUND if diverged or entry.state is State.FAILED else tier
            keys[entry.run] = tier, -value if ranking.maximize else value, entry.run, value
    return Ranked(ranking, model.metric, {run: keys[run][-1] for run in sorted(keys, key=keys.__getitem__)})


def ranking_of(entries: Sequence[Entry], preferred: str | None = None) -> Ranking | None:
    scores = [entry.score for entry in sorted(entries, key=lambda each: -each.run) if entry.score]
    known = [score for score in scores if score.metric or score.candidates]
    named = [score for score in known if preferred and preferred in (score.name, score.metric)]
    return next((score.ranking for score in [*named, *known, *scores]), None)


def _value(entry: Entry, ranking: Ranking, model: Score) -> tuple[float | None, bool]:
    """The run's value under the ranking, and whether it has diverged."""
    score = entry.score
    if score and score.ranking == ranking:
        # Until its first validation, all that a run has by that name may be its training's curve.
        is_other_curve = model.is_held_out and not score.is_held_out and score.metric != model.metric
        return None if is_other_curve else score.best, score.diverged
    if score and (score.metric, score.maximize, score.by_last) == (model.metric, model.maximize, model.by_last):
        return score.best, score.diverged
    return entry.latest.get(model.metric or ""), bool(score and score.diverged)
