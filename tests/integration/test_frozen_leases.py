"""What the store and the scheduler make of freezes, with workers that only report."""

import pytest

from gpuq.model import Host, Phase
from gpuq.model.freezing import FreezeCause
from gpuq.scheduling import thawing
from gpuq.store.actions import Action
from tests.support.bench import GPUS


def lease_of(bench, run):
    return next(lease for lease in bench.store.board.read().leases if lease.run == run)


def start(bench, **options):
    run = bench.stage(**options)
    bench.place()
    bench.claim(lease_of(bench, run))
    return run


def report_frozen(bench, run, mib=100, why=None):
    bench.store.freezes.report_frozen(lease_of(bench, run), mib, mib, why)


def freeze(bench, run, mib=100):
    assert bench.store.actions.apply(Action.FREEZE, [run], None) == [run]
    report_frozen(bench, run, mib)


def phase_after_thaw(bench, run):
    bench.store.actions.apply(Action.THAW, [run], None)
    bench.place()
    return lease_of(bench, run).phase


def test_gpuq_itself_freezes_only_a_freezable_run_and_not_again_soon_after_a_refusal(bench):
    freezes = bench.store.freezes
    plain, freezable = start(bench), start(bench, freezable=True)
    assert not freezes.ask(lease_of(bench, plain).id, FreezeCause.IDLE)
    assert freezes.ask(lease_of(bench, freezable).id, FreezeCause.IDLE)
    freezes.report_running(lease_of(bench, freezable), "it is an MPS client")
    assert bench.store.runs.get(freezable).warnings == ("it could not be frozen: it is an MPS client",)
    assert not freezes.ask(lease_of(bench, freezable).id, FreezeCause.IDLE)
    assert bench.store.actions.apply(Action.FREEZE, [freezable], None) == [freezable]


@pytest.mark.parametrize(("stands_back_s", "phase"), [(3600, Phase.FROZEN), (0, Phase.THAWING)])
def test_an_idle_run_stands_back_for_a_while_and_is_then_thawed_by_itself(bench, monkeypatch, stands_back_s, phase):
    monkeypatch.setattr(thawing, "IDLE_STANDS_BACK_S", stands_back_s)
    run = start(bench, freezable=True)
    bench.store.freezes.ask(lease_of(bench, run).id, FreezeCause.IDLE)
    report_frozen(bench, run)
    assert [lease.phase for lease in bench.place()] == [phase]


def test_host_memory_is_booked_once_and_a_run_that_lacks_it_does_not_keep_the_frozen_one_from_its_cores(bench):
    bench.store.gpus.register(GPUS[0], Host("a", 2, memory_mib=1000))
    first, second = start(bench, mem_mib=200, cpus=1), start(bench)
    bench.store.actions.apply(Action.FREEZE, [first, second], None)
    assert bench.store.freezes.book(lease_of(bench, first).id, 500) is None
    assert bench.store.freezes.book(lease_of(bench, second).id, 500) == 300
    report_frozen(bench, first, 500)
    large = bench.stage(priority=1, mem_mib=400, cpus=2)
    assert phase_after_thaw(bench, first) is Phase.THAWING
    assert bench.state(large) == "staged"


def test_a_run_is_thawed_only_where_it_was_and_nothing_joins_it_meanwhile(bench):
    run = start(bench, per_gpu=2)
    (key,) = lease_of(bench, run).gpu_keys
    freeze(bench, run)
    other = start(bench, on=("0",))
    assert phase_after_thaw(bench, run) is Phase.FROZEN
    neighbour = bench.stage(per_gpu=2, on=("0",))
    bench.store.actions.apply(Action.FREEZE, [other], None)
    report_frozen(bench, other)
    assert {lease.run: lease.gpu_keys for lease in bench.place()} == {run: (key,), other: ()}
    bench.store.freezes.report_running(lease_of(bench, run))
    assert {lease.run for lease in bench.place() if lease.gpu_keys == (key,)} == {run, neighbour}


def test_a_frozen_run_of_a_higher_priority_has_a_freezable_one_give_way(bench):
    urgent = start(bench, priority=1, on=("0",))
    freeze(bench, urgent)
    modest = start(bench, freezable=True, on=("0",))
    assert phase_after_thaw(bench, urgent) is Phase.FROZEN
    assert lease_of(bench, modest).freezing.for_run == urgent
    report_frozen(bench, modest)
    assert [lease.phase for lease in bench.place()] == [Phase.THAWING, Phase.FROZEN]


def test_a_freeze_that_is_asked_for_during_a_thaw_stands(bench):
    run = start(bench)
    freeze(bench, run)
    phase_after_thaw(bench, run)
    being_thawed = lease_of(bench, run)
    bench.store.actions.apply(Action.FREEZE, [run], None)
    bench.store.freezes.report_running(being_thawed)
    report_frozen(bench, run)
    (lease,) = bench.place()
    assert (lease.phase, len(lease.freezes)) == (Phase.FROZEN, 1)


def test_no_run_is_frozen_under_a_worker_that_is_leaving_and_would_not_thaw_it(bench):
    run = start(bench, freezable=True)
    bench.store.gpus.drain(lease_of(bench, run).worker)
    assert not bench.store.freezes.ask(lease_of(bench, run).id, FreezeCause.RUNG)
    assert bench.store.actions.apply(Action.FREEZE, [run], None) == []
