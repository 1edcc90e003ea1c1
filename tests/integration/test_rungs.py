"""Early stopping on a real store, with runs that only hand over their curves."""

import math
import random
from dataclasses import replace

import pytest

from benchmarks import early_stopping as benchmark
from benchmarks import synthetic_curves
from gpuq.attempt.metrics.rungs import RungJudge
from gpuq.base import codec
from gpuq.metrics.curves.curve import Point
from gpuq.model import Outcome, Row, RunOptions, Stop, Submission
from gpuq.reasons.early_stop_words import in_words
from gpuq.store.actions import Action
from gpuq.store.scope import Scope
from gpuq.store.staging import Batch, Key
from gpuq.views import Cause, ReasonCode, State

LEADERS = [{"lr": "a"}, {"lr": "b"}, {"lr": "c"}]


class Sweep:
    """Its runs are held, and start one by one when a test says so."""

    def __init__(self, bench):
        self.bench, self.store, self.id = bench, bench.store, None
        self.leases, self.judges, self.curves = {}, {}, {}

    def add(self, rows, **options):
        options = RunOptions(["true"], **{"minimize": "loss", "early_stop": 50, **options})
        submission = Submission(options, "", is_sweep=True)
        batch = Batch(submission, [Row(row) for row in rows], [], hold=True, extends=self.id)
        staged = self.store.staging.stage(batch, Key.unique())
        self.id = staged.sweep
        return list(staged.ids)

    def start(self, run, claim=True):
        self.store.actions.apply(Action.RELEASE, [run], None)
        (self.leases[run],) = [lease for lease in self.bench.place() if lease.run == run]
        if claim:
            self.bench.claim(self.leases[run])
        self.judges[run], self.curves[run] = RungJudge(self.store), []

    def report(self, run, points):
        """One at a time, until it is told to stop. Returns whether it was."""
        stored = self.store.runs.get(run)
        for point in points:
            self.curves[run].append(point)
            self.judges[run].judge(stored, self.curves[run], self.leases[run].id)
            if self.is_told_to_stop(run):
                return True
        return False

    def is_told_to_stop(self, run):
        return any(lease.run == run and lease.stop is Stop.EARLY for lease in self.store.board.read().leases)

    def end(self, run, cause=None):
        self.judges[run].judge(self.store.runs.get(run), self.curves[run], None)
        self.bench.end(self.leases[run], Outcome(cause))

    def play(self, run, points):
        """Returns how many reports it made."""
        self.start(run)
        self.report(run, points)
        self.end(run)
        return len(self.curves[run])

    def lead(self, points=None, **options):
        for run in self.add(LEADERS, **options):
            self.start(run)
            self.curves[run] = points or level(1)
            self.end(run)

    def codes(self, runs):
        return [run.reason.code if run.reason else run.state for run in self.store.runs.read(runs)]

    def why(self, run):
        stored = self.store.runs.get(run)
        return in_words(stored.reason.decision, stored.submission.options)


@pytest.fixture
def sweep(bench):
    return Sweep(bench)


def level(value, reports=50):
    return [Point(number, None, None, value) for number in range(1, reports + 1)]


def seeds(count=3, lr="x", first=0):
    return [{"lr": lr, "model.seed": str(seed)} for seed in range(first, first + count)]


def training(floor, per_epoch, prints):
    """50 epochs. A smaller batch makes more steps, and so reports more often."""
    points = []
    for number in range(1, 50 * per_epoch + 1):
        done = number / per_epoch
        epoch, step = {
            "fractions": (done, 100 * number),
            "whole epochs": (math.ceil(done) - 1, 100 * number),
            "steps": (None, 400 * done),
        }[prints]
        points.append(Point(number, epoch, step, floor + 4 * math.exp(-done)))
    return points


STOPPED = ReasonCode.STOPPED_EARLY


def test_nobody_is_stopped_on_the_word_of_two_others(sweep):
    runs = sweep.add([{"lr": str(lr)} for lr in range(4)])
    assert [sweep.play(run, level(run)) for run in runs] == [50, 50, 50, 5]
    assert sweep.why(4) == "at report 5 of 50 its best loss was 4, rank 4 of 4, and 3 would have gone on"


@pytest.mark.parametrize("prints", ["fractions", "whole epochs", "steps"])
@pytest.mark.parametrize(("of_leaders", "of_others"), [(1, 4), (4, 1)])
def test_runs_are_compared_at_the_same_epoch_or_step(sweep, prints, of_leaders, of_others):
    sweep.lead(training(1, of_leaders, prints))
    better, worse = sweep.add([{"lr": "better"}, {"lr": "worse"}])
    assert sweep.play(better, training(0.99, of_others, prints)) == 50 * of_others
    assert sweep.play(worse, training(2.5, of_others, prints)) == 5 * of_others
    where = {"fractions": "epoch 5", "whole epochs": "epoch 4", "steps": "step 2,000"}[prints]
    assert sweep.why(worse).startswith(f"at {where} " if of_others == 4 else "at report 5 ")


def test_the_store_decides_as_the_benchmark_does(sweep):
    rng = random.Random(0)
    curves = [family(rng) for family in synthetic_curves.FAMILIES * 5]
    policy, expected = benchmark.Gpuq(50), []
    for run, curve in enumerate(curves):
        expected.append(next((made for made in range(1, 50) if policy.stops(run, curve[:made])), 50))
        if expected[-1] == 50:
            policy.stops(run, curve)
    runs = sweep.add([{"lr": str(lr)} for lr in range(len(curves))])
    points = [[Point(number, None, None, value) for number, value in enumerate(curve, 1)] for curve in curves]
    assert list(map(sweep.play, runs, points)) == expected
    assert len(set(expected)) > 2


def test_a_run_that_came_first_is_judged_once_enough_others_have_come(sweep):
    (run,) = sweep.add([{"lr": "x"}])
    sweep.start(run)
    assert not sweep.report(run, level(9, 7))
    sweep.lead()
    assert sweep.report(run, level(9, 8)[7:])


def test_a_run_at_its_end_is_not_stopped(sweep):
    sweep.lead(level(1, 25))
    whole, steps_too_high = sweep.add([{"lr": "x"}, {"lr": "y"}])
    for run, reports in (whole, 50), (steps_too_high, 25):
        sweep.start(run)
        sweep.curves[run] = level(9, reports - 1)
        assert not sweep.report(run, level(9, reports)[-1:])


def test_seeds_that_wait_are_stopped_with_the_first_and_never_start(sweep):
    sweep.lead()
    runs = sweep.add(seeds(4))
    sweep.start(runs[1], claim=False)
    sweep.start(runs[0])
    # The seed that holds a lease is waited for, but only until the next rung.
    assert sweep.report(runs[0], level(2))
    assert len(sweep.curves[runs[0]]) == 12
    sweep.end(runs[0])
    assert sweep.codes(runs) == [STOPPED] * 4
    assert [len(run.attempts) for run in sweep.store.runs.read(runs)] == [1, 0, 0, 0]
    assert sweep.store.runs.count_stopped_early(Scope()) == 4
    assert "its setting's best loss was 2 over 1 seed, rank 4 of 4" in sweep.why(runs[3])


@pytest.mark.parametrize(("values", "is_stopped"), [((1.2, 0.5, 1), False), ((0.9, 2, 2), True)])
def test_seeds_that_run_together_are_judged_by_their_mean(sweep, values, is_stopped):
    sweep.lead()
    runs = sweep.add(seeds())
    for run in runs:
        sweep.start(run)
    for run, value in zip(runs, values, strict=True):
        sweep.report(run, level(value, 5))
    assert list(map(sweep.is_told_to_stop, runs)) == [is_stopped] * 3


def test_once_a_seed_has_completed_the_others_complete(sweep):
    first, *later = sweep.add(seeds())
    sweep.start(first)
    sweep.end(first)  # as under an earlier version or ranking, it has left no trace
    sweep.lead()
    assert [sweep.play(run, level(9)) for run in later] == [50, 50]


def test_a_settings_seeds_are_one_witness(sweep):
    for run in sweep.add(seeds(3, "a") + seeds(3, "b")):
        sweep.play(run, level(1))
    assert sweep.play(*sweep.add(seeds(1)), level(9)) == 50


@pytest.mark.parametrize("fate", ["diverges", "crashes"])
@pytest.mark.parametrize(("value", "code"), [(0.5, State.COMPLETED), (2, STOPPED)])
def test_a_diverged_or_crashed_seed_neither_condemns_nor_saves_its_setting(sweep, fate, value, code):
    sweep.lead()
    first, second, third = sweep.add(seeds())
    sweep.start(first)
    assert not sweep.report(first, level(math.nan) if fate == "diverges" else level(9, 2))
    sweep.end(first, None if fate == "diverges" else Cause.EXIT_CODE)
    sweep.play(second, level(value))
    if code is State.COMPLETED:
        sweep.play(third, level(value))
    assert sweep.codes([second, third]) == [code] * 2


def test_a_setting_whose_seeds_all_diverge_is_stopped(sweep):
    sweep.lead()
    runs = sweep.add(seeds())
    for run in runs[:2]:
        sweep.start(run)
    assert [sweep.report(run, level(math.nan, 5)) for run in runs[:2]] == [False, True]
    assert sweep.why(runs[2]) == "at report 5 of 50 its setting's loss was not finite in 2 seeds"


def test_a_seed_added_to_a_stopped_setting_is_stopped_unless_it_is_a_new_try(sweep):
    sweep.lead()
    sweep.play(sweep.add(seeds(2))[0], level(2))
    added = sweep.add(seeds(2, first=2))
    assert sweep.play(added[0], level(0.5)) == 1
    assert sweep.codes(added) == [STOPPED] * 2
    assert sweep.play(sweep.add(seeds(4))[0], level(0.5)) == 50


def test_a_seed_without_early_stopping_keeps_its_setting(sweep):
    sweep.lead()
    (judged,) = sweep.add(seeds(1))
    sweep.add(seeds(1, first=1), early_stop=0)
    assert sweep.play(judged, level(9)) == 50


@pytest.mark.parametrize("change", [{"minimize": "other"}, {"minimize": None, "maximize": "loss"}, {"rank_by": "last"}])
def test_standings_of_another_ranking_are_never_used(sweep, change):
    sweep.lead()
    sign = -1 if "maximize" in change else 1
    (run,) = sweep.add([{"lr": "x"}])
    sweep.start(run)
    sweep.report(run, level(9, 4))
    stored = sweep.store.runs.get(run)
    submission = replace(stored.submission, options=replace(stored.submission.options, **change))
    with sweep.store.connection.redis() as client:
        client.hset(f"gpuq:submission:{run}", "submission", codec.dumps(submission))
    # A worker that has not heard of the change yet stops nothing either.
    sweep.judges[run].judge(stored, level(9, 5), sweep.leases[run].id)
    sweep.curves[run] = []
    assert not sweep.report(run, level(sign * 9, 11))
    sweep.lead(level(sign), **change)
    assert sweep.report(run, level(sign * 9)[11:])
    sweep.end(run)
    assert f"was {sign * 9}, rank 4 of 4, and {sign} would" in sweep.why(run)


def test_a_retry_is_no_witness_against_itself_and_keeps_the_rungs_that_it_passed(sweep):
    (run,) = sweep.add([{"lr": "x"}], retries=1)
    sweep.lead()
    sweep.start(run)
    sweep.report(run, level(0.5, 7))
    sweep.end(run, Cause.EXIT_CODE)
    assert sweep.play(run, level(3)) == 12
    assert "rank 4 of 4" in sweep.why(run)


def test_standings_that_an_earlier_version_stored_are_left_aside(sweep):
    (run,) = sweep.add([{"lr": "x"}])
    with sweep.store.connection.redis() as client:
        client.hset(f"gpuq:rungs:{sweep.id}", "loss:12", codec.dumps([{"best": 1, "earlier_best": 1}] * 9))
        client.hset(f"gpuq:run:{run}", "rung", 5)
    assert sweep.play(run, level(9)) == 50


def test_a_sweeps_own_rungs_hold_also_past_its_steps(sweep):
    options = {"early_stop": 10, "early_stop_rungs": (20, 40), "early_stop_eta": 2}
    sweep.lead(**options)
    assert sweep.play(*sweep.add([{"lr": "x"}], **options), level(9)) == 20
    assert sweep.why(4).startswith("at report 20 its")


def test_a_sweep_forgets_its_oldest_settings_and_all_when_it_is_removed(sweep):
    runs = sweep.add([{"lr": str(lr)} for lr in range(110)])
    for run in sweep.store.runs.read(runs):
        RungJudge(sweep.store).judge(run, level(1, 5), None)
    with sweep.store.connection.redis() as client:
        assert client.hlen(f"gpuq:rungs:{sweep.id}") == 101
        sweep.store.actions.apply(Action.REMOVE, runs, None)
        RungJudge(sweep.store).judge(run, level(1, 6), None)
        assert not client.exists(f"gpuq:rungs:{sweep.id}")
