"""A sweep of real trainings comes to the table that the script's own records give."""

import json
import math
import statistics
from pathlib import Path

import pytest

PYTHON = Path(__file__).parents[2] / ".venv-frameworks/bin/python"
SCRIPT = Path(__file__).with_name("scripts") / "train_splits.py"
RATES = "0.3,0.1,0.03,0.01,0.003,0.001,0.0003,0.0001"


def own_means(directory):
    """By learning rate: the best validation loss and the accuracy beside it, over the seeds that ended soundly."""
    bests = {}
    for path in directory.glob("record-*.json"):
        record = json.loads(path.read_text())
        if math.isfinite(record[-1]["loss"]):
            bests.setdefault(path.name.split("-")[1], []).append(min(record, key=lambda epoch: epoch["loss"]))
    return {
        lr: (len(seeds), *(statistics.mean(seed[name] for seed in seeds) for name in ("loss", "acc")))
        for lr, seeds in bests.items()
    }


@pytest.mark.timeout(1200)
def test_the_best_setting_and_the_means_are_the_script_s_own(queue):
    queue.command_timeout_s = 1100
    options = "-p", f"lr={RATES}", "-p", "seed=range[3]", "--minimize", "Loss", "--early-stop", 20
    queue.up(3).submit(*options, "--", PYTHON, SCRIPT)
    queue.cli("wait", status=1)
    runs, own = queue.runs().values(), own_means(queue.work)
    assert (
        [run["id"] for run in runs if run["state"] == "failed"],
        [run["id"] for run in runs if run["diverged"]],
    ) == ([2], [6])
    assert queue.json("ls", "--state", "stopped")

    groups = [group for group in queue.json("compare", "--over", "seed") if group["n"]]
    assert groups[0]["params"]["lr"] == min(own, key=lambda lr: own[lr][1])
    assert {
        group["params"]["lr"]: (group["n"], group["objective"]["mean"], group["metrics"]["val_Acc"]["mean"])
        for group in groups
    } == {lr: pytest.approx(means, abs=1e-6) for lr, means in own.items()}
