"""A PyTorch script that saves on a signal, under each of the real tools that people wrap one in."""

import subprocess
from pathlib import Path

from tests.support.queue import eventually

ROOT = Path(__file__).parents[2]
BIN, CONDA = ROOT / ".venv-frameworks/bin", ROOT / ".venv-conda"
SCRIPT = str(ROOT / "tests/frameworks/scripts/save_on_signal.py")
TRAIN = [f"{BIN}/python", SCRIPT]
UV_RUN = [f"{CONDA}/bin/uv", "run", "--no-project", "--no-cache", "--offline", "--python", f"{BIN}/python"]
TORCHRUN = [f"{BIN}/torchrun", "--nproc-per-node", "2", SCRIPT]
COMMANDS = {
    "bash, into tee": ["bash", "-c", '"$@" 2>&1 | tee /dev/null; true', "bash", *TRAIN],
    "bash, with traps": ["bash", "-c", "trap 'kill $!; wait' TERM; trap 'kill 0' EXIT; \"$@\" & wait", "bash", *TRAIN],
    "uv run": [*UV_RUN, *TRAIN],
    "conda run": [f"{CONDA}/bin/conda", "run", "--prefix", str(CONDA), *TRAIN],
    "torchrun": TORCHRUN,
    "accelerate launch": [f"{BIN}/accelerate", "launch", "--num_processes", "1", SCRIPT],
}
COUNT_LOADABLE = """
import sys, torch
def loads(path):
    try:
        return "weight" in torch.load(path)
    except Exception:
        return False
print(sum(map(loads, sys.argv[1:])))
"""


def await_training(queue, run):
    eventually(lambda: "training" in queue.log(run) or queue.run(run)["ended_at"], 600)
    assert queue.run(run)["state"] == "running", queue.log(run)
    return run


def cancel_while_training(queue, command, times):
    """Returns the runs, once they have ended."""
    runs = [queue.post(command) for _ in range(times)]
    for run in runs:
        queue.client.cancel(await_training(queue, run))
    return [queue.ended(run)["id"] for run in runs]


def checkpoints_that_load(queue, runs):
    paths = [queue.work / f"{run}.pt" for run in runs]
    return int(subprocess.check_output([BIN / "python", "-c", COUNT_LOADABLE, *paths]))
