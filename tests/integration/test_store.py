"""The store's scripts and the scheduler, on a real Redis, with workers that only make their calls."""

import math
import threading
from collections import Counter

import pytest
import redis
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuq.errors import StoreUnavailable
from gpuq.model import Outcome, Pause, Verdict
from gpuq.model.transitions import TRANSITIONS
from gpuq.scheduler import TermOver
from gpuq.scheduling.placement import place
from gpuq.store.actions import Action
from gpuq.store.board import BoardReader
from gpuq.store.election import Candidate
from gpuq.store.leases import Finish
from gpuq.store.scope import Scope
from gpuq.views import Cause, State
from tests.support.bench import GPUS
from tests.support.queue import eventually


def test_each_action_changes_a_run_only_as_the_table_of_transitions_allows(new_bench):
    changes = {}
    for state in State:
        for action in (Action.CANCEL, Action.HOLD, Action.RELEASE, Action.REQUEUE):
            with new_bench() as bench:
                run = bench.run_in(state)
                bench.store.actions.apply(action, [run], None)
                if bench.state(run) is not state:
                    changes[state, action] = bench.state(run)
    assert changes == {
        (State.STAGED, Action.CANCEL): State.CANCELLED,
        (State.STAGED, Action.HOLD): State.HELD,
        (State.HELD, Action.CANCEL): State.CANCELLED,
        (State.HELD, Action.RELEASE): State.STAGED,
    }


@pytest.mark.parametrize("state", list(State))
def test_a_verdict_that_is_no_legal_transition_is_refused_and_writes_nothing(bench, state):
    run = bench.stage()
    assignment = bench.claim(*bench.place())
    verdict = Verdict(state, Outcome(exit_code=0))
    if state in TRANSITIONS[State.RUNNING]:
        assert bench.store.leases.finish(assignment, verdict, assignment.gpus) is Finish.DONE
        assert bench.state(run) is state
    else:
        with pytest.raises(redis.ResponseError, match="ILLEGAL"):
            bench.store.leases.finish(assignment, verdict, assignment.gpus)
        assert bench.store.leases.assignment(assignment.lease.id) == assignment


def test_a_verdict_on_facts_that_have_changed_is_not_written(bench):
    run = bench.stage()
    assignment = bench.claim(*bench.place())
    bench.store.actions.apply(Action.CANCEL, [run], None)
    verdict = Verdict(State.COMPLETED, Outcome(exit_code=0))
    assert bench.store.leases.finish(assignment, verdict, assignment.gpus) is Finish.STALE
    assert bench.state(run) is State.RUNNING


def test_a_scheduler_that_has_been_replaced_grants_nothing(bench):
    run, store = bench.stage(), bench.store
    board = store.board.read()
    rival = Candidate("second", GPUS[1].key, "a", 2)
    assert store.election.stand(rival).term == "first"
    assert store.election.stand(rival, silent_term="first") == rival
    assert store.leases.grant("first", board, place(board).grants) is None
    with pytest.raises(TermOver):
        bench.place()
    assert bench.state(run) is State.STAGED


def test_a_scheduler_that_cannot_lead_gives_up_its_office(bench, monkeypatch):
    tried = threading.Event()

    def fail(*_):
        tried.set()
        raise StoreUnavailable("no connection is to be had")

    monkeypatch.setattr(bench.store.bus, "subscribe", fail)
    thread = threading.Thread(target=bench.scheduler.run)
    thread.start()
    try:
        assert tried.wait(60)
        rival = Candidate("rival", GPUS[1].key, "a", 2)
        eventually(lambda: bench.store.election.stand(rival) == rival)
    finally:
        bench.scheduler.retire()
        thread.join()


def test_a_plan_is_void_once_its_gpu_has_changed(bench):
    bench.stage()
    board = bench.store.board.read()
    bench.store.gpus.set_pause(GPUS[0].key, Pause())
    assert bench.store.leases.grant("first", board, place(board).grants) == []
    assert [lease.gpu_keys for lease in bench.place()] == [(GPUS[1].key,)]


submits = st.fixed_dictionaries(
    {
        "count": st.sampled_from([1, 1, 3, 20]),
        "priority": st.sampled_from([0, 0, 1]),
        "gpus": st.sampled_from([1, 1, 1, 2]),
        "vram_mib": st.sampled_from([None, None, 5000, 13000]),
        "time_s": st.sampled_from([None, 100, 200]),
        "retries": st.sampled_from([0, 1]),
    }
)
actions = st.tuples(st.sampled_from([Action.CANCEL, Action.HOLD, Action.RELEASE, Action.REQUEUE]), st.integers(1, 30))
ends = st.tuples(st.sampled_from([None, Cause.EXIT_CODE, Cause.OUT_OF_MEMORY]), st.integers(0, 9))


@given(events=st.lists(st.one_of(submits, actions, ends, ends), min_size=5, max_size=25))
@settings(max_examples=30)
def test_the_scheduler_overbooks_nothing_idles_nothing_and_its_board_is_the_stores(new_bench, events):
    with new_bench() as bench:
        store, leases = bench.store, []
        for event in events:
            if isinstance(event, dict):
                bench.stage(**event)
            elif isinstance(event[0], Action):
                store.actions.apply(event[0], [event[1]], None)
            elif leases:
                bench.end(leases[event[1] % len(leases)], Outcome(event[0]))
            leases = bench.place()

            kept, fresh = store.board.read(), BoardReader(store.connection).read()
            assert (kept.gpus, set(kept.lanes)) == (fresh.gpus, set(fresh.lanes))
            assert sorted(fresh.leases, key=lambda lease: lease.id) == leases
            assert sorted(lease.run for lease in leases) == list(store.runs.ids(Scope().only(State.RUNNING)))
            buckets = [bucket for lane in kept.lanes for bucket in lane.buckets]
            assert sum(bucket.size for bucket in buckets) == store.runs.counts(Scope())[State.STAGED]
            tenants = Counter(key for lease in leases for key in lease.gpu_keys)
            for key in tenants:
                sizes = [math.inf if each.exclusive else each.shape.vram_mib for each in leases if key in each.gpu_keys]
                assert len(sizes) == 1 or sum(sizes) <= 24000
            if buckets and all(bucket.shape.gpus == 1 for bucket in buckets):
                assert len(tenants) == len(GPUS)
