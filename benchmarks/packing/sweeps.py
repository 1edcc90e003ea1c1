"""Timing one sweep of real trainings through the real queue, with each number of runs to a GPU."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from benchmarks.results import Row, Target
from gpuq.views import State
from tests.support.queue import Queue
from tests.support.real_gpu import PYTHON

TRAINING = [PYTHON, str(Path(__file__).with_name("training.py"))]
REPORT_EVERY_S = 0.1


def step_seconds(*options: object, **env: str) -> float:
    """Of one training alone. This also brings PyTorch into the page cache."""
    command = [*TRAINING, "--steps", "110", *map(str, options)]
    return float(subprocess.check_output(command, text=True, env={**os.environ, **env}).split()[-1])


def training(seconds: float, step_s: float, *options: object) -> list[object]:
    """The command of one that takes so long alone, without its start-up."""
    return [
        *TRAINING,
        "--steps",
        round(seconds / step_s),
        "--print-every",
        max(1, round(REPORT_EVERY_S / step_s)),
        *options,
    ]


@contextlib.contextmanager
def queue_with(*options: str, **variables: str) -> Iterator[Queue]:
    with (
        tempfile.TemporaryDirectory(prefix="gpuq-bench-") as directory,
        contextlib.closing(Queue(Path(directory), **variables)) as queue,
    ):
        try:
            if (started := queue.cli("up", *options, status=None)).returncode:
                raise click.ClickException(started.stderr.strip())
            yield queue
        finally:
            queue.cli("down", "--cancel", status=None)  # MPS clients are not to be simply killed


def compare(
    title: str, queue: Queue, command: list[object], runs: int, alone: int, fixed: Sequence[int], *, is_small: bool
) -> Row:
    """One at a time, only `alone` of the runs are made, since their times add up."""
    one_at_a_time = _time(queue, command, alone, 1) * runs / alone
    times = {per_gpu: _time(queue, command, runs, per_gpu) for per_gpu in fixed}
    figures = {
        "auto": _time(queue, command, runs, "auto"),
        "best fixed": min(one_at_a_time, *times.values()),
        "one at a time": one_at_a_time,
        **{f"{per_gpu} to a GPU": seconds for per_gpu, seconds in times.items()},
    }
    found = max(queue.json("sweeps"), key=lambda sweep: sweep["id"])
    targets = [Target(1.15, "best fixed"), *[Target(0.5, "one at a time")] * is_small]
    return Row(f"{title}, s. Found: {found['per_gpu']} to a GPU, gain {found['packing_gain']}", figures, targets)


def _time(queue: Queue, command: list[object], runs: int, per_gpu: int | str) -> float:
    """From the submit to the end of the last run."""
    began = time.monotonic()
    ids = queue.submit("-p", f"seed=range[{runs}]", "--per-gpu", per_gpu, "--", *command)
    queue.client.wait(ids)
    seconds = time.monotonic() - began
    for run in queue.client.runs(ids):
        if run.state is not State.COMPLETED:
            raise click.ClickException(f"run {run.id} is {run.state}: {run.reason}\n{queue.log(run.id)[-2000:]}")
    click.echo(f"{runs} runs with --per-gpu {per_gpu}: {seconds:.1f} s", err=True)
    return seconds
