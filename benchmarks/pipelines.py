"""What `--after-each` costs: staging beside a plain sweep, and a child's start beside any other hand-over."""

import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue

MAX_STAGING_RATIO = 2
# Two medians of one thing differ by this much.
MAX_HAND_OVER_RATIO = 1.2
_TIMED = 'echo $EPOCHREALTIME >> "$0"; sleep 0.1; echo $EPOCHREALTIME >> "$0"'


@contextlib.contextmanager
def _new_queue() -> Iterator[Queue]:
    with tempfile.TemporaryDirectory(prefix="gpuq-bench-") as name:
        directory = Path(name)
        machine = Machine(directory / "machine", build_stand_in(directory))
        with contextlib.closing(Queue(directory / "queue", machine)) as queue:
            yield queue


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def staging_s(runs: int) -> tuple[float, float]:
    """The time of `gpuq submit` for a sweep, and for a stage after it."""
    with _new_queue() as queue:
        queue.submit("-p", "n=1", "true")
        plain = "-p", "lr=0.1,0.01", "-p", f"seed=range[{runs // 2}]", "echo", "{gpuq.dir}"
        stage = "--after-each", 2, "echo", "{gpuq.parent.dir}"
        return _seconds(lambda: queue.submit(*plain)), _seconds(lambda: queue.submit(*stage))


def hand_over_ms(pairs: int, *, has_children: bool) -> list[float]:
    """On one GPU, from the end of every other command to the start of the next, which may be its child."""
    with _new_queue() as queue:
        ledger, client = queue.directory / "times", queue.client
        command = ["bash", "-c", _TIMED, str(ledger)]
        client.sweep(command, params={"n": range(pairs if has_children else 2 * pairs)}, cwd="/")
        if has_children:
            client.sweep(command, after_each=1, cwd="/")
        queue.up(1)
        client.wait(timeout=600)
        times = list(map(float, ledger.read_text().split()))
        return [1e3 * (start - end) for end, start in zip(times[1::4], times[2::4], strict=True)]


@click.command(help=__doc__)
@click.option("--runs", type=click.IntRange(2), default=10_000, show_default=True, help="Of the sweep that is staged.")
@click.option("--pairs", type=click.IntRange(1), default=40, show_default=True, help="Hand-overs in each round.")
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def main(runs: int, pairs: int, rounds: int) -> None:
    plain_s, stage_s = map(statistics.median, zip(*(staging_s(runs) for _ in range(rounds)), strict=True))
    click.echo(f"staging {runs:,} runs: a sweep {plain_s:.2f} s, a stage {stage_s:.2f} s ({stage_s / plain_s:.2f}x)")
    samples: dict[bool, list[float]] = {False: [], True: []}
    for has_children in [False, True] * rounds:
        samples[has_children] += hand_over_ms(pairs, has_children=has_children)
    plain_ms, child_ms = statistics.median(samples[False]), statistics.median(samples[True])
    click.echo(f"hand-over, median: to any run {plain_ms:.1f} ms, to a child {child_ms:.1f} ms")
    if stage_s > MAX_STAGING_RATIO * plain_s or child_ms > MAX_HAND_OVER_RATIO * plain_ms:
        sys.exit("a target was missed")


if __name__ == "__main__":
    main()
