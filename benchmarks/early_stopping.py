"""Early stopping replayed on learning curves, beside Optuna's pruners: `python -m benchmarks.early_stopping DIR`."""

import csv
import math
import random
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Protocol

import click
import optuna

from benchmarks import synthetic_curves
from benchmarks.synthetic_curves import Curve
from benchmarks.waiting_replay import WaitingReplay
from gpuq.model import Standing
from gpuq.scheduling.early_stopping import rule as early_stopping

RUNS, SLOTS = 64, 4
# The form of gpuq's rule was chosen on these alone. Its shares were then adjusted on all.
# Those for runs that wait frozen were chosen on the first two alone, with the form of the rule checked on all four.
CHOSEN_ON = ("LSTM128", "IRNN64", "learning_rate", "noisy")


class Policy(Protocol):
    def stops(self, run: int, values: Curve) -> bool:
        """Called after each step, with the run's values so far."""

    def completed(self, run: int, values: Curve) -> None: ...


def _best(values: Curve) -> float:
    return min(filter(math.isfinite, values), default=math.inf)


class Gpuq:
    """The rule alone, on runs that report at the same steps. A test holds it to what a real store decides."""

    def __init__(self, steps: int) -> None:
        self._schedule = early_stopping.Schedule(steps, early_stopping.rungs(steps))
        self._losses = {rung: {} for rung in self._schedule.rungs}
        self._latest = {}
        self._open_rungs = {}

    def stops(self, run: int, values: Curve) -> bool:
        if math.isfinite(values[-1]):
            self._latest[run] = min(values[-1], self._latest.get(run, math.inf))
        if len(values) in self._losses:
            self._open_rungs[run] = len(values)
            self._losses[len(values)][run] = self._latest[run] if math.isfinite(values[-1]) else None
        if (rung := self._open_rungs.get(run)) is None:
            return False
        standings = {
            each: Standing() if loss is None else Standing(loss, self._latest[each])
            for each, loss in self._losses[rung].items()
        }
        earlier = [_best(values[: max(0, rung - windows * early_stopping.window(rung))]) for windows in (1, 2)]
        own = replace(standings.pop(run), earlier=tuple(filter(math.isfinite, earlier)))
        decision = early_stopping.decide(self._schedule, rung, own, list(standings.values()))
        if early_stopping.is_settled(decision):
            del self._open_rungs[run]
        return decision.stop

    def completed(self, run: int, values: Curve) -> None:
        pass


class PlainHalving:
    """The best third so far, rounded up, goes on at a tenth, three tenths and nine tenths of the way."""

    def __init__(self, steps: int) -> None:
        self._seen = {steps * tenths // 10: [] for tenths in (1, 3, 9)}

    def stops(self, run: int, values: Curve) -> bool:
        if (seen := self._seen.get(len(values))) is None:
            return False
        seen.append(_best(values))
        return sum(other < seen[-1] for other in seen) >= math.ceil(len(seen) / 3)

    def completed(self, run: int, values: Curve) -> None:
        pass


class Optuna:
    def __init__(self, pruner: optuna.pruners.BasePruner) -> None:
        self._study = optuna.create_study(pruner=pruner, sampler=optuna.samplers.RandomSampler(0))
        self._trials = defaultdict(self._study.ask)

    def stops(self, run: int, values: Curve) -> bool:
        trial = self._trials[run]
        trial.report(values[-1], len(values))
        if stops := trial.should_prune():
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        return bool(stops)

    def completed(self, run: int, values: Curve) -> None:
        self._study.tell(self._trials[run], _best(values))


@dataclass(frozen=True)
class Waiting:
    """gpuq in a freezable sweep, on a host with room for so many frozen runs."""

    room: int


POLICIES: dict[str, Callable[[int], Policy] | Waiting] = {
    "gpuq": Gpuq,
    "gpuq, with room to freeze all runs": Waiting(RUNS),
    "gpuq, with room to freeze 16": Waiting(16),
    "gpuq, with room to freeze 8": Waiting(8),
    "Plain halving": PlainHalving,
    "Optuna's MedianPruner": lambda steps: Optuna(optuna.pruners.MedianPruner()),
    "Optuna's SuccessiveHalvingPruner": lambda steps: Optuna(optuna.pruners.SuccessiveHalvingPruner()),
}


def replay(curves: list[Curve], policy: Policy) -> list[int]:
    """How many steps each run makes, when the slots advance one step each in turn."""
    made = [0] * len(curves)
    waiting = deque(range(len(curves)))
    running = deque(waiting.popleft() for _ in range(SLOTS))
    while running:
        run = running.popleft()
        made[run] += 1
        if made[run] == len(curves[run]):
            policy.completed(run, curves[run])
        elif not policy.stops(run, curves[run][: made[run]]):
            running.append(run)
            continue
        if waiting:
            running.append(waiting.popleft())
    return made


def _read(path: Path) -> list[Curve]:
    with path.open(newline="") as file:
        return [[float(cell) for name, cell in row.items() if name.startswith("step")] for row in csv.DictReader(file)]


@dataclass(frozen=True)
class Tally:
    sweeps: int = 0
    kept: int = 0
    whole_steps: int = 0
    made_steps: int = 0
    freezes: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(own + others for own, others in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        saving, share = self.whole_steps / self.made_steps, self.kept / self.sweeps
        freezes = f", {self.freezes / self.sweeps:.0f} freezes a sweep" if self.freezes else ""
        return f"{saving:.2f} times fewer steps, best run kept in {share:.1%}{freezes}"


def tally(curves: list[Curve], policy: Callable[[int], Policy] | Waiting, sweeps: int, rng: random.Random) -> Tally:
    total = Tally()
    for _ in range(sweeps):
        sweep = rng.sample(curves, RUNS)
        if isinstance(policy, Waiting):
            waiting = WaitingReplay(sweep, SLOTS, policy.room)
            steps, freezes = waiting.run(), waiting.freezes
        else:
            steps, freezes = replay(sweep, policy(len(sweep[0]))), 0
        best = min(range(RUNS), key=lambda run: _best(sweep[run]))
        total += Tally(1, steps[best] == len(sweep[best]), sum(map(len, sweep)), sum(steps), freezes)
    return total


def _compare(tasks: dict[str, list[Curve]], policies: list[str], sweeps: int, seed: int) -> None:
    chosen_on = [task for task in tasks if any(word in task for word in CHOSEN_ON)]
    groups = {
        "all": list(tasks),
        "chosen on": chosen_on,
        "the others": [task for task in tasks if task not in chosen_on],
    }
    for name in policies:
        click.echo(f"{name}, {sweeps} sweeps from each task")
        rng = random.Random(seed)
        tallies = {task: tally(curves, POLICIES[name], sweeps, rng) for task, curves in tasks.items()}
        tallies |= {group: sum(map(tallies.get, members), Tally()) for group, members in groups.items() if members}
        for label, each in tallies.items():
            click.echo(f"  {label:48}{each}")


@click.command()
@click.argument("directory", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--sweeps", default=100, show_default=True, help="From each task.")
@click.option("--seed", default=0, show_default=True)
@click.option("--optuna/--no-optuna", "with_optuna", default=True, help="Its pruners take most of the time.")
@click.option("--only", default="", help="Only the policies with these words in their name.")
def main(directory: Path | None, sweeps: int, seed: int, with_optuna: bool, only: str) -> None:
    """Replays DIRECTORY's curves-*.csv, with a run to a row in the columns step1, step2..., or else made-up curves."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    if directory is None:
        tasks = synthetic_curves.tasks()
    elif not (tasks := {path.stem: _read(path) for path in sorted(directory.glob("curves-*.csv"))}):
        raise click.ClickException(f"{directory} has no curves-*.csv")
    names = [name for name in POLICIES if only in name and (with_optuna or "Optuna" not in name)]
    _compare(tasks, names, sweeps, seed)


if __name__ == "__main__":
    main()
