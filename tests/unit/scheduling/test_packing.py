"""The controller of `--per-gpu auto`, on given evidence and on made-up GPUs."""

import random
from dataclasses import replace

import pytest

from benchmarks.packing import model
from benchmarks.packing.model import Job, Sweep
from gpuq.metrics.pace.meter import Pace
from gpuq.model.packing import Choice
from gpuq.scheduling.packing.controller import MAX_PER_GPU, choose, working
from gpuq.scheduling.packing.evidence import MAX_COMPARISONS, Comparison, Duration, Evidence
from gpuq.scheduling.packing.observer import Observer, Resident


def measured(gains, weight=4):
    """`gains` has the GPU's pace for each crowd, in the order in which they were tried after one run alone."""
    evidence, gains = Evidence(crowd=1), {1: 1, **gains}
    for last, crowd in zip(gains, list(gains)[1:], strict=False):
        fewer, more = sorted((last, crowd))
        comparison = Comparison(str(crowd), fewer, more, gains[more] / more / (gains[fewer] / fewer), weight)
        evidence = replace(evidence.with_comparison(comparison), crowd=crowd)
    return evidence


def full_at(runs):
    return lambda crowd: min(crowd, runs)


def losing(crowd):
    return 1 if crowd == 1 else 0.35


def test_a_run_is_alone_until_it_has_been_measured():
    assert choose(Evidence()) == Choice(limit=1, best=1, gain=None)
    assert choose(measured({})) == Choice(limit=2, best=1, gain=None)


@pytest.mark.parametrize(
    ("gains", "limit", "best"),
    [
        ({2: 2, 4: 3.9}, 8, 4),
        ({2: 1.3}, 3, 2),
        ({2: 1.03}, 1, 1),
        ({2: 2, 4: 4, 8: 4.9, 12: 4.8}, 5, 8),
        ({2: 2, 4: 4, 8: 2}, 6, 4),
        ({2: 2, 4: 4, 8: 4, 6: 4, 5: 4}, 4, 4),
        ({2: 2, 4: 4, 8: 8, 16: 16, 32: 32}, MAX_PER_GPU, 32),
    ],
)
def test_the_crowd_grows_while_it_gains_and_settles_where_the_gpu_is_full(gains, limit, best):
    choice = choose(measured(gains))
    assert (choice.limit, choice.best) == (limit, best)
    assert choice.gain == pytest.approx(gains.get(best, 1), rel=0.01)


def test_runs_are_paused_only_where_they_make_the_gpu_lose():
    assert working(choose(measured({2: 0.35})), 2) == 1
    assert working(choose(measured({2: 0.97})), 2) == 2


def test_a_close_call_on_little_evidence_is_looked_at_again_and_a_clear_loss_is_not():
    close, clear = (replace(measured({2: gain}, weight=0.5), crowd=1) for gain in (1.03, 0.35))
    assert (choose(close).limit, choose(clear).limit) == (2, 1)


def test_durations_count_where_no_pace_was_compared_and_nowhere_else():
    def with_durations(evidence):
        return evidence.with_duration(Duration(1, 100)).with_duration(Duration(2, 100))

    assert choose(with_durations(Evidence())).limit == 4
    assert choose(with_durations(measured({2: 0.5}))).limit == 1


def test_a_comparison_that_is_not_chained_to_one_run_alone_leaves_the_durations_in_force():
    evidence = Evidence()
    for crowd in 1, 2, 4:
        evidence = evidence.with_duration(Duration(crowd, 100))
    choice = choose(evidence.with_comparison(Comparison("", 4, 8, 0.5, 4)))
    assert (choice.best, round(choice.gain)) == (4, 4)


def test_one_run_goes_alone_if_the_first_ended_too_soon_to_be_compared():
    evidence = Evidence(crowd=1).with_duration(Duration(1.6, 100)).with_duration(Duration(2, 100))
    assert choose(evidence).limit == 1
    assert choose(evidence.with_duration(Duration(1, 90))).limit == 4


def test_the_evidence_stays_small():
    evidence = Evidence()
    for number in range(1000):
        evidence = evidence.with_comparison(Comparison(str(number), 1, 2 + number % 30, 0.5, 1))
        evidence = evidence.with_duration(Duration(1 + number % 2, 10))
    assert (len(evidence.comparisons), len(evidence.durations)) == (MAX_COMPARISONS, 16)


def test_nothing_is_measured_beside_a_run_that_starts_up_or_is_of_another_sweep():
    def resident(lease, sweep=1, is_stepping=True):
        return Resident(lease, sweep, is_stepping, lambda spans: Pace(1, "steps", spans[-1][1]))

    for neighbour, found in (resident(2, is_stepping=False), 0), (resident(2, sweep=2), 0), (resident(2), 2):
        observer = Observer()
        assert sum(len(observer.look(now, [resident(1), neighbour])) for now in range(3)) == found


@pytest.mark.parametrize("full", [1, 3, 6])
def test_runs_that_differ_tenfold_in_pace_do_not_mislead_it(full):
    sweep = Sweep([Job(seconds, full_at(full)) for seconds in [2000, 200, 200, 600] * 6], fit=16, noise=0)
    _, choice = model.auto(sweep, random.Random(0))
    assert full <= choice.best <= full + 1
    assert choice.gain == pytest.approx(full, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_costs_little_even_in_a_short_sweep_of_long_runs(seed):
    sweep = Sweep([Job(3000, losing)] * 3, fit=8)
    assert model.auto(sweep, random.Random(seed))[0] < 1.02 * model.fixed(sweep, 1)


def test_it_looks_again_when_the_runs_change():
    large, small = [Job(900, losing)] * 4, [Job(300, full_at(4))] * 24
    assert model.auto(Sweep(large + small, fit=8, noise=0), random.Random(0))[1].best in (4, 5)
    assert model.auto(Sweep(small + large * 3, fit=8, noise=0), random.Random(0))[1].best == 1
