"""What the reader of a comparison should know of its ranking and its conditions."""

from gpuq.base.text import id_ranges, some
from gpuq.metrics.results.conditions import CODE, OBJECTIVE
from gpuq.metrics.tables.result_table import names_in
from gpuq.views import Comparison, Run

MAX_WARNINGS = 3


def metric_warnings_of(found: Comparison) -> list[str]:
    """Each warning about the runs' metrics once, with the runs that have it."""
    warned: dict[str, list[int]] = {}
    for run in found.runs:
        for warning in run.metric_warnings:
            warned.setdefault(warning, []).append(run.id)
    return [f"run {some(id_ranges(ids))}: {warning}" for warning, ids in list(warned.items())[:MAX_WARNINGS]]


def about_other_rankings(found: Comparison) -> str | None:
    """Names the runs that count with their latest value, since another metric ranks them."""
    if others := [run.id for run in found.runs if found.metric and _is_ranked_otherwise(run, found)]:
        return (
            f"run {some(id_ranges(others))}: the latest {found.metric}, and not the best. `gpuq set` ranks them by it"
        )
    return None


def about_unknown_names(names: list[str], runs: list[Run]) -> str | None:
    """Points out a name in a condition that none of the runs has."""
    known = sorted(names_in([*(run.params for run in runs), *(run.metrics for run in runs)]))
    if runs and (unknown := [name for name in names if name not in (*known, OBJECTIVE, CODE)]):
        return f"no run has a metric or parameter {unknown[0][:100]!r}: they have {some(known, 20) or 'none'}"
    return None


def _is_ranked_otherwise(run: Run, found: Comparison) -> bool:
    is_own = (run.objective_metric, run.rank_by) == (found.metric, found.rank_by)
    return found.rank_by == "best" and found.metric in run.metrics and not is_own
