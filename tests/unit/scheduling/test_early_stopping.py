import math
import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import early_stopping as benchmark
from benchmarks import synthetic_curves
from gpuq.metrics.curves.curve import Point
from gpuq.model import Decision, Ranking, Row, RunOptions, Standing
from gpuq.scheduling.early_stopping.rule import Schedule, decide, rungs
from gpuq.scheduling.early_stopping.rung_places import Axis, place_of
from gpuq.scheduling.early_stopping.seeds import is_seed, setting_of
from gpuq.scheduling.early_stopping.traces import KEPT_REPORTS, thinned, trace_of
from gpuq.sweeps.wandb.config import Hyperband
from gpuq.sweeps.wandb.hyperband import rungs_of

FIFTY, LOSS = Schedule(50, rungs(50)), Ranking("loss")
values = st.integers(-20, 20).map(float) | st.floats(allow_nan=False, allow_infinity=False)
standing = st.builds(Standing, values, values, st.lists(values, max_size=2).map(tuple)) | st.just(Standing())


def flat(*losses):
    return [Standing(loss, loss, (loss, loss)) for loss in losses]


def trace(values, epochs=None, steps=None, folds=None, ranking=LOSS):
    nothing = [None] * len(values)
    rows = zip(epochs or nothing, steps or nothing, values, folds or [0] * len(values), strict=True)
    points = [Point(number, *row[:3], fold=row[3]) for number, row in enumerate(rows, 1)]
    return trace_of(points, ranking)


@pytest.mark.parametrize(("steps", "expected"), [(1, ()), (2, (1,)), (3, (2,)), (10, (2, 5)), (50, (5, 12, 25))])
def test_rungs(steps, expected):
    assert rungs(steps) == expected


def test_the_best_quarter_goes_on_at_the_first_rung_and_the_best_eighth_later():
    others = flat(*range(1, 32))
    assert [decide(FIFTY, 5, own, others).stop for own in flat(7.5, 8.5)] == [False, True]
    assert not decide(FIFTY, 12, *flat(3.5), others).stop
    assert decide(FIFTY, 12, *flat(4.5), others) == Decision(True, 12, rank=5, compared=32, value=4.5, threshold=4)
    assert not decide(replace(FIFTY, eta=2), 12, *flat(15.5), others).stop


@given(standing, st.lists(standing, max_size=12))
def test_a_sound_run_is_stopped_only_with_three_others_ahead(own, others):
    if own.loss is not None and decide(FIFTY, 5, own, others).stop:
        assert sum(other.loss is not None and other.loss < own.loss for other in others) >= 3


@given(standing, st.integers(0, 30))
def test_a_run_alone_or_among_equals_goes_on(own, count):
    assert not decide(FIFTY, 5, own, [own] * count).stop


@given(st.lists(standing, max_size=5))
def test_a_diverged_run_trails_every_finite_one(others):
    assert decide(FIFTY, 5, Standing(), others).stop == any(other.loss is not None for other in others)


@pytest.mark.parametrize(
    ("own", "stop"),
    [
        (Standing(2, 2, (2.1, 2.2)), False),  # steady gains
        (Standing(2, 2, (2.1, 2.1)), False),  # it has just begun to learn
        (Standing(2, 2, (2.1,)), False),
        (Standing(2, 2, (2.5, 9)), False),  # fading, and still fast
        (Standing(2, 0.5, (2, 2)), False),  # it is the best by now
        (Standing(2, 2, (2.1, 2.5)), True),
        (Standing(2, 2, (2.01, 2.02)), True),
        (Standing(2, 2, (1.9, 1.8)), True),
    ],
)
def test_a_run_goes_on_if_its_pace_would_take_it_to_the_lead(own, stop):
    assert decide(FIFTY, 5, own, flat(1, 1.1, 1.2)).stop == stop


@pytest.mark.parametrize("family", synthetic_curves.FAMILIES)
def test_each_family_of_curves_mostly_keeps_its_best_run(family):
    rng = random.Random(1)
    result = benchmark.tally([family(rng) for _ in range(500)], benchmark.Gpuq, 40, rng)
    assert result.kept >= 0.75 * result.sweeps
    assert result.whole_steps >= 2.5 * result.made_steps


def test_a_trace_follows_the_direction_and_the_value_that_ranks():
    curve = [1, 3, math.nan, 2]
    assert trace(curve).losses == [1, 1, None, 1]
    assert trace(curve, ranking=Ranking("acc", maximize=True)).losses == [-1, -3, None, -3]
    assert trace(curve, ranking=Ranking("loss", by_last=True)).losses == [1, 3, None, 2]


@pytest.mark.parametrize(
    ("printed", "positions"),
    [
        ([0, 1, 2], [0, 1, 2]),
        ([0.25, 0.5, 0.75], [0.25, 0.5, 0.75]),
        ([1, 1, 2, 2, 3], [0.5, 1, 1.5, 2, 2.5]),
        ([1, 1, 1], [None, None, None]),
        ([0, 1, 1], [0, None, None]),
        ([None, 1, 2], [None, 1, 2]),
        ([1, 2, 1], None),
        ([None, None, 1], None),
    ],
)
def test_reports_that_print_one_epoch_are_spread_over_it(printed, positions):
    assert trace([1] * len(printed), epochs=printed).epochs == positions


def test_runs_are_compared_by_what_they_have_in_common():
    rising, same = list(range(1, 7)), [1] * 6
    both, steps_only, one_epoch = trace(same, rising, rising), trace(same, None, rising), trace(same, same, rising)
    assert place_of(5, both, [both] * 3).axis is Axis.EPOCH
    assert place_of(5, both, [steps_only] * 3).axis is Axis.STEP
    assert place_of(5, one_epoch, [one_epoch] * 3).axis is Axis.STEP
    assert place_of(5, both, [trace(same)] * 3).axis is Axis.REPORT
    assert place_of(5, one_epoch, [both] * 3) is None


def test_finished_folds_are_compared_however_long_each_took():
    short = trace([9, 2, 9, 4, 9, 9], [1, 2] * 3, folds=[0, 0, 1, 1, 2, 2])
    long = trace([9, 5, 3, 9, 0, 0, 9], [1, 2, 3, 1, 2, 3, 1], folds=[0, 0, 0, 1, 1, 1, 2])
    place = place_of(5, long, [short])
    assert (place.standing([short]).loss, place.standing([long]).loss) == (3, 1.5)


def test_a_long_trace_is_stored_short_and_is_exact_at_the_rungs():
    whole = trace([1 / number for number in range(1, 1001)], steps=list(range(1000)))
    short = thinned(whole, rungs(1000))
    assert len(short.numbers) <= KEPT_REPORTS + 3
    for rung in rungs(1000):
        assert place_of(rung, whole, [short]).standing([short]).loss == 1 / rung
    assert short.numbers[-1] == 1000


@pytest.mark.parametrize(
    "name",
    ["seed", "--seed", "SEED", "random_seed", "model.seed", "+trainer/seed", "manualSeed", "data-seed", "seed2",
     "rseed", "random_state", "seed_everything"],
)  # fmt: skip
def test_names_of_seeds(name):
    assert is_seed(name)


@pytest.mark.parametrize("name", ["lr", "speed", "num_seeds", "seed_length", "seed.lr", "seeded", "state", "1", ""])
def test_names_that_are_not_of_seeds(name):
    assert not is_seed(name)


def test_a_setting_is_all_that_a_run_is_given_but_its_seed():
    def setting(line=None, command="train", **params):
        return setting_of(RunOptions([command]), Row(params, line))

    assert setting(lr="1", seed="1") == setting(seed="2", lr="1") != setting(lr="2", seed="1")
    assert setting(lr="1", seed="1") != setting(lr="1", seed="1", command="other")
    assert setting("t --seed 1 --bs 8") == setting("t --seed 22 --bs 8") != setting("t --seed 1 --bs 4")
    assert setting("t seed=1") == setting("t seed=2") is not None
    assert setting(lr="1") is setting("t --bs 8") is None


@pytest.mark.parametrize(
    ("min_iter", "max_iter", "s", "eta", "expected"),
    [
        (None, 27, 2, 3, [4, 10]),
        (None, 100, 1, 2, [51]),
        (None, 27, 10**9, 3, [2, 4, 10]),
        (None, 27, None, 3, [2, 4, 10]),
        (5, 27, 2, 3, [10]),
        (5, 40, None, 2, [6, 11, 21]),
        (3, None, None, 1000, [4, 3001, 3_000_001]),
        (30, 20, None, 3, []),
    ],
)
def test_a_sweep_files_rungs(min_iter, max_iter, s, eta, expected):
    assert rungs_of(Hyperband(min_iter, max_iter, s, eta)) == expected
