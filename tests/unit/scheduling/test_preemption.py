"""Pre-emption, through the same model of the store as placement."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.model import Condition, Shape, Stop
from gpuq.scheduling.preemption import preempt
from tests.support.day import Day, machines, shapes
from tests.support.model import stored_gpu as device

WILLING = Shape(preemptible=True)
entries = st.tuples(shapes, st.booleans(), st.integers(0, 3))


def running(devices, *submitted, safe_s=0):
    day = Day(devices, safe_s=safe_s)
    for shape in submitted:
        day.submit(shape)
        day.dispatch()
        day.tick()
    return day


def victims(day):
    found = preempt(day.board())
    return sorted(lease.run for lease in found.victims) if found else []


@given(machines(), st.lists(entries, max_size=14))
@settings(max_examples=200)
def test_only_a_higher_priority_stops_a_run_it_then_starts_and_the_stopping_comes_to_an_end(devices, submitted):
    day, stopped = Day(devices), set()
    for shape, is_willing, priority in submitted:
        day.submit(replace(shape, preemptible=is_willing, span_s=None), priority)
        day.tick()
        day.dispatch()
        for _ in range(30):
            if not (found := preempt(day.board())):
                break
            assert found.victims
            for lease in found.victims:
                assert lease.shape.preemptible
                assert lease.priority < day.waiting[found.run][1].priority
                assert (found.run, lease.run) not in stopped
                stopped.add((lease.run, found.run))
            day.leases = [replace(each, stop=Stop.PREEMPT) if each in found.victims else each for each in day.leases]
            for lease in found.victims:
                day.dispatch()
                day.restage(lease)
            day.dispatch()
            assert found.run not in day.waiting
            day.check()
        assert preempt(day.board()) is None


def test_the_most_recently_started_goes_first_and_an_equal_priority_stops_nobody():
    day = running([device(0), device(1), device(2)], WILLING, WILLING, Shape())
    day.submit(Shape())
    assert victims(day) == []
    day.submit(Shape(), 1)
    assert victims(day) == [2]


def test_nobody_is_stopped_in_vain():
    day = running([device(0), device(1), device(2)], WILLING, Shape(), WILLING)
    day.submit(Shape(3), 1)
    assert victims(day) == []
    day = running([device(0), device(1)], WILLING, WILLING)
    day.submit(Shape(on=("0",)), 1)
    assert victims(day) == [1]


def test_a_run_gives_way_for_its_memory_too():
    day = running([device(0), device(1), device(2)], replace(WILLING, mem_mib=70), WILLING)
    day.submit(Shape(mem_mib=70), 1)
    assert victims(day) == [1]


def test_an_attempt_is_safe_at_first():
    day = running([device(0)], WILLING, safe_s=3)
    day.submit(Shape(), 1)
    assert victims(day) == []
    day.tick(), day.tick()
    assert victims(day) == [1]


def test_while_its_victims_leave_a_wide_run_stops_no_more_and_keeps_their_cards():
    day = running([device(number) for number in range(3)], WILLING, WILLING, WILLING)
    wide = day.submit(Shape(2), 1)
    assert victims(day) == [2, 3]
    day.leases[1:] = [replace(lease, stop=Stop.PREEMPT) for lease in day.leases[1:]]
    assert victims(day) == []
    for lease in day.leases[1:]:
        day.restage(lease)
        day.dispatch()
        assert victims(day) == []
    assert [lease.run for lease in day.leases] == [1, wide]


def test_memory_that_is_only_presumed_to_be_the_victims_does_not_protect_it():
    day = running([device(0)], WILLING)
    day.devices["a/0"] = device(0, condition=Condition(unexplained_under=(day.leases[0].id,)))
    day.submit(Shape(), 1)
    assert victims(day) == [1]
    day.devices["a/1"] = device(1)
    day.leases = [replace(day.leases[0], id=99, run=9, worker="a/1", gpu_keys=("a/1",))]
    assert victims(day) == [], "the card that the first victim left only waits for a reading"


def test_a_card_is_kept_while_the_memory_that_goes_with_it_is_still_being_freed():
    day = running([device(0), device(1)], replace(WILLING, mem_mib=50), replace(WILLING, mem_mib=50))
    day.submit(Shape())
    urgent = day.submit(Shape(2, mem_mib=100), 1)
    day.leases = [replace(lease, stop=Stop.PREEMPT) for lease in day.leases]
    for lease in day.leases.copy():
        day.restage(lease)
        day.dispatch()
    assert [lease.run for lease in day.leases] == [urgent]
