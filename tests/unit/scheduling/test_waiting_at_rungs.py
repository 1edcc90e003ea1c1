"""Early stopping in a sweep whose runs can wait frozen."""

import math
import random

import pytest

from benchmarks import early_stopping as benchmark
from benchmarks import synthetic_curves
from benchmarks.waiting_replay import WaitingReplay
from gpuq.model import Standing
from gpuq.scheduling.early_stopping.rule import Schedule
from gpuq.scheduling.early_stopping.waiting import Activity, Seed, Setting, plan, quota

SCHEDULE = Schedule(50, (5, 12, 25), eta=4)
ROOM = {"a": 1000}


def seed(run, activity=Activity.FROZEN, reached=5, host="a", gpu="0", mib=10):
    return Seed(run, activity, reached, host, (gpu,), mib)


def setting(loss, *seeds, earlier=(), **fields):
    """Its name is its loss at the first rung, and so is the number of its run, unless seeds are given."""
    return Setting(str(loss), seeds or (seed(loss),), {5: Standing(loss, loss, earlier)}, **fields)


def to_come(count):
    return [Setting(f"later-{number}", (Seed(1000 + number),)) for number in range(count)]


def stopped(result):
    return {key for key, decision in result.decisions.items() if decision.stop}


def test_quotas_are_of_the_whole_sweep_and_never_under_three():
    assert [quota(SCHEDULE, rung, 160) for rung in SCHEDULE.rungs] == [40, 10, 3]
    assert [quota(SCHEDULE, rung, 4) for rung in SCHEDULE.rungs] == [3, 3, 3]


def test_runs_wait_until_the_result_is_certain_and_no_longer():
    first = plan(SCHEDULE, [setting(1, seed(1, Activity.ARRIVED)), *to_come(11)], ROOM)
    assert (first.decisions, first.to_freeze, first.to_continue) == ({}, [1], [])
    four = plan(SCHEDULE, [*map(setting, range(1, 5)), *to_come(8)], ROOM)
    assert (stopped(four), four.to_continue) == ({"4"}, [])
    all_but_one = plan(SCHEDULE, [*map(setting, range(1, 12)), *to_come(1)], ROOM)
    assert (len(stopped(all_but_one)), all_but_one.to_continue) == (8, [1, 2])
    cancelled = Setting("cancelled", ())
    assert plan(SCHEDULE, [*map(setting, range(1, 12)), cancelled], ROOM).to_continue == [1, 2, 3]


def test_equals_share_a_rank_and_one_that_is_catching_up_is_spared():
    equals = [setting(1, seed(run)) for run in range(5)]
    equals = [Setting(str(run), each.seeds, each.standings) for run, each in enumerate(equals)]
    diverged = Setting("nan", (seed(7),), {5: Standing()})
    result = plan(SCHEDULE, [*equals, setting(8), setting(9, earlier=(11, 13)), diverged], ROOM)
    assert stopped(result) == {"8", "nan"}
    assert result.to_continue == [0, 1, 2, 3, 4, 9]


def test_a_spare_gpu_goes_to_the_best_run_that_can_use_it():
    settings = [setting(1, seed(1, gpu="1")), setting(2), setting(3), *to_come(9)]
    assert plan(SCHEDULE, settings, ROOM, ["0"]).to_continue == [2]
    assert plan(SCHEDULE, settings, ROOM, ["0", "1", "2"]).to_continue == [1, 2]


def test_without_room_a_worse_run_on_the_same_host_makes_way_or_else_the_newcomer_is_judged():
    def result(newcomer, host="a", mib=10):
        frozen = [setting(2), setting(3), setting(4), setting(5, seed(5, host=host))]
        return plan(SCHEDULE, [*frozen, setting(newcomer, seed(0, Activity.ARRIVED, mib=mib)), *to_come(59)], {})

    assert (stopped(result(1)), result(1).to_freeze) == ({"5"}, [0])
    assert (stopped(result(6)), result(6).to_freeze) == ({"6"}, [])
    for no_use in result(1, mib=100), result(1, mib=None):
        assert (stopped(no_use), no_use.to_freeze, no_use.to_continue) == (set(), [], [0])
    assert stopped(result(1, host="b")) == {"4"}


def test_seeds_wait_for_each_other_and_go_together():
    others = [setting(2), setting(3), setting(4)]
    on_its_way = seed(11, Activity.TRAINING, reached=0)
    half = plan(SCHEDULE, [*others, setting(9, seed(10, Activity.ARRIVED), on_its_way)], ROOM)
    assert (stopped(half), half.to_freeze) == (set(), [10])
    no_room = plan(SCHEDULE, [*others, setting(9, seed(10, Activity.ARRIVED), on_its_way)], {})
    assert not stopped(no_room)
    assert 10 in no_room.to_continue
    both = seed(10), seed(11, Activity.ARRIVED)
    assert stopped(plan(SCHEDULE, [*others, setting(9, *both)], ROOM)) == {"9"}
    assert {10, 11} <= set(plan(SCHEDULE, [*others, setting(1, *both)], ROOM).to_continue)


def test_one_good_seed_does_not_stop_others_and_a_setting_that_is_kept_whole_does_not_wait():
    lucky = setting(1, seed(10), Seed(11))
    assert not stopped(plan(SCHEDULE, [lucky, setting(2), setting(3), setting(4)], ROOM))
    kept = plan(SCHEDULE, [setting(2), setting(3), setting(4), setting(9, passed=math.inf), *to_come(8)], ROOM)
    assert (kept.decisions, kept.to_continue) == ({}, [9])


@pytest.mark.parametrize("family", synthetic_curves.FAMILIES)
def test_whole_sweeps_end_within_their_room_and_leave_no_gpu_idle(family):
    class Checked(WaitingReplay):
        def _start_next(self, gpu):
            super()._start_next(gpu)
            if self._running[gpu] is None:
                assert not [each for setting in self._settings for each in setting.seeds if each.gpus == (gpu,)]

    rng = random.Random(0)
    for runs, gpus, room in (1, 1, 5), (3, 4, 5), (20, 1, 20), (40, 4, 0), (40, 4, 3), (40, 3, 40):
        curves = [family(rng) for _ in range(runs)]
        replay = Checked(curves, gpus, room)
        steps = replay.run()
        assert replay.most_frozen <= room
        assert set(steps) <= {5, 12, 25, 50}
        assert 50 in steps or not any(math.isfinite(curve[24]) for curve in curves)


def test_waiting_saves_steps_and_still_keeps_slow_starters():
    curves = synthetic_curves.tasks(300)["learning_rate"]
    hasty = benchmark.tally(curves, benchmark.Gpuq, 10, random.Random(0))
    patient = benchmark.tally(curves, benchmark.Waiting(room=64), 10, random.Random(0))
    assert patient.made_steps < hasty.made_steps
    assert patient.kept >= 7
