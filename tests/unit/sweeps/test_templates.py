"""From a template and parameters to a run's command, name and variables."""

import argparse
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps import template
from gpuq.sweeps.prepare import prepare
from gpuq.sweeps.template import RunIdentity, command_of, env_of, name_of
from gpuq.wire.requests import RunSpec, SlurmJob
from tests.support.sweeps import commands, prepared

RUN = RunIdentity(7, 3, "/my work/gpuq-runs/7")


@pytest.mark.parametrize(
    ("word", "value", "expected"),
    [
        ("{x:03d}", "7", ["007"]),
        ("o{x:04}", "007", ["o0007"]),
        ("{x:.2f}", "1e-1", ["0.10"]),
        ("{x:.0e}", "0.001", ["1e-03"]),
        ("{x:flag}", "True", ["--x"]),
        ("{x:flag}", "false", []),
        ("{x:words}", "64 32", ["64", "32"]),
        ("{x:words}", '[64, "a b"]', ["64", "a b"]),
        ("{x:words}", "--tag 'a b'", ["--tag", "a b"]),
        ("{x:words}", "", []),
        ("{x}", "", [""]),
        ("{x}", "{x} {gpuq.id}", ["{x} {gpuq.id}"]),
        ("${env:{x}}", "A", ["${env:A}"]),
        ("out=${x}", "7", ["out=${x}", "--x", "7"]),
        ("opt={x:0.1}", "7", ["opt={x:0.1}", "--x", "7"]),
        ("{epoch:02d}", "7", ["{epoch:02d}", "--x", "7"]),
    ],
)
def test_a_placeholder_becomes_its_words(word, value, expected):
    assert commands(["go", "", word], params={"x": [value]}) == [["go", "", *expected]]


@pytest.mark.parametrize(
    ("word", "value", "cause"),
    [
        ("{x:d}", "0.5", "whole number"),
        ("{x:.1f}", "a", "a number"),
        ("{x:flag}", "2", "true or false"),
        ("{x:words}", "O'Neil", "inside a quote"),
    ],
)
def test_a_value_that_its_format_cannot_take_is_refused_at_submit(word, value, cause):
    for fields in (
        {"command": ["go", word]},
        {"command": ["go"], "name": word},
        {"command": ["go"], "env": {"A": word}},
    ):
        with pytest.raises(InvalidRequest, match=f"run 2 of the sweep.*{cause}"):
            prepared(**fields, params={"x": ["1", value]})


def test_switches_and_lists_are_swept_in_a_shell_line_too():
    line = "printf '%s|' a {amp:flag} {sizes:words} \"{sizes:words}\""
    found = commands([line], shell=True, params={"amp": "true,false", "sizes": ["1 $x;"]})
    assert [subprocess.check_output(each, text=True) for each in found] == ["a|--amp|1|$x;|1 $x;|", "a|1|$x;|1 $x;|"]


@pytest.mark.parametrize(
    ("params_as", "words", "variables"),
    [
        (None, ["--lr", "-1", "--eps=-1e-3"], {}),
        ("equals", ["--lr=-1", "--eps=-1e-3"], {}),
        ("hydra", ["lr=-1", "eps=-1e-3"], {}),
        ("env", [], {"lr": "-1", "eps": "-1e-3"}),
        ("none", [], {}),
    ],
)
def test_params_as_says_how_a_parameter_without_a_placeholder_is_passed(params_as, words, variables):
    params = {"lr": "-1", "eps": "-1e-3", "n": "2"}
    result = prepared(["go", "{n}"], params=params, params_as=params_as, env={"OUT": "o{lr}"})
    assert command_of(result.spec, result.rows[0]) == ["go", "2", *words]
    assert env_of(result.spec, result.rows[0], result.spec.env) == {"OUT": "o-1", **variables}


@given(st.text("-1.ea=", max_size=5).filter(lambda value: value != "--"))
def test_argparse_takes_any_appended_value(value):
    parser = argparse.ArgumentParser()
    parser.add_argument("--x")
    assert parser.parse_args(commands(["go"], params={"x": [value]})[0][1:]).x == value


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"params": {"+trainer.lr": "1"}}, "add --params-as hydra"),
        ({"params": {"a.b": "1"}, "params_as": "env"}, "can't name a variable"),
        ({"params": {"gpuq.id": "1"}}, "itself"),
        ({"params": {"a": ["a" * 131_070]}, "params_as": "env"}, "the variable a has 131,072 bytes"),
        ({"params": {"a": ["a" * 100_000]}, "env": {"B": "{a}" * 2000}}, "the variable B has 200,000,002 bytes"),
    ],
)
def test_a_parameter_that_cannot_be_passed_is_refused(fields, cause):
    with pytest.raises(InvalidRequest, match=cause):
        prepared(["go"], **fields)


def test_gpuqs_own_placeholders_are_filled_only_when_the_run_is_known():
    words = ["go", "{gpuq.dir}/a", "{gpuq.sweep}-{gpuq.id:03d}", "{id}"]
    result = prepared(words, params={"id": "x"}, name="{id}{gpuq.id}", env={"OUT": "{gpuq.dir}"})
    spec, (row,) = result.spec, result.rows
    assert command_of(spec, row, RUN) == ["go", f"{RUN.dir}/a", "3-007", "x"]
    assert (name_of(spec, row, RUN), env_of(spec, row, spec.env, RUN)) == ("x7", {"OUT": RUN.dir})
    assert template.text_of("out/{id}/{gpuq.id}/{gpuq.dir}", row, RunIdentity(7)) == "out/x/7/{gpuq.dir}"
    assert command_of(spec, row) == [*words[:3], "x"]
    assert (name_of(spec, row), env_of(spec, row, spec.env)) == ("x{gpuq.id}", spec.env)


def test_a_directory_stays_one_word_in_a_single_runs_shell_line():
    spec = prepare(RunSpec(["printf '%s|' {gpuq.dir} \"{gpuq.dir}\""], shell=True)).spec
    assert subprocess.check_output(command_of(spec, Row(), RUN), text=True) == f"{RUN.dir}|" * 2


def test_a_directory_that_cannot_be_quoted_stops_its_run_and_no_listing():
    line = "echo `ls {gpuq.dir}`"
    with pytest.raises(InvalidRequest, match="one word"):
        prepare(RunSpec([line], shell=True, cwd="/my work"))
    spec = prepare(RunSpec([line], shell=True)).spec
    with pytest.raises(InvalidRequest, match="one word"):
        command_of(spec, Row(), RUN)
    assert template.shown_command_of(spec, Row(), RUN) == ["sh", "-c", line]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"command": ["go", "out={gpuq.dir}"]}, True),
        ({"command": ["go"], "name": "{gpuq.dir}"}, True),
        ({"command": ["go"], "env": {"A": "{gpuq.dir}"}}, True),
        ({"command": ["go"], "env": {"A": "$GPUQ_RUN_DIR"}}, True),
        ({"commands": ["true", "ls $GPUQ_RUN_DIR"]}, True),
        ({"command": ["go", "{gpuq.id}", "${gpuq.dir}"]}, False),
        ({"command": ["go"], "env": {"GPUQ_RUN_DIR": "/a", "A": "{gpuq.dir}"}, "env_templates": []}, False),
    ],
)
def test_a_submit_that_names_its_directory_is_told_apart(fields, expected):
    result = prepared(**fields, params={"x": "1"})
    assert template.names_run_dir(result.spec, result.rows, result.spec.env) is expected


def test_a_slurm_job_has_no_placeholders():
    result = prepared(["go", "{x}{gpuq.id}"], params={"x": "1"}, env={"A": "{x}"}, slurm=SlurmJob())
    assert command_of(result.spec, result.rows[0], RUN) == ["go", "{x}{gpuq.id}"]
    assert env_of(result.spec, result.rows[0], result.spec.env, RUN) == {"A": "{x}"}
