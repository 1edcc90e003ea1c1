"""A sweep file may give a parameter a name that -p would not take."""

import json

import pytest

from gpuq.errors import InvalidRequest
from tests.support.sweeps import commands, prepared


def sweep_file(name, macro="${args}"):
    parameters = {name: {"values": [1]}}
    return json.dumps({"method": "grid", "command": ["go", macro, "last"], "parameters": parameters})


@pytest.mark.parametrize("name", ["^learning_rate", "$lr", "learning rate", "layers[0].size", "a:b", "50%25", "λ*"])
def test_a_name_is_passed_as_the_file_has_it(name):
    assert prepared(sweep_file=sweep_file(name)).rows[0].params == {name: "1"}
    assert commands(sweep_file=sweep_file(name)) == [["go", f"--{name}=1", "last"]]
    assert commands(sweep_file=sweep_file(name, "${args_no_equals}")) == [["go", f"--{name}", "1", "last"]]
    assert json.loads(commands(sweep_file=sweep_file(name, "${args_json}"))[0][1]) == {name: 1}
    assert commands(["other"], sweep_file=sweep_file(name)) == [["other", f"--{name}=1"]]
    assert commands(sweep_file=sweep_file(name), params={name: "2"}) == [["go", f"--{name}=2", "last"]]


@pytest.mark.parametrize("name", ["a=b", "a\x1b[2J", "{a}", "x" * 101])
def test_a_name_that_cannot_be_passed_is_refused(name):
    with pytest.raises(InvalidRequest, match="can't name a parameter"):
        prepared(["go"], sweep_file=sweep_file(name))


def test_such_a_name_is_a_slip_on_the_command_line():
    with pytest.raises(InvalidRequest, match="can't name a parameter"):
        prepared(["go"], params={"--lr": "1"})
