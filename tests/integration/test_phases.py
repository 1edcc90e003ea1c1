"""An attempt's phases and its time on the GPUs, as the store keeps them."""

import itertools
import json

import pytest
import redis

from gpuq.attempt.record import Record
from gpuq.model import Outcome, Phase, Stop
from gpuq.model.intervals import Freeze, intervals_on_gpus
from gpuq.model.phases import NEXT_PHASES
from gpuq.store.actions import Action
from gpuq.store.usage import read_usage
from gpuq.views import State


def lease_of(bench):
    (lease,) = bench.store.board.read().leases
    return lease


def test_a_lease_goes_through_its_phases_and_a_stop_does_not_take_it_back(bench):
    run = bench.stage()
    (lease,) = bench.place()
    assert lease.phase is Phase.LEASED
    assert bench.claim(lease).lease.phase is Phase.CLAIMED
    bench.store.actions.apply(Action.REQUEUE, [run], None)
    assert lease_of(bench).phase is Phase.STOPPING
    bench.store.leases.vacate(lease.id, 1, 1)
    bench.store.actions.apply(Action.CANCEL, [run], None)
    returning = lease_of(bench)
    assert (returning.phase, returning.stop, returning.gpu_keys) == (Phase.RETURNING, Stop.CANCEL, ())
    bench.end(lease, Outcome())
    assert bench.state(run) is State.CANCELLED
    assert not bench.store.board.read().leases


def test_the_store_refuses_a_move_that_the_table_does_not_list(bench):
    bench.stage()
    (lease,) = bench.place()
    with pytest.raises(redis.ResponseError, match="is leased, and can not become returning"):
        bench.store.leases.vacate(lease.id, 1, 1)
    assert lease_of(bench) == lease


def test_a_record_goes_through_phases_that_the_table_allows():
    notes = [{}, {"shim": (1, 1)}, {"command": (2, 1)}, {"was_told_to_stop": True}, {"duration_s": 1}]
    facts, phases = {}, []
    for note in notes:
        facts |= note
        phases.append(Record(**facts).phase)
    assert phases == [Phase.CLAIMED, Phase.STARTING, Phase.RUNNING, Phase.STOPPING, Phase.RETURNING]
    assert all(after in NEXT_PHASES[before] for before, after in itertools.pairwise(phases))


def test_intervals_leave_out_each_freeze():
    assert intervals_on_gpus(10, [], 50) == [(10, 50)]
    assert intervals_on_gpus(10, [Freeze(20, 30), Freeze(35)], 50) == [(10, 20), (30, 35)]


@pytest.mark.parametrize(
    ("freezes", "active_s"), [([], 9000), ([(100, 5000)], 4100), ([(100, 5000), (8000, None)], 3100)]
)
def test_usage_reports_and_python_agree_on_an_attempts_active_time(bench, freezes, active_s):
    run = bench.stage()
    (lease,) = bench.place()
    bench.claim(lease)
    start = bench.store.connection.now() - 9000
    with bench.store.connection.redis() as client:
        attempt = json.loads(client.hget(f"gpuq:run:{run}", "attempt:1"))
        attempt["freezes"] = [
            {"frozen_at": start + at} | ({"thawed_at": start + to} if to else {}) for at, to in freezes
        ]
        client.hset(f"gpuq:run:{run}", "attempt:1", json.dumps(attempt | {"started_at": start}))

    (usage,) = read_usage(bench.store.connection, 0, is_measured=False)
    (results,) = bench.store.runs.results([run])
    stored = bench.store.runs.get(run).attempts[0]
    found = [usage.gpu_hours * 3600, results.gpu_seconds, stored.active_s(start + 9000)]
    assert found == pytest.approx([active_s] * 3, abs=60)
