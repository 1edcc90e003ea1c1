"""The troubles that Slurm's users bring, and gpuq inside an allocation.

An allocation here is what Slurm leaves a job with: its variables, its mask, and the end of all its processes.
"""

import shlex
import signal
import time
from collections import Counter

import psutil
import pytest

from gpuq.linux import procs
from tests.support.queue import eventually


@pytest.fixture
def allocate(make_queue, machine):
    def allocation(job, mask, **variables):
        return make_queue(machine, SLURM_JOB_ID=str(job), CUDA_VISIBLE_DEVICES=mask, **variables)

    return allocation


def test_two_lines_work_through_a_pool_on_exactly_the_allocated_gpus(allocate, machine):
    machine.add(8, name="NVIDIA A16", total=16384)
    job = allocate(4711, "2,3,5")
    script = f"gpuq up\ngpuq submit --wait -p 'seed=range[12]' -- {shlex.join(job.train('--sleep', 0.2))}"
    process = job.spawn("bash", "-ec", script)
    assert process.wait(120) == 0, process.output.read_text()
    assert job.most_at_once() == {"2": 1, "3": 1, "5": 1}
    assert len(job.ledger()) == 24
    assert "hides every GPU" in job.cli("up", env={"CUDA_VISIBLE_DEVICES": "all"}, status=1).stderr

    assert job.log(*job.submit("--wait", "--", "printenv", "SLURM_JOB_ID")) == "4711\n"
    assert job.cli("srun", "-G1", "printenv", "SLURM_JOB_ID").stdout == "14\n"


def test_two_allocations_with_one_home_directory_leave_each_other_alone(allocate, machine, scratch):
    machine.add(2)
    jobs = [allocate(100 + gpu, str(gpu), XDG_STATE_HOME=str(scratch / "state")) for gpu in range(2)]
    for gpu, job in enumerate(jobs):
        del job.env["GPUQ_HOME"], job.env["GPUQ_PORT"]
        job.cli("up")
        assert job.submit("--", *job.gated()) == [1]
        assert job.started(1)["mask"] == str(gpu)
    jobs[0].cli("down", "--cancel")
    assert [gpu["state"] for gpu in jobs[1].json("gpus")] == ["busy"]
    jobs[1].open_gate(1)
    jobs[1].cli("wait", 1)


@pytest.mark.parametrize("node", ["node1", "node2"])
def test_a_later_allocation_carries_on_with_the_backlog(allocate, machine, scratch, node):
    machine.add(2)
    first = allocate(1, "0", GPUQ_HOME=str(scratch / "pool"), GPUQ_HOST="node1")
    first.cli("up")
    first.submit("-p", "seed=range[4]", "--", *first.gated())
    first.started(1)
    # Redis has left the test's directory and wiped its environment, so it is found by its pid.
    redis = [psutil.Process(first.json("status")["redis_pid"])]
    procs.send([procs.identify(process.pid) for process in first.processes() + redis], signal.SIGSTOP, signal.SIGKILL)
    first.close()

    second = allocate(2, "1", GPUQ_HOME=str(scratch / "pool"), GPUQ_HOST=node)
    first.open_gate(2, 3, 4, 5)
    try:
        second.cli("up")
        second.cli("wait", "2-4")
        assert [(run["host"], run["gpus"]) for run in second.json("ls", "2-4")] == [(node, ["1"])] * 3
        second.cli("wait", 1, status=1)
        second.cli("wait", *second.cli("rerun", "--state", "failed").stdout.split())
    finally:
        second.cli("down")


def test_gpuq_ends_with_the_script_of_its_job_and_takes_no_gpu_that_the_job_lacks(allocate, machine):
    machine.add(2)
    job = allocate(7, "1", SLURM_JOB_END_TIME=str(int(time.time()) + 3600))
    assert "job 7 was given no GPU" in job.cli("up", env={"CUDA_VISIBLE_DEVICES": ""}, status=1).stderr
    script = f"export SLURM_TASK_PID=$$\ngpuq up\ngpuq submit -- {shlex.join(job.gated())}\nexec sleep 600"
    process = job.spawn("bash", "-ec", script)
    job.started(1)
    process.kill()
    eventually(lambda: not job.processes())
    assert (job.run(1)["state"], job.run(1)["attempt"]) == ("staged", 1)


def test_gpuqs_own_sbatch_is_not_taken_for_a_clusters(queue):
    own = queue.cli("slurm-bin").stdout.strip()
    queue.cli("status")  # starts Redis while PATH still leads to it
    (queue.work / "sbatch").symlink_to(f"{own}/sbatch")
    said = queue.cli("cluster", "start", "--", "-G1", env={"PATH": f"{queue.work}:{own}"}, status=1).stderr
    assert f"Slurm's sbatch is not on PATH ({queue.work}/sbatch is gpuq's own)" in said
    assert "--poll must be at least 1s" in queue.cli("cluster", "start", "--poll", "0", status=2).stderr
    assert "put -- before" in queue.cli("cluster", "start", "--gres=gpu:1", status=2).stderr
    status = queue.json("cluster", "status")
    assert (status["active"], status["jobs"], status["error"], queue.json("ls")) == (False, [], None, [])


def test_twelve_tasks_get_one_gpu_each_three_to_a_card(queue, sbatch):
    queue.up(4)
    sbatch(f"#SBATCH --ntasks=12 --gres=gpu:4 --ntasks-per-gpu=3\nsrun {shlex.join(queue.gated())}")
    eventually(lambda: len(queue.ledger()) == 12)
    assert Counter(entry["mask"] for entry in queue.ledger()) == dict.fromkeys("0123", 3)
    queue.open_gate(1)
    queue.until(1, "completed")

    sbatch(f"#SBATCH --array=1-12 --gres=mps:33\n{shlex.join(queue.gated())}")
    eventually(lambda: len(queue.ledger()) == 36)
    assert Counter(entry["mask"] for entry in queue.ledger()[24:]) == dict.fromkeys("0123", 3)


def test_a_job_that_asks_for_no_gpu_gets_none_and_is_told(queue, sbatch):
    queue.up(name="Tesla V100-PCIE-32GB")
    line = shlex.join(queue.gated("--mib", 900))
    assert "asks for no GPU" in queue.cli("sbatch", "--wrap", line, env={"CUDA_VISIBLE_DEVICES": "0"}).stderr
    assert queue.started(1)["mask"] == ""
    run_id = sbatch(f"#SBATCH --gres=gpu:1\nsrun {line}")
    [process] = queue.until_gpu(0, lambda gpu: gpu["processes"])["processes"]
    assert (process["run"], process["user"], process["mps"]) == (run_id, queue.run(run_id)["owner"], False)


def test_a_wrong_shebang_or_gpu_type_is_refused_and_a_known_type_is_chosen(queue, machine, sbatch):
    machine.add(1, name="Tesla V100-PCIE-32GB").add(2, name="NVIDIA A100-SXM4-40GB").split(2, "1g.5gb", "1g.5gb")
    queue.cli("up")
    for text, cause in [
        ("#!bin/bash\n#SBATCH --gres=gpu:1\n", "line 1: the interpreter bin/bash does not exist: write #!/bin/bash"),
        ("#!/bin/bash\n#SBATCH --gres=gpu:h100:1\n", "1 GPU of type 'h100': the queue has GPU 0 (Tesla V100"),
        ("#!/bin/bash\n#SBATCH --gres=gpu:v100:2\n", "no known device can meet the request for 2 GPUs"),
    ]:
        assert cause in queue.cli("sbatch", input=text, status=2).stderr
    assert queue.json("ls") == []
    for kind, index in [("v100", "0"), ("a100", "1"), ("a100_1g.5gb", "2:0")]:
        run_id = sbatch("srun printenv CUDA_VISIBLE_DEVICES", "--wait", f"--gres=gpu:{kind}:1")
        assert queue.run(run_id)["gpus"] == [index]
    assert queue.log(run_id) == machine.uuid("2:0") + "\n"
