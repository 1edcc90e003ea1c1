"""What the runs of one request may add up to."""

import tracemalloc

import pytest

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.sweeps.prepare import prepare, prepare_like
from gpuq.wire.requests import SweepSpec

MANY = "".join(f"{{a:{width}.{digits}f}}" for width in range(1, 30) for digits in range(40))


@pytest.mark.parametrize(
    "earlier",
    [Row({"text": "x" * 20_000}), Row({}, "echo " + "x" * 20_000), Row({f"p{n}": "" for n in range(5000)})],
)
def test_more_runs_like_a_large_one_are_refused_before_they_are_made(earlier):
    tracemalloc.start()
    try:
        with pytest.raises(InvalidRequest, match="more than 64 MiB"):
            prepare_like(
                SweepSpec([] if earlier.line else ["true"], params={"seed": "range[10000]"}), [earlier], None, None
            )
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["echo", MANY]},
        {"command": ["echo", MANY], "shell": True},
        {"commands": [f"echo {MANY}"]},
        {"command": ["true"], "env": {f"V{n}": "{a}" for n in range(1200)}},
        {"command": ["true"], "metrics_from": ["{a}" * 1300] * 20},
        {"command": ["true"], "run_dir": "{a}" * 1300},
    ],
)
def test_a_request_full_of_placeholders_is_refused_wherever_they_stand(fields):
    with pytest.raises(InvalidRequest, match=r"its 1,000 runs have .* placeholders together"):
        prepare(SweepSpec(**fields, params={"a": "range[1000]"}))


def test_a_long_value_goes_through_a_bounded_number_of_formats():
    fields = {"params": {"a": ["''" * 30_000]}, "env": {f"V{n}": "{a:words}" for n in range(1000)}}
    with pytest.raises(InvalidRequest, match="placeholders with a format read 60,000,000 characters"):
        prepare(SweepSpec(["true"], **fields))


def test_a_few_runs_may_have_many_placeholders():
    assert len(prepare(SweepSpec(["echo", MANY], params={"a": "range[10]"})).rows) == 10


def test_skip_done_builds_no_more_than_its_limit():
    with pytest.raises(InvalidRequest, match="--skip-done compares 256 MiB"):
        prepare(SweepSpec(["echo", *["x" * 100_000] * 9], params={"a": "range[1000]"}, skip_done=True))
