"""Order, caps and pre-emption among several people, through the same model of the store as placement."""

from collections import Counter
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.model import Limits, Person, Phase, Segment, Shape, Stop
from gpuq.model.people import HALF_LIFE_S
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.fairness import MAX_RETURNING
from gpuq.scheduling.forecast import Forecast
from gpuq.scheduling.preemption import preempt
from tests.support.day import Day, machines, shapes
from tests.support.model import stored_gpu as device

ANN, BOB, CAT = (Shape(owner=name) for name in ("ann", "bob", "cat"))
entries = st.tuples(shapes, st.sampled_from(["ann", "bob", "cat"]), st.booleans(), st.integers(0, 2))
limits = st.builds(Limits, weight=st.sampled_from([1, 1, 2]), max_gpus=st.sampled_from([None, None, 0, 1, 2]))


def lab(gpus, *submitted, **limits):
    day = Day([device(number) for number in range(gpus)], **limits)
    for shape in submitted:
        day.submit(shape)
    day.dispatch()
    day.tick()
    return day


def willing(shape):
    return replace(shape, preemptible=True)


def holders(day):
    return Counter(lease.shape.owner for lease in day.leases)


def settle(day):
    """Pre-empts until nobody is due a GPU, and returns the runs that gave way."""
    stopped = []
    while found := preempt(day.board()):
        assert len(stopped) < 50, "runs take turns at stopping each other"
        assert all(lease.shape.preemptible for lease in found.victims)
        day.leases = [replace(each, stop=Stop.PREEMPT) if each in found.victims else each for each in day.leases]
        for lease in found.victims:
            day.restage(lease)
        day.dispatch()
        assert found.run not in day.waiting
        stopped += [lease.run for lease in found.victims]
    return stopped


@given(machines(), st.lists(entries, max_size=14), limits, limits, st.randoms(use_true_random=False))
@settings(max_examples=300)
def test_caps_hold_no_card_is_idle_or_shared_between_people_and_stopping_ends(devices, submitted, ann, bob, random):
    day = Day(devices, ann=ann, bob=bob)
    for shape, owner, is_willing, priority in submitted:
        day.submit(replace(shape, owner=owner, preemptible=is_willing, span_s=None), priority)
        day.tick(random.choice([None, None, 0, 1]))
        day.dispatch()
        settle(day)
        day.check()


def test_cards_go_by_weight():
    assert holders(lab(6, *[ANN] * 9, *[BOB] * 9, bob=Limits(weight=2))) == {"ann": 2, "bob": 4}


def test_a_shared_card_counts_by_its_fraction_in_the_order_and_whole_under_a_cap():
    quarter = replace(ANN, per_gpu=4)
    day = lab(3, quarter, BOB)
    day.submit(BOB), day.submit(ANN)
    day.dispatch()
    assert holders(day) == {"ann": 2, "bob": 1}
    day = lab(3, *[quarter] * 9, ann=Limits(max_gpus=1))
    assert [lease.gpu_keys for lease in day.leases] == [("a/0",)] * 4


def test_between_equals_recent_use_decides_and_it_halves_in_a_week():
    for anns_age_s, first in ((0, "bob"), (2.1 * HALF_LIFE_S, "ann")):
        day = Day([device(0)])
        day.people = {"ann": Person(gpu_s=400, counted_at=-anns_age_s), "bob": Person(gpu_s=100)}
        day.submit(ANN), day.submit(BOB)
        day.dispatch()
        assert holders(day) == {first: 1}


def test_a_priority_gains_nothing_on_others_nor_on_the_cards_held_for_them():
    day = lab(2, CAT)
    wide = day.submit(replace(ANN, gpus=2))
    day.submit(BOB, 1000)
    day.dispatch()
    assert holders(day) == {"cat": 1}
    day.tick(0)
    day.dispatch()
    assert [lease.run for lease in day.leases] == [wide]


def test_runs_without_a_gpu_share_the_cores_too():
    assert holders(lab(1, *[replace(ANN, gpus=0)] * 9, *[replace(BOB, gpus=0)] * 9)) == {"ann": 2, "bob": 2}


def test_a_run_at_its_cap_keeps_no_card_from_others():
    day = lab(2, ANN, replace(ANN, gpus=2), ann=Limits(max_gpus=2))
    day.submit(BOB)
    day.dispatch()
    assert holders(day) == {"ann": 1, "bob": 1}


def test_beyond_a_cap_comes_after_everybody_who_is_within_theirs():
    day = lab(4, *[willing(ANN)] * 4, *[BOB] * 4, ann=Limits(max_gpus=1))
    assert holders(day) == {"ann": 1, "bob": 3}


def test_others_give_way_until_the_shares_are_even_and_never_for_a_priority():
    day = lab(4, *[willing(ANN)] * 4)
    for _ in range(4):
        day.submit(willing(BOB), 1000)
    assert settle(day) == [4, 3]
    day = lab(1, willing(ANN))
    day.submit(BOB, 1000)
    assert settle(day) == []


def test_beyond_a_cap_gives_way_even_to_somebody_who_holds_more():
    day = lab(5, BOB, BOB, BOB, willing(ANN), willing(ANN), ann=Limits(max_gpus=1))
    day.submit(BOB), day.submit(BOB)
    assert settle(day) == [5]


def test_a_wide_run_takes_from_several_people():
    day = lab(6, *[willing(ANN)] * 3, *[willing(BOB)] * 3)
    day.submit(replace(CAT, gpus=2))
    settle(day)
    assert holders(day) == {"ann": 2, "bob": 2, "cat": 1}


def test_a_newcomer_is_expected_to_start_first_and_the_others_at_their_share():
    timed = {name: replace(shape, span_s=100) for name, shape in (("ann", ANN), ("bob", BOB))}
    day = lab(2, *[timed["ann"]] * 6)
    day.submit(timed["bob"])
    segments = [Segment(timed["ann"], 1, 0, 3, 6, 4), Segment(timed["bob"], 7, 0, 7, 7, 1)]
    forecast = Forecast(day.board(), Durations(day.now, {}, {}), segments)
    assert forecast.start_of(7, 7, 0) == 100
    assert [forecast.start_of(run, 1, 0) for run in (3, 4)] == [100, 200]


def test_runs_that_are_returning_their_files_hold_no_gpu_but_one_person_can_have_only_so_many():
    day = lab(1, *[ANN] * (MAX_RETURNING + 1), ann=Limits(max_gpus=1))
    for _ in range(MAX_RETURNING + 1):
        day.leases = [replace(each, phase=Phase.RETURNING, gpu_keys=()) for each in day.leases]
        day.dispatch()
    assert holders(day) == {"ann": MAX_RETURNING}
    day.submit(BOB)
    day.dispatch()
    assert holders(day)["bob"] == 1
