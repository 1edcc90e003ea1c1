"""A run's pace, from output that is written and looked at on a made-up clock."""

import itertools

import pytest

from gpuq.metrics.curves.run_metrics import RunMetrics
from gpuq.metrics.pace import positions
from gpuq.metrics.pace.meter import PaceMeter, Position
from gpuq.metrics.reading.output.log_lines import LogReader
from gpuq.metrics.reports import Provenance


def watch(output, seconds, look_s=1.0, least_s=20):
    """`output` yields how long the run works, and what it then prints."""
    meter, metrics, reader, log = PaceMeter(least_s), RunMetrics(), LogReader(), ""
    wait, text = next(output)
    for look in range(1, round(seconds / look_s) + 1):
        new = ""
        while wait <= look * look_s:
            new += text
            more, text = next(output)
            wait += more
        log = (log + new)[-positions.TAIL_BYTES :]
        for report in reader.read(new.encode(), None):
            metrics.add(report, Provenance(1, 0), None)
        meter.look(look * look_s, positions.of_curves(metrics.traces) | positions.of_output(log))
    return meter


def bar(description, total, step_s):
    for done in range(1, total + 1):
        yield step_s, f"\r{description}:  50%|###  | {done}/{total} [00:{int(done * step_s) % 60:02}<00:09,  9.99it/s]"
    yield 0, "\n"


def steps(step_s, every=1, validation_s=0):
    yield 30, "step 0 loss 2.5\n"
    yield 25, ""  # it compiles
    for step in itertools.count(every, every):
        yield every * step_s, f"step {step} loss {1 / step:.4f}\n"
        if step % 200 == 0:
            yield validation_s, f"step {step} val_loss {1 / step:.4f}\n"


@pytest.mark.parametrize("look_s", [0.2, 1])
@pytest.mark.parametrize(("step_s", "every"), [(0.1, 1), (0.07, 20), (0.021, 50), (0.1, 50)])
def test_start_up_compilation_and_validation_do_not_count(step_s, every, look_s):
    meter = watch(steps(step_s, every, validation_s=6), 150, look_s)
    assert meter.steps_per_s() == pytest.approx(1 / step_s, rel=0.06)


def test_nothing_is_said_before_the_least_time():
    starting, young = watch(steps(0.1), 50), watch(steps(0.1), 70)
    assert (starting.is_stepping, starting.steps_per_s()) == (False, None)
    assert (young.is_stepping, young.steps_per_s()) == (True, None)


def test_output_that_counts_nothing_has_no_pace():
    meter = watch(itertools.repeat((0.5, "still here, at 12/31/2026\n")), 100)
    assert (meter.is_stepping, meter.steps_per_s(), meter.time_left_s()) == (False, None, None)


@pytest.mark.parametrize("validation", ["Validation", "Epoch"])
def test_the_bar_of_the_training_counts_and_not_those_of_loading_or_validation(validation):
    def output():
        yield from bar("Loading shards", 3000, 0.01)
        for epoch in itertools.count(1):
            yield from bar(f"Epoch {epoch}", 100, 0.1)
            yield from bar(validation, 90, 0.03)

    assert not watch(output(), 29).is_stepping
    assert watch(output(), 100).steps_per_s() == pytest.approx(10, rel=0.05)


def test_a_bar_that_starts_again_between_two_looks_gives_no_false_pace():
    def output():
        for epoch in itertools.count(1):
            yield from bar("train", 43, 0.01)
            yield 0, f"epoch {epoch} loss 0.5\n"

    assert watch(output(), 60).steps_per_s() == pytest.approx(1 / 0.43, rel=0.05)


def test_a_run_that_reports_once_an_epoch_has_a_pace_and_a_time_left():
    meter = watch(((30, f"epoch {epoch}/20 | val_loss 0.5\n") for epoch in itertools.count(1)), 160)
    assert meter.steps_per_s() == pytest.approx(1 / 30)
    assert meter.time_left_s() == pytest.approx(600 - 160)
    assert meter.share_done() == 0.25


def test_the_bar_of_an_epoch_says_nothing_of_the_whole_run():
    meter = watch(itertools.chain.from_iterable(bar(f"Epoch {epoch}", 100, 0.1) for epoch in range(99)), 65)
    assert (meter.time_left_s(), meter.share_done()) == (None, None)


def test_a_pace_is_measured_in_the_given_spans_alone():
    meter = watch(((0.1 if step < 400 else 0.4, f"step {step} loss 0.5\n") for step in itertools.count()), 80)
    assert meter.pace_within([(5, 18), (22, 38)]).steps_per_s == pytest.approx(10, rel=0.03)
    assert meter.pace_within([(42, 80)]).steps_per_s == pytest.approx(2.5, rel=0.03)
    assert meter.pace_within([(5, 18)]) is None


def test_frequent_waits_count_in_a_comparison_since_neighbours_may_cause_them():
    output = ((1.1 if step % 10 == 0 else 0.1, f"step {step} loss 0.5\n") for step in itertools.count())
    assert watch(output, 45, 0.2).pace_within([(0, 45)]).steps_per_s == pytest.approx(5, rel=0.05)


def test_the_time_for_which_a_run_is_frozen_or_paused_counts_for_no_pace():
    meter = PaceMeter(5)
    for second in range(4):
        meter.look(second, {"steps": Position(10 * second)})
    for second in range(4, 100):
        meter.hold(second)
        meter.look(second, {})
    assert (meter.is_held, meter.steps_per_s()) == (True, None)

    for second in range(100, 110):
        meter.look(second, {"steps": Position(10 * (second - 96))})
    assert (meter.is_held, meter.steps_per_s(), meter.pace_within([(0, 110)]).steps_per_s) == (False, 10, 10)
