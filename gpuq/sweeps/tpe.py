"""Drawing one trial with Optuna's TPE sampler. It runs as a program of its own, so that no worker grows by Optuna.

The study is built anew from the sweep's runs each time, so there is no state for a crash to lose.
"""

import importlib.util
import itertools
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpuq.base import codec
from gpuq.errors import InvalidRequest
from gpuq.model.search import Dimension, Distribution, SearchSpace
from gpuq.sweeps import search

ANSWER_S = 300
LAST_QUANTILE = 1 - 2**-53
SUGGESTIONS = 8  # if the sweep has all of these already, the point is drawn at random
TRIALS_PER_GOOD_ONE = 10  # TPE learns from the best tenth of the trials that have ended


@dataclass(frozen=True)
class Trial:
    params: dict[str, str]
    loss: float | None  # lower is better. None of one that has failed, diverged or has no value, which trails all
    is_running: bool = False


@dataclass(frozen=True)
class Question:
    space: SearchSpace
    seed: int
    trials: tuple[Trial, ...]
    tried: tuple[search.Setting, ...] = ()  # points to pass over, beside those of the trials


def require_optuna() -> None:
    if importlib.util.find_spec("optuna") is None:
        raise InvalidRequest(
            "--search tpe needs Optuna beside gpuq, on the service's host and the workers': "
            "install gpuq with its extra [optuna], or use --search random"
        )


def draw(question: Question) -> dict[str, str]:
    """Runs `answer` in a process of its own."""
    require_optuna()
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command, input=codec.public_json(question), capture_output=True, text=True, timeout=ANSWER_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise InvalidRequest(f"Optuna drew no parameters in {ANSWER_S} s") from None
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise OSError(f"Optuna drew no parameters: {last_words}")
    return codec.loads(dict[str, str], done.stdout)


def answer(question: Question) -> dict[str, str]:
    """The parameters of a point that has not been tried. Empty if the space has no more."""
    space = question.space
    tried = search.settings_of(space, (trial.params for trial in question.trials)).union(question.tried)
    new = (point for point in itertools.islice(_suggestions(question), SUGGESTIONS) if point not in tried)
    point = next(new, None) or next(search.draws(space, question.seed, tried), None)
    return dict(zip(space.names, point, strict=True)) if point else {}


def _suggestions(question: Question) -> Iterator[search.Setting]:
    """Yields Optuna's suggestions. It sees each number and weighted choice as a quantile, so all are uniform."""
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
    from optuna.trial import TrialState

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    dimensions = question.space.dimensions
    distributions: dict[str, BaseDistribution] = {
        each.name: CategoricalDistribution(each.values) if _is_choice(each) else FloatDistribution(0, LAST_QUANTILE)
        for each in dimensions
    }
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=question.seed % 2**32, constant_liar=True))
    points = []
    for trial in question.trials:
        point = {each.name: _coordinate(each, trial.params.get(each.name)) for each in dimensions}
        if None not in point.values():
            points.append((trial, point))
    # Optuna fills up its best tenth with pruned trials, but never with running ones. So bad trials that would get
    # into it are shown as running.
    good = sum(trial.loss is not None and not trial.is_running for trial, _ in points)
    room_for_bad = good * (TRIALS_PER_GOOD_ONE - 1)
    for trial, point in points:
        state, value = TrialState.RUNNING, None
        if not trial.is_running and trial.loss is not None:
            state, value = TrialState.COMPLETE, trial.loss
        elif not trial.is_running and room_for_bad:
            state, room_for_bad = TrialState.PRUNED, room_for_bad - 1
        study.add_trial(optuna.trial.create_trial(state=state, value=value, params=point, distributions=distributions))
    while True:
        drawn = study.ask(distributions).params
        yield tuple(
            drawn[each.name] if _is_choice(each) else search.picker(each)(drawn[each.name]) for each in dimensions
        )


def _is_choice(dimension: Dimension) -> bool:
    return dimension.distribution is Distribution.CHOICE and not dimension.weights


def _coordinate(dimension: Dimension, text: str | None) -> Any:
    if text is None or _is_choice(dimension):
        return text if text in dimension.values else None
    quantile = search.quantile_of(dimension, text)
    return None if quantile is None else min(quantile, LAST_QUANTILE)


if __name__ == "__main__":
    print(codec.public_json(answer(codec.loads(Question, sys.stdin.read()))))
