"""How long each attempt of this worker has been silent, for the service to tell which have gone quiet."""

import time
from collections.abc import Iterable

from gpuq.attempt.silence import SilenceWatch
from gpuq.base import settings
from gpuq.model import Lease
from gpuq.model.quiet import Silence
from gpuq_workers.supervise.supervisor import Supervisor


class Silences:
    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._limit_s = settings.quiet_seconds()
        self._watches: dict[int, SilenceWatch] = {}

    def measure(self, leases: Iterable[Lease]) -> None:
        """Looks at each attempt that has started."""
        watches = {}
        for lease in leases:
            supervision = self._supervisor.supervisions.get(lease.id)
            if supervision and supervision.has_started and (attempt := supervision.attempt) and attempt.run:
                now = time.monotonic() - _frozen_s(lease)
                watch = self._watches.get(lease.id)
                watches[lease.id] = watch or SilenceWatch(str(attempt.log), attempt.own_files, self._limit_s, now)
                if watch and not lease.freezing:
                    watch.step(now)
        self._watches = watches

    def of(self, lease: Lease) -> Silence | None:
        watch = self._watches.get(lease.id)
        return Silence(watch.current_s, watch.longest_s) if watch else None


def _frozen_s(lease: Lease) -> float:
    """For how long it was frozen, up to its last thaw. Only that rests on the store's clock, which may step."""
    thawed_at = max((each.thawed_at or 0 for each in lease.freezes), default=0)
    return thawed_at - lease.started_at - lease.active_s(thawed_at) if thawed_at else 0
