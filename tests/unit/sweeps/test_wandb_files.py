"""Weights & Biases' sweep files."""

import contextlib
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.errors import InvalidRequest
from gpuq.model import Ranking
from gpuq.sweeps.wandb import config
from tests.support.sweeps import commands, prepared, remarks

GRID = """\
program: train.py
method: grid
parameters:
  lr: {values: [1e-4, 0.10]}
  amp: {value: true}
"""
BAYES = """\
program: train.py
name: tuning
project: vision
method: bayes
run_cap: 4
metric: {name: val/acc, goal: maximize, target: 0.9}
early_terminate: {type: hyperband, max_iter: 27, s: 2}
parameters:
  lr: {distribution: log_uniform_values, min: 1e-5, max: 1e-2}
"""


def with_parameter(settings, method="random"):
    return f"program: t.py\nmethod: {method}\nparameters:\n  x: {settings}\n"


def values(settings, method="random", **fields):
    return [row.params["x"] for row in prepared(sweep_file=with_parameter(settings, method), **fields).rows]


def test_a_file_is_read_into_what_it_asks_for():
    file = config.read(BAYES)
    assert (file.method, file.trials, file.ranking) == ("bayes", 4, Ranking("val/acc", maximize=True))
    assert file.early_terminate == config.Hyperband(None, 27, 2, 3)
    assert file.unhonoured == ("gpuq has nothing for the metric's 'target', and goes on without",)
    result = prepared(sweep_file=BAYES)
    assert (len(result.rows), result.spec.name, result.spec.env) == (4, "tuning", {"WANDB_PROJECT": "vision"})
    assert "'target'" in result.remarks[0]


@pytest.mark.parametrize(
    ("settings", "given", "expected"),
    [
        ("max_iter: 27, s: 2", None, (27, [4, 10], 3)),
        ("min_iter: 3, eta: 2", None, (30, [4, 7, 13], 2)),
        ("min_iter: 3", 8, (8, [], None)),
        ("min_iter: 3", 0, (0, [], None)),
        ("min_iter: 30, max_iter: 20", None, (None, [], None)),
    ],
)
def test_bayes_with_early_terminate_is_tpe_with_early_stopping(settings, given, expected):
    spec = prepared(sweep_file=BAYES.replace("max_iter: 27, s: 2", settings), early_stop=given).spec
    assert (spec.search, spec.maximize) == ("tpe", "val/acc")
    assert (spec.early_stop, spec.early_stop_rungs[:3], spec.early_stop_eta) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (None, ["python", "train.py", "--lr=1e-4", "--amp=True"]),
        (["${program}", "${args_no_hyphens}", "-n", 3], ["train.py", "lr=1e-4", "amp=True", "-n", "3"]),
        (["go", "${args_no_equals}"], ["go", "--lr", "1e-4", "--amp", "True"]),
        (["go", "${args_no_boolean_flags}"], ["go", "--lr=1e-4", "--amp"]),
        (["go", "${args_append_hydra}"], ["go", "+lr=1e-4", "+amp=True"]),
        (["go", "${args_override_hydra}", "out=${lr}"], ["go", "++lr=1e-4", "++amp=True", "out=${lr}"]),
        (["${env}", "A=${envvar:B}/a", "go", "${args_json}"], ["env", "A=b/a", "go", '{"lr": 1e-4, "amp": true}']),
    ],
)
def test_each_macro_gives_the_agents_arguments(words, expected):
    assert commands(sweep_file=f"{GRID}command: {json.dumps(words)}", env={"B": "b"})[0] == expected


def test_values_are_spelled_as_python_does_and_numbers_as_typed():
    typed = "{values: [null, no, 'no', 007, 1.10, 1e3, .inf, 2024-01-02, [1, a], {k: false}]}"
    expected = ["None", "False", "no", "007", "1.10", "1000", "inf", "2024-01-02", "[1, 'a']", "{'k': False}"]
    assert values(typed, "grid") == expected


def test_nested_parameters_are_dotted_and_stay_nested_in_json():
    text = with_parameter("{parameters: {a: {values: [adam, b]}, b: {values: ['1', 'q\"', [.5, null]]}}}", "grid")
    assert commands(sweep_file=text)[0][2:] == ["--x.a=adam", "--x.b=1"]
    assert "x.a" in remarks(sweep_file=text)
    found = [json.loads(each[1]) for each in commands(sweep_file=text + "command: [go, '${args_json}']")]
    assert found[:3] == [{"x": {"a": "adam", "b": b}} for b in ("1", 'q"', [0.5, None])]


@pytest.mark.parametrize(
    ("settings", "holds"),
    [
        ("{min: 1, max: 3}", lambda found: set(found) == {1, 2, 3}),
        ("{min: 1, max: 3.0}", lambda found: 1 <= min(found) < max(found) <= 3 and len(set(found)) == 200),
        ("{distribution: log_uniform, min: -9, max: -7}", lambda found: -9 < math.log(max(found)) < -7),
        ("{distribution: inv_log_uniform, min: 7, max: 9}", lambda found: -9 < math.log(max(found)) < -7),
        ("{distribution: q_uniform, min: 0, max: 0.3, q: 0.1}", lambda found: set(found) == {0, 0.1, 0.2, 0.3}),
        ("{distribution: q_log_uniform_values, min: 8, max: 32, q: 8}", lambda found: set(found) == {8, 16, 24, 32}),
        ("{distribution: normal, mu: 10, sigma: 0.1}", lambda found: 9 < min(found) < 10 < max(found) < 11),
        ("{values: [1, 2, 3], probabilities: [0.9, 0.1, 0]}", lambda found: found == [1, 2]),
    ],
)
def test_a_distribution_draws_what_it_does_in_weights_and_biases(settings, holds):
    assert holds([float(value) for value in values(settings, trials=200, seed=1)])


def test_a_grid_counts_through_bounds_and_stops_at_its_cap():
    assert values("{min: 1, max: 3}", "grid") == ["1", "2", "3"]
    assert values("{distribution: q_uniform, min: 0, max: 0.3, q: 0.1}", "grid") == ["0", "0.1", "0.2"]
    assert values("{min: 1, max: 999999999999}\nrun_cap: 2", "grid") == ["1", "2"]


def test_the_request_overrules_the_file():
    assert commands(["go"], sweep_file=GRID, params={"lr": "1", "n": "2"}) == [["go", "--lr=1", "--amp=True", "--n=2"]]
    assert commands(sweep_file=GRID, params={"lr": "1"}, params_as="hydra") == [
        ["python", "train.py", "lr=1", "amp=True"]
    ]
    assert len(commands(sweep_file=BAYES, trials=7, params={"p": "uniform[0:1]"})) == 7


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        (GRID + "  lr: {value: 1}\n", "line 6 gives 'lr' again"),
        (with_parameter("{distribution: uniform, values: [1]}", "grid"), "'uniform' is passed over"),
        (GRID + "scheduler: {engine: ax}\n", "'scheduler'"),
        (GRID + "early_terminate: {type: envelope}\n", "not hyperband"),
        (with_parameter("{distribution: log_uniform, min: 1e-5, max: 1e-2}") + "run_cap: 1", "log_uniform_values"),
        (with_parameter("{min: 1, max: 9, step: 2}", "grid"), "'step' is passed over"),
    ],
)
def test_what_is_passed_over_is_named(text, remark):
    assert remark in remarks(sweep_file=text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("sweep.yaml", "the file's text"),
        ("hydra:\n  sweeper: {}\n", "not a sweep of Weights & Biases: it has 'hydra'"),
        ("method: grid\n\tparameters:", "line 2"),
        (GRID.replace("grid", "custom"), "grid, random or bayes"),
        (GRID.replace("grid", "random"), "--trials N"),
        (GRID.replace("program: train.py", ""), "no program"),
        (GRID + "command: [python, t.py]", "would get no parameter"),
        (GRID + "command: [go, '${args_json_file}']", "writes no file"),
        (GRID + "command: [go, '${envvar:UNSET}', '${args}']", "--env UNSET="),
        (GRID + "command: python t.py", "list of words"),
        (with_parameter("{distribution: uniform, values: [1, 2]}"), "parameter 'x': it lists values"),
        (with_parameter("{distribution: beta}"), "can't draw from 'beta'"),
        (with_parameter("{min: '0,1', max: 1}"), "min must be a number, not '0,1'"),
        (with_parameter("{min: 0.1, max: 1}", "grid"), "method grid can't"),
        (with_parameter("[1, 2]"), "write value, values"),
        (with_parameter("{value: !!python/name:os.getcwd ''}"), "line 4 has the tag"),
        (with_parameter("&loop {value: *loop}"), "aliases"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_file_that_cannot_be_run_is_refused_with_its_cause(text, cause):
    with pytest.raises(InvalidRequest, match=cause):
        prepared(sweep_file=text)


KEYS = st.sampled_from(["value", "values", "probabilities", "distribution", "min", "max", "q", "mu", "parameters"])
SCALARS = st.sampled_from([None, True, 0, 1, -3, 0.5, 1e99, 1e-99, "", "a", "q_uniform", "q_log_normal", "log_uniform"])
ANYTHING = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=6)


@given(
    st.dictionaries(KEYS, SCALARS | ANYTHING, max_size=4),
    st.dictionaries(st.sampled_from(["metric", "command", "early_terminate", "method", "name"]), ANYTHING, max_size=1),
    st.sampled_from(["grid", "random"]),
)
@settings(max_examples=300, deadline=None)
def test_any_file_is_run_or_refused(parameter, others, method):
    text = json.dumps({"program": "t.py", "method": method, "parameters": {"x": parameter}, **others})
    with contextlib.suppress(InvalidRequest):
        assert commands(sweep_file=text, trials=2)
