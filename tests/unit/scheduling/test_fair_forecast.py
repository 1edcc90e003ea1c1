"""Where several people wait, each has a start time, and it is the one that placement comes to."""

import math

import pytest

from gpuq.model import Limits, Person, Segment, Shape
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.fair_forecast import FairForecast
from tests.support.day import Day
from tests.support.model import stored_gpu


def staged(day, owner, count, span_s, **needs):
    shape = Shape(owner=owner, span_s=span_s, grace_s=0, **needs)
    runs = [day.submit(shape) for _ in range(count)]
    return Segment(shape, runs[0], 0, runs[0], runs[-1], count)


def busy_day(gpus=4, span_s=3, **limits):
    day = Day([stored_gpu(index) for index in range(gpus)], **limits)
    for number in range(gpus):
        staged(day, "zoe", 1, span_s and span_s + number)
    day.dispatch()
    return day


def forecast(day, segments):
    found = FairForecast(day.board(), Durations(day.now, {}, {}), segments)
    runs = ((run, each.submission) for each in segments for run in range(each.first, each.last + 1))
    return {run: found.start_of(run, submission, 0) for run, submission in runs}


def played(day):
    """When placement starts each waiting run, with the use of ended runs counted as the store does."""
    starts = dict.fromkeys(day.waiting, math.inf)
    while day.waiting and day.leases:
        before = list(day.leases)
        day.tick()
        for lease in (each for each in before if each not in day.leases):
            used = day.people.get(lease.shape.owner, Person()).gpu_s + lease.shape.gpus * lease.shape.span_s
            day.people[lease.shape.owner] = Person(gpu_s=used, counted_at=math.inf)
        if len(before) > len(day.leases):
            day.dispatch()
            starts |= {each.run: each.started_at for each in day.leases if each.run in starts}
    return starts


@pytest.mark.parametrize("limits", [{}, {"ann": Limits(weight=3)}, {"bob": Limits(max_gpus=1)}])
def test_five_people_who_wait_for_four_gpus_start_when_they_were_told(limits):
    day = busy_day(**limits)
    spans = {"ann": 7, "bob": 11, "cy": 13, "dee": 17, "eve": 19}
    told = forecast(day, [staged(day, owner, 6, span_s) for owner, span_s in spans.items()])
    assert math.inf not in told.values()
    assert told == played(day)


def test_a_wide_run_keeps_its_gpus_and_one_that_fits_nowhere_holds_nobody_up():
    day = busy_day()
    wide, impossible = staged(day, "ann", 1, 7, gpus=3), staged(day, "bob", 1, 7, gpus=5)
    told = forecast(day, [wide, impossible, staged(day, "cy", 3, 11)])
    assert (told[wide.first], told[impossible.first]) == (5, math.inf)
    assert told == played(day)


def test_beyond_the_played_runs_it_is_off_by_little_more_than_one_run():
    day = busy_day(ann=Limits(weight=2))
    told = forecast(day, [staged(day, "ann", 250, 3), staged(day, "bob", 400, 2), staged(day, "cy", 40, 5)])
    assert told == pytest.approx(played(day), rel=0.03, abs=5)


def test_no_time_is_told_behind_runs_of_unknown_length():
    day = busy_day(gpus=1)
    told = forecast(day, [staged(day, "ann", 2, None), staged(day, "bob", 1, 5)])
    assert list(told.values()) == [3, math.inf, math.inf]
