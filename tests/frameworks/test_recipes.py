"""The recipes that need PyTorch, through the queue and on the CPU: `make test-frameworks`."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.queue import eventually
from tests.support.recipes import code_of, follow

BIN = Path(__file__).parents[2] / ".venv-frameworks/bin"
SCRIPTS = Path(__file__).with_name("scripts")

pytestmark = pytest.mark.timeout(600)


def in_frameworks(title):
    """The recipe's command, with the program after `--` taken from the frameworks' environment."""
    return "export HF_HUB_OFFLINE=1\n" + code_of(title, "sh").replace(" -- ", f" -- {BIN}/")


def curves(queue, run):
    return queue.json("metrics", run["id"])


def test_lightning_resumes_in_its_own_folder_and_its_loser_is_stopped(queue):
    script = (SCRIPTS / "recipe_lightning.py").read_text() + code_of("Lightning", "python")
    (queue.work / "train.py").write_text(script)
    best, *_, other = follow(queue.up(), in_frameworks("Lightning"))
    assert (best["params"], best["attempt"], other["reason_code"]) == ({"lr": "0.1"}, 2, "stopped_early")
    assert "Restored all states" in queue.log(best["id"])
    assert len(curves(queue, best)["val_loss"]) == 10
    assert all(Path(run["dir"], "lightning_logs/version_0").is_dir() for run in (best, other))


def test_lightning_is_preempted_and_resumes_from_its_checkpoint(make_queue, machine):
    queue = make_queue(machine, GPUQ_PREEMPT_AFTER="0").up()
    script = (SCRIPTS / "recipe_lightning.py").read_text() + code_of("Lightning", "python")
    (queue.work / "train.py").write_text(script)
    queue.ended(queue.post(["true"]))  # the script crashes as run 1
    subprocess.run(
        ["sh", "-ec", in_frameworks("Pre-emption with Lightning")], cwd=queue.work, env=queue.env, check=True
    )
    eventually(lambda: Path(queue.run(2)["dir"], "last.ckpt").exists(), 300)
    assert queue.ended(queue.post(["true"], priority=1))["state"] == "completed"
    run = eventually(lambda: queue.run(2)["ended_at"] and queue.run(2), 300)
    assert (run["state"], [attempt["cause"] for attempt in run["attempts"]]) == ("completed", ["preempted", None])
    assert "Restored all states" in queue.log(2)


def test_transformers_reports_each_evaluation_and_its_loser_is_stopped(queue):
    shutil.copy(SCRIPTS / "recipe_transformers.py", queue.work / "train.py")
    best, *_, other = follow(queue.up(), in_frameworks("Transformers"))
    assert (best["state"], other["params"], other["reason_code"]) == (
        "completed",
        {"learning_rate": "1e-6"},
        "stopped_early",
    )
    assert len(curves(queue, best)["eval_loss"]) == 10
    assert list(Path(best["dir"]).glob("checkpoint-*"))


def test_two_torchruns_at_once_do_not_meet(queue):
    shutil.copy(SCRIPTS / "recipe_torchrun.py", queue.work / "train.py")
    runs = follow(queue.up(4), in_frameworks("torchrun"))
    assert [run["objective"] for run in runs] == [0.02, 0.2]
    assert max(run["started_at"] for run in runs) < min(run["ended_at"] for run in runs)
