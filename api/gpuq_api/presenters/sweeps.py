"""Sweeps as users see them: in `gpuq sweeps`, and beside the runs of `gpuq ls`."""

from dataclasses import replace

from gpuq.errors import NotFound
from gpuq.model import RunOptions, StoredRun
from gpuq.store import Store
from gpuq.store.runs import Result
from gpuq.store.scope import Scope
from gpuq.views import State, SweepCounts, SweepSummary
from gpuq_api.presenters.runs import RunPresenter
from gpuq_api.queries import packing
from gpuq_api.queries.reports import hours_of, rank_results, read_results


def sweep_summary(store: Store, presenter: RunPresenter, sweep: int) -> SweepSummary:
    scope = store.runs.sweep_scope(sweep)
    counts = store.runs.counts(scope)
    results, gpu_seconds = read_results(store, scope)
    options = next((run.options for run in store.runs.texts(store.runs.first_ids(scope, 1))), RunOptions())
    found = packing.of_sweep(store, sweep, options)
    public = SweepSummary(
        id=sweep,
        name=options.name,
        owner=options.owner,
        counts=counts,
        stopped_early=store.runs.count_stopped_early(scope),
        gpu_hours=hours_of(gpu_seconds),
        expected_end_at=presenter.end_of_sweep(sweep, counts),
        best_run=None,
        metric=None,
        objective=None,
        per_gpu=found.per_gpu,
        packing_gain=found.packing_gain,
        packing=found.packing,
    )
    if not presenter.caller.may_see(options.owner):
        return public
    if (compared := store.staging.stages.scope_with_reruns(sweep)) != scope:
        results, _ = read_results(store, compared)
    order = rank_results(store, results)
    best = next((each for each in results if each.run == order.best_run), None)
    return replace(
        public,
        best_run=order.best_run,
        metric=order.metric or (order.ranking.name if order.ranking else options.ranking_metric),
        objective=order.values.get(order.best_run or 0),
        best_run_flaw=_flaw_of(best) if best else None,
    )


def sweep_counts(
    store: Store, presenter: RunPresenter, sweep: int, listed: list[StoredRun], scope: Scope
) -> SweepCounts:
    """Counts the runs of a sweep that are in `scope`. `listed` has those of them that the listing shows."""
    try:
        whole = store.runs.sweep_scope(sweep)
    except NotFound:  # it has just been removed
        whole = Scope((listed[-1].siblings,))
    selected = scope.within(whole)
    counts = store.runs.counts(selected)
    # Each time that a sweep is extended, other parameters may vary.
    visible = (run.submission for run in listed if presenter.caller.may_see(run.submission.member))
    return SweepCounts(
        id=sweep,
        counts=counts,
        varying=list(dict.fromkeys(name for submission in visible for name in submission.varying)),
        stopped_early=store.runs.count_stopped_early(selected),
        expected_end_at=presenter.end_of_sweep(sweep, counts if selected == whole else store.runs.counts(whole)),
    )


def _flaw_of(result: Result) -> str | None:
    if result.state is State.FAILED:
        return "failed"
    return "diverged" if result.score and result.score.diverged else None
