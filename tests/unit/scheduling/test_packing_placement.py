"""Placement, verdicts and estimates for runs that share a GPU by measurement."""

from dataclasses import replace

import pytest

from gpuq.model import Host, Lease, Outcome, Phase, Shape
from gpuq.model.packing import Choice, Needs, Packing, kind_of
from gpuq.scheduling.durations import Durations
from gpuq.scheduling.packing.alone import has_failed_by_sharing, is_slow_alone
from gpuq.scheduling.placement import place
from gpuq.views import Cause
from tests.support.day import Day
from tests.support.model import stored_gpu

GPU = stored_gpu(0, "a", 24000)
BY_MEMORY = Shape(auto=True, group="g")
PACKED = replace(BY_MEMORY, is_packed=True)


def grants(shape, choice=None, *, gpus=(GPU,), needs=None, estimate_mib=1000, usable_mib=None, leases=()):
    """Of twelve waiting runs, on a host of 8 cores and 10,000 MiB."""
    day = Day(gpus, depth=16)
    day.leases = list(leases)
    for _ in range(12):
        day.submit(shape)
    packing = Packing({kind_of(GPU): choice}, needs or Needs(), {"a": usable_mib} if usable_mib else {})
    board = replace(
        day.board(),
        hosts={"a": Host("a", 8, 10_000)},
        estimates={"g": estimate_mib} if estimate_mib else {},
        packings={"g": packing} if choice else {},
    )
    return place(board).grants


@pytest.mark.parametrize(
    ("facts", "runs"),
    [
        ({}, 10),
        ({"estimate_mib": 5000}, 4),
        ({"estimate_mib": None}, 1),
        ({"estimate_mib": None, "needs": Needs(gpu_mib=6000)}, 3),
        ({"needs": Needs(cores=2)}, 4),
        ({"needs": Needs(cores=20)}, 1),
        ({"needs": Needs(host_mib=1500)}, 5),
        ({"needs": Needs(host_mib=1500), "usable_mib": 4000}, 2),
    ],
)
def test_a_gpu_takes_the_chosen_number_within_its_memory_and_its_host(facts, runs):
    assert len(grants(PACKED, Choice(limit=10), **facts)) == runs


def test_what_a_run_declares_counts_in_place_of_what_was_measured():
    assert len(grants(replace(PACKED, cpus=1, mem_mib=1000), Choice(limit=10), needs=Needs(4, 5000))) == 8


def test_a_measured_need_keeps_no_run_off_an_empty_gpu():
    assert len(grants(PACKED, Choice(limit=4), gpus=[GPU, stored_gpu(1)], needs=Needs(20, 20_000))) == 2


def test_a_frozen_run_holds_its_host_memory_and_no_place_on_the_gpu():
    frozen = Lease(1, 99, "a", GPU.key, PACKED, phase=Phase.FROZEN, vacated_gpu_keys=(GPU.key,))
    assert len(grants(PACKED, Choice(limit=4), leases=[frozen], needs=Needs(cores=2))) == 4
    assert len(grants(PACKED, Choice(limit=10), leases=[frozen], needs=Needs(host_mib=1500))) == 4


def test_a_number_holds_only_for_the_kind_of_gpu_that_it_was_measured_on():
    with_mps = replace(GPU, worker=replace(GPU.worker, mps_directory="/mps"))
    assert len(grants(PACKED)) == len(grants(PACKED, Choice(limit=4), gpus=[with_mps])) == 1


def test_packed_runs_join_only_their_owners_and_count_as_their_part_of_the_gpu():
    def beside(owner):
        lease = Lease(1, 99, "a", GPU.key, Shape(vram_mib=1000, owner=owner), (GPU.key,))
        return grants(replace(PACKED, owner="ann"), Choice(limit=4), leases=[lease])

    assert [grant.gpu_share for grant in beside("ann")] == [0.25] * 3
    assert beside("bob") == []


def test_vram_auto_fills_the_memory_unless_that_was_measured_to_lose():
    assert len(grants(BY_MEMORY, Choice(limit=2, best=2, gain=1.5))) == 12
    assert len(grants(BY_MEMORY, Choice(limit=2, best=2, gain=1.5, losing=4))) == 2


@pytest.mark.parametrize(
    ("shape", "outcome", "is_by_sharing"),
    [
        (PACKED, Outcome(Cause.TIME_LIMIT), True),
        (PACKED, Outcome(Cause.TIME_LIMIT, is_slow_alone=True), False),
        (BY_MEMORY, Outcome(Cause.TIME_LIMIT), False),
        (BY_MEMORY, Outcome(Cause.TIME_LIMIT, is_slow_alone=False), True),
        (PACKED, Outcome(Cause.OUT_OF_MEMORY), True),
        (PACKED, Outcome(Cause.OUT_OF_HOST_MEMORY), True),
        (PACKED, Outcome(Cause.OUT_OF_HOST_MEMORY, mem_limit_mib=100), False),
        (PACKED, Outcome(Cause.EXCEPTION), False),
    ],
)
def test_which_failures_are_put_down_to_neighbours(shape, outcome, is_by_sharing):
    lease = Lease(1, 1, "a", GPU.key, shape, (GPU.key,))
    assert has_failed_by_sharing(replace(lease, shared=True), outcome) is is_by_sharing
    assert not has_failed_by_sharing(lease, outcome)


@pytest.mark.parametrize(
    ("lost_s", "share_done", "is_slow"), [(50, 0.6, False), (50, None, False), (50, 0.2, True), (1, None, True)]
)
def test_whether_a_run_would_have_reached_its_limit_alone_too(lost_s, share_done, is_slow):
    assert is_slow_alone(100, lost_s, share_done) is is_slow


@pytest.mark.parametrize(("paced_s", "end"), [(300, 310), (60, 70), (5, 100)])
def test_a_runs_pace_gives_its_end_unless_that_looks_like_the_end_of_an_epoch(paced_s, end):
    lease = Lease(1, 1, "a", GPU.key, PACKED, (GPU.key,), sweep=1)
    assert Durations(10, {1: 100}, {1: paced_s}, {1: paced_s}).end_of(lease) == end
