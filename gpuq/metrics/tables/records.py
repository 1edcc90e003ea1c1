"""A comparison as records for a spreadsheet, with every parameter and metric."""

from collections.abc import Iterator

from gpuq.metrics.results.rows import metrics_of
from gpuq.metrics.tables.result_table import names_in
from gpuq.views import Comparison, Run, RunGroup, Spread


def records_of(found: Comparison, at: str | None) -> Iterator[list[object]]:
    """The titles, and then a record for each run or group."""
    return _run_records(found.runs, at) if found.groups is None else _group_records(found.groups)


def _run_records(runs: list[Run], at: str | None) -> Iterator[list[object]]:
    params, metrics = names_in([run.params for run in runs]), names_in([run.metrics for run in runs])
    first, last = ["id", "name", "state", "reason_code", "objective"], ["diverged", "code"]
    titles = [*first, *_distinct(params, first, "param"), *_distinct(metrics, [*first, *params], "metric")]
    yield [*titles, *_distinct(last, titles, "run")]
    for run in runs:
        values = [*map(run.params.get, params), *map(metrics_of(run, at).get, metrics)]
        yield [*(getattr(run, name) for name in first), *values, *(getattr(run, name) for name in last)]


def _group_records(groups: list[RunGroup]) -> Iterator[list[object]]:
    params, metrics = names_in([group.params for group in groups]), names_in([group.metrics for group in groups])
    names = ["objective", *_distinct(metrics, ["objective"], "metric")]
    spreads = [f"{name}_{part}" for name in names for part in ("mean", "std")]
    titles = ["run_ids", *_distinct(params, ["run_ids", *spreads], "param"), *spreads]
    yield [*titles, *_distinct(["n", "code", "left_out"], titles, "group")]
    for group in groups:
        found = [each or Spread(None, None) for each in (group.objective, *map(group.metrics.get, metrics))]
        numbers = [number for each in found for number in (each.mean, each.std)]
        counted, left_out = (" ".join(map(str, ids)) for ids in (group.run_ids, group.left_out))
        yield [counted, *map(group.params.get, params), *numbers, group.n, group.code, left_out]


def _distinct(names: list[str], taken: list[str], prefix: str) -> list[str]:
    """Column titles that are not those of earlier columns."""
    return [f"{prefix}.{name}" if name in taken else name for name in names]
