"""`freeze`, `thaw`, `shell --borrow` and `--freezable` on a whole queue."""

import shlex
import subprocess
import sys

import psutil
import pytest

from gpuq.attempt import record
from gpuq.base.settings import Home
from gpuq.devices.checkpoint import driver
from tests.freezing.trainings import goes_on, training
from tests.support.cuda import TRAIN, is_whole
from tests.support.queue import eventually, is_alive


def frozen(queue, run_id):
    return queue.until(run_id, lambda run: run["reason_code"] == "frozen")


def ends_whole(queue, run_id):
    queue.client.cancel(run_id)
    return queue.ended(run_id)["attempt"] == 1 and is_whole(queue.log(run_id))


def test_a_frozen_run_lends_its_gpu_and_goes_on_in_its_old_place(one_gpu):
    queue = one_gpu
    first = training(queue, "--mib", 64, "--workers", 2)
    second, third = queue.post(queue.gated("--mib", 8000)), queue.post(queue.gated())
    assert queue.json("hosts")[0]["freezing"] == "no"

    assert queue.json("freeze", first)["run_ids"] == [first]
    run = queue.run(first)
    assert (run["state"], run["reason_code"], run["gpus"], run["attempt"]) == ("running", "frozen", [], 1)
    assert run["frozen_at"] > run["started_at"]
    assert queue.started(second)["mask"] == "0"
    assert "frozen" in next(line for line in queue.cli("ls").stdout.splitlines() if line.split()[0] == str(first))
    for command in ["ls"], ["ls", "--all"], ["top"]:
        assert "1 running, 1 frozen, 1 staged" in queue.cli(*command).stdout
    assert [each.id for each in queue.client.runs(state="frozen")] == [first]
    assert [each.id for each in queue.client.runs(state=["frozen", "staged"])] == [first, third]
    host = eventually(lambda: (host := queue.client.hosts()[0]).freezing == "yes" and host)
    assert host.memory_reserved_mib == run["frozen_mib"] >= 64
    assert queue.run(first)["elapsed_s"] == run["elapsed_s"]
    assert queue.http("POST", f"/v1/runs/{second}/thaw")[0] == 409

    queue.cli("thaw", first)
    assert "waits for room" in queue.run(first)["reason"]
    queue.open_gate(second)
    goes_on(queue, first)
    run = queue.until(first, lambda run: run["reason_code"] is None)
    assert (run["gpus"], run["frozen_at"], queue.run(third)["state"]) == (["0"], None, "staged")
    assert ends_whole(queue, first)
    assert queue.run(first)["attempts"][0]["frozen_s"] > 0
    spans = queue.http("GET", "/v1/timeline")[1]["gpus"][0]["spans"]
    assert [span["run"] for span in spans][:3] == [first, second, first]


def test_a_freezable_run_gives_way_and_one_that_cannot_be_frozen_only_if_it_is_preemptible(one_gpu):
    queue = one_gpu
    run_id = training(queue, freezable=True, preemptible=True)
    urgent = queue.post(queue.gated("--mib", 8000), priority=5)
    queue.started(urgent)
    assert f"for run {urgent}" in frozen(queue, run_id)["reason"]
    queue.open_gate(urgent)
    goes_on(queue, run_id)
    assert ends_whole(queue, run_id)

    stays = training(queue, "--managed", freezable=True)
    urgent = queue.post(["true"], priority=5)
    assert "managed" in queue.until(stays, lambda run: run["warnings"])["warnings"][0]
    goes_on(queue, stays)
    assert queue.run(urgent)["state"] == "staged"
    assert "managed" in queue.cli("freeze", stays, status=1).stderr
    assert ends_whole(queue, stays)

    stopped = training(queue, "--managed", freezable=True, preemptible=True)
    queue.ended(queue.post(["true"], priority=5))
    assert queue.run(stopped)["attempts"][0]["cause"] == "preempted"


def test_a_borrowed_gpu_goes_to_the_shell_and_back_ahead_of_those_who_wait(one_gpu):
    queue = one_gpu
    run_id, waiting = training(queue), queue.post(queue.gated(), priority=5)
    script = f"echo GPU $CUDA_VISIBLE_DEVICES; {sys.executable} -m gpuq show {run_id}"
    output = queue.cli("shell", "--borrow", run_id, "--", "sh", "-c", script).stdout
    assert output.startswith(f"GPU 0\nrun {run_id}: frozen")
    goes_on(queue, run_id)
    assert not queue.run(waiting)["attempts"]
    queue.client.cancel(waiting)
    assert ends_whole(queue, run_id)
    assert "has no GPU to lend" in queue.cli("shell", "--borrow", run_id, "--", "true", status=1).stderr

    too_large = training(queue, "--mib", 100, mem="1000M")
    assert "of host memory" in queue.cli("shell", "--borrow", too_large, "--", "true", status=1).stderr
    assert ends_whole(queue, too_large)


@pytest.mark.slow
def test_a_thaw_waits_for_evidence_of_room_and_a_cancelled_run_is_thawed_to_save(one_gpu, machine, cuda):
    queue = one_gpu
    run_id = training(queue, freezable=True)
    queue.client.freeze(run_id)
    outsider, calls = queue.spawn("sleep", 600), len(cuda.calls())
    machine.put_process(0, outsider.pid, 20)  # too small to keep a new run off the GPU
    queue.client.cancel(run_id)
    run = queue.until(run_id, lambda run: f"process {outsider.pid} computes" in run["reason"])
    assert (run["reason_code"], len(cuda.calls())) == ("cancelling", calls)
    outsider.kill()
    outsider.wait()
    assert ends_whole(queue, run_id)


@pytest.mark.slow
def test_a_frozen_run_can_be_ended_without_a_thaw_and_one_that_the_driver_loses_says_so(one_gpu, cuda):
    queue = one_gpu
    run_id = training(queue, freezable=True, grace=0)
    queue.client.freeze(run_id)
    queue.client.abandon(run_id)
    assert queue.ended(run_id)["state"] == "cancelled"

    lost = training(queue, grace=0)
    queue.client.freeze(lost)
    cuda.set(fail_Restore=2)
    queue.client.thaw(lost)
    run = queue.ended(lost)
    assert (run["state"], run["reason_code"]) == ("failed", "lost")
    assert "could not be restored" in run["reason"]


@pytest.mark.slow
def test_a_process_without_its_gpu_memory_begins_no_checkpoint_over_its_last(one_gpu):
    queue = one_gpu
    run_id = queue.post(["sh", "-c", f"trap 'echo told' TERM; {shlex.join(TRAIN)}; echo exit $?"], grace="1h")
    goes_on(queue, run_id)
    queue.client.freeze(run_id)
    queue.client.abandon(run_id)
    assert queue.ended(run_id)["state"] == "cancelled"
    assert "exit 137" in queue.log(run_id)


@pytest.mark.slow
def test_a_thaw_keeps_its_turn_while_the_last_process_leaves_the_gpu(one_gpu, machine):
    queue = one_gpu
    run_id = training(queue, freezable=True)
    urgent = queue.post(queue.gated(), priority=5)
    queue.started(urgent)
    later, leaving = queue.post(queue.gated()), queue.spawn("sleep", 600)
    machine.put_process(0, leaving.pid, 20)
    queue.open_gate(urgent)
    queue.until(run_id, lambda run: run["reason_code"] == "thawing")
    leaving.kill()
    leaving.wait()
    goes_on(queue, run_id)
    assert not queue.run(later)["attempts"]


@pytest.mark.slow
def test_a_run_that_ends_just_as_it_is_to_give_way_gets_no_warning(one_gpu, cuda):
    queue = one_gpu
    run_id = training(queue, freezable=True)
    ((_, facts),) = record.read_all(Home(queue.home))
    cuda.set(hang_Init=1)
    urgent = queue.post(["true"], priority=5)
    worker, shim = psutil.Process(queue.gpus()["0"]["worker_pid"]), psutil.Process(facts.shim[0])
    (caller,) = eventually(lambda: [each for each in worker.children() if driver.__name__ in each.cmdline()])
    shim.suspend()  # so that the refusal comes before the end
    command = psutil.Process(facts.command[0])
    command.terminate()
    eventually(lambda: command.status() == psutil.STATUS_ZOMBIE)
    cuda.set(hang_Init=0)
    eventually(lambda: not is_alive(caller.pid))
    shim.resume()
    queue.ended(urgent)
    assert queue.ended(run_id)["warnings"] == []


@pytest.mark.slow
def test_down_cancels_a_run_whose_freeze_ends_only_after_its_worker(one_gpu, cuda):
    queue = one_gpu
    training(queue, freezable=True, grace=0)
    copies = cuda.calls().count("Checkpoint")
    cuda.set(hang_Checkpoint=1)
    queue.post(["true"], priority=5)
    eventually(lambda: cuda.calls().count("Checkpoint") > copies)
    down = queue.spawn(sys.executable, "-m", "gpuq", "down", "--cancel", stderr=subprocess.PIPE)
    assert b"waiting for the processes" in down.stderr.readline()
    cuda.set(hang_Checkpoint=0)
    down.communicate(timeout=60)
    assert down.returncode == 0


@pytest.mark.slow
def test_a_run_with_no_gpu_process_freezes_without_a_driver_and_outlasts_a_restart(make_queue):
    queue = make_queue()
    queue.cli("up", "--gpus", "0")
    script = "trap 'echo saved; exit' TERM; echo $$; while :; do sleep 0.05; done"
    run_id = queue.post(["sh", "-c", script], time="1h", stall="1h")
    shell = psutil.Process(int(eventually(lambda: queue.log(run_id))))
    queue.cli("scontrol", "suspend", run_id)
    assert queue.cli("squeue", "-h", "-o", "%t").stdout == "S\n"
    queue.cli("down")
    queue.cli("up", "--gpus", "0")
    queue.forget_address()
    assert (queue.run(run_id)["reason_code"], shell.status()) == ("frozen", psutil.STATUS_STOPPED)
    queue.cli("scontrol", "resume", run_id)
    eventually(lambda: shell.status() != psutil.STATUS_STOPPED)

    queue.client.freeze(run_id)
    queue.started(queue.post(queue.gated()))
    queue.client.cancel(run_id)
    assert queue.ended(run_id)["state"] == "cancelled"
    assert queue.log(run_id).endswith("saved\n")


@pytest.mark.slow
def test_doctor_tests_the_host(one_gpu, cuda):
    def finding():
        return next(each for each in one_gpu.json("doctor")["findings"] if each["check"] == "freezing")

    assert finding()["level"] == "ok"
    eventually(lambda: one_gpu.client.hosts()[0].freezing == "yes")
    cuda.set(corrupt=1)
    assert "found its GPU memory changed" in finding()["summary"]
    eventually(lambda: one_gpu.client.hosts()[0].freezing == "no")
    assert "found its GPU memory changed" in one_gpu.cli("freeze", training(one_gpu), status=1).stderr


def sweep(queue, losses, **fields):
    """Each run stands still at the first rung until the gate of its loss is open."""
    command = [*TRAIN, "--steps", "20", "--loss", "{loss}", "--gate", f"{queue.directory}/gate-{{loss}}"]
    options = {"freezable": True, "early_stop": 20, "minimize": "val_loss", "grace": 0, **fields}
    return queue.http("POST", "/v1/sweeps", {"command": command, "params": {"loss": losses}, **options})[1]["run_ids"]


@pytest.mark.slow
def test_a_sweep_waits_frozen_at_a_rung_as_far_as_host_memory_allows(one_gpu):
    queue = one_gpu
    queue.open_gate(1, 2, 3)
    ids = sweep(queue, [6, 5, 4, 3, 2, 1], max_parallel=1)  # judged in haste, none would be stopped
    assert [queue.ended(run_id)["reason_code"] for run_id in ids] == ["stopped_early"] * 3 + ["completed"] * 3
    spans = [span["run"] for span in queue.http("GET", "/v1/timeline")[1]["gpus"][0]["spans"]]
    assert [spans.count(run_id) for run_id in ids[:3]] == [1, 1, 1]

    first, *_ = sweep(queue, [9, 8, 7, 3, 2, 1], mem="1020M")
    queue.until(first, lambda run: run["metrics"])
    queue.open_gate(9)
    run = queue.ended(first)
    assert (run["state"], run["attempts"][0]["frozen_s"]) == ("completed", 0)
