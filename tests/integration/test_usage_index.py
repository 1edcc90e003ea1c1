"""`usage` and `prune` go by indexes, which must say what reading every run would."""

import json
import random
from collections import Counter

import pytest

from gpuq.model import Outcome
from gpuq.store.actions import Action
from gpuq.store.migrations.to_format_3 import index_usage
from gpuq.store.scope import Scope
from gpuq.store.usage import ended_before, read_usage
from gpuq.views import Cause

INDEXES = ("gpuq:indexed", "gpuq:state:ended*", "gpuq:usage:*", "gpuq:usage_*", "gpuq:restaged*")


@pytest.fixture
def client(bench):
    with bench.store.connection.redis() as client:
        yield client


def rebuild_indexes(client):
    """Has the upgrade from format 2, which had none, make them from the runs."""
    for key in [key for pattern in INDEXES for key in client.keys(pattern)]:
        client.delete(key)
    cursor = 0
    while cursor is not None:
        cursor = index_usage(client, client, cursor)


def by_reading_every_run(store, since):
    now, totals = store.connection.now(), Counter()
    for run in store.runs.read(store.runs.ids(Scope())):
        owner, ends = run.submission.options.owner, [each.ended_at or now for each in run.attempts]
        for attempt, end in zip(run.attempts, ends, strict=True):
            totals[owner, "gpu_hours"] += len(attempt.gpus) * max(0, end - max(since, attempt.started_at)) / 3600
        totals[owner, "runs"] += bool(ends and ends[-1] >= since)
        totals[owner, "waiting"] += run.state in ("staged", "held")
    return totals


def assert_usage_is_right(store, since):
    found = {each.user: each for each in read_usage(store.connection, since, is_measured=False)}
    for (owner, field), amount in by_reading_every_run(store, since).items():
        assert getattr(found.get(owner), field, 0) == pytest.approx(amount, abs=1e-3), (owner, field, since)


def run_once(bench, outcome, **options):
    run = bench.stage(**options)
    bench.end(*bench.place(), outcome)
    return run


def test_figures_are_those_of_every_run_for_any_period(bench, client):
    store, draw = bench.store, random.Random(1)
    ended = [run_once(bench, Outcome(), owner=draw.choice(["ann", "bob"]), gpus=draw.randint(1, 2)) for _ in range(30)]
    retried = run_once(bench, Outcome(Cause.EXIT_CODE), owner="cat", retries=1)
    store.actions.apply(Action.HOLD, [retried], None)
    bench.stage(700, hold=True, owner="ann")
    store.actions.finish_chores()
    now = store.connection.now()
    assert_usage_is_right(store, now - 60)

    for run in (*ended, retried):
        attempt, end = json.loads(client.hget(f"gpuq:run:{run}", "attempt:1")), now - draw.uniform(0, 3 * 86400)
        attempt |= {"started_at": end - draw.choice([5, 3000, 90_000]), "ended_at": end}
        client.hset(f"gpuq:run:{run}", "attempt:1", json.dumps(attempt))
        if run != retried:
            client.hset(f"gpuq:run:{run}", "ended_at", end)
    rebuild_indexes(client)
    for since in [0, now // 3600 * 3600 - 7200, *(now - draw.uniform(0, 4 * 86400) for _ in range(20))]:
        assert_usage_is_right(store, since)
        old = [run.id for run in store.runs.read(ended) if run.ended_at <= since]
        assert ended_before(store.connection, since, None) == old

    before = read_usage(store.connection, 0, is_measured=True)
    store.actions.apply(Action.REMOVE, ended[:10], None)
    after = read_usage(store.connection, 0, is_measured=True)
    assert [(each.runs, pytest.approx(each.gpu_hours)) for each in after] == [(e.runs, e.gpu_hours) for e in before]
    assert ended_before(store.connection, now, None) == ended[10:]


def test_idle_time_that_is_reported_after_the_end_counts(bench, client):
    run = run_once(bench, Outcome(), owner="ann")
    attempt = json.loads(client.hget(f"gpuq:run:{run}", "attempt:1"))
    client.hset(f"gpuq:run:{run}", "attempt:1", json.dumps(attempt | {"started_at": attempt["ended_at"] - 7200}))
    rebuild_indexes(client)
    assert read_usage(bench.store.connection, 0, is_measured=True)[0].idle_gpu_hours == 0
    bench.store.runs.add_idle(run, 1, 1800)
    (usage,) = read_usage(bench.store.connection, 0, is_measured=True)
    assert (usage.gpu_hours, usage.idle_gpu_hours, usage.runs) == (2, 0.5, 1)


def test_neither_reads_every_run(bench, client):
    store = bench.store
    first = bench.stage(4000, hold=True, owner="ann")
    store.actions.finish_chores()
    store.actions.apply(Action.CANCEL, range(first, first + 2000), None)
    read_usage(store.connection, 0, is_measured=False)
    client.config_resetstat()
    assert read_usage(store.connection, 0, is_measured=False)[0].waiting == 2000
    assert ended_before(store.connection, store.connection.now() - 3600, None) == []
    assert client.info("stats")["total_commands_processed"] < 100


@pytest.mark.parametrize(
    ("policy", "words"), [("noeviction", None), ("allkeys-lru", "runs"), ("volatile-ttl", "from acting twice")]
)
def test_every_policy_that_evicts_is_warned_of(bench, client, policy, words):
    client.config_set("maxmemory", "1gb", "maxmemory-policy", policy)
    warnings = [each for each in bench.store.connection.server_info().warnings if "evict" in each]
    assert [words in each for each in warnings] == ([True] if words else [])
