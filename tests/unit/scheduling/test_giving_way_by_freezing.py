"""Which runs are frozen for another, through the same model of the store as placement."""

from dataclasses import replace

import pytest

from gpuq.model import Limits, Phase, Shape
from gpuq.scheduling.preemption import preempt
from tests.support.day import Day
from tests.support.model import stored_gpu


def day_with(*shapes, safe_s=0, **limits):
    day = Day([stored_gpu(number) for number in range(len(shapes))], safe_s=safe_s, **limits)
    for shape in shapes:
        day.submit(shape)
    day.dispatch()
    day.leases = [replace(lease, phase=Phase.CLAIMED, peak_mib=50) for lease in day.leases]
    return day


def test_a_young_run_is_frozen_for_another_persons_turn_but_not_the_last_of_its_owner():
    of_ann = Shape(freezable=True, owner="ann")
    day = day_with(of_ann, of_ann, safe_s=600, ann=Limits(), bob=Limits())
    for _ in range(2):
        day.submit(Shape(owner="bob"))
    found = preempt(day.board())
    assert len(found.by_freezing) == len(found.victims) == 1
    day.leases = [replace(each, phase=Phase.FREEZING) if each in found.victims else each for each in day.leases]
    assert preempt(day.board()) is None


@pytest.mark.parametrize(
    ("mem_mib", "preemptible", "outcome"), [(50, True, "frozen"), (60, True, "stopped"), (60, False, None)]
)
def test_a_run_is_frozen_only_if_the_host_memory_that_it_then_takes_leaves_enough(mem_mib, preemptible, outcome):
    day = day_with(Shape(freezable=True, preemptible=preemptible))
    day.submit(Shape(mem_mib=mem_mib), priority=1)
    found = preempt(day.board())
    assert (found and ("frozen" if found.by_freezing else "stopped")) == outcome
