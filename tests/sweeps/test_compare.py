"""`gpuq compare` of runs that are not one tidy sweep."""

import sys
from pathlib import Path

import pytest

LEARNER = [sys.executable, "-S", str(Path(__file__).parents[1] / "support/learner.py")]


def test_runs_are_still_ranked_when_their_ranking_metric_is_misspelt(queue):
    queue.up().submit("-p", "floor=2,1", "--minimize", "val_los", "--wait", "--", *LEARNER)
    assert [run["id"] for run in queue.json("compare")] == [2, 1]
    remarks = queue.cli("compare").stderr
    assert "Was 'val_loss' meant?" in remarks
    assert "by val_loss, lowest first" in remarks


def test_a_mean_never_mixes_two_ranking_metrics(queue):
    queue.up().submit("-p", "floor=2,1", "-p", "seed=0", "--maximize", "acc", "--wait", "--", *LEARNER)
    queue.submit("-p", "floor=2", "-p", "seed=0.5", "--minimize", "val_loss", "--wait", "--", *LEARNER)
    groups = queue.json("compare", "--over", "seed")
    assert [(group["run_ids"], group["objective"]["mean"]) for group in groups] == [
        ([2], pytest.approx(1.1)),
        ([1, 3], pytest.approx(2.35)),
    ]
    assert "best val_loss" in queue.cli("compare").stdout
    assert "best acc" in queue.cli("compare", "--sort", "acc").stdout


def test_runs_with_the_same_parameters_are_told_apart_by_their_commands(queue):
    queue.submit("--commands", "-", "-p", "seed=1,2", input="python small.py\npython large.py\n")
    assert "python large.py --seed 2" in queue.cli("compare").stdout
    assert [group["left_out"] for group in queue.json("compare", "--over", "seed")] == [[1, 2], [3, 4]]
    assert "python large.py --seed 2" in queue.cli("ls").stdout
    assert "python" not in queue.cli("compare", "1-2").stdout


def test_a_misspelt_name_in_a_condition_is_told_from_a_bound_that_no_run_meets(queue):
    queue.up().submit("-p", "floor=1", "--wait", "--", *LEARNER)
    assert "'val_los': they have acc, floor, val_loss" in queue.cli("compare", "--where", "val_los<9").stderr
    assert queue.cli("compare", "--where", "val_loss<0").stderr == ""


def test_the_report_names_a_ranking_metric_that_no_run_has_reported(queue):
    queue.up().submit("-p", "floor=1", "--minimize", "val_los", "--wait", "--", *LEARNER)
    assert "Was 'val_loss' meant?" in queue.cli("report", "--sweep", 1).stderr


def test_a_rerun_can_do_without_early_stopping(queue):
    queue.submit("-p", "floor=1,2,3", "--minimize", "val_loss", "--early-stop", 10, "--", *LEARNER)
    queue.cli("cancel", "--sweep", 1)
    queue.cli("rerun", "--sweep", 1, "--early-stop", 0)
    queue.up().cli("wait", "--sweep", 2)
    assert [run["state"] for run in queue.json("ls", "--sweep", 2)] == ["completed"] * 3
    assert "at least 2" in queue.cli("rerun", 1, "--early-stop", 1, status=2).stderr


def test_more_trials_go_on_where_the_search_has_got_to(queue):
    search = ["-p", "lr=loguniform[1e-5:1]", "--seed", 7, "--", "true"]
    queue.submit("--trials", 3, *search)
    assert "--seed" not in queue.cli("submit", "--extend", 1, "--trials", 2).stderr
    queue.submit("--extend", 1, "--trials", 1, "--seed", 7)
    queue.submit("--trials", 6, *search)
    extended, whole = ([run["params"] for run in queue.json("ls", "--sweep", sweep)] for sweep in (1, 2))
    assert extended == whole
