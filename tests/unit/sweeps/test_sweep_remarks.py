"""What is probably a mistake gets a remark with the fix, and what is plainly meant gets none."""

import shlex

import pytest

from tests.support.sweeps import commands, remarks


@pytest.mark.parametrize(
    ("values", "fix"),
    [
        ("uniform[0:1]", "uniform[0:1] with --trials N"),
        ("scipy.stats.loguniform(1e-5, 1e-2)", "loguniform[1e-5:1e-2] with --trials N"),
        ("tag(log, interval(1, 9))", "loguniform[1:9]"),
        ("[1:10]", "range[1:10]"),
        ("{1..3}", "range[1:3]"),
        ("{0..9..3}", "range[0:9:3]"),
        ("1..3", "range[1:3]"),
        ("choice(1,2)", "write 1,2,"),
        ("tune.grid_search([1,2])", "write 1,2,"),
        ("{a,b}", "write a,b,"),
        ("[1,2]*2", "seed=range[2]"),
        ("np.linspace(0, 1, 5)", "linspace[0:1:5]"),
        ("0,range[4:8]", "range[4:8] alone"),
        ("1 2 3", "write 1,2,3"),
        ("logspace[1e-5:1e-2:4]", "exponents"),
        ("{gpuq.dir}/a", "in the command or in --env"),
    ],
)
def test_another_tools_spelling_is_passed_on_with_gpuqs(values, fix):
    assert fix in remarks(["go"], params={"x": values})


@pytest.mark.parametrize(
    "values", ["'uniform[0:1]'", "'1:10'", "uniform,normal", "1:10", "(1,2)", "[1,2],[3,4]", "../a"]
)
def test_values_that_are_meant_get_no_remark(values):
    assert remarks(["go"], params={"x": values}) == ""


def test_a_distribution_is_text_without_trials():
    assert commands(["go"], params={"x": "uniform[0:1]"}) == [["go", "--x", "uniform[0:1]"]]


@pytest.mark.parametrize(
    ("line", "fields", "fix"),
    [
        ("go out=${seed}", {}, "${seed} is left to the shell or the program: for gpuq to fill it in, write {seed}"),
        ("go ${seed}", {"shell": True}, "write {seed}"),
        ("go o{sede}", {}, "did you mean {seed}?"),
        ("go o{Seed:03d}", {}, "did you mean {seed}?"),
        ("go", {"env": {"A": "{seeds}"}}, "did you mean {seed}?"),
        ("go --n {number}", {}, "the parameters are seed"),
        ("go {seed:>3}", {}, "{seed:03d}"),
        ("go '{ seed }'", {}, "write {seed}"),
        ("go {{seed}}", {}, "outer braces"),
        ("go {gpuq.run}", {}, "{gpuq.id}"),
        ("go --x {x}", {"params": {"x": "-1,-1e-3"}}, "write --x={x}"),
        ("go {x}", {"params": {"x": "--amp,''"}}, "{x:words}"),
        ("go", {"params": {"model/depth": "18,34"}}, "--params-as hydra"),
        ("go +a=1", {}, "--params-as hydra"),
        ("go", {"params_as": "hydra"}, "'hydra.run.dir={gpuq.dir}'"),
        ("go hydra.run.dir=out/${now:%H}", {"params_as": "hydra"}, "'hydra.run.dir={gpuq.dir}'"),
        ("sh -c go", {}, "--seed is appended at the end"),
        ("", {"commands": ["go\xa0a"]}, "no-break space"),
        ("", {"commands": ["cd exp", "go"]}, "'cd exp' is a run of its own"),
        ("", {"commands": ["export A='a b'", "go"]}, "is a run of its own"),
        ("go {seed} '{epoch}-{val_loss:.2f}' ${HOME} {}", {}, None),
        ("go opt={seed:1} '{\"a\": {seed}}'", {}, None),
        ("go ${seed}", {"shell": True, "params_as": "env"}, None),
        ("sh -c 'seed={seed}; go ${seed}'", {}, None),
        ("go out=${seed} hydra.run.dir={gpuq.dir}", {"params_as": "hydra"}, None),
        ("go {x:words}", {"params": {"x": "1 2"}}, None),
        ("", {"commands": ["cd exp && go {seed}", "A=1 go"]}, None),
    ],
)
def test_a_command_that_would_not_do_what_it_seems_to_gets_a_remark(line, fields, fix):
    said = remarks(shlex.split(line), **{"params": {"seed": "1,2"}, **fields})
    assert fix in said if fix else said == ""
