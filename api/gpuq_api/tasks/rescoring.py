"""Working out runs' objectives anew from the curves that are kept, after `gpuq set` has changed their ranking."""

import time

from gpuq.attempt.metrics.rungs import RungJudge
from gpuq.base.settings import Home
from gpuq.metrics import paths
from gpuq.metrics.curves.run_metrics import RunMetrics
from gpuq.metrics.curves.scoring import summary_of, summary_without_curves
from gpuq.model import MetricSummary, StoredRun
from gpuq.store import Store
from gpuq_api.queries.curves import latest_state


def rescore_pending_runs(store: Store, home: Home, for_s: float) -> None:
    """Rescores the runs that the store lists for it, for `for_s` at most. A later call does what is left."""
    deadline = time.monotonic() + for_s
    while time.monotonic() < deadline and (waiting := store.metrics.to_rescore()):
        summaries = {}
        for run in filter(_is_outdated, store.runs.read(waiting)):
            metrics = _curves(store, home, run)
            summary = summaries[run.id] = _summary(run, metrics)
            if run.state.has_ended and not run.score and metrics.traces and summary.score and summary.score.metric:
                # So that early stopping can compare the runs that are still to come with it.
                RungJudge(store).judge(run, metrics.named()[summary.score.metric].points, None)
        store.metrics.put_rescored(waiting, summaries)


def _curves(store: Store, home: Home, run: StoredRun) -> RunMetrics:
    (packed,) = store.metrics.packed_states([run.id])
    return latest_state(paths.checkpoint(home, store.id, run.id), packed).metrics


def _summary(run: StoredRun, metrics: RunMetrics) -> MetricSummary:
    assert run.metrics
    ranking = run.submission.options.ranking
    if not metrics.traces:
        return run.metrics if run.score else summary_without_curves(run.metrics, ranking)
    return summary_of(metrics, ranking, is_behind=run.metrics.is_behind)


def _is_outdated(run: StoredRun) -> bool:
    return bool(run.metrics and run.submission.options.ranking and not (run.score and run.metrics.at_best))
