"""Trials drawn at random."""

import json
import statistics
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuq.base import codec
from gpuq.errors import InvalidRequest
from gpuq.model.search import SearchSpace
from gpuq.sweeps.prepare import prepare, prepare_like
from gpuq.wire.requests import SweepSpec
from tests.support.sweeps import prepared

PARAMS = {"lr": "loguniform[1e-5:1e-1]", "p": "uniform[-1:1]", "n": "randint[1:3]", "opt": "adam,007"}


def drawn(params=PARAMS, **fields):
    return [row.params for row in prepared(["go"], params=params, **fields).rows]


def test_a_seed_always_draws_the_same_trials_and_more_trials_carry_them_on():
    assert drawn(trials=1, seed=0) == [{"lr": "0.0238609", "p": "0.515909", "n": "2", "opt": "adam"}]
    assert drawn(trials=9, seed=0)[:5] == drawn(trials=5, seed=0) != drawn(trials=5, seed=1)


def test_a_seed_that_is_drawn_is_told_and_is_the_same_for_the_same_key():
    spec = SweepSpec(["go"], params=PARAMS, trials=3)
    first = prepare(spec)
    assert [row.params for row in first.rows] == drawn(trials=3, seed=first.seed)
    assert first.seed != prepare(spec).seed
    assert prepare(spec, "key").seed == prepare(spec, "key").seed != prepare(spec, "other").seed


def test_values_follow_their_distributions():
    rows = drawn(trials=2000, seed=1)
    assert 5e-4 < statistics.median(float(row["lr"]) for row in rows) < 2e-3
    assert abs(statistics.mean(float(row["p"]) for row in rows)) < 0.05
    assert ({row["n"] for row in rows}, {row["opt"] for row in rows}) == ({"1", "2", "3"}, {"adam", "007"})


@given(
    st.decimals("1e-9", "1e6", places=9),
    st.decimals(0, 1, places=9),
    st.sampled_from(["uniform", "loguniform"]),
    st.data(),
)
def test_a_drawn_number_lies_within_its_bounds_as_they_were_typed(low, width, kind, data):
    rows = drawn({"x": f"{kind}[{low:f}:{low + width:f}]"}, trials=3, seed=data.draw(st.integers(0, 99)))
    assert all(low <= Decimal(row["x"]) <= low + width and "e" not in row["x"].lower() for row in rows)


def test_a_search_ends_when_it_has_no_more_points():
    result = prepared(["go"], params={"a": "x,y,x", "n": "randint[1:5]"}, trials=12, seed=1)
    assert len({tuple(row.params.values()) for row in result.rows}) == len(result.rows) == 10
    assert result.remarks[0].startswith("only 10 of the 12 trials are run")


def test_the_last_points_of_a_large_space_are_found_too():
    assert len({row["n"] for row in drawn({"n": "randint[1:9000]"}, trials=9000, seed=1)}) == 9000


def test_a_changed_space_gets_new_draws_for_every_parameter():
    rows, space = [], None
    for lr in ("1e-4:1e-2", "1e-5:1e-1", "1e-5:1e-1", "1e-4:1e-2"):
        params = {"lr": f"loguniform[{lr}]", "wd": "uniform[0:1]"}
        more = prepare_like(SweepSpec(["go"], params=params, trials=10, seed=1, extend=1), rows, space, None)
        rows, space = rows + more.rows, more.space
    assert len({row.params["wd"] for row in rows}) == len({row.params["lr"] for row in rows}) == 40


def test_probabilities_weigh_the_values():
    parameters = {"x": {"values": [1, 2, 3], "probabilities": [0.9, 0.1, 0]}, "y": {"min": 0, "max": 1.0}}
    sweep_file = json.dumps({"method": "random", "parameters": parameters})
    found = [row["x"] for row in drawn({}, sweep_file=sweep_file, trials=200, seed=1)]
    assert (found.count("1") > 160, set(found)) == (True, {"1", "2"})


def test_each_row_is_run_with_each_trial():
    rows = drawn({"p": "uniform[0:1]"}, rows=[{"seed": 1}, {"seed": 2}], trials=2)
    assert [row["seed"] for row in rows] == ["1", "1", "2", "2"]
    assert [row["p"] for row in rows[:2]] == [row["p"] for row in rows[2:]]


def test_a_space_comes_back_from_json():
    space = prepared(["go"], params=PARAMS, trials=1).space
    assert codec.loads(SearchSpace, codec.dumps(space)) == space


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"params": {"x": "uniform(0,1)"}}, r"write uniform\[LOW:HIGH\]"),
        ({"params": {"x": "uniform[1:0]"}}, "lower bound above"),
        ({"params": {"x": "loguniform[-5:-2]"}}, "not exponents"),
        ({"params": {"x": "randint[0:1.5]"}}, "whole numbers"),
        ({"params": {"x": "range[999999999]"}}, "write randint"),
        ({"params": {}, "rows": [{"a": 1}]}, "values of -p"),
        ({"trials": None, "search": "random"}, "--trials N"),
        ({"trials": None, "seed": 0}, "-p seed=N"),
        ({"params": {"x": "uniform[0:1]"}, "trials": 1000, "rows": [{"a": 1}] * 200}, "200,000 runs"),
    ],
)
def test_a_search_that_cannot_be_drawn_is_refused(fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        prepared(["go"], **{"params": {"x": "1,2"}, "trials": 2, **fields})
