"""The head of a sweep's page: what is true of the whole sweep, whatever the page is narrowed to."""

from dataclasses import dataclass

from gpuq.errors import NotFound
from gpuq.metrics.results.rows import flaw_of
from gpuq.views import Report, Run
from gpuq.views.codes import UNENDED_STATES
from gpuq.wire.selection import Selection
from gpuq_api.context import Context
from gpuq_api.presenters.sweep_table import note_on
from gpuq_api.queries import packing
from gpuq_api.queries.reports import report_and_ranking
from gpuq_api.queries.selection import own_scope_of
from gpuq_api.queries.stages import StageCounts, stages_after, stages_before


@dataclass(frozen=True)
class BestRun:
    run: Run
    flaw: str | None
    note: str | None


@dataclass(frozen=True)
class SweepHead:
    id: int
    name: str | None
    owner: str | None
    metric: str | None  # that ranks its runs. As it was typed, if no curve is known to be meant
    maximize: bool
    candidates: list[str]  # to choose from, if it can't be told which curve is meant
    report: Report
    best: BestRun | None
    expected_end_at: str | None
    packing: str | None  # what was measured, or the advice to try it
    stages_before: list[StageCounts]
    stages_after: list[StageCounts]


def sweep_head(service: Context, sweep: int) -> SweepHead:
    runs, scope = service.store.runs, own_scope_of(service, Selection(sweep=sweep))
    report, order = report_and_ranking(service, Selection(sweep=sweep))
    ends = list(runs.texts([*runs.first_ids(scope, 1), *runs.first_ids(scope, 1, newest_first=True)]))
    if not ends:
        raise NotFound(f"sweep {sweep} has no runs")
    ranking = order.ranking or ends[-1].options.ranking
    best = next(iter(service.runs([report.best_run] if report.best_run else [])), None)
    is_open = any(report.counts[state] for state in UNENDED_STATES)
    measured = packing.of_sweep(service.store, sweep, ends[0].options).packing
    return SweepHead(
        id=sweep,
        name=ends[0].options.name,
        owner=ends[0].options.owner,
        metric=order.metric or (ranking.name if ranking else None),
        maximize=bool(ranking and ranking.maximize),
        candidates=list(order.candidates),
        report=report,
        best=BestRun(best, flaw_of(best), note_on(best, report.metric, report.objective)) if best else None,
        expected_end_at=service.run_presenter().end_of_sweep(sweep, report.counts) if is_open else None,
        packing=measured or next((each.packing for each in packing.of_report(service.store, scope)), None),
        stages_before=stages_before(service.store, sweep),
        stages_after=stages_after(service.store, sweep),
    )
