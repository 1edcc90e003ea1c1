"""What follows from the end of an attempt."""

from dataclasses import replace

import pytest

from gpuq.model import (
    GpuHealth,
    Lease,
    Loss,
    Outcome,
    Pause,
    Restart,
    RunOptions,
    Shape,
    Stop,
    StoredAttempt,
    SweepResults,
)
from gpuq.scheduling.verdict import EARLY_S, MAX_LOST_RESTARTS, give_up, judge
from gpuq.views import Cause, ReasonCode, State
from tests.support.model import running_run, stored_gpu

GPUS = [stored_gpu(0), stored_gpu(1)]
LEASE = Lease(9, 1, "a", "a/0", Shape(), ("a/0",), attempt=1)
SUCCESS, FAILURE = Outcome(exit_code=0), Outcome(Cause.EXIT_CODE, 1)
DEVICE_ERROR = Outcome(Cause.DEVICE_ERROR, 1, evidence="uncorrectable ECC error", duration_s=1)
OUT_OF_MEMORY, LOST = Outcome(Cause.OUT_OF_MEMORY, 1), Outcome(Cause.LOST, loss=Loss.REBOOT)


def run_with(retried=0, attempts=(), **options):
    return running_run(options=RunOptions(["true"], **options), retried=retried, attempts=attempts)


def attempt_on(key, outcome):
    return StoredAttempt("a", key, 0, (key,), outcome=outcome)


@pytest.mark.parametrize(
    ("run", "outcome", "state", "spends_retry"),
    [
        (run_with(retries=2), SUCCESS, State.COMPLETED, False),
        (run_with(), FAILURE, State.FAILED, False),
        (run_with(retries=2, retried=1), FAILURE, State.STAGED, True),
        (run_with(retries=2, retried=2), FAILURE, State.FAILED, False),
        (run_with(), LOST, State.FAILED, False),
        (run_with(restart=Restart.ALSO_IF_LOST), LOST, State.STAGED, False),
        (
            run_with(0, (attempt_on("a/0", LOST),) * MAX_LOST_RESTARTS, restart=Restart.ALSO_IF_LOST),
            LOST,
            State.FAILED,
            False,
        ),
        (run_with(), OUT_OF_MEMORY, State.FAILED, False),
        (run_with(), DEVICE_ERROR, State.STAGED, False),
        (run_with(restart=Restart.NEVER), DEVICE_ERROR, State.FAILED, False),
        (run_with(), replace(DEVICE_ERROR, duration_s=EARLY_S + 1), State.FAILED, False),
    ],
)
def test_a_runs_next_state(run, outcome, state, spends_retry):
    verdict = judge(run, LEASE, outcome, GPUS)
    assert (verdict.state, verdict.spends_retry) == (state, spends_retry)


@pytest.mark.parametrize("outcome", [SUCCESS, FAILURE, DEVICE_ERROR])
@pytest.mark.parametrize(("stop", "state"), [(Stop.CANCEL, State.CANCELLED), (Stop.REQUEUE, State.STAGED)])
def test_a_stop_that_was_asked_for_outranks_the_outcome_and_blames_nobody(outcome, stop, state):
    verdict = judge(replace(run_with(retries=1), sweep=1), replace(LEASE, stop=stop), outcome, GPUS)
    assert (verdict.state, verdict.spends_retry, verdict.health, verdict.counts_for_sweep) == (state, False, {}, False)


def test_running_out_of_memory_beside_another_run_earns_one_attempt_alone():
    shared = replace(LEASE, shape=Shape(per_gpu=2), shared=True)
    verdict = judge(run_with(), shared, OUT_OF_MEMORY, GPUS)
    assert (verdict.state, verdict.spends_retry, verdict.shape.alone) == (State.STAGED, False, True)
    assert judge(run_with(), replace(shared, shape=verdict.shape), OUT_OF_MEMORY, GPUS).state is State.FAILED


def test_an_early_device_error_strikes_its_gpu_and_sends_the_run_elsewhere():
    verdict = judge(run_with(), LEASE, DEVICE_ERROR, GPUS)
    assert (verdict.shape.avoid, verdict.health) == (("a/0",), {"a/0": GpuHealth((1,))})


def test_with_nowhere_else_to_go_it_fails():
    assert judge(run_with(), LEASE, DEVICE_ERROR, [GPUS[0], stored_gpu(1, online=False)]).state is State.FAILED


def test_the_third_run_in_a_row_pauses_the_gpu_and_a_success_starts_the_count_anew():
    struck = [stored_gpu(0, health=GpuHealth((7, 8)))]
    assert judge(run_with(), LEASE, DEVICE_ERROR, struck).health["a/0"].pause == Pause(3, DEVICE_ERROR.evidence)
    assert judge(run_with(), LEASE, SUCCESS, struck).health == {"a/0": GpuHealth()}


def test_the_same_error_on_a_second_gpu_blames_the_run_and_clears_the_first():
    gpus = [GPUS[0], stored_gpu(1, health=GpuHealth((1, 7, 8), Pause(3)))]
    verdict = judge(run_with(attempts=(attempt_on("a/1", DEVICE_ERROR),)), LEASE, DEVICE_ERROR, gpus)
    assert (verdict.state, verdict.outcome.failed_elsewhere_too) == (State.FAILED, True)
    assert verdict.health == {"a/1": GpuHealth((7, 8))}


@pytest.mark.parametrize(
    ("max_failures", "so_far", "code"),
    [
        (None, SweepResults(3, 3), None),
        (None, SweepResults(4, 4), ReasonCode.FIRST_RUNS_FAILED),
        (None, SweepResults(5, 4), None),
        (0, SweepResults(4, 4), None),
        (2, SweepResults(9, 1), ReasonCode.MAX_FAILURES),
        (2, SweepResults(9, 2), None),
    ],
)
def test_when_a_failure_holds_the_rest_of_its_sweep(max_failures, so_far, code):
    hold = judge(
        running_run(max_failures=max_failures, sweep=1, sweep_results=so_far), LEASE, FAILURE, GPUS
    ).holds_sweep
    assert (hold and hold.code) == code


def test_a_lost_attempt_does_not_count_against_its_sweep():
    assert not judge(running_run(sweep=1), LEASE, LOST, GPUS).counts_for_sweep


@pytest.mark.parametrize(
    ("earlier", "seconds", "state"), [(18, 1, "staged"), (19, 1, "held"), (19, 3600, "staged"), (20, 1, "staged")]
)
def test_a_run_that_is_requeued_again_and_again_at_once_is_held(earlier, seconds, state):
    outcome = replace(FAILURE, duration_s=seconds)
    run = run_with(attempts=(replace(attempt_on("a/0", outcome), stop=Stop.REQUEUE),) * earlier)
    assert judge(run, replace(LEASE, stop=Stop.REQUEUE), outcome, GPUS).state == state


def test_giving_up_fails_a_run_unless_it_was_being_stopped():
    stops = (None, Stop.CANCEL, Stop.REQUEUE)
    states = [give_up(replace(LEASE, stop=stop)).state for stop in stops]
    assert states == [State.FAILED, State.CANCELLED, State.STAGED]
