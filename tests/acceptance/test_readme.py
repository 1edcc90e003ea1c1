"""The README's example, the tutorial and the demo run as they are written."""

import ctypes.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.queue import eventually

ROOT = Path(__file__).parents[2]
HAS_DRIVER = ctypes.util.find_library("nvidia-ml") is not None


def blocks_of(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def follow(queue, page):
    """Runs the page's `sh` blocks in one shell, and returns their output. Installing is in `console` blocks."""
    script = "".join(blocks_of(page, "sh"))
    return subprocess.check_output(["sh", "-ec", script], cwd=queue.work, env={**queue.env, "no_proxy": "*"}, text=True)


def test_the_readmes_sweep_and_the_apis_first_request_run(queue, machine):
    machine.add(3)
    shutil.copy(ROOT / "examples/train.py", queue.work)
    heading, best, *_ = follow(queue, "README.md").partition("ID  STATE      lr")[2].splitlines()
    assert heading.split() == ["seed", "best", "val_loss", "val_acc"]
    assert best.split() == ["5", "completed", "0.01", "1", "0.2128", "0.808"]
    follow(queue, "docs/api.md")
    assert queue.ended(9)["state"] == "completed"


@pytest.mark.parametrize(
    "gpus",
    [
        pytest.param(0, marks=pytest.mark.skipif(HAS_DRIVER, reason="this machine has an NVIDIA driver")),
        pytest.param(3, marks=pytest.mark.slow),
    ],
)
def test_the_tutorial_prints_what_it_shows_and_leaves_nothing(make_queue, machine, gpus):
    queue = make_queue(machine.add(gpus) if gpus else None)
    output = follow(queue, "docs/tutorial.md")
    shown = blocks_of("docs/tutorial.md", "text")
    assert shown
    for text in shown:
        assert text in output
    eventually(lambda: not queue.processes())


def test_the_demo_finds_the_best_run_and_leaves_nothing(queue, machine):
    machine.add(4)
    output = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], env=queue.env, text=True)
    assert re.search(r"\d+ completed, \d+ stopped early\n.*\nearly stopping saved.*\nbest: run [56], ", output)
    eventually(lambda: not queue.processes())
