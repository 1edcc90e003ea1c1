"""TPE learns from the trials so far."""

import statistics
from collections import Counter

from gpuq.model.search import Dimension, Distribution, SearchSpace
from gpuq.sweeps import search
from gpuq.sweeps.tpe import Question, Trial, answer

RATE = Dimension("lr", Distribution.LOG_UNIFORM, low=1e-6, high=1)
SPACE = SearchSpace((RATE, Dimension("kind", Distribution.CHOICE, ("good", "bad"))))


def test_later_trials_gather_at_the_best_and_keep_away_from_what_diverged():
    trials = []
    for number in range(50):
        params = answer(Question(SPACE, number, tuple(trials)))
        distance = abs(search.quantile_of(RATE, params["lr"]) - 0.3)
        trials.append(Trial(params, distance if params["kind"] == "good" else None))
    later = trials[-20:]
    assert sum(trial.loss is None for trial in later) <= 6
    assert statistics.median(trial.loss for trial in later if trial.loss is not None) < 0.1


def test_the_same_question_has_the_same_answer():
    assert answer(Question(SPACE, 7, ())) == answer(Question(SPACE, 7, ())) != answer(Question(SPACE, 8, ()))


def test_a_quantile_leads_back_to_its_value():
    whole = Dimension("n", Distribution.INTEGER, low=1, high=8)
    for dimension in (RATE, whole, Dimension("x", Distribution.LOG_NORMAL, mean=1, deviation=2)):
        for text in map(search.picker(dimension), (0.01, 0.4, 0.99)):
            assert search.picker(dimension)(search.quantile_of(dimension, text)) == text


def test_each_point_comes_once_and_then_none():
    space = SearchSpace((SPACE.dimensions[1], Dimension("n", Distribution.INTEGER, low=1, high=7)))
    trials = []
    while params := answer(Question(space, 1, tuple(trials))):
        trials.append(Trial(params, int(params["n"])))
    assert len({tuple(trial.params.values()) for trial in trials}) == len(trials) == 14


def test_probabilities_weigh_the_choice():
    kind = Dimension("kind", Distribution.CHOICE, ("rare", "usual", "never"), (0.1, 0.9, 0))
    space, trials = SearchSpace((RATE, kind)), []
    first = Counter(answer(Question(space, seed, ()))["kind"] for seed in range(100))
    assert first["usual"] > 80
    for number in range(30):
        params = answer(Question(space, number, tuple(trials)))
        trials.append(Trial(params, 0 if params["kind"] == "rare" else 1))
    assert "never" not in {*first, *(trial.params["kind"] for trial in trials)}


def test_failures_attract_no_trials_while_nothing_has_succeeded():
    failures = tuple(Trial({"lr": f"0.{500 + number}"}, None) for number in range(30))
    rates = [float(answer(Question(SearchSpace((RATE,)), seed, failures))["lr"]) for seed in range(20)]
    assert sum(rate > 0.1 for rate in rates) <= 8
