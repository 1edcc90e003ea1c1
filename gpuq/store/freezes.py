"""Freezing in the store: gpuq's own requests, the bookings, and the workers' reports. A person's are in `actions`."""

from collections.abc import Sequence

from gpuq.base import codec
from gpuq.model import Board, Lease, Reason
from gpuq.model.freezing import FreezeCause
from gpuq.scheduling.placement import Grant
from gpuq.store.connection import Connection
from gpuq.views import ReasonCode


class Freezes:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def ask(self, lease_id: int, cause: FreezeCause, for_run: int | None = None) -> bool:
        """Has an attempt frozen, to be thawed by itself. Returns whether its worker was asked.

        It is not if the attempt is not freezable, is frozen or ending, or has just been refused. A refusal by the
        worker becomes the lease's `not_frozen`, and a warning of the run.
        """
        return bool(self._connection.run("ask_freeze", lease=lease_id, cause=cause, for_run=for_run))

    def book(self, lease_id: int, mib: int) -> int | None:
        """Books host memory for a freeze. Returns None if it has, or else the MiB that are free."""
        free_mib = self._connection.run("book_freeze", lease=lease_id, mib=mib)
        return None if free_mib is None else int(free_mib)

    def report_frozen(self, lease: Lease, gpu_mib: int, host_mib: int, why_not_thawed: str | None = None) -> None:
        """Frees the attempt's GPUs, unless its lease has left the phase that it has here."""
        sizes = {"gpu_mib": gpu_mib, "host_mib": host_mib}
        self._connection.run("frozen", lease=lease.id, phase=lease.phase, why=why_not_thawed, **sizes)

    def report_running(self, lease: Lease, why_not_frozen: str | None = None) -> None:
        """Ends a freeze, unless its lease has left the phase that it has here. A refusal cancels its borrower."""
        to_borrower = f"run {lease.run} can't be frozen: {why_not_frozen}"
        self._connection.run(
            "not_frozen",
            lease=lease.id,
            phase=lease.phase,
            why=why_not_frozen,
            warning=f"it could not be frozen: {why_not_frozen}",
            borrowers_reason=codec.dumps(Reason(ReasonCode.CANCELLED, text=to_borrower)),
        )

    def grant_thaws(self, term: str, board: Board, grants: Sequence[Grant]) -> bool:
        """Grants those that still hold, and returns whether there was any. The rest of their plan is then void."""
        leases = {lease.id: lease for lease in board.leases}
        thaws = [
            {
                "lease": lease.id,
                "revision": lease.revision,
                "revisions": {gpu.key: gpu.revision for gpu in (grant.worker, *grant.gpus)},
            }
            for grant in grants
            if (lease := leases.get(grant.frozen_lease or 0))
        ]
        return bool(thaws and self._connection.run("grant_thaws", term=term, last_lease=board.last_lease, thaws=thaws))

    def wait_at_rung(self, lease_id: int, rung: int) -> bool:
        """Notes that an attempt waits for its sweep. Returns False if it does already, or is being stopped."""
        return bool(self._connection.run("at_rung", lease=lease_id, rung=rung))

    def leave_rung(self, lease_id: int) -> None:
        self._connection.run("at_rung", lease=lease_id, rung=0)
