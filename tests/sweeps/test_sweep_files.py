"""Weights & Biases' sweep files, through the queue."""

from pathlib import Path

import pytest

BAYES = f"""
program: {Path(__file__).parents[1] / "support/learner.py"}
# The later run has the higher loss, whatever is drawn.
command: ["${{interpreter}}", "${{program}}", "${{args}}", "--seed={{gpuq.id}}0"]
method: bayes
metric: {{name: val_loss, goal: minimize}}
early_terminate: {{type: hyperband, min_iter: 1, eta: 2}}
run_cap: 4
parameters:
  floor: {{min: 0.0, max: 0.5}}
  pause-at: {{value: 2}}
"""


def test_a_bayesian_sweep_draws_its_trials_as_they_start_and_stops_one_that_trails(queue):
    (queue.work / "sweep.yaml").write_text(BAYES)
    queue.submit("--sweep-file", "sweep.yaml")
    assert [run["params"] for run in queue.json("ls")] == [{}] * 4
    for run in (1, 2, 3):
        (queue.work / f"gate-{run}").touch()
    queue.up()
    first, last = queue.ended(1), queue.ended(4)
    assert first["objective"] == pytest.approx(float(first["params"]["floor"]) + 10.1, abs=1e-5)
    assert (first["reason_code"], last["reason_code"]) == ("completed", "stopped_early")
    assert "at report 2 of 10" in last["reason"]


def test_a_files_rungs_hold_for_more_runs_until_early_stop_is_given(queue):
    (queue.work / "sweep.yaml").write_text(BAYES.replace("min_iter: 1", "max_iter: 40, s: 2"))
    queue.submit("--sweep-file", "sweep.yaml", "--hold")
    (alike,) = queue.submit("--extend", 1, "--trials", 1, "--hold")
    (overruled,) = queue.submit("--extend", 1, "--trials", 1, "--early-stop", 8, "--hold")
    requests = [queue.json("show", run)["request"] for run in (alike, overruled)]
    assert [(each["early_stop_rungs"], each["early_stop_eta"]) for each in requests] == [([11, 21], 2), ([], None)]
