"""Several queues on the cards of one machine."""

import fcntl
import os
import signal

import pytest

from gpuq.attempt import gpu_lock
from gpuq.attempt.gpu_lock import GpuLock
from gpuq.base import settings
from gpuq.errors import GpuqError
from gpuq.model import Board, Lease, OtherQueue, Shape
from gpuq_workers.monitor.turns import TurnTaker
from tests.deployment.lab import until_in_line
from tests.support.model import stored_gpu
from tests.support.queue import eventually, kill


@pytest.fixture
def locks(tmp_path, monkeypatch):
    """One card, as three queues see it."""
    monkeypatch.setenv("GPUQ_LOCK_DIR", str(tmp_path))
    locks = [GpuLock("GPU-1", store_id) for store_id in ("a1", "b2", "c3")]
    yield locks
    for lock in locks:
        lock.wait_since(None)


@pytest.fixture
def pair(make_queue, machine):
    def up(cards):
        machine.add(cards)
        one, other = make_queue(machine), make_queue(machine)
        other.ledger_path = one.ledger_path
        one.cli("up"), other.cli("up")
        return one, other

    return up


def order(queue):
    return [entry["rest"][0] for entry in queue.ledger() if entry["event"] == "start"]


def test_a_card_is_held_by_one_queue_until_its_last_run_lets_go(locks):
    one, other, _ = locks
    held = [one.acquire(), one.acquire()]
    for lock in held:
        assert other.acquire() is None
        assert other.taken() == OtherQueue(settings.user())
        lock.close()
    other.acquire().close()


def test_the_queue_that_has_waited_longest_goes_next(locks):
    late, early, outsider = locks
    late.wait_since(20), early.wait_since(10)
    assert (late.acquire(), outsider.acquire()) == (None, None)
    assert late.taken() == OtherQueue(settings.user(), is_waiting=True)
    early.acquire().close()
    early.wait_since(None)
    assert (late.taken(), early.acquire()) == (None, None)


def test_a_place_in_line_lapses_unless_it_is_renewed(locks, monkeypatch):
    stopped, other, _ = locks
    stopped.wait_since(1)
    later = gpu_lock.ticket_now() + 100 * gpu_lock.HEARTBEAT_LASTS_S
    monkeypatch.setattr(gpu_lock, "ticket_now", lambda: later)
    assert other.taken() is None
    stopped.wait_since(1)
    assert other.taken().is_waiting


def test_the_lock_is_readable_by_all_and_does_not_mind_a_cleaner(locks, tmp_path):
    before = os.umask(0o077)
    try:
        locks[0].taken()
    finally:
        os.umask(before)
    (path,) = tmp_path.iterdir()
    assert path.stat().st_mode & 0o777 == 0o444
    with path.open() as cleaner:
        fcntl.flock(cleaner, fcntl.LOCK_EX)
        locks[0].acquire().close()


def test_a_lock_directory_that_will_not_do_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUQ_LOCK_DIR", str(tmp_path / "missing"))
    with pytest.raises(GpuqError, match=r"missing/gpuq-GPU-1\.lock: No such file.*GPUQ_LOCK_DIR"):
        GpuLock("GPU-1", "a1").acquire()


def test_a_leased_run_keeps_its_place_until_it_has_the_lock_and_no_longer(locks):
    ours, theirs, _ = locks
    device = stored_gpu(0, "node")
    board = Board(0, (device,), (Lease(1, 1, "node", device.key, Shape(), (device.key,)),))
    taker, held = TurnTaker(ours, device), theirs.acquire()
    taker.update(lambda: board)
    held.close()
    assert theirs.taken().is_waiting

    held = ours.acquire()
    taker.update(lambda: board)
    held.close()
    assert theirs.taken() is None


def test_the_lock_outlives_a_worker_and_ends_with_the_run(pair):
    one, other = pair(1)
    one.started(one.post(one.gated("one")))
    waiting = other.post(other.train("other"))
    kill(one.gpus()["0"]["worker_pid"])
    one.cli("up")
    one.cli("down")
    other.until(waiting, lambda run: "in use by another gpuq queue" in (run["reason"] or ""))
    assert order(one) == ["one"]

    one.open_gate(1)
    assert other.ended(waiting)["state"] == "completed"
    assert one.most_at_once() == {"0": 1}


def test_neither_of_two_busy_queues_starves_the_other_even_if_one_stacks_its_runs(pair):
    one, other = pair(1)
    one.client.sweep(one.train("one", "--sleep", 0.2), params={"n": "range[1000]"}, per_gpu=3, inherit_env=True)
    one.started(1)
    sweep = other.client.sweep(other.train("other", "--mib", 9000), params={"n": "range[3]"}, inherit_env=True)
    assert other.client.wait(sweep=sweep.id, timeout=90).all_completed
    eventually(lambda: order(one)[-1] == "one")

    assert next(one.client.runs(state="staged"))
    on_card = []
    for entry in sorted(one.ledger(), key=lambda entry: entry["at"]):
        (on_card.append if entry["event"] == "start" else on_card.remove)(entry["rest"][0])
        assert "other" not in on_card or on_card == ["other"]


def test_wide_runs_get_all_their_cards_from_a_queue_that_keeps_them_busy(pair):
    one, other = pair(2)
    one.client.sweep(one.train("one", "--sleep", 0.3), params={"n": "range[1000]"}, inherit_env=True)
    one.started(1)
    assert other.ended(other.post(other.train("other"), gpus=2))["state"] == "completed"
    assert next(one.client.runs(state="staged"))
    one.client.hold(state="staged")

    for queue in (one, other):
        queue.client.sweep(queue.train("wide", "--sleep", 0.1), params={"n": "range[3]"}, gpus=2, inherit_env=True)
    assert one.client.wait(sweep=2, timeout=90).all_completed
    assert other.client.wait(sweep=1, timeout=90).all_completed
    assert one.most_at_once() == {"0": 1, "1": 1}


def test_a_long_wait_for_a_third_card_gives_wide_runs_no_lasting_lead(pair):
    one, other = pair(3)
    other.started(other.post(other.gated("long"), on=[2]))
    one.client.sweep(one.train("one", "--sleep", 0.3), params={"n": "range[1000]"}, gpus=2, inherit_env=True)
    eventually(lambda: order(one).count("one") >= 5)
    assert other.ended(other.post(other.train("other")))["state"] == "completed"
    assert next(one.client.runs(state="staged"))


def test_a_stopped_worker_loses_its_place_in_line(pair):
    one, other = pair(1)
    one.started(one.post(one.gated("one")))
    other.post(other.train("other"))
    until_in_line(other)
    os.kill(other.gpus()["0"]["worker_pid"], signal.SIGSTOP)
    one.open_gate(1)
    assert one.ended(one.post(one.train("one")))["state"] == "completed"
