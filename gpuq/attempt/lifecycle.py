"""An attempt's story on its host, from its lease to its verdict. `model/phases.py` names the phases.

Every step can be taken twice without harm. So the next worker goes on where a killed one left off, and the service
calls `settle` while there is no worker.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

from gpuq.attempt import record
from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.outcome import read_outcome
from gpuq.attempt.recovery import restore_leases
from gpuq.attempt.retrying import retry
from gpuq.attempt.wind_up import wind_up
from gpuq.base.settings import Home
from gpuq.errors import GpuqError
from gpuq.linux import procs
from gpuq.model import Allocation, Assignment, Claim, Outcome
from gpuq.scheduling.verdict import judge
from gpuq.store import Store
from gpuq.store.leases import Finish
from gpuq.views import Cause

POLL_S = 0.2
# Most attempts are wound up sooner, and then one write both frees the GPUs and records the verdict.
VACATE_AFTER_S = 2.0


class Worker(Protocol):
    """The steps that only a worker can take."""

    cwd: str
    allocation: Allocation | None

    def report_host_error(self, error: OSError) -> None:
        """Keeps further runs off this host, if the error is the host's fault."""

    def follow(self, attempt: LocalAttempt) -> None:
        """Passes on requests to stop, and changes of the time limit, from now on."""

    def start(self, attempt: LocalAttempt) -> None:
        """Has a shim start the command, or notes that it can't ever start, or leaves it to be withdrawn."""

    def adopt(self, attempt: LocalAttempt) -> None:
        """Takes over a command that an earlier worker has started."""

    def release(self, outcome: Outcome) -> Outcome:
        """Gives up the GPUs' locks, and adds to the outcome what was measured on them."""


def supervise(store: Store, home: Home, lease_id: int, worker: Worker) -> None:
    """Takes a leased attempt to its end."""
    try:
        attempt, is_superseded = _claim(store, home, lease_id, worker)
    except OSError as error:
        worker.report_host_error(error)
        retry(lambda: store.leases.revoke(lease_id))
        return
    if attempt is None:
        return
    worker.follow(attempt)
    if not attempt.is_unstarted:
        worker.adopt(attempt)
    elif not is_superseded:
        worker.start(attempt)
    if attempt.should_stop:
        attempt.stop()
    retry(lambda: settle(attempt, wait=True, on_end=worker.release), shortages=True)


def settle(
    attempt: LocalAttempt, *, wait: bool, on_end: Callable[[Outcome], Outcome] = lambda outcome: outcome
) -> bool:
    """Ends a claimed attempt once no process of it is left. Returns whether it has.

    `on_end` is called when they are gone, and may add to the outcome.
    """
    with contextlib.suppress(BlockingIOError), attempt.record.locked(wait=wait):  # the shim has the lock while it lives
        if attempt.outcome is None:
            if attempt.is_unstarted or attempt.record.read().host_error:
                _withdraw(attempt)
                return True
            while attempt.has_processes():
                if not wait:
                    return False
                time.sleep(POLL_S)
            with _vacating_if_slow(attempt):
                attempt.outcome = wind_up(attempt, on_end(read_outcome(attempt)))
        _finish(attempt, attempt.outcome)
        return True
    return False


def _claim(store: Store, home: Home, lease_id: int, worker: Worker) -> tuple[LocalAttempt | None, bool]:
    """Names the attempt's record in the store, unless an earlier claim stands.

    Returns the attempt, or None if its lease is over, and whether one that the store had forgotten is in its way.
    """
    others = record.paths(home)
    earlier = [path for path in others if record.lease_id_of(path) == lease_id]
    retry(lambda: restore_leases(store, earlier))
    known = retry(lambda: store.leases.assignment(lease_id)) if earlier else None
    if known and known.lease.claim:  # adopting it needs no room on the disk
        return LocalAttempt(store, home, known), False

    path = record.create(home, lease_id)
    claim = Claim(str(path), procs.boot_id(), home.id, worker.cwd, worker.allocation)
    reply = retry(lambda: store.leases.claim(lease_id, claim, map(record.lease_id_of, others)))
    if reply is None or reply[0].lease.claim != claim:
        path.unlink(missing_ok=True)
    if reply is None:
        return None, False
    assignment, unknown = reply
    forgotten = [path for path in others if record.lease_id_of(path) in unknown]
    unstarted = assignment.lease if assignment.lease.claim == claim else None
    is_superseded = retry(lambda: restore_leases(store, forgotten, unstarted))
    return retry(lambda: LocalAttempt(store, home, assignment), shortages=True), is_superseded


def _withdraw(attempt: LocalAttempt) -> None:
    """Takes back the lease of a command that has not started, as if the attempt had never been."""
    attempt.record.note_withdrawn()  # first, for a worker that is only suspended and would start it later
    attempt.files.remove_tree()
    attempt.files.remove_record_copy()
    attempt.store.leases.revoke(attempt.lease.id, attempt.claim.record)
    attempt.record.delete()


@contextlib.contextmanager
def _vacating_if_slow(attempt: LocalAttempt) -> Iterator[None]:
    """Frees the GPUs if the work inside takes long: the owner's files may be large, or on a disk that hangs."""
    is_over, duration_s = threading.Event(), attempt.record.read().duration_s

    def vacate() -> None:
        while not is_over.wait(VACATE_AFTER_S):
            with contextlib.suppress(GpuqError):
                attempt.store.leases.vacate(attempt.lease.id, attempt.age_s, duration_s)
                return

    with contextlib.suppress(RuntimeError):  # no thread is to be had
        threading.Thread(target=vacate, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


def _finish(attempt: LocalAttempt, outcome: Outcome) -> None:
    """Stores the verdict, which is made anew each time that a fact behind it has changed, and deletes the record."""
    leases, copy = attempt.store.leases, attempt.record.read().copy
    assignment: Assignment | None = Assignment(attempt.lease, attempt.run, attempt.gpus)
    while assignment:
        result = _write_verdict(attempt, assignment, outcome)
        if result is Finish.DONE:
            break
        if result is Finish.GONE and not (copy and leases.restore(copy, is_active=False)):
            break
        assignment = leases.assignment(attempt.lease.id)
    attempt.files.remove_record_copy()
    attempt.record.delete()


def _write_verdict(attempt: LocalAttempt, assignment: Assignment, outcome: Outcome) -> Finish:
    store, metrics, run = attempt.store, attempt.metrics, assignment.run
    assignment = replace(assignment, lease=assignment.lease.as_granted())
    attempt.lease = assignment.lease
    gpus = store.board.read().gpus if outcome.cause is Cause.DEVICE_ERROR else assignment.gpus
    verdict = judge(run, assignment.lease, outcome, gpus) if run else None
    last_update = metrics.last_update if metrics else None
    result = store.leases.finish(assignment, verdict, gpus, attempt.warnings, attempt.age_s, last_update)
    if result is Finish.DONE and verdict and verdict.state.has_ended and metrics:
        metrics.remove_members_file()
    return result
