"""Keeping the store's start times true when its clock steps.

A running attempt's age is the store's time less its start time. Only its host has a clock that never steps, so the
host moves the start time whenever the two disagree.
"""

from collections.abc import Iterable
from pathlib import Path

from gpuq.attempt import record
from gpuq.linux import procs
from gpuq.model import Lease, Phase
from gpuq.store import Store

TOLERANCE_S = 2


def correct_start_times(store: Store, leases: Iterable[Lease]) -> None:
    """Corrects the leases whose commands run on this host. It writes nothing while the clocks agree."""
    began_at = [(lease, began) for lease in leases if (began := _began_at_uptime(lease)) is not None]
    if not began_at:
        return
    asked_at = procs.uptime()
    booted_at = store.connection.now() - asked_at
    if procs.uptime() - asked_at > TOLERANCE_S / 2:  # a slow answer tells the time too roughly
        return
    for lease, began in began_at:
        if abs(booted_at + began - lease.started_at) > TOLERANCE_S:
            store.leases.set_start_time(lease.id, booted_at + began)


def _began_at_uptime(lease: Lease) -> float | None:
    if lease.claim is None or lease.claim.boot != procs.boot_id():
        return None
    facts = record.read(Path(lease.claim.record))
    return facts.began if facts.phase is not Phase.RETURNING else None
