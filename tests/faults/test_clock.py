"""The wall clock of gpuq and its Redis steps, and no duration does."""

import socket
import time

import pytest
import redis

from tests.support.clock import SteppingClock
from tests.support.queue import eventually, kill

HOUR = 3600


@pytest.fixture
def clock(queue):
    return SteppingClock(queue)


@pytest.mark.parametrize("step_s", [-HOUR, HOUR])
def test_elapsed_time_and_usage_are_true_across_a_step(queue, clock, step_s):
    began = time.monotonic()
    ending, staying = (queue.up().post(queue.gated(), time="30m") for _ in range(2))
    for run in (ending, staying):
        queue.started(run)
        queue.until(run, lambda found: found["elapsed_s"] > 1)
    before = queue.run(staying)["started_at"]
    clock.step(step_s)
    queue.open_gate(ending)

    assert 1 < queue.until(ending, "completed")["elapsed_s"] < time.monotonic() - began
    running = queue.until(staying, lambda found: found["started_at"] != before and 1 < found["elapsed_s"] < 600)
    assert running["state"] == "running"
    (person,) = queue.json("usage")
    assert 2 < person["gpu_hours"] * HOUR < 2 * (time.monotonic() - began) + 1


def test_the_service_keeps_the_time_of_a_run_that_has_no_worker(queue, clock):
    run = queue.up().post(queue.gated())
    queue.started(run)
    kill(queue.gpus()["0"]["worker_pid"])
    clock.step(-HOUR)
    queue.until(run, lambda found: 0 < found["elapsed_s"] < 600)


def test_a_step_back_does_not_prolong_the_protected_time(queue, clock):
    queue.env["GPUQ_PREEMPT_AFTER"] = "2s"
    victim = queue.up().post(queue.gated(), preemptible=True)
    queue.started(victim)
    clock.step(-HOUR)
    queue.until(queue.post(["true"], priority=1), "completed")
    assert queue.run(victim)["attempts"][0]["cause"] == "preempted"


def test_a_step_ahead_does_not_end_the_protected_time(queue, clock):
    protected = queue.up().post(queue.gated(), preemptible=True)
    queue.started(protected)
    queue.post(["true"], priority=1)
    clock.step(HOUR)
    queue.ended(queue.post(["true"], gpus=0))  # so the scheduler has planned since
    age_s = queue.until(protected, lambda found: (found["elapsed_s"] or HOUR) < 600)["elapsed_s"]
    found = queue.until(protected, lambda found: found["elapsed_s"] > age_s + 6)
    assert (found["attempt"], found["reason_code"]) == (1, None)


def test_a_step_back_does_not_delay_a_webhook(queue, clock):
    with socket.socket() as deaf, redis.Redis.from_url(queue.json("status")["redis_url"]) as connection:
        deaf.bind(("127.0.0.1", 0))
        run = queue.post(["true"], hold=True, notify=f"http://127.0.0.1:{deaf.getsockname()[1]}/")
        queue.cli("cancel", run)
        eventually(lambda: f"run {run} failed" in (queue.home / "service.log").read_text())
        clock.step(-HOUR)
        eventually(lambda: connection.zcount("gpuq:notice_targets", 0, connection.time()[0] + 600))
