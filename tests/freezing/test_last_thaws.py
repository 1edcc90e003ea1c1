"""Frozen runs get to save when everything around them ends. Variables stand in for a Slurm job."""

import shlex
import signal
import time

import pytest

from gpuq.attempt import record
from gpuq.attempt.stopping import LINGER_S
from gpuq.base.settings import Home
from gpuq.daemons import control
from gpuq.linux import procs
from gpuq.linux.procs import Process
from gpuq.model.attempt import Reach
from gpuq.slurm.cluster import guard
from gpuq.store import Store
from tests.freezing.trainings import goes_on, training
from tests.support.cuda import TRAIN, is_whole
from tests.support.queue import GPUQ, eventually, is_alive

pytestmark = pytest.mark.slow

JOB_S = 1000
WORKER = f"{shlex.join(GPUQ)} worker --gpu 0"


@pytest.fixture
def service(machine, cuda, make_queue):
    """A queue with no worker yet."""
    machine.set(0, total=8192)
    queue = make_queue(machine, CUDA_VISIBLE_DEVICES="0", GPUQ_HOST_MEMORY="1G")
    queue.cli("url")
    return queue


@pytest.fixture
def in_job(service):
    """A queue, and the worker that is its job's only task."""
    return service, start_job(service, f"exec {WORKER}")


def start_job(queue, script, **variables):
    job = {"SLURM_JOB_ID": "7", "SLURM_JOB_END_TIME": str(int(time.time()) + JOB_S), **variables}
    task = queue.spawn("sh", "-c", f"export SLURM_TASK_PID=$$; {script}", env=job)
    eventually(lambda: "is ready" in task.output.read_text() or task.poll() is not None)
    assert task.poll() is None, task.output.read_text()
    return task


def frozen_trainings(queue, count, **fields):
    runs = []
    for _ in range(count):
        runs.append(training(queue, freezable=True, **fields))
        queue.client.freeze(runs[-1])
    return runs


def have_saved(queue, runs, state):
    return all(is_whole(queue.log(queue.until(run, state)["id"])) for run in runs)


def test_down_cancels_frozen_runs_only_after_a_thaw(one_gpu):
    runs = [*frozen_trainings(one_gpu, 2), training(one_gpu)]
    assert one_gpu.json("down", "--cancel")["still_running"] == []
    one_gpu.forget_address()
    assert have_saved(one_gpu, runs, "cancelled")


def test_when_a_job_or_container_is_stopped_its_runs_save_in_turn(in_job):
    queue, worker = in_job
    first, second, running = *frozen_trainings(queue, 2), training(queue)
    worker.terminate()
    assert worker.wait(120) == 0
    assert have_saved(queue, [first, second, running], "staged")
    assert sorted([first, second, running], key=lambda run: queue.run(run)["attempts"][0]["ended_at"])[0] == running


def test_before_a_jobs_time_limit_frozen_runs_are_left_the_time_to_save(in_job):
    queue, _ = in_job
    runs = frozen_trainings(queue, 2, grace=0.3 * JOB_S)
    last = queue.post(["sleep", "600"], grace=0.4 * JOB_S)
    assert have_saved(queue, runs, "staged")
    assert queue.run(runs[0])["attempts"][0]["reason"] == "was cut off by the end of Slurm job 7"
    assert queue.run(last)["state"] == "staged"


def test_a_thaw_without_room_is_not_tried_even_at_the_end(in_job, machine, cuda):
    queue, worker = in_job
    (run_id,) = frozen_trainings(queue, 1)
    restores = cuda.calls().count("Restore")
    machine.put_process(0, queue.spawn("sleep", 600).pid, 20)
    worker.terminate()
    assert worker.wait(120) == 0
    assert queue.until(run_id, "staged")["attempts"][0]["cause"] == "lost"
    assert cuda.calls().count("Restore") == restores


def test_a_frozen_run_still_saves_when_slurms_own_term_has_ended_its_wrapper(in_job):
    queue, worker = in_job
    run_id = queue.post(["sh", "-c", f"{shlex.join(TRAIN)}; true"], freezable=True)
    goes_on(queue, run_id)
    queue.client.freeze(run_id)
    ((_, facts),) = record.read_all(Home(queue.home))
    queue.started(queue.post(queue.gated()))
    procs.send([Process(*facts.shim), Process(*facts.command)], signal.SIGCONT, signal.SIGTERM)
    eventually(lambda: not is_alive(facts.command[0]))
    time.sleep(2 * LINGER_S)
    worker.terminate()
    assert have_saved(queue, [run_id], "staged")


def test_a_worker_thaws_where_slurm_hides_the_gpus_from_the_guard(service, scratch):
    srun = scratch / "bin/srun"
    srun.parent.mkdir()
    srun.write_text('#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done\nunset LD_LIBRARY_PATH\nexec "$@"\n')
    srun.chmod(0o755)
    script = start_job(service, f"{WORKER} & wait", PATH=f"{srun.parent}:{service.env['PATH']}")
    assert guard.find(Home(service.home), "7")
    runs = frozen_trainings(service, 1)
    script.terminate()
    assert have_saved(service, runs, "staged")


def test_a_run_that_is_cut_off_notes_how_far_it_has_got(in_job):
    queue, worker = in_job
    run_id = queue.post(["sh", "-c", "echo epoch 3 loss 0.5; echo step 300/5000; sleep 600"])
    eventually(lambda: "step" in queue.log(run_id))
    worker.terminate()
    queue.until(run_id, "staged")
    store = Store(control.read_service_info(Home(queue.home)).redis_url)
    store.connection.open()
    (run,) = store.runs.read([run_id])
    assert run.attempts[0].outcome.reached == Reach(epoch=3, step=300)
