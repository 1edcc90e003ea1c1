import heapq
import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuq.model import Board, Host, Lease, Segment, Shape
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.forecast import Forecast
from tests.support.model import stored_gpu


def lease(number, time_s=None, sweep=None, started_at=0, **needs):
    shape = Shape(span_s=time_s, grace_s=0, **needs)
    return Lease(number, number, "a", f"a/{number}", shape, (f"a/{number}",), 1, started_at, sweep=sweep)


def forecast(gpus, leases, *segments, pace=10):
    board = Board(0, tuple(map(stored_gpu, range(gpus))), tuple(leases), hosts={"a": Host("a", 4, 100)})
    return Forecast(board, Durations(0, {1: pace}, {}), segments)


def sweep_of(count, first=100, **needs):
    return Segment(Shape(**needs), first, 0, first, first + count - 1, count, 1)


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=8), st.integers(1, 3000))
def test_it_agrees_with_playing_every_run(ends, count):
    found = forecast(len(ends), [lease(number, end) for number, end in enumerate(ends)], sweep_of(count))
    line = sorted(ends)
    for position in range(count):
        start = heapq.heapreplace(line, line[0] + 10)
        assert found.start_of(100 + position, 100, 0) == pytest.approx(start, abs=0 if position < 64 else 10)
    assert found.end_of_sweep(1, count) == pytest.approx(start + 10, abs=10)


@pytest.mark.parametrize(
    ("needs", "end"),
    [
        ({}, 60),
        ({"per_gpu": 2}, 30),
        ({"vram_mib": 8000}, 20),
        ({"gpus": 2}, 120),
        ({"gpus": 0}, 60),
        ({"mem_mib": 50}, 120),
        ({"cpus": 4}, 240),
        ({"group": "g", "max_parallel": 3}, 80),
        ({"on": ("0",)}, 240),
        ({"gpus": 5}, math.inf),
    ],
)
def test_whatever_limits_the_runs_at_once_counts(needs, end):
    assert forecast(4, [], sweep_of(24, **needs)).end_of_sweep(1, 24) == end


def test_a_segment_waits_for_those_before_it_and_a_card_with_no_known_end_is_left_out():
    found = forecast(2, [lease(0), lease(1, 5)], sweep_of(3), sweep_of(1, first=200))
    assert found.start_of(200, 200, 0) == 35
    assert found.end_of_sweep(1, 5) == math.inf


@pytest.mark.parametrize(
    ("elapsed", "bar_s", "limit_s", "left"),
    [
        (4, 1, None, 6),
        (4, None, 7, 3),
        (12, 30, None, 30),
        (12, None, None, 1),
        (25, None, 60, 35),
        (25, None, None, math.inf),
    ],
)
def test_siblings_count_before_progress_and_that_before_the_limit(elapsed, bar_s, limit_s, left):
    durations = Durations(100, {1: 10}, {0: bar_s} if bar_s else {})
    assert durations.end_of(lease(0, limit_s, 1, 100 - elapsed)) == 100 + left


def test_a_running_run_holds_as_much_as_it_declared_and_nothing_else():
    assert forecast(2, [lease(0, 70, mem_mib=95)], sweep_of(1, mem_mib=10)).start_of(100, 100, 0) == 70
    assert forecast(2, [lease(0, 70, cpus=4)], sweep_of(1, mem_mib=100)).start_of(100, 100, 0) == 0
    most_of_a_card = replace(lease(0, 70), gpu_share=0.9)
    assert forecast(1, [most_of_a_card], sweep_of(1, vram_mib=5000)).start_of(100, 100, 0) == 70
    assert forecast(1, [most_of_a_card], sweep_of(1, vram_mib=2000)).start_of(100, 100, 0) == 0
