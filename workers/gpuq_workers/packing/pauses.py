"""Pausing the newest runs of a GPU where sharing it was measured to lose, until there is room."""

import logging
from collections.abc import Mapping, Sequence

from gpuq.attempt.local import LocalAttempt
from gpuq.linux.procs import Process
from gpuq.linux.suspension import Suspension
from gpuq.model import Lease, Phase

log = logging.getLogger(__name__)

# A paused run may hold a lock that the others need. After so many stalls beside it, it is not paused again.
MAX_STALLS = 2


class Pauses:
    def __init__(self) -> None:
        self.suspensions: dict[int, Suspension] = {}  # by lease
        self._stalls: dict[int, int] = {}

    def keep(self, working: int, on_gpu: Sequence[Lease], attempts: Mapping[int, LocalAttempt]) -> None:
        """Leaves so many of the GPU's runs working, the oldest, and pauses those of the others that can be."""
        oldest_first = sorted(lease.id for lease in on_gpu if lease.id in attempts and lease.phase is Phase.CLAIMED)
        excess = oldest_first[working:]
        if excess and not all(attempts[each].progress.is_advancing for each in oldest_first[:working]):
            self._stalls |= {each: self._stalls.get(each, 0) + 1 for each in excess if each in self}
            excess = []
        for lease in on_gpu:
            if lease.id not in excess:
                self._resume(lease.id)
            elif lease.id not in self and self._stalls.get(lease.id, 0) < MAX_STALLS:
                self._pause(lease, attempts[lease.id])

    def forget_all_but(self, leases: Sequence[Lease]) -> None:
        present = {lease.id for lease in leases if lease.phase is not Phase.RETURNING}
        for lease_id in self.suspensions.keys() - present:
            self._resume(lease_id)
        self._stalls = {each: stalls for each, stalls in self._stalls.items() if each in present}

    def __contains__(self, lease_id: int) -> bool:
        return lease_id in self.suspensions

    def _pause(self, lease: Lease, attempt: LocalAttempt) -> None:
        """Pauses a run, unless it would hang other MPS clients, miss its warning signal or seem to have stalled."""
        rules = attempt.stop_rules
        if rules.mps_directory or rules.stall or attempt.options.warning_signal or not lease.shape.is_packed:
            return
        if lease.shape.freezable:  # it must be ready to give way
            return
        # One that is starting up may well hold a lock on a cache, and shows no stall.
        facts = attempt.record.read()
        if attempt.progress.is_stepping and facts.shim and facts.phase is Phase.RUNNING:
            self.suspensions[lease.id] = Suspension(Process(*facts.shim))
            log.info("run %d was paused: its GPU gets more done with fewer runs", lease.run)

    def _resume(self, lease_id: int) -> None:
        if suspension := self.suspensions.pop(lease_id, None):
            suspension.end()
