"""What `gpuq cluster` decides, and what the end of an allocation means for placement and verdicts."""

from dataclasses import replace

import pytest

from gpuq.errors import InvalidRequest
from gpuq.model import (
    Allocation,
    Board,
    Bucket,
    Host,
    Lane,
    Lease,
    Loss,
    Outcome,
    Restart,
    RunOptions,
    Shape,
    Waiting,
)
from gpuq.scheduling.placement import place
from gpuq.scheduling.verdict import judge
from gpuq.scheduling.waits import explain
from gpuq.slurm.cluster import job_states, options
from gpuq.slurm.cluster.demand import JobSize, jobs_wanted
from gpuq.slurm.cluster.ledger import Dismissal, Job, Ledger
from gpuq.slurm.cluster.options import RequestedResources
from gpuq.slurm.cluster.programs import SqueueRow
from gpuq.store.scripts import BUCKET_HEAD
from gpuq.views import Cause, ReasonCode, State
from tests.support.model import running_run, stored_gpu

NOW = 1000
ENDING = job_states.JobEnd(had_a_run=False, are_jobs_wanted=True, log_tail="no such GPU", log="job-7.log")
JOB = Job("abc", 7, state="RUNNING")


def in_job(number, left_s, **facts):
    gpu = stored_gpu(number, **facts)
    return replace(gpu, worker=replace(gpu.worker, allocation=Allocation(7, ends_at=NOW + left_s)))


def board_of(shape, count, gpus=()):
    head = tuple(Waiting(run, 0) for run in range(1, min(count, BUCKET_HEAD) + 1))
    lanes = (Lane(shape.lane, (Bucket(shape, count, head),)),)
    return Board(NOW, tuple(gpus), lanes=lanes, hosts={"a": Host("a", 8)}, staged=count)


@pytest.mark.parametrize(
    ("shape", "gpu", "starts"),
    [
        (Shape(span_s=100), in_job(0, 100), True),
        (Shape(span_s=101), in_job(0, 100), False),
        (Shape(span_s=101, gpus=0), in_job(0, 100), False),
        (Shape(grace_s=30), in_job(0, 100), True),
        (Shape(grace_s=30), in_job(0, 30), False),
        (Shape(), in_job(0, 100, is_draining=True), False),
    ],
)
def test_a_run_starts_only_if_its_allocation_has_the_time(shape, gpu, starts):
    plan = place(board_of(shape, 1, [gpu]))
    expected = ReasonCode.STARTING if starts else ReasonCode.WAITING_FOR_ALLOCATION
    assert explain(plan, shape, Waiting(1, 0)).code is expected


@pytest.mark.parametrize(
    ("asked", "state"),
    [({}, State.STAGED), ({"restart": Restart.NEVER}, State.FAILED), ({"attach": "socket"}, State.FAILED)],
)
def test_a_run_that_was_cut_off_is_staged_again_for_nothing_unless_it_may_not_restart(asked, state):
    outcome = Outcome(Cause.LOST, loss=Loss.SHUTDOWN, cut_off_by_job=7)
    verdict = judge(running_run(options=RunOptions(["true"], **asked)), Lease(9, 1, "a", "a/0", Shape()), outcome, [])
    assert (verdict.state, verdict.spends_retry) == (state, False)


@pytest.mark.parametrize(
    ("shape", "count", "jobs"),
    [
        (Shape(), 1, 1),
        (Shape(), 21, 6),
        (Shape(), 100_000, 10),
        (Shape(per_gpu=2), 17, 3),
        (Shape(gpus=3), 5, 5),
        (Shape(gpus=5), 5, 0),
        (Shape(gpus=0), 5, 1),
        (Shape(group="1", max_parallel=5), 500, 2),
        (Shape(span_s=3600), 5, 0),
        (Shape(host="desk"), 5, 0),
        (Shape(gpu_type="a100"), 5, 2),
    ],
)
def test_no_more_jobs_are_wanted_than_the_backlog_fills(shape, count, jobs):
    assert jobs_wanted(board_of(shape, count), JobSize.guessed(RequestedResources(gpus=4, time_s=3600)), 10) == jobs


def test_free_gpus_count_and_a_job_that_was_seen_tells_what_the_next_brings():
    gpus = [in_job(number, 100) for number in range(2)]
    size = JobSize.seen(gpus, board_of(Shape(), 1, gpus))
    assert jobs_wanted(board_of(Shape(), 7, gpus), size, 10) == 3
    assert jobs_wanted(board_of(Shape(gpu_type="a100"), 7), size, 10) == 0


def test_options_are_read_leniently_and_refused_only_if_they_would_not_be_one_job():
    words = ["-N2", "--gres", "gpu:a100:4", "--site-flag", "x", "-t", "1:00:00", "-M", "north"]
    assert options.read(words, {}) == RequestedResources(2, 8, 3600, "north")
    for words, env, cause in [
        (["--arr=1-4"], {}, "--max-jobs"),
        (["-Z", "--array=1-4"], {}, "--max-jobs"),
        ([], {"SBATCH_WAIT": "1"}, "SBATCH_WAIT"),
        (["--gpus=1", "train.sbatch"], {}, "'train.sbatch' is not an option"),
    ]:
        with pytest.raises(InvalidRequest, match=cause):
            options.read(words, env)


@pytest.mark.parametrize(
    "odd",
    [
        ["-Z"],
        ["-Z", "value"],
        ["--re"],
        ["--contiguous=yes"],
        ["--ntasks=many"],
        ["--gpus-per-task=2", "--ntasks=64"],
        ["--gpus-per-socket=", "--sockets-per-node=1-2"],
    ],
)
def test_an_option_that_gpuq_cannot_read_costs_none_of_the_others(odd):
    words = ["-N", "2", *odd, "--gres=gpu:16", "-t", "10", "-Mnorth"]
    assert options.read(words, {}) == RequestedResources(2, 32, 600, "north")


@pytest.mark.parametrize(
    ("job", "state", "reason"),
    [
        *((JOB, state, "None") for state in ("REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT")),
        (replace(JOB, running_since=NOW), "PENDING", "BeginTime"),
        (JOB, "PENDING", "launch failed requeued held"),
    ],
)
def test_a_job_that_is_requeued_before_it_connects_is_cancelled_and_counts(job, state, reason):
    for _ in range(2):  # as when scancel fails at first
        job = job_states.update_from_listing(job, [SqueueRow(7, state, reason, "")], NOW)
        assert (job.dismissal, job.is_over, job.is_expected) == (Dismissal.CANCEL, False, False)
    assert job_states.record_job_end(Ledger(is_active=True), job, ENDING).failures == 1


def test_among_several_clusters_a_job_is_found_on_the_one_that_has_it():
    listing = [
        SqueueRow(7, "COMPLETED", "None", "other.sh", "east"),
        SqueueRow(7, "REVOKED", "None", "gpuq-abc.sh", "north"),
        SqueueRow(7, "RUNNING", "None", "gpuq-abc.sh", "south"),
    ]
    job = job_states.update_from_listing(Job("abc", clusters="all"), listing, NOW)
    assert (job.id, job.clusters, job.state) == (7, "south", "RUNNING")


@pytest.mark.parametrize(("state", "is_over"), [("COMPLETING", False), ("A_NEW_STATE", False), ("TIMEOUT", True)])
def test_a_job_is_over_only_in_a_state_that_says_so(state, is_over):
    assert job_states.update_from_listing(JOB, [SqueueRow(7, state, "None", "")], NOW).is_over == is_over


def test_a_job_that_runs_and_never_connects_is_cancelled_and_counts():
    listing = [SqueueRow(7, "RUNNING", "None", "")]
    job = job_states.update_from_listing(JOB, listing, NOW)
    assert job.dismissal is None
    late = job_states.update_from_listing(job, listing, NOW + job_states.CONNECT_S + 1)
    assert late.dismissal is Dismissal.CANCEL
    assert "never connected" in job_states.record_job_end(Ledger(is_active=True), late, ENDING).error


@pytest.mark.parametrize(
    ("job", "ending", "failures"),
    [
        (replace(JOB, has_connected=True, state="TIMEOUT"), replace(ENDING, had_a_run=True), 0),
        (replace(JOB, has_connected=True, state="FAILED"), replace(ENDING, had_a_run=True), 3),
        (replace(JOB, has_connected=True, state="COMPLETED"), ENDING, 3),
        (replace(JOB, has_connected=True, state="COMPLETED"), replace(ENDING, are_jobs_wanted=False), 2),
        (replace(JOB, state="CANCELLED", dismissal=Dismissal.GIVE_BACK), ENDING, 2),
        (Job("abc", refusal="sbatch: error: QOSMaxSubmitJobPerUserLimit"), ENDING, 2),
        (Job("abc", refusal="sbatch: error: Invalid account"), ENDING, 3),
    ],
)
def test_the_third_failure_in_a_row_stops_it(job, ending, failures):
    ledger = job_states.record_job_end(Ledger(is_active=True, jobs=(job,), failures=2), job, ending)
    assert (ledger.is_active, ledger.jobs) == (failures < 3, ())
    assert not ledger.is_active or ledger.failures == failures
