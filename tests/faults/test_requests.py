"""A request has one outcome, and its sender learns it."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from gpuq import errors
from gpuq.client import transport
from tests.support.queue import GPUQ, eventually


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(transport, "TIMEOUT_S", 0.5)
    monkeypatch.setattr(transport, "ASK_AGAIN_S", 1, raising=False)


def count(queue):
    return sum(queue.json("status")["counts"].values())


def test_a_submit_to_a_service_that_stays_frozen_says_that_the_run_may_exist(queue, impatient):
    client, pid = queue.client, queue.json("status")["service_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(errors.Unavailable, match=r"may have taken effect.*`gpuq ls`") as raised:
            client.submit(["true"])
    finally:
        os.kill(pid, signal.SIGCONT)
    assert raised.value.code == "outcome_unknown"
    assert count(queue) <= 1


@pytest.mark.parametrize("frozen", ["service_pid", "redis_pid"])
def test_a_submit_that_outlasts_a_freeze_stages_one_run_and_says_so(queue, impatient, monkeypatch, frozen):
    monkeypatch.setattr(transport, "ASK_AGAIN_S", 60, raising=False)
    client, pid = queue.client, queue.json("status")[frozen]
    os.kill(pid, signal.SIGSTOP)
    thaw = threading.Timer(2, os.kill, (pid, signal.SIGCONT))
    thaw.start()
    try:
        assert client.submit(["true"]).id == 1
    finally:
        thaw.join()
    assert count(queue) == 1


def test_a_service_that_is_stopped_while_redis_is_frozen_says_what_it_does_not_know(queue):
    status, _ = queue.json("status"), queue.address
    service = psutil.Process(status["service_pid"])
    os.kill(status["redis_pid"], signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(queue.http, "POST", "/v1/runs", {"command": ["true"]})
            eventually(lambda: any(each.status == psutil.CONN_ESTABLISHED for each in service.net_connections("tcp")))
            service.terminate()
            code, problem = answer.result()
    finally:
        os.kill(status["redis_pid"], signal.SIGCONT)
    assert code == 503
    assert problem["code"] in ("outcome_unknown", "store_unavailable")


def test_an_interrupted_submit_says_that_the_run_may_exist(queue):
    pid = queue.json("status")["service_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        submit = queue.spawn(*GPUQ, "submit", "--", "true")
        process = psutil.Process(submit.pid)
        eventually(lambda: process.net_connections("unix") and process.status() == psutil.STATUS_SLEEPING)
        submit.send_signal(signal.SIGINT)
        assert submit.wait(60) != 0
    finally:
        os.kill(pid, signal.SIGCONT)
    assert "check with `gpuq ls`" in submit.output.read_text()


def test_a_requeue_that_is_sent_again_stops_its_run_once(queue):
    run = queue.up().post(queue.gated())
    queue.started(run)
    request = "POST", "/v1/actions/requeue", {"runs": [run]}, {"Idempotency-Key": "once"}
    assert queue.http(*request)[1]["run_ids"] == [run]
    eventually(lambda: len(queue.ledger()) == 2)
    assert queue.http(*request)[1]["run_ids"] == [run]
    queue.open_gate(run)
    assert queue.ended(run)["attempt"] == 2


def test_an_action_that_is_sent_again_means_the_runs_that_it_meant_at_first(queue):
    first = queue.post(["true"])
    request = "POST", "/v1/actions/remove", {"states": ["staged"]}, {"Idempotency-Key": "once"}
    assert queue.http(*request)[1]["run_ids"] == [first]
    later = queue.post(["true"])
    assert queue.http(*request)[1]["run_ids"] == [first]
    assert queue.run(later)["state"] == "staged"


def test_cancelling_a_sweep_that_is_being_staged_cancels_all_of_it(queue):
    body = {"command": ["true"], "params": {"seed": "range[20000]"}}
    queue.client.status()
    with ThreadPoolExecutor() as pool:
        pool.submit(queue.http, "POST", "/v1/sweeps", body)
        while (reply := queue.http("POST", "/v1/actions/cancel", {"sweep": 1}))[0] == 404:
            pass
    assert len(reply[1]["run_ids"]) == 20000
    assert queue.json("status")["counts"]["cancelled"] == 20000


def test_waiting_for_a_run_behind_a_held_ancestor_depends_on_no_other_run(queue):
    queue.started(queue.up().post(queue.gated()))
    held = queue.post(["true"], hold=True)
    grandchild = queue.post(["true"], after=[queue.post(["true"], after=[held])])
    assert queue.client.wait(grandchild, timeout=5).stuck
    with pytest.raises(TimeoutError):
        queue.client.wait(queue.post(["true"], after=[1]), timeout=0.3)


def test_the_reports_rerun_includes_the_dependants_that_a_failure_cancelled(queue):
    parent = queue.up().post(["false"], hold=True)
    queue.post(["true"], after=[queue.post(["true"], after=[parent])])
    queue.cli("release", parent), queue.ended(3)
    (group,) = queue.json("report", parent)["failures"]
    assert (group["run_ids"], group["rerun"]) == ([1], "gpuq rerun 1-3")


def test_a_rerun_of_a_sweep_with_several_priorities_is_one_sweep(queue):
    queue.submit("--max-parallel", 1, "-p", "x=1,2,3", "--", "true")
    queue.cli("set", 2, "--priority", 5), queue.cli("cancel", "--sweep", 1), queue.cli("rerun", "--sweep", 1)
    assert [(run["sweep"], run["priority"]) for run in queue.json("ls", "4-6")] == [(2, 0), (2, 5), (2, 0)]


def test_a_job_with_no_requeue_runs_once_even_after_a_device_error(queue):
    error = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered'; exit 1"
    queue.up(2).cli("sbatch", "--no-requeue", "--gpus=1", "--wrap", error)
    run = queue.ended(1)
    assert (run["reason_code"], run["attempt"]) == ("device_error", 1)


def test_each_state_and_each_error_has_a_code(queue):
    assert queue.run(queue.post(queue.gated()))["reason_code"] == "no_worker"
    queue.up().started(1)
    codes = {
        "waiting_for_gpus": queue.post(["true"]),
        "no_such_device": queue.post(["true"], gpus=9),
        "held": queue.post(["true"], hold=True),
        "dependency": queue.post(["true"], after=[1]),
        "exit_code": queue.ended(failed := queue.post(["false"], gpus=0))["id"],
        "dependency_failed": queue.post(["true"], after=[failed]),
        "completed": queue.ended(queue.post(["true"], gpus=0))["id"],
        "cancelled": queue.client.cancel(queue.post(["true"])).run_ids[0],
        None: 1,
    }
    assert [queue.run(run)["reason_code"] for run in codes.values()] == list(codes)
    refused = [
        queue.http("GET", "/v1/runs/99"),
        queue.http("GET", "/v1/nothing"),
        queue.http("POST", "/v1/runs", {"command": 1}),
        queue.http("POST", "/v1/runs/1/release"),
        queue.http("GET", "/v1/runs", headers={"Authorization": ""}),
    ]
    assert [body["code"] for _, body in refused] == [
        "not_found",
        "not_found",
        "invalid_request",
        "conflict",
        "unauthorized",
    ]
