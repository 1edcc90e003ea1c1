"""Commands that run under the release's shims during an upgrade are adopted, with their true exit status."""

import os
import shlex
import signal

import psutil
import pytest

from tests.support.queue import eventually, is_alive


def shim_of(queue, run_id):
    """The nearest of the command's ancestors that is not a process of the run."""
    parents = psutil.Process(queue.started(run_id)["pid"]).parents()
    return next(parent.pid for parent in parents if "GPUQ_RUN_ID" not in parent.environ())


def ending(run):
    return run["state"], [(attempt["exit_code"], attempt["signal"]) for attempt in run["attempts"]]


@pytest.mark.parametrize("down_by", ["release", "current"])
def test_commands_are_adopted_with_their_true_status(old_queue, installation, project, down_by):
    queue, shared = old_queue.up(2), {"on": [0], "per_gpu": 16}
    fails_later = queue.post(queue.gated("--mib", 2000, "--say", "last words", "--exit", 7), on=[1])
    next_on_card = queue.post(queue.train(), on=[1])
    completes_between = queue.post(queue.gated("--say", "done"), **shared)
    fails_between = queue.post(queue.gated("--say", "ValueError: bad", "--exit", 5), retries=1, **shared)
    killed_between = queue.post(queue.gated(), **shared)
    cancelled_later = queue.post(queue.gated(), gpus=0)
    limited_later = queue.post(queue.gated(), gpus=0, time="1h")
    snapshot = queue.post(["sh", "code.sh", *queue.gated()], cwd=str(project), snapshot=True, **shared)
    dependant = queue.post(["true"], after=[completes_between, snapshot], gpus=0)
    sweep = {"command": queue.gated(), "params": {"n": "1,2"}, "max_parallel": 1, **shared}
    first_of_sweep, second_of_sweep = queue.http("POST", "/v1/sweeps", sweep)[1]["run_ids"]
    going_on = [fails_later, cancelled_later, limited_later, snapshot, first_of_sweep]
    ending_between = [completes_between, fails_between, killed_between]
    shims = {run: shim_of(queue, run) for run in going_on + ending_between}

    if down_by == "current":
        installation.upgrade()
        refusal = queue.cli("up", status=1).stderr
        assert "gpuq 0.2.0 is still up" in refusal
        assert "run `gpuq down`, then `gpuq up`" in refusal
        assert queue.http("GET", "/v1/status")[1]["ok"], "the store is as the release needs it"
    workers = [gpu["worker_pid"] for gpu in queue.gpus().values()]
    queue.cli("down")
    assert not any(map(is_alive, workers))
    installation.upgrade()
    queue.open_gate(completes_between, fails_between)
    os.kill(queue.started(killed_between)["pid"], signal.SIGKILL)
    eventually(lambda: not any(is_alive(shims[run]) for run in ending_between))
    queue.cli("up")
    queue.forget_address()

    assert ending(queue.ended(completes_between)) == ("completed", [(0, None)])
    assert ending(queue.ended(fails_between)) == ("failed", [(5, None), (5, None)])
    assert ending(queue.ended(killed_between)) == ("failed", [(None, 9)])
    assert queue.run(fails_between)["attempts"][0]["evidence"] == "ValueError: bad"
    assert queue.log(completes_between) == "done\n"
    assert {queue.run(run)["state"] for run in going_on} == {"running"}
    assert {queue.run(run)["state"] for run in (next_on_card, dependant, second_of_sweep)} == {"staged"}
    card = queue.until_gpu(1, lambda gpu: gpu["processes"] and gpu["processes"][0]["run"] == fails_later)
    assert (card["state"], card["runs"]) == ("busy", [fails_later])

    queue.client.cancel(cancelled_later)
    queue.client.set(limited_later, time=queue.run(limited_later)["elapsed_s"] + 5)
    queue.open_gate(fails_later, snapshot, first_of_sweep, second_of_sweep)
    assert ending(queue.ended(cancelled_later)) == ("cancelled", [(None, 15)])
    (attempt,) = queue.ended(limited_later)["attempts"]
    assert (attempt["cause"], attempt["signal"], queue.run(limited_later)["warnings"]) == ("time_limit", 15, [])
    assert ending(queue.ended(fails_later)) == ("failed", [(7, None)])
    assert queue.log(fails_later) == "last words\n"
    for run in (snapshot, next_on_card, dependant, first_of_sweep, second_of_sweep):
        assert ending(queue.ended(run)) == ("completed", [(0, None)])
    assert (project / "result.txt").read_text() == f"of run {snapshot}\n"
    starts = [entry["run"] for entry in queue.ledger() if entry["event"] == "start"]
    assert sorted(starts) == sorted([*shims, fails_between, next_on_card, second_of_sweep])
    assert queue.most_at_once()["1"] == 1


def test_a_batch_job_goes_on_and_its_srun_still_works(old_queue, installation):
    queue = old_queue.up()
    lines = ["echo before", shlex.join(queue.gated()), "srun -n1 printenv SLURM_JOB_ID SLURM_STEP_ID", "exit 4"]
    (queue.work / "job.sh").write_text("\n".join(["#!/bin/bash", "#SBATCH --gpus=1 --output=job-%j.txt", *lines]))
    queue.cli("sbatch", "job.sh")
    queue.started(1)

    queue.cli("down")
    installation.upgrade()
    queue.cli("up")
    queue.forget_address()
    assert queue.cli("squeue", "-h", "-o", "%i %T").stdout == "1 RUNNING\n"
    queue.open_gate(1)
    assert ending(queue.ended(1)) == ("failed", [(4, None)])
    assert (queue.work / "job-1.txt").read_text() == queue.log(1) == "before\n1\n0\n"
