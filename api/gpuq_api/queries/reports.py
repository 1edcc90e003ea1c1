"""Outcomes, GPU-hours, the best run, and failures grouped by cause."""

import re
from dataclasses import dataclass, field

from gpuq.base.text import id_ranges
from gpuq.metrics.results.ranking import Entry, Ranked, rank, ranking_of
from gpuq.reasons import outcome_words
from gpuq.store import Store
from gpuq.store.runs import Result
from gpuq.store.scope import Scope
from gpuq.views import Cause, FailureGroup, ReasonCode, Report, State
from gpuq.wire.selection import Selection
from gpuq_api.context import Context
from gpuq_api.queries.selection import as_compared, own_scope_of


@dataclass
class _FailureGroup:
    cause: Cause
    title: str
    evidence: str | None
    run_ids: list[int] = field(default_factory=list)
    dependants: list[int] = field(default_factory=list)

    def shown(self) -> FailureGroup:
        rerun = f"gpuq rerun {' '.join(id_ranges([*self.run_ids, *self.dependants]))}"
        return FailureGroup(self.cause, self.title, self.run_ids, self.evidence, rerun)


def rank_results(store: Store, results: list[Result]) -> Ranked:
    """Ranks the runs. It reads the latest values of only those that have no score for the ranking."""
    entries = {each.run: Entry(each.run, each.state, each.score, {}) for each in results if each.has_metrics}
    if ranking := ranking_of(list(entries.values())):
        others = [run for run, entry in entries.items() if not entry.score or entry.score.ranking != ranking]
        for run in store.runs.texts(others, with_metrics=True):
            entries[run.id] = entries[run.id]._replace(latest=run.metrics.latest if run.metrics else {})
    return rank(list(entries.values()))


def read_results(store: Store, scope: Scope) -> tuple[list[Result], float]:
    """Returns the results of the runs that failed, have metrics or lost a parent, and the GPU-seconds of all."""
    parts = list(store.runs.results(store.runs.ids(scope)))
    return [result for part in parts for result in part.notable], sum(part.gpu_seconds for part in parts)


def report_and_ranking(service: Context, selection: Selection) -> tuple[Report, Ranked]:
    """Builds the report. Its best run is that of `compare`, so it may be a rerun of the sweep."""
    store, scope = service.store, own_scope_of(service, selection)
    compared = own_scope_of(service, as_compared(selection)) if len(selection.sweeps) == 1 else scope
    failed_seconds = saved_seconds = 0.0
    notable, gpu_seconds = read_results(store, scope)
    stopped = {}
    groups: dict[tuple[Cause, str], _FailureGroup] = {}
    for result in notable:
        if result.reason and result.reason.code is ReasonCode.STOPPED_EARLY and result.score:
            stopped[result.run] = result.gpu_seconds, result.score.reports
        if result.failure and (outcome := result.failure.outcome) and outcome.cause:
            failed_seconds += result.gpu_seconds
            title = outcome_words.title(outcome, result.failure.host)
            # Messages that differ only in their numbers or quoted names are one kind of failure.
            kind = re.sub(r"\d+|'[^']*'", "", title) if outcome.cause is Cause.EXCEPTION else title
            group = groups.setdefault((outcome.cause, kind), _FailureGroup(outcome.cause, title, outcome.evidence))
            group.run_ids.append(result.run)
    for run in store.runs.texts(stopped):
        spent, reports = stopped[run.id]
        saved_seconds += spent * max(0, (run.options.early_stop or 0) / max(1, reports) - 1)
    _add_dependants(store, list(groups.values()), service.caller.visible_owner)
    failures = sorted((group.shown() for group in groups.values()), key=lambda group: -len(group.run_ids))
    order = rank_results(store, notable if compared == scope else read_results(store, compared)[0])
    report = Report(
        store.runs.counts(scope),
        hours_of(gpu_seconds),
        hours_of(failed_seconds),
        failures,
        store.runs.count_stopped_early(scope),
        hours_of(saved_seconds),
        order.best_run,
        order.metric,
        order.values.get(order.best_run or 0),
    )
    return report, order


def hours_of(seconds: float) -> float:
    return round(seconds / 3600, 6)


def _add_dependants(store: Store, groups: list[_FailureGroup], owner: str | None) -> None:
    """Adds to each group the runs that its failures have cancelled, selected or not, each after its parent."""
    group_of = {run_id: group for group in groups for run_id in group.run_ids}
    if not group_of:
        return
    cancelled, _ = read_results(store, Scope(owner=owner).between(min(group_of)).only(State.CANCELLED))
    for result in cancelled:
        if result.reason and result.reason.code is ReasonCode.DEPENDENCY_FAILED and result.reason.parent in group_of:
            group = group_of[result.run] = group_of[result.reason.parent]
            group.dependants.append(result.run)
