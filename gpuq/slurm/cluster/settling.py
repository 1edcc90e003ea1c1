"""Winding up an allocation that is known to be over: its runs, and its place in the listings."""

import contextlib
import time
from collections.abc import Iterable

from gpuq.attempt import lifecycle
from gpuq.attempt.local import LocalAttempt
from gpuq.base.settings import Home
from gpuq.model import Lease, StoredGpu
from gpuq.store import Store
from gpuq.store.jobs import Jobs


def settle(store: Store, home: Home, lease: Lease) -> bool:
    """Finishes a lease by its record, so a run that ended first keeps its result. False while a shim holds that."""
    store.leases.revoke(lease.id)  # unless it has been claimed
    assignment = store.leases.assignment(lease.id)
    if assignment is None:
        return True
    attempt = LocalAttempt(store, home, assignment)
    attempt.is_allocation_ending = True
    with contextlib.closing(attempt.record):
        if lifecycle.settle(attempt, wait=False):
            return True
        time.sleep(lifecycle.POLL_S)  # on its own node, it takes a second look to be sure that no process is left
        return lifecycle.settle(attempt, wait=False)


def forget(store: Store, gpus: Iterable[StoredGpu]) -> bool:
    """Drops the GPUs that have no worker and no run. Returns whether all are gone."""
    jobs, are_gone = Jobs(store.connection), True
    for gpu in gpus:
        if store.gpus.forget(gpu.key, with_host=True):
            jobs.close_queue(gpu.key)
        else:
            are_gone = False
    return are_gone
