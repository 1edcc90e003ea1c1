"""Unmodified submitit, which finds gpuq's commands on PATH and takes them for Slurm's."""

import sys

PROGRAM = """
import os, pathlib, signal, time
import submitit

def describe(number):
    job = submitit.JobEnvironment()
    return number, job.job_id, os.environ["CUDA_VISIBLE_DEVICES"]

def idle():
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit would sit out the grace period
    pathlib.Path("idling").touch()
    time.sleep(600)

class Training(submitit.helpers.Checkpointable):
    saved = None

    def __call__(self):
        if self.saved is None:
            self.saved = "epoch 1"
            time.sleep(600)
        return self.saved, os.environ["SLURM_RESTART_COUNT"]

def await_state(job, state):
    while job.get_info("force").get("State") != state:
        time.sleep(0.1)

executor = submitit.AutoExecutor("logs")
assert executor.cluster == "slurm"
executor.update_parameters(gpus_per_node=1, timeout_min=1, slurm_signal_delay_s=45, slurm_partition="gpu")
training = executor.submit(Training())

executor.update_parameters(timeout_min=10, slurm_array_parallelism=2)
assert executor.submit(describe, 7).result() == (7, "2", "1")
array = executor.map_array(describe, range(3))
assert [job.result()[:2] for job in array] == [(0, "3_0"), (1, "3_1"), (2, "3_2")]
await_state(array[2], "COMPLETED")

executor.update_parameters(gpus_per_node=2)
running, waiting = executor.map_array(lambda _: idle(), range(2))
assert training.result() == ("epoch 1", "1")
while not os.path.exists("idling"):
    time.sleep(0.1)
await_state(running, "RUNNING")
await_state(waiting, "PENDING")
for job in waiting, running:
    job.cancel()
    await_state(job, "CANCELLED")
"""


def test_submitit_runs_jobs_and_arrays_cancels_and_requeues_from_a_checkpoint(queue):
    queue.up(2)
    (queue.work / "program.py").write_text(PROGRAM)
    path = f"{queue.cli('slurm-bin').stdout.strip()}:{queue.env['PATH']}"
    program = queue.spawn(sys.executable, "program.py", env={"PATH": path})
    assert program.wait(150) == 0, program.output.read_text()
    assert [run["state"] for run in queue.json("ls", "1-7")] == ["completed"] * 5 + ["cancelled"] * 2
    assert queue.run(1)["attempt"] == 2
    assert "Requeued job 1" in queue.log(1)
