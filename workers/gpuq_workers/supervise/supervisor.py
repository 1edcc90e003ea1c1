"""The attempts that one worker looks after, each on a thread. A lease that is delivered twice is looked after once."""

import contextlib
import logging
import threading

from gpuq.attempt import lifecycle
from gpuq.attempt.local import LocalAttempt
from gpuq.base.text import printable
from gpuq.errors import Unavailable
from gpuq.model import Lease
from gpuq.reasons import outcome_words
from gpuq_workers.supervise.start_tools import StartTools
from gpuq_workers.supervise.supervision import Supervision

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, tools: StartTools) -> None:
        self.tools = tools
        self._mutex = threading.Lock()
        self._is_closed = False
        self.supervisions: dict[int, Supervision] = {}
        self.deliveries = 0

    def supervise(self, lease_id: int) -> LocalAttempt | None:
        """Starts the attempt or adopts it, and returns it once it is over. None if there was nothing to do."""
        supervision = Supervision(self.tools, lease_id)
        with self._mutex:
            self.deliveries += 1
            if self._is_closed or self.supervisions.setdefault(lease_id, supervision) is not supervision:
                return None
        try:
            lifecycle.supervise(self.tools.store, self.tools.home, lease_id, supervision)
        finally:
            supervision.close()
            with self._mutex:
                del self.supervisions[lease_id]
                if supervision.attempt:
                    supervision.attempt.record.close()
        if (attempt := supervision.attempt) and attempt.outcome:
            log.info(
                "run %d ended: %s", attempt.lease.run, printable(outcome_words.outcome(attempt.outcome, "its host"))
            )
        return attempt

    def do_upkeep(self) -> None:
        """Renews the GPUs' locks, and drops what is no longer needed. To be called about once a second."""
        supervisions = list(self.supervisions.values())
        for supervision in supervisions:
            supervision.hold.refresh()
        if not supervisions:
            self.tools.launcher.drop_spare()
        self.tools.unknown_users.look_again()

    def stop(self, lease_id: int) -> None:
        with self._mutex:
            if supervision := self.supervisions.get(lease_id):
                supervision.stop()

    def set_time_limit(self, lease_id: int, time_s: float) -> None:
        with self._mutex:
            if attempt := self._attempt(lease_id):
                attempt.set_time_limit(time_s)

    def follow_freezing(self, lease: Lease) -> None:
        if (supervision := self.supervisions.get(lease.id)) and supervision.freezing and supervision.has_started:
            supervision.freezing.follow(lease)

    def peak_host_memory_mib(self, lease_id: int) -> int | None:
        with self._mutex:
            attempt = self._attempt(lease_id)
            return attempt.record.read().peak_host_memory_mib if attempt else None

    def refuse(self, lease_id: int, trouble: str) -> None:
        """Gives a lease back for which this host has no room, unless it has been claimed."""
        self.tools.report_trouble(trouble)
        with contextlib.suppress(Unavailable):
            self.tools.store.leases.revoke(lease_id)

    def close(self, deliveries: int) -> bool:
        """Refuses further leases, unless one has come since `deliveries` was read. Returns whether it does."""
        with self._mutex:
            self._is_closed = deliveries == self.deliveries
            return self._is_closed

    def _attempt(self, lease_id: int) -> LocalAttempt | None:
        supervision = self.supervisions.get(lease_id)
        return supervision.attempt if supervision else None
