"""A sweep is an experiment: its results are read, its losers stopped, and its best run named."""

import csv
import io
import json
import sys
from pathlib import Path

import pytest

from tests.support.queue import kill

LEARNER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/learner.py")]
CURVE = [[step, round(1 / step, 6)] for step in range(1, 11)]


def curves(queue, run):
    return queue.http("GET", f"/v1/runs/{run}/metrics")[1]["metrics"]


def ids(queue, *selection):
    return [run["id"] for run in queue.json("ls", *selection)]


@pytest.fixture
def swept(queue):
    """Runs 1 to 6: floors 3, 1 and 2, each with the seeds 0 and 0.5."""
    grid = "-p", "floor=3,1,2", "-p", "seed=0,0.5", "--name", "f{floor}"
    queue.up(2).submit(*grid, "--minimize", "val_loss", "--wait", "--", *LEARNER)
    return queue


def test_results_are_compared_best_first_and_can_be_selected_by(swept):
    runs = swept.json("compare")
    assert [(run["id"], run["objective"]) for run in runs] == [
        (3, 1.1),
        (4, 1.6),
        (5, 2.1),
        (6, 2.6),
        (1, 3.1),
        (2, 3.6),
    ]
    assert runs[0]["metrics"] == {"val_loss": 1.1, "acc": 0.1}
    header, best, *_ = swept.cli("compare").stdout.splitlines()
    assert (header.split(), best.split()) == (
        ["ID", "STATE", "floor", "seed", "best", "val_loss", "acc"],
        ["3", "completed", "1", "0", "1.1", "0.1"],
    )
    assert [run["id"] for run in swept.json("compare", "--sort", "floor", "--reverse")][:2] == [1, 2]
    group = swept.json("compare", "--over", "seed")[0]
    assert (group["params"], group["run_ids"]) == ({"floor": "1"}, [3, 4])
    assert group["metrics"]["val_loss"] == {"mean": pytest.approx(1.35), "std": pytest.approx(0.125**0.5)}
    assert "* run 3 floor=1 seed=0" in swept.cli("compare", "--plot", "val_loss").stdout
    assert "they have acc, floor, seed, val_loss" in swept.cli("compare", "--sort", "val_los", status=2).stderr

    assert ids(swept, "--where", "val_loss<2.2") == [3, 4, 5]
    assert ids(swept, "--where", "seed=0.50", "--where", "floor!=3") == [4, 6]
    assert ids(swept, "--name", "f[23]") == [1, 2, 5, 6]
    assert "no condition" in swept.cli("ls", "--where", "val_loss", status=2).stderr
    assert "val_loss" in swept.cli("ls").stdout.splitlines()[0]
    (sweep,) = swept.json("sweeps")
    assert (sweep["id"], sweep["name"], sweep["best_run"], sweep["counts"]["completed"]) == (1, "f{floor}", 3, 6)
    assert "best: run 3, val_loss 1.1  floor=1 seed=0" in swept.cli("report").stdout
    assert swept.json("metrics", 3)["val_loss"][-1] == [10, 1.1]

    swept.cli("rm", "--where", "floor=1")
    assert ids(swept) == [1, 2, 5, 6]
    assert not list(swept.home.glob("logs/*/3.*"))


def test_names_and_values_stay_text_in_a_terminal_and_a_spreadsheet(queue):
    line = json.dumps({"=cmd()": -1.5, "\x1b]0;title\x07loss": 2, "bad": float("nan")})
    queue.up().submit(
        "-p", "x=@SUM(1),-3", "--params-as", "none", "--wait", "--", "sh", "-c", 'echo "$0" >> $GPUQ_METRICS', line
    )
    assert "\x1b" not in queue.cli("compare").stdout + queue.cli("metrics", 1).stdout + queue.cli("show", 1).stdout
    first, second = csv.DictReader(io.StringIO(queue.cli("compare", "--csv").stdout))
    assert (first["x"], second["x"], first["'=cmd()"], first["bad"]) == ("'@SUM(1)", "-3", "-1.5", "")
    assert queue.run(1)["metrics"]["bad"] is None


@pytest.mark.parametrize("ends_without_worker", [False, True])
def test_curves_are_live_and_outlast_a_killed_worker(queue, ends_without_worker):
    (run,) = queue.up().submit("--", *LEARNER, "--pause-at", 4)
    assert queue.until(run, lambda run: run["metrics"].get("acc") == 0.04)["state"] == "running"
    assert curves(queue, run)["val_loss"] == CURVE[:4]
    kill(queue.gpus()["0"]["worker_pid"])
    if not ends_without_worker:
        queue.cli("up")
    (queue.work / f"gate-{run}").touch()
    assert queue.ended(run)["metrics"]["val_loss"] == 0.1
    assert curves(queue, run)["val_loss"] == CURVE


def test_a_retry_from_a_checkpoint_loses_and_doubles_no_point(queue):
    (run,) = queue.up().submit("--retries", 1, "--wait", "--", *LEARNER, "--fail-at", 6)
    assert (queue.run(run)["attempt"], curves(queue, run)["val_loss"]) == (2, CURVE)


def test_what_is_left_unread_when_a_run_ends_is_read_afterwards_even_by_another_process(queue):
    (run,) = queue.up().submit("--wait", "--", *LEARNER, "--steps", 100_000)
    kill(queue.gpus()["0"]["worker_pid"])
    assert queue.until(run, lambda run: not run["warnings"])["metrics"]["acc"] == 1000
    assert len(curves(queue, run)["acc"]) <= 1000


def test_a_run_that_trails_is_stopped_and_is_no_failure(queue):
    options = "--minimize", "val_loss", "--early-stop", 10, "--max-failures", 1, "--hold"
    queue.up().submit("-p", "floor=1,1.1,1.2,9,nan,0.5", *options, "--", *LEARNER, "--pause-at", 2)
    (after,) = queue.submit("--after-sweep", 1, "--", "true")
    assert queue.run(after)["reason"] == "waiting for sweep 1 to end"
    assert queue.client.wait(after).stuck
    for run in (1, 2, 3, 6):
        (queue.work / f"gate-{run}").touch()
    queue.cli("release", "--sweep", 1)
    assert "4 completed, 2 stopped early" in queue.cli("wait", "--sweep", 1).stderr
    trailing, diverged = queue.run(4), queue.run(5)
    assert (trailing["state"], trailing["reason_code"], trailing["signal"]) == ("cancelled", "stopped_early", 15)
    assert "at report 2 of 10 its best val_loss was 9.5, rank 4 of 4, and 1.7 would have gone on" in trailing["reason"]
    assert "was not finite" in diverged["reason"]
    assert queue.ended(after)["state"] == "completed"
    report = queue.json("report", "--sweep", 1)
    assert (report["failures"], report["stopped_early"], report["best_run"]) == ([], 2, 6)
    spent_hours = (trailing["elapsed_s"] + diverged["elapsed_s"]) / 3600
    assert report["saved_gpu_hours"] == pytest.approx(4 * spent_hours, rel=0.1)


def test_a_settings_seeds_are_stopped_together_and_those_that_wait_never_start(queue):
    grid = "-p", "floor=1,1.1,1.2,9", "-p", "seed=0,0.01", "--minimize", "val_loss", "--early-stop", 10
    for run in range(1, 7):
        (queue.work / f"gate-{run}").touch()
    queue.up().submit(*grid, "--", *LEARNER, "--pause-at", 2)
    assert "6 completed, 2 stopped early" in queue.cli("wait", "--sweep", 1).stderr
    assert queue.run(8)["started_at"] is None
    assert "its setting's best val_loss was 9.5 over 1 seed" in queue.run(8)["reason"]
    assert queue.json("report", "--sweep", 1)["stopped_early"] == 2


def test_a_misspelt_metric_stops_nothing_and_is_noticed_at_the_first_run_that_ends(queue):
    result = queue.up().cli(
        "submit", "-p", "floor=1,2", "--minimize", "val_los", "--early-stop", 10, "--wait", "--", *LEARNER
    )
    warning = "it never reported 'val_los', but did report acc, val_loss. Was 'val_loss' meant?"
    assert warning in result.stderr
    assert [(run["state"], run["warnings"]) for run in queue.json("ls")] == [("completed", [warning])] * 2


def test_each_run_has_a_directory_whose_files_are_read_and_which_is_made_only_if_named(queue):
    queue.up().submit("--wait", "--", "true")
    assert queue.run(1)["dir"] == str(queue.work / "gpuq-runs/1")
    assert not (queue.work / "gpuq-runs").exists()
    write = 'printf "step,loss\\n1,0.5\\n" > "$0"/metrics.csv; echo "$GPUQ_RUN_DIR $OUT"'
    queue.submit("--env", "OUT={gpuq.id}", "--wait", "--", "sh", "-c", write, "{gpuq.dir}")
    assert (queue.log(2), queue.run(2)["metrics"]) == (f"{queue.work}/gpuq-runs/2 2\n", {"loss": 0.5})
    queue.submit("-p", "x=a", "--run-dir", "out/{gpuq.sweep}/{x}", "--wait", "--", "true")
    assert queue.run(3)["dir"] == str(queue.work / "out/1/a")
    assert (queue.work / "out/1/a").is_dir()
    queue.submit("-p", "x=b", "--metrics-from", "{x}/*.csv", "--wait", "--", "sh", "-c", f"mkdir $0; {write}", "{x}")
    assert queue.run(4)["metrics"] == {"loss": 0.5}
    (blocked,) = queue.submit("--run-dir", "b/metrics.csv/inner", "--", "true")
    assert "can't be made" in queue.ended(blocked)["reason"]


def test_tpe_draws_each_trial_as_it_starts_and_goes_on_after_a_restart(queue):
    search = "--trials", 3, "--search", "tpe", "--seed", 1, "-p", "floor=uniform[1:2]", "-p", "kind=a,b"
    queue.up().submit(*search, "--minimize", "val_loss", "--", *LEARNER, "--pause-at", 2)
    first = queue.until(1, lambda run: run["metrics"])["params"]
    assert [run["params"] for run in queue.json("ls")] == [first, {}, {}]
    queue.cli("down")
    for run in range(1, 5):
        (queue.work / f"gate-{run}").touch()
    queue.cli("up"), queue.forget_address()
    queue.submit("--extend", 1, "--trials", 1)
    queue.cli("wait", "--sweep", 1)
    runs = queue.json("ls", "--sweep", 1)
    assert runs[0]["params"] == first
    assert len({run["params"]["floor"] for run in runs}) == 4
    assert all(run["objective"] == pytest.approx(float(run["params"]["floor"]) + 0.1) for run in runs)


def test_an_extension_joins_its_sweep_with_its_options_and_other_parameters(queue):
    queue.submit("-p", "lr=1", "-p", "seed=1,2", "--gpus", 2, "--env", "A=1", "--max-parallel", 1, "--", *queue.gated())
    queue.submit("--hold", "--", "true")
    assert queue.submit("--extend", 1, "-p", "lr=2", "--gpus", 1, "--time", "1h") == [4, 5]
    added = queue.json("ls", "--sweep", 1)[2:]
    assert [run["params"] for run in added] == [{"seed": "1", "lr": "2"}, {"seed": "2", "lr": "2"}]
    assert [(run["sweep"], run["gpus_requested"], run["time_limit_s"]) for run in added] == [(1, 1, 3600)] * 2
    assert queue.up(4).until(5, lambda run: run["reason_code"] == "max_parallel")
    assert "needs runs to add" in queue.cli("submit", "--extend", 1, status=2).stderr
    assert "sweep 9 does not exist" in queue.cli("submit", "--extend", 9, "-p", "lr=3", status=1).stderr
    queue.cli("cancel", "--sweep", 1), queue.cli("wait", "--sweep", 1, status=1), queue.cli("pause", 0)
    queue.cli("rerun", "--sweep", 1, "--hold")
    assert ids(queue, "--sweep", 2) == [6, 7, 8, 9]
    queue.cli("rm", "1-2")
    assert ids(queue, "--sweep", 1) == [4, 5]


def test_skip_done_takes_no_run_with_other_variables_for_done(queue):
    def submit(*options, **inherited):
        return queue.submit("--skip-done", *options, "true", env=inherited)

    assert submit("--env", "LR=0.1", SHLVL="1") == submit("--env", "LR=0.1", SHLVL="2") == submit(LR="0.1") == [1]
    assert submit("--env", "LR=0.5") == [2]
    assert submit() == [3]
    assert submit("-p", "n=1,2", "--env", "OUT=a{n}") == [4, 5]
    assert submit("-p", "n=2,3", "--env", "OUT=a{n}") == [6]
    assert submit("-p", "n=2", "--env", "OUT=b{n}") == [7]
    queue.cli("set", 7, "--env", "OUT=c")
    assert submit("-p", "n=2", "--env", "OUT=b{n}") == [8]


def test_skip_done_leaves_out_what_has_completed_runs_or_waits(queue):
    command = "--", "sh", "-c", "exit {code}", "{gpuq.id}"
    queue.up().submit("-p", "code=0,1", *command)
    queue.cli("wait", status=None)
    assert queue.submit("-p", "code=0,1,2", "--skip-done", "--hold", *command) == [3, 4]
    result = queue.cli("submit", "-p", "code=0,1,2", "--skip-done", *command)
    assert (result.stdout, "3 runs (1, 3-4)" in result.stderr) == ("", True)
    assert queue.submit("--skip-done", "--", "sh", "-c", "exit 0", "{gpuq.id}") == [1]
    assert queue.submit("-p", "code=0", "--skip-done", "--cwd", "/", *command) == [5]
    request = (
        "POST",
        "/v1/sweeps",
        {"command": ["true"], "params": {"x": "1,2"}, "skip_done": True},
        {"Idempotency-Key": "k"},
    )
    assert queue.http(*request)[1]["run_ids"] == queue.http(*request)[1]["run_ids"] == [6, 7]


def test_after_a_failure_the_code_can_be_compared_fetched_and_run_as_it_is_now(queue):
    script = queue.work / "job.sh"
    script.write_text('echo "old $1"\nexit 1\n')
    queue.up().submit("--snapshot", "-p", "x=a,b", "--", "sh", "job.sh", "{x}")
    queue.cli("wait", status=None)
    script.write_text('echo "new $1 $B"\n')
    assert '-echo "old $1"\n-exit 1\n+echo "new $1 $B"\n' in queue.cli("diff", 1).stdout
    queue.cli("checkout", 1, queue.directory / "then")
    assert (queue.directory / "then/job.sh").read_text() == 'echo "old $1"\nexit 1\n'
    assert "not an empty directory" in queue.cli("checkout", 1, ".", status=1).stderr

    assert "add --current-code" in queue.cli("rerun", 1, "--wait", status=1).stderr
    assert queue.log(3) == "old a\n"
    result = queue.cli("rerun", "--sweep", 1, "--current-code", "-p", "x=c", "--env", "B=b", "--wait")
    assert (result.stdout, queue.log(4), "--current-code" in result.stderr) == ("4\n", "new c b\n", False)
    assert queue.cli("diff", 1, 4).stdout == queue.cli("diff", 1).stdout
    assert "has no snapshot" in queue.cli("diff", queue.post(["true"]), status=1).stderr


def test_a_rerun_with_options_keeps_a_batch_job_a_batch_job_and_a_refused_one_stages_nothing(queue):
    queue.up().cli("sbatch", "--wrap", "echo job $SLURM_JOB_ID")
    queue.submit("-p", "x=1", "--", "true"), queue.cli("wait", "1-2")
    queue.cli("rerun", 1, "--time", "1h", "--wait")
    assert (queue.log(3), queue.run(3)["time_limit_s"]) == ("job 3\n", 3600)
    assert "Slurm job" in queue.cli("rerun", "2-3", "-p", "x=2", status=2).stderr
    assert ids(queue) == [1, 2, 3]
