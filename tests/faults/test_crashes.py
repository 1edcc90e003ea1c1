"""Each of gpuq's processes is ended in turn under a running command."""

import json
import os
import signal

import psutil
import pytest
import redis

from gpuq.attempt import record
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.daemons.control import service_pid_file
from gpuq.daemons.launch import Daemon, Launch
from gpuq.errors import GpuqError
from gpuq.linux.procs import boot_id
from gpuq.model import Claim
from gpuq.redis_server.server import find_binary
from gpuq.store import Store
from tests.support.queue import eventually, is_alive, kill


@pytest.fixture
def busy(queue, machine):
    """Run 1 runs until its gate opens and then exits with 7, and run 2 waits for the same GPU."""
    machine.add()
    queue.first_worker = queue.worker(0)
    queue.post(queue.gated("--exit", 7))
    queue.post(queue.train())
    queue.command_pid = queue.started(1)["pid"]
    queue.shim_pid = psutil.Process(queue.command_pid).ppid()
    return queue


def assert_nothing_lost(queue, exit_code=7):
    queue.open_gate(1)
    queue.cli("wait", 2)
    first = queue.json("show", 1)
    assert (first["state"], first["exit_code"], first["attempt"]) == ("failed", exit_code, 1)
    assert [(entry["run"], entry["event"]) for entry in queue.ledger()] == [
        (run, event) for run in (1, 2) for event in ("start", "end")
    ]
    return first


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_next_worker_adopts_the_run(busy, number):
    busy.first_worker.send_signal(number)
    assert busy.first_worker.wait(30) == (-number if number == signal.SIGKILL else 0)
    assert "no worker" in busy.until(1, lambda run: run["reason"])["reason"]
    worker = busy.worker(0)
    eventually(lambda: "run 1 was adopted" in worker.output.read_text())
    assert busy.run(2)["state"] == "staged"
    assert_nothing_lost(busy)


def test_a_run_that_ends_while_all_of_gpuq_is_down_keeps_its_exit_code(busy):
    assert "still running" in busy.cli("down").stderr
    busy.open_gate(1)
    eventually(lambda: not is_alive(busy.shim_pid))
    busy.cli("up")
    assert_nothing_lost(busy)


@pytest.mark.parametrize("with_worker", [False, True])
def test_the_card_is_kept_while_a_killed_shims_command_lives(busy, with_worker):
    if with_worker:
        kill(busy.first_worker.pid)
    kill(busy.shim_pid)
    worker = busy.worker(0) if with_worker else busy.first_worker
    eventually(lambda: "shim of run 1 was killed" in worker.output.read_text())
    assert [busy.run(run)["state"] for run in (1, 2)] == ["running", "staged"]
    assert "unknown" in assert_nothing_lost(busy, exit_code=None)["reason"]


def test_a_shutdown_is_told_from_a_failure_of_the_run(busy):
    os.kill(busy.shim_pid, signal.SIGTERM)
    os.kill(busy.command_pid, signal.SIGTERM)
    ended = busy.ended(1)
    assert (ended["state"], ended["signal"]) == ("failed", signal.SIGTERM)
    assert "shut down" in ended["reason"]


def test_a_run_can_be_cancelled_without_its_shim(busy):
    kill(busy.shim_pid)
    busy.cli("cancel", 1)
    assert busy.ended(1)["state"] == "cancelled"
    assert not is_alive(busy.command_pid)


def test_a_run_can_be_cancelled_without_its_worker(busy):
    kill(busy.first_worker.pid)
    busy.cli("cancel", 1)
    assert busy.ended(1)["state"] == "cancelled"
    assert not is_alive(busy.command_pid)


def test_a_worker_replaces_the_process_that_shims_are_forked_from(busy):
    kill(psutil.Process(busy.shim_pid).ppid())
    assert_nothing_lost(busy)


def test_runs_flow_while_the_service_is_dead(busy):
    kill(busy.json("status")["service_pid"])
    busy.open_gate(1)
    busy.started(2)
    assert_nothing_lost(busy)


def test_the_service_restarts_a_killed_redis(busy):
    kill(busy.json("status")["redis_pid"])
    assert_nothing_lost(busy)
    assert busy.first_worker.poll() is None


@pytest.mark.parametrize("command", ["ls", "wait"])
def test_a_command_that_begins_while_redis_restarts_is_answered(queue, command):
    slow = queue.work / "slow-redis"
    slow.write_text(f'#!/bin/sh\n[ "$1" = --version ] || sleep 1\nexec {find_binary()} "$@"\n')
    slow.chmod(0o755)
    queue.env["GPUQ_REDIS_SERVER"] = str(slow)
    kill(queue.json("status")["redis_pid"])
    assert queue.cli(command, status=None).returncode == 0


def test_a_new_daemon_is_not_ready_by_what_the_last_left_in_its_pid_file(queue):
    queue.cli("ls")
    queue.cli("down")
    home = Home(queue.home)
    pid_file = service_pid_file(home)
    launch = Launch(home, Daemon("service", ["--version"], pid_file, home.service_log))
    with open(eventually(lambda: files.try_lock(pid_file.path))) as not_yet_signed:
        assert pid_file.is_ready()
        with pytest.raises(GpuqError, match="stopped as it started"):
            launch.wait_until_ready(meanwhile=not_yet_signed.close)


def test_a_run_may_end_during_an_outage_of_redis(busy):
    status = busy.json("status")
    kill(status["service_pid"])
    kill(status["redis_pid"])
    busy.open_gate(1)
    eventually(lambda: not is_alive(busy.shim_pid) and "worker waits" in busy.first_worker.output.read_text())
    assert_nothing_lost(busy)


def test_a_frozen_redis_stages_nothing_that_was_refused(busy):
    pid = busy.json("status")["redis_pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        status, reply = busy.http("POST", "/v1/runs", {"command": ["true"]})
    finally:
        os.kill(pid, signal.SIGCONT)
    assert status == 503
    assert "unreachable" in reply["detail"]
    assert_nothing_lost(busy)
    assert len(busy.json("ls")) == 2


def test_a_lease_that_a_frozen_worker_never_took_goes_to_another(queue):
    pid = queue.up(2).gpus()["0"]["worker_pid"]
    os.kill(pid, signal.SIGSTOP)
    run = queue.ended(queue.post(queue.train()))
    os.kill(pid, signal.SIGCONT)
    assert (run["gpus"], run["attempt"]) == (["1"], 1)
    queue.ended(queue.post(queue.train(), on=["0"]))
    assert [entry["run"] for entry in queue.ledger()] == [1, 1, 2, 2]


def test_an_attempt_that_was_claimed_but_never_started_goes_to_another_worker(queue):
    queue.machine.add(2)
    queue.cli("up", "--gpus", 1)
    eventually(lambda: queue.json("status")["scheduler"])  # so that it is not the one that is frozen
    queue.cli("up", "--gpus", 0)
    store, home = Store(queue.json("status")["redis_url"]), Home(queue.home)
    store.connection.open()
    pid = queue.gpus()["0"]["worker_pid"]
    os.kill(pid, signal.SIGSTOP)
    run = queue.post(queue.train())
    (lease,) = eventually(lambda: store.board.read().leases)
    store.leases.claim(lease.id, Claim(str(record.create(home, lease.id)), boot_id(), home.id, "/"))
    kill(pid)
    ended = queue.ended(run)
    assert (ended["state"], ended["gpus"], ended["attempt"]) == ("completed", ["1"], 1)
    eventually(lambda: not list(home.attempts.iterdir()))


def test_after_a_reboot_the_active_run_fails_and_the_backlog_goes_on(busy):
    with redis.Redis.from_url(busy.json("status")["redis_url"]) as connection:
        for lease_id, text in connection.hgetall("gpuq:leases").items():
            lease = json.loads(text)
            lease["claim"]["boot"] = "an earlier boot"
            kill(busy.json("status")["service_pid"])
            kill(busy.first_worker.pid)
            connection.hset("gpuq:leases", lease_id, json.dumps(lease))
    kill(busy.shim_pid)
    busy.close()
    busy.cli("up")
    busy.cli("wait", 2)
    first = busy.json("show", 1)
    assert (first["state"], first["exit_code"]) == ("failed", None)
    assert "rebooted" in first["reason"]
