"""Outcomes, GPU-hours, the best run, and failures grouped by cause."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from gpuq.base.text import id_ranges
from gpuq.metrics.results.ranking import Entry, Ranked, rank, ranking_of
from gpuq.model import Outcome, RunOptions
from gpuq.reasons import wording
from gpuq.store import Store
from gpuq.store.runs import Result
from gpuq.store.scope import Scope
from gpuq.views import Cause, FailureGroup, ReasonCode, Report, State, SweepSummary
from gpuq_api.http.caller import Caller

_TITLES = {
    Cause.OUT_OF_MEMORY: "out of memory",
    Cause.INVALID_DEVICE: "invalid device ordinal",
    Cause.DEVICE_ERROR: "CUDA device error",
    Cause.TIME_LIMIT: "time limit",
    Cause.OUT_OF_HOST_MEMORY: "out of host memory",
    Cause.LOG_LIMIT: "too much output",
    Cause.FILES_NOT_RETURNED: "its files could not be moved back",
}


@dataclass
class _Group:
    cause: Cause
    title: str
    evidence: str | None
    run_ids: list[int] = field(default_factory=list)
    dependants: list[int] = field(default_factory=list)

    def shown(self) -> FailureGroup:
        rerun = f"gpuq rerun {' '.join(id_ranges([*self.run_ids, *self.dependants]))}"
        return FailureGroup(self.cause, self.title, self.run_ids, self.evidence, rerun)


def ranked(store: Store, results: list[Result]) -> Ranked:
    """Reads the latest values of only those runs that need them."""
    entries = {each.run: Entry(each.run, each.state, each.score, {}) for each in results if each.has_metrics}
    if ranking := ranking_of(list(entries.values())):
        others = [run for run, entry in entries.items() if not entry.score or entry.score.ranking != ranking]
        for run in store.runs.texts(others, with_metrics=True):
            entries[run.id] = entries[run.id]._replace(latest=run.metrics.latest if run.metrics else {})
    return rank(list(entries.values()))


class _Results:
    """Yields the notable results, and adds up the GPU-seconds of all runs as it goes."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._parts = store.runs.results(store.runs.ids(scope))
        self.gpu_seconds = 0.0

    def __iter__(self) -> Iterator[Result]:
        for part in self._parts:
            self.gpu_seconds += part.gpu_seconds
            yield from part.notable


def report(store: Store, scope: Scope, owner: str | None) -> Report:
    """With an `owner`, the commands that rerun failures name nobody else's runs."""
    return report_and_ranking(store, scope, owner)[0]


def report_and_ranking(store: Store, scope: Scope, owner: str | None) -> tuple[Report, Ranked]:
    failed_seconds = saved_seconds = 0.0
    results, stopped = _Results(store, scope), {}
    notable = list(results)
    groups: dict[tuple[Cause, str], _Group] = {}
    for result in notable:
        if result.reason and result.reason.code is ReasonCode.STOPPED_EARLY and result.score:
            stopped[result.run] = result.gpu_seconds, result.score.reports
        if result.failure and (outcome := result.failure.outcome) and outcome.cause:
            failed_seconds += result.gpu_seconds
            title = _title(outcome, result.failure.host)
            # Messages that differ only in their numbers or quoted names are one kind of failure.
            kind = re.sub(r"\d+|'[^']*'", "", title) if outcome.cause is Cause.EXCEPTION else title
            group = groups.setdefault((outcome.cause, kind), _Group(outcome.cause, title, outcome.evidence))
            group.run_ids.append(result.run)
    for run in store.runs.texts(stopped):
        spent, reports = stopped[run.id]
        saved_seconds += spent * max(0, (run.options.early_stop or 0) / max(1, reports) - 1)
    _add_dependants(store, list(groups.values()), owner)
    failures = sorted((group.shown() for group in groups.values()), key=lambda group: -len(group.run_ids))
    counts, order = store.runs.counts(scope), ranked(store, notable)
    whole = Report(
        counts,
        _hours(results.gpu_seconds),
        _hours(failed_seconds),
        failures,
        store.runs.count_stopped_early(scope),
        _hours(saved_seconds),
        order.best_run,
        order.metric,
        order.values.get(order.best_run or 0),
    )
    return whole, order


def sweep_summary(store: Store, caller: Caller, sweep: int) -> SweepSummary:
    scope = store.runs.sweep_scope(sweep)
    counts, results = store.runs.counts(scope), _Results(store, scope)
    notable = list(results)
    order = ranked(store, notable)
    options = next((run.options for run in store.runs.texts(store.runs.first_ids(scope, 1))), RunOptions())
    stopped_early = store.runs.count_stopped_early(scope)
    hours = _hours(results.gpu_seconds)
    summary = SweepSummary(sweep, options.name, counts, stopped_early, hours, None, None, None, owner=options.owner)
    if not caller.may_see(options.owner):
        return summary
    best = next((each for each in notable if each.run == order.best_run), None)
    return replace(
        summary,
        best_run=order.best_run,
        metric=order.metric or (order.ranking.name if order.ranking else options.ranking_metric),
        objective=order.values.get(order.best_run or 0),
        best_run_flaw=_flaw_of(best) if best else None,
    )


def _flaw_of(result: Result) -> str | None:
    if result.state is State.FAILED:
        return "failed"
    return "diverged" if result.score and result.score.diverged else None


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 6)


def _add_dependants(store: Store, groups: list[_Group], owner: str | None) -> None:
    """The runs that were cancelled because of these failures, selected or not. Each comes after its parent."""
    group_of = {run_id: group for group in groups for run_id in group.run_ids}
    if not group_of:
        return
    for result in _Results(store, Scope(owner=owner).between(min(group_of)).only(State.CANCELLED)):
        if result.reason and result.reason.code is ReasonCode.DEPENDENCY_FAILED and result.reason.parent in group_of:
            group = group_of[result.run] = group_of[result.reason.parent]
            group.dependants.append(result.run)


def _title(outcome: Outcome, host: str) -> str:
    if outcome.cause in _TITLES:
        return _TITLES[outcome.cause]
    if outcome.cause is Cause.SIGNAL:
        return f"signal {wording.signal_name(wording.signal_of(outcome))}"
    return str(outcome.evidence) if outcome.cause is Cause.EXCEPTION else wording.outcome(outcome, host)
