"""An option's declaration reaches the command line, the request, the store and back."""

import click
import pytest

from gpuq.base import codec
from gpuq.cli import gpuq
from gpuq.client import Client
from gpuq.errors import InvalidRequest
from gpuq.model import RunOptions, Shape, Submission
from gpuq.options.declaration import Changeable, declarations
from gpuq.wire.changes import Change
from gpuq.wire.options import fields_of, options_of, stored_fields
from gpuq.wire.requests import CHANGEABLE, RunSpec, SweepSpec

DECLARED = declarations(SweepSpec)
# These are about the request, the submission or its rows, or `wire/options.py` stores them by hand.
NOT_AMONG_THE_OPTIONS = {
    *("env", "priority", "hold", "skip_done", "slurm", "begin", "signal", "after", "after_any", "after_failure"),
    *("params", "rows", "commands", "sweep_file", "trials", "search", "seed"),
    *("max_parallel", "max_failures", "extend", "current_code"),
}


def flags_of(command):
    return {each.name for each in gpuq.get_command(click.Context(gpuq), command).params}


def test_every_field_of_a_request_is_declared_and_stored():
    assert DECLARED.keys() == vars(SweepSpec()).keys()
    dropped = {name for name, each in DECLARED.items() if (each.stored_as or name) not in vars(RunOptions())}
    assert dropped == NOT_AMONG_THE_OPTIONS


def test_commands_have_the_declared_flags():
    with_flag = {name for name, each in DECLARED.items() if each.flag}
    assert with_flag <= flags_of("submit")
    assert with_flag - flags_of("rerun") == {"extend", "after_each"}
    assert {"gpus", "mem", "time"} <= flags_of("shell") <= {"command", "borrow", *with_flag}
    assert CHANGEABLE.keys() <= flags_of("set")


def test_a_request_for_more_runs_has_the_same_options():
    given = {"on": "1, 0", "vram": "auto", "mem": "2G", "time": "1h", "grace": "5s", "signal": "USR1@90s"}
    spec = SweepSpec(["true"], **given, retry_on="75", metrics_from="*.csv", preemptible=True, early_stop=9)
    options = options_of(spec)
    assert (options.on, options.mem_mib, options.time_s, options.grace_s) == (("0", "1"), 2048, 3600, 5)
    assert (options.vram_is_auto, options.warning_signal.before_s, options.retry_on) == (True, 90, ("75",))
    assert options_of(SweepSpec(**fields_of(options))) == options


def test_placement_sees_the_options_that_its_shape_names():
    spec = RunSpec(["true"], gpus=2, vram="auto", mem="1G", time=60, preemptible=True, owner="a label")
    expected = Shape(gpus=2, auto=True, mem_mib=1024, span_s=90, grace_s=30, preemptible=True)
    assert Submission(options_of(spec), "").shape() == expected
    assert Shape.fields_from(stored_fields({"vram": "6G", "retries": 1})) == {"vram_mib": 6144, "auto": False}


def test_a_change_applies_only_what_it_names():
    options = RunOptions(["true"], time_s=60, retries=3, minimize="loss", cpus=2)

    def changed(**fields):
        return options.changed_by(codec.dumps(Change(**fields).options(now=0).options))

    assert changed(time="unlimited", retries=0) == RunOptions(["true"], minimize="loss", cpus=2)
    assert changed(maximize="acc") == RunOptions(["true"], time_s=60, retries=3, maximize="acc", cpus=2)


def test_a_change_is_for_the_runs_that_all_of_its_options_allow():
    assert Change(time="1h").options(now=0).changeable is Changeable.UNENDED
    assert Change(time="1h", priority=1).options(now=0).changeable is Changeable.WAITING
    with pytest.raises(InvalidRequest, match="set them apart"):
        Change(rank_by="last", retries=1).options(now=0)
    with pytest.raises(InvalidRequest, match="minimize is longer than 100"):
        Change(minimize="m" * 101).options(now=0)


@pytest.mark.parametrize("method", ["cancel", "remove", "wait", "compare", "rerun", "set"])
def test_a_misspelt_filter_is_refused_and_selects_nothing(method, monkeypatch):
    monkeypatch.setenv("GPUQ_HOME", "/dev/null/home")
    monkeypatch.delenv("GPUQ_URL", raising=False)
    with pytest.raises(TypeError, match="swep"):
        getattr(Client(), method)(state="failed", swep=3)
