"""Sizes as they are once placeholders are filled in."""

import errno
import subprocess
import tracemalloc

import pytest

from gpuq.base import text
from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps.prepare import prepare
from gpuq.sweeps.template import command_of, name_of, shown_command_of
from gpuq.wire.requests import RunSpec, SweepSpec

# Each makes a run whose longest argument has so many bytes.
WITH_ARGUMENT = {
    "plain": lambda size: RunSpec(["true", "a" * size]),
    "not ASCII": lambda size: RunSpec(["true", "é" * 60_000 + "\udce9" + "a" * (size - 120_001)]),
    "shell words": lambda size: RunSpec([":", "a" * 70_000, "a" * (size - 70_003)], shell=True),
    "placeholders": lambda size: SweepSpec(["true", "{x}{x}" + "a" * (size - 2000)], params={"x": ["1", "é" * 500]}),
    "appended": lambda size: SweepSpec(["true"], rows=[{"x": "1"}, {"x": "a" * size}]),
    "quoted": lambda size: SweepSpec([": {x}"], shell=True, params={"x": [" " * (size - 4)]}),
    "appended to a line": lambda size: SweepSpec(commands=[":"], params={"x": ["a" * (size - 6)]}),
    "a line": lambda size: SweepSpec(commands=[":", ": " + "a" * (size - 2)]),
}


def accepted(spec):
    spec.check()
    return prepare(spec).rows


@pytest.mark.parametrize("kind", WITH_ARGUMENT)
def test_an_argument_is_refused_exactly_where_linux_refuses_it(kind):
    spec = WITH_ARGUMENT[kind](131_071)
    *command, longest = command_of(spec, accepted(spec)[-1])
    subprocess.run([*command, longest], check=True)
    with pytest.raises(OSError, match=f"Errno {errno.E2BIG}"):
        subprocess.run([*command, longest + "a"])
    with pytest.raises(InvalidRequest, match="has 131,072 bytes, and Linux allows 131,071"):
        accepted(WITH_ARGUMENT[kind](131_072))


def test_a_variable_has_the_same_limit_with_its_name():
    assert accepted(RunSpec(["true"], env={"A": "a" * 131_069}))
    with pytest.raises(InvalidRequest, match="the variable A has 131,072 bytes"):
        accepted(RunSpec(["true"], env={"A": "a" * 131_070}))


@pytest.fixture
def peak_bytes():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


HUGE = [
    {"command": ["echo", "{x}" * 2000]},
    {"command": ["echo", *["{x}"] * 2000]},
    {"command": ["echo", "{x} " * 2000], "shell": True},
]


@pytest.mark.parametrize("fields", [*HUGE, {"command": ["echo"], "name": "{x}" * 60}])
def test_a_run_that_is_too_large_is_refused_before_it_is_built(fields, peak_bytes):
    with pytest.raises(InvalidRequest, match="run 2 of the sweep, with its parameters filled in: its"):
        accepted(SweepSpec(**fields, params={"x": ["1", "a" * 100_000]}))
    assert peak_bytes() < 5 * 2**20


@pytest.mark.parametrize("fields", HUGE)
def test_such_a_run_in_an_old_store_is_shown_without_being_built(fields, peak_bytes):
    spec, row = RunSpec(**fields, name="{x}" * 60), Row({"x": "a" * 100_000})
    shown = " ".join(shown_command_of(spec, row))
    assert shown.removeprefix("sh -c ").startswith("echo aaa")
    assert (len(shown), shown[-2:]) == (text.MAX_SHOWN_COMMAND + 1, "a…")
    assert name_of(spec, row) == "a" * text.MAX_SHOWN_NAME + "…"
    assert peak_bytes() < 5 * 2**20


def test_only_what_is_too_long_is_cut():
    assert text.shown_command(["ab", "", "cd"], 6) == ["ab", "", "cd"]
    assert text.shown_command(["ab", "cde", "f"], 5) == ["ab", "cd…"]
    assert text.shown_command([""] * 1000, 3) == ["", "", "", "…"]
    assert text.shown_params({"a": "1", "b": "2"}) == {"a": "1", "b": "2"}
    assert text.shown_params({"a": "123456", "b": "2", "c": "3"}, 4) == {"a": "1234…", "…": "2 more"}
