"""A worker or service of the release that is still up when the store is migrated is shut out, and damages nothing."""

import os
import signal

from tests.compatibility.fields import released_part
from tests.support.queue import eventually, is_alive


def upgrade_the_service(queue, installation):
    """Redis and the worker stay up. The new service migrates the store as it starts."""
    service = queue.http("GET", "/v1/status")[1]["service_pid"]
    os.kill(service, signal.SIGTERM)
    eventually(lambda: not is_alive(service))
    installation.upgrade()
    queue.forget_address()
    assert queue.http("GET", "/v1/status")[1]["ok"]


def assert_stops_cleanly(worker):
    eventually(lambda: worker.poll() is not None, timeout=30)
    output = worker.output.read_text()
    assert worker.returncode in (0, 1), output
    assert "Traceback" not in output
    assert "upgrade gpuq" in output


def starts(queue):
    return [entry["run"] for entry in queue.ledger() if entry["event"] == "start"]


def test_an_idle_worker_stops_and_takes_no_more_runs(old_queue, installation):
    queue = old_queue
    queue.machine.add()
    worker = queue.worker(0)
    before = queue.ended(queue.post(queue.train()))

    upgrade_the_service(queue, installation)
    late = queue.post(queue.train())
    assert_stops_cleanly(worker)
    queue.until_gpu(0, "offline")
    assert released_part(queue.run(1), before) == before
    assert starts(queue) == [1]

    queue.cli("up")
    run = queue.ended(late)
    assert (run["state"], run["attempt"], starts(queue)) == ("completed", 1, [1, late])


def test_a_busy_worker_stops_and_leaves_its_command_to_the_next(old_queue, installation):
    queue = old_queue
    queue.machine.add()
    worker = queue.worker(0)
    running, waiting = queue.post(queue.gated("--say", "last words", "--exit", 7)), queue.post(queue.train())
    command = queue.started(running)["pid"]

    upgrade_the_service(queue, installation)
    assert_stops_cleanly(worker)
    assert is_alive(command)
    queue.cli("up")
    assert [queue.run(run)["state"] for run in (running, waiting)] == ["running", "staged"]

    queue.open_gate(running)
    run = queue.ended(running)
    assert (run["state"], run["exit_code"], run["attempt"], queue.log(running)) == ("failed", 7, 1, "last words\n")
    assert queue.ended(waiting)["state"] == "completed"
    assert (starts(queue), queue.most_at_once()) == ([running, waiting], {"0": 1})


def test_a_worker_that_wakes_to_a_migrated_store_and_an_ended_command_damages_nothing(old_queue, installation):
    queue = old_queue
    queue.machine.add()
    worker = queue.worker(0)
    running, waiting = queue.post(queue.gated("--exit", 7)), queue.post(queue.train())
    command = queue.started(running)["pid"]

    worker.send_signal(signal.SIGSTOP)
    upgrade_the_service(queue, installation)
    queue.open_gate(running)
    eventually(lambda: not is_alive(command))
    worker.send_signal(signal.SIGCONT)
    eventually(lambda: worker.poll() is not None, timeout=30)
    worker.output.unlink()  # the release logs a traceback when the store refuses an attempt's end
    assert starts(queue) == [running]

    queue.cli("up")
    run = queue.ended(running)
    assert (run["state"], run["exit_code"], run["attempt"]) == ("failed", 7, 1)
    assert queue.ended(waiting)["state"] == "completed"
    assert starts(queue) == [running, waiting]


def test_a_service_whose_store_a_new_worker_has_migrated_refuses_requests_and_says_why(old_queue, installation):
    queue = old_queue
    queue.machine.add()
    waiting = queue.post(queue.train())
    installation.upgrade()
    queue.worker(0)
    status, reply = queue.http("POST", "/v1/runs", {"command": ["true"]})
    assert (status, reply["code"]) == (503, "wrong_store")
    assert "upgrade gpuq" in reply["detail"]
    assert "run `gpuq down`, then `gpuq up`" in queue.cli("up", status=1).stderr

    queue.cli("down")
    queue.cli("up")
    queue.forget_address()
    assert (queue.ended(waiting)["state"], starts(queue), list(queue.runs())) == ("completed", [waiting], [waiting])
