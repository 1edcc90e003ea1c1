"""A sweep on one made-up GPU, played through gpuq's own observer and controller."""

import functools
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuq.metrics.pace.meter import Pace
from gpuq.model.packing import Choice
from gpuq.scheduling.packing.controller import choose, working
from gpuq.scheduling.packing.evidence import Evidence
from gpuq.scheduling.packing.observer import Observer, Resident

STEADY_S = 20
LOOK_S = 4  # a worker looks each second, so this is the less favourable


@dataclass(frozen=True)
class Job:
    seconds: float  # of training, alone
    gain: Callable[[int], float]  # of a GPU with so many runs like it


@dataclass(frozen=True)
class Sweep:
    jobs: Sequence[Job]
    fit: int  # in the GPU's memory
    start_up_s: float = 15  # in which a run does not use the GPU
    noise: float = 0.1  # the standard deviation of each measurement
    shows_progress: bool = True
    can_pause: bool = True


@dataclass(eq=False)
class _Run:
    number: int
    job: Job
    started_at: float
    done_s: float = 0


def fixed(sweep: Sweep, per_gpu: int) -> float:
    """The sweep's time with so many runs to the GPU."""
    waiting, running, now = list(enumerate(sweep.jobs)), [], 0.0
    while waiting or running:
        while waiting and len(running) < per_gpu:
            running.append(_Run(*waiting.pop(0), now))
        now = _advance(sweep, running, now, float("inf"))
        running = [run for run in running if not _has_ended(run)]
    return now


def best_fixed(sweep: Sweep) -> float:
    return min(fixed(sweep, per_gpu) for per_gpu in range(1, sweep.fit + 1))


def auto(sweep: Sweep, chance: random.Random) -> tuple[float, Choice]:
    """The sweep's time under `--per-gpu auto`, and what was found."""
    waiting, running, now = list(enumerate(sweep.jobs)), [], 0.0
    observer, evidence, choice = Observer(), Evidence(), Choice()

    def pace_within(run: _Run, crowd: int, spans: Sequence[tuple[float, float]]) -> Pace | None:
        if sum(end - start for start, end in spans) < STEADY_S:
            return None
        return Pace(run.job.gain(crowd) / crowd / run.job.seconds * chance.gauss(1, sweep.noise), "steps", spans[-1][1])

    while waiting or running:
        while waiting and len(running) < min(choice.limit, sweep.fit):
            running.append(_Run(*waiting.pop(0), now))
        active = running[: working(choice, len(running))] if sweep.can_pause else running
        residents = [
            Resident(
                run.number, 1, sweep.shows_progress and run.done_s > 0, functools.partial(pace_within, run, len(active))
            )
            for run in active
        ]
        known = evidence
        for finding in observer.look(now, residents):
            evidence = finding.added_to(evidence)
        now = _advance(sweep, active, now, LOOK_S)
        for run in filter(_has_ended, active[:]):
            running.remove(run)
            if duration := observer.histories.pop(run.number).duration(now - run.started_at):
                evidence = evidence.with_duration(duration)
        if evidence is not known:
            choice = choose(evidence)
    return now, choice


def _has_ended(run: _Run) -> bool:
    return run.done_s >= run.job.seconds - 1e-6


def _advance(sweep: Sweep, active: list[_Run], now: float, most_s: float) -> float:
    """Lets the runs work until one of them begins or ends its training. Returns the time then."""
    until_ready = {run: run.started_at + sweep.start_up_s - now for run in active}
    training = [run for run in active if until_ready[run] <= 1e-6]
    speeds = {run: run.job.gain(len(training)) / len(training) for run in training}
    ends = ((run.job.seconds - run.done_s) / speed for run, speed in speeds.items())
    seconds = min(most_s, *ends, *(wait for wait in until_ready.values() if wait > 1e-6))
    for run, speed in speeds.items():
        run.done_s += speed * seconds
    return now + seconds
