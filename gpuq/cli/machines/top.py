"""`gpuq top`: the live view of the GPUs and the queue."""

import sys

import click

from gpuq.base.text import count
from gpuq.cli.common import say
from gpuq.cli.machines.gpus import brief_gpu_lines, gpu_lines
from gpuq.cli.runs.run_table import overview_lines, run_lines, totals
from gpuq.client import Client
from gpuq.views import Gpu, Overview

LATEST = 5
# The queue gets at least this many lines before each process gets one.
QUEUE_LINES = 10


@click.command()
def top() -> None:
    """Watch the GPUs and the queue.

    Arrows, j and k scroll, and q quits. In a pipe it prints the view once.

    \b
      gpuq top
    """
    client = Client()

    def view(height: int) -> list[str]:
        return top_lines(client.gpus(), client.overview(), height)

    if sys.stdout.isatty():
        from gpuq.cli.output import live

        live.browse(client, view)
    else:
        say("\n".join(view(sys.maxsize)))


def top_lines(gpus: list[Gpu], overview: Overview, height: int) -> list[str]:
    working = sum(bool(gpu.runs) for gpu in gpus)
    counts = totals(overview.counts, overview.stopped_early, overview.runs)
    title = click.style(f"{working} of {count(len(gpus), 'GPU')} with runs · {counts}", bold=True)
    active = [run for run in overview.runs if not run.state.has_ended]
    ended = sorted((run for run in overview.runs if run.ended_at), key=lambda run: run.ended_at or "")[-LATEST:]
    queue = [line for runs in (active, ended) if runs for line in ["", *run_lines(runs)]]
    queue = queue or ["", *overview_lines(overview)]
    gpu_table = gpu_lines(gpus)
    if gpus and 2 + len(gpu_table) + min(len(queue), QUEUE_LINES) > height:
        gpu_table = brief_gpu_lines(gpus)
    return [title, "", *gpu_table, *queue]
