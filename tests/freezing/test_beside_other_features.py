"""What placement, forecasts, pace and quiet marks make of a frozen run."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpuq.model import Allocation, Claim, Lease, Limits, Phase, Segment, Shape
from gpuq.model.freezing import FreezeCause, Freezing, Setback
from gpuq.model.intervals import Freeze
from gpuq.model.quiet import Quiet, QuietKind, Silence
from gpuq.reasons import quiet_words
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.fair_forecast import FairForecast
from gpuq.scheduling.forecast import Forecast, with_pending_thaws
from gpuq.scheduling.placement import place
from gpuq.scheduling.preemption import preempt
from gpuq_workers.monitor import silences
from gpuq_workers.packing.pacing import Pacing
from tests.support.day import Day
from tests.support.model import stored_gpu

GPU = stored_gpu(0)
NOW = 1000
GAVE_WAY = Freezing(FreezeCause.GAVE_WAY)


def frozen(shape, freezing=GAVE_WAY, **facts):
    """Run 1, which had the GPU for 10 s."""
    facts = {"phase": Phase.FROZEN, "freezes": (Freeze(10),), "vacated_gpu_keys": (GPU.key,), **facts}
    return Lease(1, 1, "a", GPU.key, shape, freezing=freezing, **facts)


def running(shape):
    return Lease(2, 2, "a", GPU.key, shape, (GPU.key,), phase=Phase.CLAIMED, started_at=NOW)


def board_with(*leases, gpu=GPU, **limits):
    day = Day([gpu], **limits)
    day.now, day.leases = NOW, list(leases)
    return day.board()


def test_a_run_is_thawed_though_its_slurm_job_now_ends_before_its_time_limit():
    allocation = Allocation(7, ends_at=NOW + 3000.1)
    gpu = replace(GPU, worker=replace(GPU.worker, allocation=allocation))
    lease = frozen(Shape(span_s=3600, grace_s=30), claim=Claim("record", "boot", "home", "/", allocation))
    assert [grant.frozen_lease for grant in place(board_with(lease, gpu=gpu)).grants] == [lease.id]


@pytest.mark.parametrize(("not_thawed", "gives_way"), [(None, True), (Setback(500, "process 9 computes"), False)])
def test_no_run_gives_way_to_one_whose_last_thaw_found_no_room(not_thawed, gives_way):
    urgent = frozen(Shape(), replace(GAVE_WAY, not_thawed=not_thawed), priority=1)
    assert bool(preempt(board_with(urgent, running(Shape(preemptible=True))))) == gives_way


@pytest.mark.parametrize(("kind", "owner"), [(Forecast, None), (FairForecast, "ann")])
@pytest.mark.parametrize(
    ("span_s", "freezing", "priority", "starts_in"),
    [
        (110, GAVE_WAY, 0, 150),
        (110, GAVE_WAY, 1, 50),
        (5000, Freezing(FreezeCause.LENT), 1, 5040),
        (110, Freezing(FreezeCause.ASKED, is_held=True), 0, 50),
        (None, GAVE_WAY, 0, math.inf),
    ],
)
def test_a_start_is_forecast_after_the_thaws_that_go_first(kind, owner, span_s, freezing, priority, starts_in):
    leases = frozen(Shape(span_s=span_s, owner=owner), freezing), running(Shape(span_s=50, owner=owner))
    board, durations = board_with(*leases, ann=Limits()), Durations(NOW, {}, {})
    segments = with_pending_thaws(board, durations, [Segment(Shape(span_s=5, owner=owner), 3, priority, 3, 3, 1)])
    assert kind(board, durations, segments).start_of(3, 3, priority) == NOW + starts_in


def supervisor_of(lease, **attempt):
    supervision = SimpleNamespace(has_started=True, attempt=SimpleNamespace(**attempt))
    return SimpleNamespace(supervisions={lease.id: supervision}, tools=SimpleNamespace())


@pytest.mark.parametrize("phase", [Phase.FREEZING, Phase.FROZEN, Phase.THAWING])
def test_no_pace_is_measured_from_the_start_of_a_freeze_to_the_end_of_its_thaw(phase):
    lease, holds = frozen(Shape(), phase=phase), []
    metrics = SimpleNamespace(pace=SimpleNamespace(hold=lambda: holds.append(phase)))
    Pacing(GPU, supervisor_of(lease, metrics=metrics)).round([lease], None)
    assert holds == [phase]


def test_a_look_during_the_thaw_does_not_take_the_frozen_time_for_silence(tmp_path, monkeypatch):
    clock, log = SimpleNamespace(now=0, monotonic=lambda: clock.now), tmp_path / "log"
    log.touch()
    monkeypatch.setattr(silences, "time", clock)
    thawing = frozen(Shape(), phase=Phase.THAWING)
    before = replace(thawing, phase=Phase.CLAIMED, freezing=None, freezes=())
    after = replace(before, freezes=(Freeze(10, 5010),))
    measured = silences.Silences(supervisor_of(before, run=True, log=log, own_files=lambda: None))
    measured.measure([before])
    log.write_text("more")
    for clock.now, lease in ((5009, thawing), (5015, after)):
        measured.measure([lease])
    assert measured.of(after) == Silence(0, longest_s=15)


def test_the_idle_warning_of_a_freezable_run_says_that_it_will_be_frozen():
    mark = Quiet(QuietKind.GPU_UNUSED, 0, 3600, 1800)
    assert "will be frozen" in quiet_words.quiet(mark, 1800, is_freezable=True)
    assert "is frozen" in quiet_words.idle_warning(mark, is_freezable=True)
    assert "frozen" not in quiet_words.quiet(mark, 1800) + quiet_words.idle_warning(mark)
