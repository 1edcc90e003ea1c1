"""Which runs are held when one Slurm job after another ends under them."""

import pytest

from gpuq.model import Lease, Outcome, Shape, StoredAttempt
from gpuq.model.attempt import Reach
from gpuq.reasons import run_words
from gpuq.scheduling.starting_over import jobs_without_progress
from gpuq.scheduling.verdict import judge
from gpuq.views import Cause, State
from tests.support.model import running_run


def job(hours=4, **reached):
    return Outcome(Cause.LOST, cut_off_by_job=7, duration_s=3600 * hours, reached=Reach(**reached))


def held_after(outcomes):
    return [count for count in range(1, len(outcomes) + 1) if jobs_without_progress(outcomes[:count])]


@pytest.mark.parametrize(
    ("outcomes", "held"),
    [
        ([job(share=share) for share in (0.51, 0.5, 0.52, 0.5, 0.5, 0.49)], [3, 6]),
        ([job(epoch=12)] * 3, [3]),
        ([job(0.5, step=100), job(step=800), job(1, step=200), job(step=790), job(step=805)], [5]),
        ([job(step=800), Outcome(Cause.EXIT_CODE, duration_s=5), job(step=800), job(step=800)], [4]),
        ([job()] * 41, [20, 40]),
        ([job(step=step) for step in (500, 900, 700) * 7], [20]),
        ([job(8, step=1600)] + [job(step=800)] * 22, [21]),
    ],
    ids=[
        "share",
        "epoch",
        "short jobs between",
        "a failure between",
        "no progress shown",
        "GPUs that differ",
        "long ago",
    ],
)
def test_a_run_that_starts_over_is_held_and_each_release_grants_as_many_jobs(outcomes, held):
    assert held_after(outcomes) == held


@pytest.mark.parametrize(
    "outcomes",
    [
        [job(step=1000 * count) for count in range(1, 100)],
        [job(epoch=3, step=10_000 + count) for count in range(99)],
        [job(epoch=count // 2) for count in range(40, 99)],
        [job(epoch=10, share=10 / left) for left in range(100, 10, -10)],
        [job(hours, share=hours / 10) for hours in (5, 1, 2, 0.5, 3, 1, 1, 1, 4)],
    ],
    ids=[
        "by steps",
        "within one epoch",
        "an epoch in two jobs",
        "with a bar of what is left",
        "pre-empted at any time",
    ],
)
def test_a_run_that_resumes_or_never_had_a_whole_job_goes_on(outcomes):
    assert held_after(outcomes) == []


def test_the_reason_of_a_held_run_says_what_to_do():
    run = running_run(attempts=(StoredAttempt("a", "a/0", 0, outcome=job(epoch=5)),) * 2)
    verdict = judge(run, Lease(9, run.id, "a", "a/0", Shape()), job(epoch=5), [])
    assert (verdict.state, verdict.reason.code) == (State.HELD, "starts_over")
    assert "resume from a checkpoint" in run_words.stored(verdict.reason, run)
