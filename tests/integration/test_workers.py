"""Which GPUs get a worker, and that no GPU gets two."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import redis
import rq
from rq.serializers import JSONSerializer

from tests.support.machine import DRIVER_NOT_LOADED, GPU_IS_LOST, NO_PERMISSION, VERSION_MISMATCH
from tests.support.queue import GPUQ, eventually, kill

has_driver = subprocess.run([sys.executable, "-c", "import pynvml; pynvml.nvmlInit()"], capture_output=True)


def test_sixty_submits_at_once_never_share_a_gpu(queue):
    assert len(queue.up(3).gpus()) == 3
    with ThreadPoolExecutor(60) as pool:
        ids = list(pool.map(lambda _: queue.post(queue.train("--sleep", 0.02)), range(60)))
    assert sorted(ids) == list(range(1, 61))
    queue.cli("wait", "1-60")
    assert queue.most_at_once() == {"0": 1, "1": 1, "2": 1}
    assert len(queue.ledger()) == 120


def test_commands_started_at_once_share_one_service_and_one_server(queue):
    submits = [queue.spawn(*GPUQ, "submit", "true", stderr=subprocess.DEVNULL) for _ in range(8)]
    assert [process.wait() for process in submits] == [0] * 8
    assert sorted(int(process.output.read_text()) for process in submits) == list(range(1, 9))
    status = queue.json("status")
    (keeper,) = (each for each in queue.processes() if each.pid not in (status["service_pid"], status["redis_pid"]))
    assert "port_keeper" in " ".join(keeper.cmdline())
    queue.cli("down")
    assert not queue.processes()


def test_a_second_worker_is_told_who_has_the_card(queue, machine, make_queue):
    machine.add()
    first = queue.worker(0)
    for refused in (queue, make_queue(machine, GPUQ_REDIS_URL=queue.json("status")["redis_url"])):
        message = refused.cli("worker", "--gpu", machine.uuid(0), status=1).stderr
        assert "already has a worker" in message
        assert f"pid {first.pid}" in message
    assert queue.ended(queue.post(["true"]))["state"] == "completed"
    assert queue.gpus()["0"]["worker_pid"] == first.pid


def test_a_gpu_that_does_not_exist_is_refused_with_those_that_do(queue, machine):
    machine.add(3)
    assert ": it has 0, 1, 2" in queue.cli("worker", "--gpu", 7, status=1).stderr
    assert not queue.processes()


@pytest.mark.parametrize(("code", "remedy"), [(DRIVER_NOT_LOADED, "modprobe"), (VERSION_MISMATCH, "reboot")])
def test_a_broken_driver_is_refused(queue, machine, code, remedy):
    machine.add().break_driver(code)
    assert remedy in queue.cli("worker", "--gpu", 0, status=1).stderr


@pytest.mark.skipif(has_driver.returncode == 0, reason="this machine has an NVIDIA driver")
def test_without_a_driver_devices_are_unverified_and_say_so(make_queue):
    queue = make_queue()
    assert "gpuq up --gpus" in queue.cli("up", status=1).stderr
    assert "unverified" in queue.worker(5).output.read_text()
    assert "unverified" in queue.cli("gpus").stdout
    assert [queue.gpus()["5"][field] for field in ("uuid", "memory_used_mib", "utilization")] == [None] * 3
    run = queue.ended(queue.post(["printenv", "CUDA_VISIBLE_DEVICES"], vram="1G"))
    assert queue.log(run["id"]) == "5\n"
    assert "could not be measured" in run["warnings"][0]


def test_an_inherited_mask_limits_the_workers(queue, machine):
    machine.add(4)
    assert "is empty" in queue.cli("up", env={"CUDA_VISIBLE_DEVICES": ""}, status=1).stderr
    assert "NVIDIA_VISIBLE_DEVICES" in queue.cli("up", env={"CUDA_VISIBLE_DEVICES": "all"}, status=1).stderr
    mask = {"CUDA_VISIBLE_DEVICES": f"2,{machine.uuid(3)[:12]},-1,1"}
    assert "allows 2, 3" in queue.cli("worker", "--gpu", 0, env=mask, status=1).stderr
    queue.cli("up", env=mask)
    assert list(queue.gpus()) == ["2", "3"]
    assert queue.log(queue.ended(queue.post(["printenv", "CUDA_VISIBLE_DEVICES"], gpus=2))["id"]) == "2,3\n"


@pytest.mark.parametrize("fault", [NO_PERMISSION, GPU_IS_LOST])
def test_a_pin_stays_true_behind_a_card_that_cuda_may_not_count(queue, machine, fault):
    machine.add(2).set(0, error=fault)
    queue.cli("up")
    run = queue.ended(queue.post(["printenv", "CUDA_VISIBLE_DEVICES"]))
    assert run["gpus"] == ["1"]
    assert queue.log(run["id"]).strip() == ("0" if fault == NO_PERMISSION else machine.uuid(1))


def test_rq_info_shows_the_worker_and_its_attempt(queue):
    run = queue.up().post(queue.gated())
    queue.started(run)
    kill(queue.gpus()["0"]["worker_pid"])
    queue.cli("up")
    url = queue.json("status")["redis_url"]

    def info():
        return subprocess.check_output([Path(sys.executable).with_name("rq"), "info", "-u", url], text=True)

    assert "1 workers" in eventually(lambda: "busy" in (text := info()) and "1 executing" in text and text)
    with redis.Redis.from_url(url) as connection:
        (worker,) = rq.Worker.all(connection, serializer=JSONSerializer)
        assert worker.get_current_job().description == f"run {run}, attempt 1"
    queue.open_gate(run)
    eventually(lambda: "idle" in (text := info()) and "0 executing, 1 finished, 0 failed" in text)
    queue.post(["false"])
    eventually(lambda: "idle" in (text := info()) and "0 executing, 1 finished, 1 failed" in text)


def test_rq_info_shows_a_worker_that_has_never_had_a_run(queue):
    url = queue.up().json("status")["redis_url"]
    command = [Path(sys.executable).with_name("rq"), "info", "-u", url]
    assert "1 workers, 1 queues" in eventually(
        lambda: "idle" in (text := subprocess.check_output(command, text=True)) and text
    )


def test_a_worker_runs_no_job_but_its_own(queue):
    with redis.Redis.from_url(queue.up().json("status")["redis_url"]) as connection:
        name = eventually(lambda: rq.Worker.all(connection))[0].queue_names()[0]
        for serializer in (JSONSerializer, None):
            rq.Queue(name, connection, serializer=serializer).enqueue("os.mkdir", str(queue.work / "intruder"))
        ours = rq.Queue(name, connection, serializer=JSONSerializer)
        ours.enqueue("gpuq_workers.job.supervise_attempt", 1, job_timeout=-1, on_success=rq.Callback("os.abort"))
    assert queue.ended(queue.post(["true"]))["state"] == "completed"
    assert not (queue.work / "intruder").exists()
    assert queue.gpus()["0"]["state"] == "free"
    assert (queue.home / "workers/gpu0.log").read_text().count("not one of gpuq's") == 3


def test_a_burst_worker_exits_when_it_can_do_no_more(queue, machine):
    machine.add()
    first = queue.post(["true"])
    queue.post(["true"], after=[first])
    queue.post(["true"], gpus=10)
    queue.cli("worker", "--gpu", 0, "--burst")
    assert [queue.run(run)["state"] for run in (1, 2, 3)] == ["completed", "completed", "staged"]


def test_down_with_cancel_ends_running_runs_and_keeps_the_backlog(queue):
    running, waiting = queue.up().post(queue.gated()), queue.post(["true"])
    queue.started(running)
    queue.cli("down", "--cancel")
    eventually(lambda: not queue.processes())
    assert [queue.json("show", run)["state"] for run in (running, waiting)] == ["cancelled", "staged"]


def test_a_wait_does_not_undo_down_and_carries_on_after_up(queue):
    run = queue.up().post(queue.gated())
    follower = queue.spawn(*GPUQ, "logs", "-f", queue.post(["sh", "-c", "echo on; sleep 600"], gpus=0))
    waiter = queue.spawn(*GPUQ, "wait", run)
    eventually(lambda: "on" in follower.output.read_text() and psutil.Process(waiter.pid).net_connections("unix"))
    queue.cli("down")
    assert "gpuq is not up" in queue.cli("down").stderr
    queue.open_gate(run)
    queue.cli("up")
    assert waiter.wait(60) == 0


def test_nothing_lingers_once_the_state_directory_is_deleted(queue):
    assert len(queue.up().processes()) == 5
    shutil.rmtree(queue.home)
    eventually(lambda: not queue.processes())


def test_up_starts_only_what_is_missing(queue):
    before = queue.up(2).gpus()
    kill(before["1"]["worker_pid"])
    queue.until_gpu(1, "offline")
    queue.cli("up")
    after = queue.gpus()
    assert after["0"]["worker_pid"] == before["0"]["worker_pid"]
    assert psutil.pid_exists(after["1"]["worker_pid"])
