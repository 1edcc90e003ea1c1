"""Means over runs that differ only in one parameter, such as the seed."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping

from gpuq.metrics.results.conditions import number_in
from gpuq.metrics.results.rows import metrics_of
from gpuq.views import Run, RunGroup, Spread, State


def groups_of(
    runs: list[Run],
    templates: Mapping[int, Hashable],
    over: str,
    at: str | None,
    objectives: Mapping[int, float] | None,
) -> list[RunGroup]:
    """Groups runs by setting and version of the code. `objectives` is None if no ranking metric is known."""
    settings: dict[Hashable, list[Run]] = {}
    for run in sorted(runs, key=lambda each: each.id):
        others = frozenset(item for item in run.params.items() if item[0] != over)
        settings.setdefault((templates[run.id], others), []).append(run)
    groups = []
    for members in settings.values():
        # A version of the code under which nothing has completed gets no row of its own.
        codes = [run.code for run in members if run.state is State.COMPLETED] or [members[-1].code]
        by_code: dict[str | None, list[Run]] = {code: [] for code in codes}
        for run in members:
            by_code[run.code if run.code in by_code else codes[-1]].append(run)
        groups += [_group(each, code, over, at, objectives) for code, each in by_code.items()]
    return groups


def _group(
    runs: list[Run], code: str | None, over: str, at: str | None, objectives: Mapping[int, float] | None
) -> RunGroup:
    latest = {_value_of(run.params.get(over, "")): run for run in runs if run.state is State.COMPLETED}
    counted = [run for run in latest.values() if not run.diverged and (objectives is None or run.id in objectives)]
    rows, ids = [metrics_of(run, at) for run in counted], {run.id for run in counted}
    names = Counter(name for row in rows for name in row)
    return RunGroup(
        params={name: value for name, value in runs[0].params.items() if name != over},
        run_ids=sorted(ids),
        metrics={name: spread_of([row[name] for row in rows if name in row]) for name in names},
        objective=spread_of([objectives[run] for run in sorted(ids)]) if objectives and ids else None,
        n=len(ids),
        code=code,
        left_out=[run.id for run in runs if run.id not in ids],
        fewer={name: count for name, count in names.items() if count < len(ids)},
    )


def _value_of(text: str) -> Hashable:
    """A seed's identity: 1 and 01 are one. Two long ones are not, though they may be the same float."""
    number = number_in(text)
    return number if number is not None and abs(number) < 2**53 else text


def spread_of(values: list[float | None]) -> Spread:
    finite = [value for value in values if value is not None]
    if len(finite) < len(values):
        return Spread(None, None)
    mean = sum(value / len(finite) for value in finite)
    std = math.hypot(*(value - mean for value in finite)) / math.sqrt(len(finite) - 1) if len(finite) > 1 else None
    return Spread(mean, std if std is None or math.isfinite(std) else None)
