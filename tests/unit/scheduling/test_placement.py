"""Placement, driven through random days by a small model of the store."""

import itertools
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.model import (
    Condition,
    Hardware,
    Outsiders,
    Shape,
)
from gpuq.reasons import wait_words
from gpuq.scheduling.eligibility import serving
from gpuq.scheduling.placement import place
from gpuq.scheduling.waits import explain
from gpuq.views import ReasonCode
from tests.support.day import Day, machines, runs, shapes
from tests.support.model import stored_gpu as device


@given(machines(), st.lists(st.one_of(runs, runs, st.integers(0, 9)), max_size=40))
@settings(max_examples=150)
def test_no_card_is_overbooked_or_idle_and_every_wait_has_a_reason(devices, events):
    day = Day(devices)
    for event in events:
        day.tick(event) if isinstance(event, int) else day.submit(*event)
        day.dispatch()
        day.check()
        plan = place(day.board())
        assert not plan.grants
        for shape, waiting in day.waiting.values():
            wait = explain(plan, shape, waiting)
            assert wait.code is not ReasonCode.STARTING
            assert len(wait_words.wait(wait, plan.board)) > 20


@given(
    machines(),
    st.lists(shapes, max_size=6),
    shapes,
    st.lists(st.tuples(shapes, st.integers(1, 9)), min_size=1, max_size=5),
)
@settings(max_examples=150)
def test_an_endless_stream_of_later_runs_starves_nobody(devices, before, shape, stream):
    day, lasts = Day(devices), {}
    for earlier in before:
        day.submit(earlier)
    day.dispatch()
    run = day.submit(shape)
    for later, seconds in itertools.islice(itertools.cycle(stream), 200 if day.is_possible(shape) else 0):
        if len(day.waiting) < 30:
            lasts[day.submit(later)] = seconds
        day.tick()
        day.leases = [each for each in day.leases if day.now < each.started_at + lasts.get(each.run, 7)]
        day.dispatch()
        if run not in day.waiting:
            break
    assert run not in day.waiting or not day.is_possible(shape)


@given(machines(), st.lists(runs, max_size=12))
def test_seeing_only_the_heads_of_lanes_does_not_change_the_order(devices, submitted):
    started = []
    for depth in (1, 100):
        day = Day(devices, depth)
        for shape, priority in submitted:
            day.submit(Shape(min(shape.gpus, 1), host=None, span_s=shape.span_s), priority)
        day.dispatch()
        started.append([lease.run for lease in day.leases])
    assert started[0] == started[1]


def test_a_true_match_of_the_type_puts_near_ones_out():
    names = {"0": "NVIDIA A100", "1": "NVIDIA A10", "2:0": "NVIDIA A100 MIG 1g.5gb"}
    devices = [replace(device(index), hardware=Hardware(index, index, index, name)) for index, name in names.items()]
    wishes = {"a100": ["0"], "A10": ["1"], "1g.5gb": ["2:0"], "a1": ["0", "1"]}
    assert {wish: [each.hardware.index for each in serving(Shape(gpu_type=wish), devices)] for wish in wishes} == wishes


def test_priority_goes_before_age():
    day = Day([device(0)])
    day.submit(Shape())
    urgent = day.submit(Shape(span_s=5), priority=1)
    day.dispatch()
    assert [lease.run for lease in day.leases] == [urgent]


def test_a_card_is_left_to_the_run_that_can_use_no_other():
    day = Day([device(0), device(1)])
    day.submit(Shape())
    day.submit(Shape(on=("0",)))
    day.dispatch()
    assert [lease.gpu_keys for lease in day.leases] == [("a/1",), ("a/0",)]


def test_a_wide_run_holds_no_card_for_one_that_an_outsider_has():
    day = Day([device(0), replace(device(1), condition=Condition(foreign=Outsiders()))])
    day.submit(Shape(2))
    small = day.submit(Shape())
    day.dispatch()
    assert [lease.run for lease in day.leases] == [small]


def test_runs_that_share_leave_the_drivers_reserve_alone():
    gpu = device(0, total=24576)
    day = Day([replace(gpu, hardware=replace(gpu.hardware, memory_reserved_mib=300))])
    for _ in range(3):
        day.submit(Shape(vram_mib=8192))
    day.dispatch()
    assert [lease.run for lease in day.leases] == [1, 2]


def test_a_small_run_fills_the_room_behind_thousands_of_large_ones_of_its_lane():
    day = Day([device(0)])
    for extra in range(3000):
        day.submit(Shape(vram_mib=13000 + extra))
    small = day.submit(Shape(vram_mib=1000))
    day.dispatch()
    assert [lease.run for lease in day.leases] == [1, small]


def test_a_gpu_whose_run_had_unexplained_memory_waits_for_a_new_reading():
    day = Day([device(0, condition=Condition(unexplained_under=(77,)))])
    day.submit(Shape())
    day.dispatch()
    assert not day.leases


def started(day):
    day.dispatch()
    return sorted(lease.run for lease in day.leases)


def test_small_runs_share_what_a_large_one_will_leave_over_and_no_more():
    day = Day([device(number) for number in range(6)])
    for mib in (50, 70, 20, 20, 10, None):
        day.submit(Shape(mem_mib=mib))
    assert started(day) == [1, 3, 5, 6]
    day.tick(0)
    assert started(day) == [2, 3, 5, 6]


def test_a_run_with_a_short_limit_may_use_the_memory_that_is_kept_for_a_large_one():
    day = Day([device(number) for number in range(3)])
    for mib, span_s in ((50, 20), (100, None), (50, 30), (50, 10)):
        day.submit(Shape(mem_mib=mib, span_s=span_s))
    assert started(day) == [1, 4]


def test_runs_without_a_gpu_leave_memory_to_an_earlier_run_that_waits_for_a_card():
    day = Day([device(0)])
    for shape in (Shape(), Shape(mem_mib=70), Shape(0, mem_mib=40), Shape(0, mem_mib=30)):
        day.submit(shape)
    assert started(day) == [1, 4]
