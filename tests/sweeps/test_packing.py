"""`--per-gpu auto` through the real queue, with trainings whose pace depends on their neighbours."""

import sys
from pathlib import Path

import pytest

from gpuq.linux import procs
from tests.acceptance.test_mps import CONTROL
from tests.support.queue import eventually, kill

TRAIN = str(Path(__file__).parents[1] / "support" / "sharing_train.py")


@pytest.fixture
def queue(queue):
    queue.env["GPUQ_STEADY_AFTER"] = "1s"
    queue.env["GPUQ_HOST_CPUS"] = "64"
    return queue


def sweep(queue, runs, gains, *script_options, options=("--per-gpu", "auto")):
    command = [sys.executable, "-S", TRAIN, "--directory", queue.directory, "--gains", gains, *script_options]
    return queue.submit("-p", f"seed=range[{runs}]", *options, "--", *command)


def found(queue):
    return queue.http("GET", "/v1/sweeps")[1]["sweeps"][-1]


def in_state(queue, ids, state):
    return [run for run in map(queue.run, ids) if run["state"] == state]


def finish(queue, ids):
    (queue.directory / "gate").touch()
    runs = [queue.ended(run_id) for run_id in ids]
    (queue.directory / "gate").unlink()
    assert {(run["state"], run["attempt"]) for run in runs} == {("completed", 1)}
    return runs


def is_stopped(queue):
    pids = (int(path.name) for path in (queue.directory / "peers-0").iterdir())
    return any(procs.is_suspended(procs.identify(pid)) for pid in pids)


def test_it_climbs_while_sharing_gains_and_says_what_it_found(queue):
    queue.up()
    ids = sweep(queue, 6, "1,2,2.9,3.8", "--mib", 5000, "--seconds", 600)

    eventually(lambda: found(queue)["per_gpu"] == 4)
    assert found(queue)["packing_gain"] == pytest.approx(3.8, rel=0.2)
    assert len(in_state(queue, ids, "running")) == 4  # a fifth does not fit in its memory
    first = queue.run(ids[0])
    assert first["steps_per_s"] == pytest.approx(97, rel=0.2)
    assert first["time_left_s"] == pytest.approx(600, rel=0.3)
    assert first["expected_end_at"]
    assert "steps a second" in queue.cli("show", ids[0]).stdout

    assert finish(queue, ids)[0]["steps_per_s"]
    assert "4 to a GPU, " in queue.cli("sweeps", env={"COLUMNS": "200"}).stdout
    assert "times the pace of one" in queue.cli("report").stdout


@pytest.mark.slow
def test_a_run_that_makes_the_gpu_lose_is_paused_but_outlives_no_worker_so(queue):
    queue.up()
    ids = sweep(queue, 3, "1,0.35")

    queue.until(ids[1], lambda run: run["reason_code"] == "backed_off")
    eventually(lambda: is_stopped(queue))
    assert (found(queue)["per_gpu"], queue.run(ids[2])["state"]) == (1, "staged")
    kill(queue.gpus()["0"]["worker_pid"])
    eventually(lambda: not is_stopped(queue))

    queue.cli("up")
    queue.until(ids[1], lambda run: run["reason_code"] == "backed_off")
    queue.cli("cancel", ids[0])
    queue.until(ids[1], lambda run: run["reason_code"] is None)
    eventually(lambda: not is_stopped(queue) or queue.run(ids[2])["state"] == "running")
    finish(queue, ids[1:])


@pytest.mark.slow
def test_a_run_that_would_seem_to_have_stalled_is_not_paused(queue):
    queue.up()
    ids = sweep(queue, 3, "1,0.35", options=("--per-gpu", "auto", "--stall", "10m"))

    eventually(lambda: len(in_state(queue, ids, "running")) == 2)
    queue.until(ids[1], lambda run: run["steps_per_s"] and run["elapsed_s"] > 8)
    assert (found(queue)["per_gpu"], queue.run(ids[1])["reason_code"], is_stopped(queue)) == (1, None, False)
    finish(queue, ids)


@pytest.mark.slow
def test_a_paused_run_that_holds_a_lock_does_not_hang_the_others(queue):
    queue.up()
    ids = sweep(queue, 3, "1,0.35", "--lock", "--seconds", 6)
    queue.cli("cancel", ids.pop())
    assert {queue.ended(run_id)["state"] for run_id in ids} == {"completed"}


@pytest.mark.slow
def test_runs_that_declare_no_memory_stay_within_the_hosts_even_where_nvml_does_not_see_them(queue):
    queue.env["GPUQ_HOST_MEMORY"] = "400M"
    queue.up()
    ids = sweep(queue, 6, "1,2,3,4,5,6", "--host-mib", 80, "--mib", 0)

    eventually(lambda: found(queue)["per_gpu"] == 3)
    assert len(in_state(queue, ids, "running")) == 3
    assert "its host lacks the memory" in queue.run(ids[3])["reason"]
    assert not any(run["warnings"] for run in finish(queue, ids))


@pytest.mark.slow
def test_a_time_limit_that_was_reached_only_because_of_neighbours_costs_no_result(queue):
    queue.up()
    ids = sweep(queue, 3, "1,0.2", "--seconds", 7, options=("--per-gpu", "auto", "--time", "10s"))
    queue.cli("cancel", ids.pop())
    runs = [queue.ended(run_id) for run_id in ids]

    assert {run["state"] for run in runs} == {"completed"}
    assert [attempt["cause"] for attempt in runs[1]["attempts"]] == ["time_limit", None]


@pytest.mark.slow
def test_vram_auto_adds_no_more_runs_once_that_is_measured_to_lose(queue):
    queue.up()
    ids = sweep(queue, 5, "1,0.4", "--mib", 9000, options=("--vram", "auto"))

    eventually(lambda: found(queue)["per_gpu"] == 1)
    queue.cli("cancel", ids[0])
    queue.ended(ids[0])
    assert "measured to lose" in queue.run(ids[2])["reason"]
    finish(queue, ids[1:])


@pytest.mark.slow
def test_a_search_that_stops_runs_early_is_packed_under_mps(queue, scratch):
    (scratch / "nvidia-cuda-mps-control").write_text(CONTROL)
    (scratch / "nvidia-cuda-mps-control").chmod(0o755)
    queue.env["PATH"] = f"{scratch}:{queue.env['PATH']}"
    queue.machine.add()
    queue.cli("up", "--mps")
    search = ["-p", "floor=uniform[0:5]", "--trials", 6, "--search", "tpe", "--seed", 1]
    stopping = ["--minimize", "val_loss", "--early-stop", 12]
    script = ["--directory", queue.directory, "--gains", "1,2,3,4", "--seconds", 600, "--mib", 5000, "--epochs", 12]
    ids = queue.submit(*search, *stopping, "--per-gpu", "auto", "--", sys.executable, "-S", TRAIN, *script)
    eventually(lambda: found(queue)["per_gpu"] > 1)
    (queue.directory / "hurry").touch()
    runs = [queue.ended(run_id) for run_id in ids]

    assert {run["reason_code"] for run in runs} == {"completed", "stopped_early"}
    assert "a client of MPS" in queue.log(ids[0])  # though it began alone


def test_what_can_not_be_measured_just_runs_and_says_why(queue):
    queue.up()
    assert "per_gpu must be auto, or" in queue.cli("submit", "--per-gpu", "many", "true", status=2).stderr
    pair = sweep(queue, 2, "1,2", "--seconds", 0.3)
    silent = sweep(queue, 4, "1,2", "--seconds", 1.5, "--quiet")
    alone = sweep(queue, 3, "1,2", "--seconds", 1.5, options=())

    assert {queue.ended(run_id)["state"] for run_id in pair + silent + alone} == {"completed"}
    assert "fewer than 3 runs" in " ".join(queue.cli("show", pair[0]).stdout.split())
    assert queue.run(pair[1])["started_at"] >= queue.run(pair[0])["ended_at"]
    assert "no metrics and no bar" in queue.run(silent[0])["packing"]
    assert queue.run(silent[2])["started_at"] < queue.run(silent[1])["ended_at"]  # by the first one's duration
    assert "--per-gpu auto" in queue.cli("report", "--sweep", 3).stdout
    assert queue.run(*queue.client.rerun(pair[0], hold=True).run_ids)["request"]["per_gpu"] == "auto"
