import heapq
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.model import Board, Host, Lease, Limits, Segment, Shape
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.forecast import Forecast
from tests.support.day import Day, machines, shapes
from tests.support.model import stored_gpu


def lease(number, time_s=None, sweep=None, started_at=0, **needs):
    shape = Shape(span_s=time_s, grace_s=0, **needs)
    return Lease(number, number, "a", f"a/{number}", shape, (f"a/{number}",), started_at=started_at, sweep=sweep)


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


def test_a_segment_waits_for_those_before_it_and_a_gpu_with_no_known_end_is_left_out():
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
    most_of_a_gpu = lease(0, 70, vram_mib=21600)
    assert forecast(1, [most_of_a_gpu], sweep_of(1, vram_mib=5000)).start_of(100, 100, 0) == 70
    assert forecast(1, [most_of_a_gpu], sweep_of(1, vram_mib=2000)).start_of(100, 100, 0) == 0


def test_the_gpus_kept_for_a_wide_run_are_not_promised_to_a_later_one():
    found = forecast(2, [lease(0)], sweep_of(1, gpus=2), sweep_of(1, first=200))
    assert found.start_of(200, 200, 0) == math.inf


def test_a_run_that_needs_no_gpu_does_not_wait_for_those_before_it():
    found = forecast(1, [lease(0, 70)], sweep_of(3), sweep_of(1, first=200, gpus=0), sweep_of(1, first=300))
    assert [found.start_of(run, run, 0) for run in (100, 200, 300)] == [70, 0, 100]


@given(
    machines(),
    st.lists(st.tuples(shapes, st.sampled_from(["ann", "bob"]), st.integers(1, 25)), max_size=8),
    shapes,
    st.sampled_from([None, None, 1, 3]),
    st.sampled_from([None, None, 1, 2]),
    st.integers(1, 12),
)
@settings(max_examples=200, derandomize=True)
def test_a_sweep_starts_when_placement_starts_it(gpus, running, shape, max_parallel, cap, count):
    reserving = [replace(gpu, hardware=replace(gpu.hardware, memory_reserved_mib=2500)) for gpu in gpus]
    day = Day(reserving, ann=Limits(max_gpus=cap))
    for other, owner, span_s in running:
        day.submit(replace(other, owner=owner, span_s=span_s))
    day.dispatch()
    day.waiting.clear()
    shape = replace(shape, owner="ann", span_s=7, group="sweep", max_parallel=max_parallel)
    runs = [day.submit(shape) for _ in range(count)]
    found = Forecast(day.board(), Durations(0, {}, {}), [Segment(shape, 1, 0, runs[0], runs[-1], count)])
    starts = dict.fromkeys(runs, math.inf)
    while True:
        day.dispatch()
        starts |= {each.run: each.started_at for each in day.leases if each.run in starts}
        if not (day.waiting and day.leases):
            break
        day.tick()
    # How many of such runs fit at once depends on which GPUs the first ones get, and placement chooses anew each time.
    depends_on_choice = (shape.per_gpu or shape.vram_mib) and (shape.gpus > 1 or cap)
    for run in runs[:1] if depends_on_choice else runs:
        assert found.start_of(run, 1, 0) == starts[run]
