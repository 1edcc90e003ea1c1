"""Telling the pace of a worker's runs, and having those measured that share its GPU by measurement."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuq.attempt.local import LocalAttempt
from gpuq.base import settings
from gpuq.metrics.pace.follower import Progress, look_interval_s
from gpuq.model import Activity, Lease, Outcome, Phase, StoredGpu
from gpuq_workers.supervise.supervisor import Supervisor

if TYPE_CHECKING:
    from gpuq_workers.packing.packer import Packer


class Pacing:
    """For the monitor's thread, but for `with_end`."""

    def __init__(self, gpu: StoredGpu, supervisor: Supervisor) -> None:
        self._gpu, self._supervisor = gpu, supervisor
        self._packer: Packer | None = None
        self._look_interval_s = look_interval_s(settings.steady_seconds())
        supervisor.tools.on_end = self.with_end

    @property
    def interval_s(self) -> float:
        """How soon it wants the next round at the latest."""
        return self._look_interval_s if self._packer and self._packer.is_measuring else math.inf

    def round(self, leases: Sequence[Lease], used_mib: int | None) -> None:
        """`leases` are all that concern this GPU, and `used_mib` is of its memory."""
        attempts, tools = self._started_attempts(), self._supervisor.tools
        for lease in leases:
            attempt = attempts.get(lease.id)
            # It also stands still on its way into a freeze and out of it, which can take a minute.
            if attempt and attempt.metrics and (lease.freezing or self.is_paused(lease)):
                attempt.metrics.pace.hold()
        if self._packer is None and any(lease.shape.is_measured for lease in leases):
            from gpuq_workers.packing.packer import Packer  # with its mathematics it takes a megabyte

            self._packer = Packer(tools.store, tools.home, self._gpu, tools.usage)
        if self._packer:
            self._packer.round(leases, attempts, used_mib)

    def awaits_pace_alone(self, lease: Lease) -> bool:
        return self._packer is not None and self._packer.awaits_pace_alone(lease.id)

    def with_pace(self, lease: Lease, activity: Activity) -> Activity:
        supervision = self._supervisor.supervisions.get(lease.id)
        progress = supervision.attempt.progress if supervision and supervision.attempt else Progress()
        is_paused = self.is_paused(lease)
        if is_paused or lease.phase is Phase.FROZEN:
            return replace(activity, is_paused=is_paused, time_left_s=None)
        return replace(
            activity,
            steps_per_s=progress.steps_per_s,
            paced_time_left_s=progress.time_left_s,
            time_left_s=progress.time_left_s if activity.time_left_s is None else activity.time_left_s,
        )

    def with_end(self, attempt: LocalAttempt, outcome: Outcome) -> Outcome:
        """Adds what was measured to an outcome. Any thread may call it."""
        if self._packer:
            outcome = self._packer.with_end(attempt, outcome)
        steps_per_s = attempt.progress.steps_per_s
        return replace(outcome, steps_per_s=steps_per_s) if steps_per_s else outcome

    def is_paused(self, lease: Lease) -> bool:
        return self._packer is not None and lease.id in self._packer.pauses

    def _started_attempts(self) -> dict[int, LocalAttempt]:
        supervisions = self._supervisor.supervisions.copy()
        return {lease_id: each.attempt for lease_id, each in supervisions.items() if each.attempt and each.has_started}
