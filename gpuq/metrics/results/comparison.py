"""Runs side by side: by their ranking, or by any metric or parameter."""

import itertools
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.metrics import names
from gpuq.metrics.results.conditions import number_in
from gpuq.metrics.results.means import groups_of
from gpuq.metrics.results.ranking import Entry, Ranked, rank
from gpuq.metrics.results.rows import metrics_of
from gpuq.views import Comparison, Run, RunGroup, State

_USUAL_LOSSES = ("val_loss", "eval_loss", "val/loss", "test_loss", "loss", "train_loss")
_HIGHER_IS_BETTER = re.compile(
    r"acc|accuracy|f1|auc|auroc|ap|bleu|rouge|precision|recall|map|m?iou|dice|psnr|ssim|r2|rew|reward|return|score|top\d"
)
_LOWER_IS_BETTER = re.compile(r"\w*loss(?:es)?|err|error|cost|penalty|regret|gap|distance")

SortKey = tuple[int, float, str]


@dataclass(frozen=True)
class Layout:
    """How a comparison is ordered and summed up."""

    sort: str | None = None
    over: str | None = None
    reverse: bool = False
    at: str | None = None
    top: int | None = None


def compare(runs: list[Run], entries: Sequence[Entry], templates: Mapping[int, Hashable], layout: Layout) -> Comparison:
    """Orders runs by the ranking metric, or by the metric or parameter `sort`.

    `templates` has each run's command before its parameters were filled in.
    """
    metrics = {name for run in runs for name in run.metrics}
    params = {name for run in runs for name in run.params}
    ranking_names = {name for run in runs if (name := run.minimize or run.maximize)}
    sort, over = layout.sort, layout.over
    if runs and sort is not None and sort not in metrics | params | ranking_names:
        raise InvalidRequest(f"no run has a metric or parameter {sort[:100]!r}: they have {_names(metrics | params)}")
    if runs and over is not None and over not in params:
        raise InvalidRequest(f"no run has a parameter {over[:100]!r}: they have {_names(params)}")
    ranked = rank(entries, sort)
    if ranked.ranking and sort == ranked.ranking.name:
        sort = None
    name = sort or ranked.metric
    if name is None and not ranked.candidates:
        name = next((each for each in _USUAL_LOSSES if each in metrics), None)
    order = _Order(name, ranked, layout, is_param=name in params and name != ranked.metric)
    groups = None
    if over is not None:
        groups = groups_of(runs, templates, over, layout.at, ranked.values if ranked.metric else None)
        groups = sorted(groups, key=order.of_group)[: layout.top]
    runs = sorted(runs, key=order.of_run)[: layout.top if groups is None else None]
    return Comparison(
        runs,
        groups,
        name,
        order.highest_first,
        metric=ranked.metric,
        rank_by=ranked.ranking.rank_by if ranked.ranking else None,
        objectives=[ranked.values.get(run.id) for run in runs],
        best_run=ranked.best_run,
        candidates=list(ranked.candidates),
    )


def is_higher_better(name: str) -> bool:
    """Guesses from a metric's name whether higher is better. A dice loss is a loss."""
    words = [*names.words(name), *map("".join, itertools.pairwise(names.words(name)))]  # f1 is two
    return any(map(_HIGHER_IS_BETTER.fullmatch, words)) and not any(map(_LOWER_IS_BETTER.fullmatch, words))


class _Order:
    def __init__(self, name: str | None, ranked: Ranked, layout: Layout, *, is_param: bool) -> None:
        self._name, self._ranked, self._layout, self._is_param = name, ranked, layout, is_param
        self._is_ranking = name is not None and name == ranked.metric
        self._places = {run: place for place, run in enumerate(ranked.values)}
        by_name = name is not None and not is_param and is_higher_better(name)
        maximize = ranked.ranking.maximize if self._is_ranking and ranked.ranking else by_name
        self.highest_first = maximize != layout.reverse

    def of_run(self, run: Run) -> SortKey:
        if self._is_ranking:
            place = self._places.get(run.id)
            return _key(place, highest_first=self._layout.reverse)
        if self._is_param:
            return _key(run.params.get(self._name or ""), self.highest_first)
        kind, number, text = _key(metrics_of(run, self._layout.at).get(self._name or ""), self.highest_first)
        is_unsound = run.diverged or run.state is State.FAILED
        return kind or int(is_unsound), number, text

    def of_group(self, group: RunGroup) -> SortKey:
        if self._is_param:
            return _key(group.params.get(self._name or ""), self.highest_first)
        spread = group.objective if self._is_ranking else group.metrics.get(self._name or "")
        return _key(spread.mean if spread else None, self.highest_first)


def _key(value: float | str | None, highest_first: bool) -> SortKey:
    """A sort key: numbers, then text, then what is missing or not finite."""
    number = number_in(value) if isinstance(value, str) else value
    if number is not None and math.isfinite(number):
        return 0, -number if highest_first else number, ""
    return (1, 0, value) if isinstance(value, str) else (2, 0, "")


def _names(found: Iterable[str]) -> str:
    return some(sorted(found), 20) or "none"
