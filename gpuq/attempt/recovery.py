"""Restoring leases from the host's records, when the store has gone back in time, as after `redis-check-aof --fix`."""

import logging
from collections.abc import Iterable
from pathlib import Path

from gpuq.attempt import record
from gpuq.model import Lease
from gpuq.store import Store

log = logging.getLogger(__name__)


def restore_leases(store: Store, paths: Iterable[Path], unstarted: Lease | None = None) -> bool:
    """Puts back the leases of these records that the store has lost.

    Returns whether one of them stands in the way of `unstarted`, a lease that the caller was about to start.
    """
    is_in_the_way, unstarted_id = False, unstarted.id if unstarted else None
    for path in paths:
        facts = record.read(path)
        if facts.copy is None or facts.copy.store != store.id or facts.withdrawn or facts.host_error:
            continue
        lease, is_active = facts.copy.lease, record.is_active(path, facts)
        is_restored = store.leases.restore(facts.copy, is_active=is_active, unstarted=unstarted_id)
        if is_restored:
            log.warning("the store had forgotten that run %d has started, and has been told again", lease.run)
        if unstarted and (is_restored or is_active):
            is_in_the_way |= lease.run == unstarted.run or not set(lease.gpu_keys).isdisjoint(unstarted.gpu_keys)
    return is_in_the_way
