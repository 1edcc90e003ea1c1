"""Sweeps of 32 runs on one simulated GPU: `python -m benchmarks.packing.simulation PAIRS.csv`."""

import csv
import random
import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.packing import model
from benchmarks.packing.model import Job, Sweep
from benchmarks.results import Row, Target

RUNS = 32
MADE_UP_FIT = 16
Gpu = tuple[Callable[[int], float], int]  # its gain with each number of runs, and how many fit


def recorded(path: Path) -> Iterator[tuple[str, Gpu]]:
    """Only one and two runs were measured. Four are taken to fit, and each further run to cost another 3%."""
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            of_two = float(row["steps_per_s_two_together"]) / float(row["steps_per_s_alone"])
            yield (
                row["gpu"],
                (lambda runs, of_two=of_two: of_two * 0.97 ** (runs - 2) if runs > 1 else 1, 4 if of_two else 1),
            )


def made_up(cost: float) -> Iterator[Gpu]:
    """Each run adds its whole pace until the GPU is full, and each further one costs it that share."""
    for full in range(1, 13):
        yield lambda runs, full=full: min(runs, full) * (1 - cost) ** max(0, runs - full), MADE_UP_FIT


def rounded() -> Iterator[Gpu]:
    """They fill up gradually."""
    for full in range(1, 13):
        yield lambda runs, full=full: runs * ((1 + full**-3) / (1 + (runs / full) ** 3)) ** (1 / 3), MADE_UP_FIT


def measure(title: str, gpus: list[Gpu], like: Sweep, minutes: float, seeds: range, *, has_targets: bool) -> list[Row]:
    over_best, over_alone, best_over_alone = [], [], []
    for seed in seeds:
        for number, (gain, fit) in enumerate(gpus):
            chance = random.Random(f"{seed} {number}")
            jobs = [Job(60 * minutes * 2 ** chance.uniform(-0.5, 0.5), gain) for _ in range(RUNS)]
            sweep = replace(like, jobs=jobs, fit=fit)
            seconds, best, alone = model.auto(sweep, chance)[0], model.best_fixed(sweep), model.fixed(sweep, 1)
            over_best.append(seconds / best)
            over_alone.append(seconds / alone)
            best_over_alone.append(best / alone)
    mean = {"auto": statistics.fmean(over_best), "at worst": max(over_best)}
    worst = {
        "at worst": max(over_alone),
        "auto": statistics.fmean(over_alone),
        "best fixed": statistics.fmean(best_over_alone),
    }
    return [
        Row(f"{title}: time over the best fixed number's", mean, [Target(1.1)] * has_targets),
        Row(f"{title}: time over one at a time", worst, [Target(1.15)] * has_targets),
    ]


@click.command()
@click.argument("pairs", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--minutes", type=click.FloatRange(0.1), default=10, show_default=True, help="Of a run alone.")
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Sweeps on each GPU.")
@click.option("--tuning", is_flag=True, help="Only the cases that the controller's constants may be tuned on.")
def main(pairs: Path, minutes: float, seeds: int, tuning: bool) -> None:
    """PAIRS has the columns gpu, steps_per_s_alone and steps_per_s_two_together.

    Held out from tuning are its P100, the GPUs that fill up gradually or lose 10% a run, and the default seeds.
    """
    rows = [gpu for name, gpu in recorded(pairs) if not (tuning and name == "p100")]
    families = {"Recorded pairs": rows, "Made-up GPUs": [*made_up(0), *made_up(0.03)]}
    if not tuning:
        families["Made-up GPUs, held out"] = [*made_up(0.1), *rounded()]
    usual, drawn = Sweep((), 1), range(1000, 1000 + seeds) if tuning else range(seeds)
    ways = {
        "": usual,
        ", no run paused (as under MPS)": replace(usual, can_pause=False),
        ", no progress shown": replace(usual, shows_progress=False, can_pause=False),
    }
    for way, like in ways.items():
        for family, gpus in families.items():
            for row in measure(family + way, gpus, like, minutes, drawn, has_targets=not way):
                print(row, flush=True)


if __name__ == "__main__":
    main()
