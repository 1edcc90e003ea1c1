"""What TPE is told of a sweep's earlier runs."""

import pytest

from gpuq.model import MetricSummary, Outcome, Row, RunOptions, Score, Shape, StoredAttempt, StoredRun, Submission
from gpuq.sweeps.tpe import Trial
from gpuq.views import Cause, State
from gpuq_workers.supervise.search_draws import as_trial


@pytest.mark.parametrize(
    ("state", "cause", "diverged", "told"),
    [
        (State.COMPLETED, None, False, Trial({"x": "1"}, 0.1)),
        (State.COMPLETED, None, True, Trial({"x": "1"}, None)),
        (State.FAILED, Cause.EXCEPTION, False, Trial({"x": "1"}, None)),
        (State.FAILED, Cause.LOST, False, None),
    ],
)
def test_only_a_sound_run_counts_with_its_value(state, cause, diverged, told):
    run = StoredRun(
        *(1, state, 0, Submission(RunOptions(minimize="loss"), ""), 0, Shape(), Row({"x": "1"}), (1, 1)),
        attempts=(StoredAttempt("host", "worker", 0, outcome=Outcome(cause)),),
        metrics=MetricSummary(score=Score("loss", best=0.1, diverged=diverged)),
    )
    assert as_trial(run, "loss") == told
