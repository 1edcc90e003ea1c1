"""Who is on a GPU without a lease, and whether that keeps runs off it. A GPU is free only on evidence."""

import math

from gpuq.base import settings
from gpuq.devices import mps
from gpuq.model import Condition, Outsiders
from gpuq_workers.monitor.sampler import GpuSample, SeenProcess

ACTIVE_PERCENT = 10
ACTIVE_FOR_S = 5
# Outside memory is stored in steps, so that a process whose use wavers does not cause a write every second.
STEP_MIB = 256
# The driver's own bookkeeping for each context is listed for no process, and is less than any context.
NOISE_MIB = 64
UNSEEN = 0  # in place of the pid of a process that NVML does not list


class OutsiderWatch:
    def __init__(self, gpu_key: str, *, has_mps: bool) -> None:
        self._key, self._has_mps = gpu_key, has_mps
        self._threshold_mib = settings.foreign_mib()
        self._previous_pids: set[int] | None = None
        self._previous_runs: set[int] = set()
        self._active_at: dict[int, float] = {}
        self._maybe_ours: set[int] = set()
        self._outsiders_unexplained_mib = 0
        self._foreign: Outsiders | None = None
        self.is_blind = False  # what the runs use can't be told from what others do

    def judge(self, latest: GpuSample, runs: dict[int, int]) -> Condition:
        """The GPU's condition. `runs` are those that may have been on it when it was read, by their leases' ids."""
        sample, has_runs = latest.sample, bool(runs)
        if latest.error:
            return Condition(latest.error, outside_mib=None)
        outside = self._outside(latest, set(runs.values()))
        unseen_mib, runs_unexplained_mib = self._split_unexplained(latest, has_runs)
        is_unsure = bool(self._maybe_ours) or runs_unexplained_mib > self._threshold_mib
        self.is_blind = sample.processes is None or bool(self._maybe_ours) or runs_unexplained_mib > STEP_MIB
        self._foreign = self._steadied(self._blockers(latest, outside, unseen_mib, has_runs))
        self._previous_pids, self._previous_runs = {each.pid for each in latest.processes}, set(runs.values())

        is_measurable = sample.processes is not None and not (has_runs and _has_unknown_size(outside))
        outside_mib = unseen_mib + sum(each.nvml.memory_mib or 0 for each in outside)
        of_runs_mib = runs_unexplained_mib + sum(
            each.nvml.memory_mib or 0 for each in latest.processes if each not in outside
        )
        return Condition(
            error="its compute mode is Prohibited" if sample.compute_mode == "prohibited" else None,
            foreign=self._foreign,
            outside_mib=_stepped(outside_mib) if is_measurable else None,
            unattributed_mib=_stepped(of_runs_mib) if is_measurable and self.is_blind else 0,
            is_exclusive_process=sample.compute_mode == "exclusive_process",
            unexplained_under=tuple(sorted(runs)) if is_unsure else (),
        )

    def _outside(self, latest: GpuSample, runs: set[int]) -> list[SeenProcess]:
        """The listed processes that have no lease on this GPU.

        One that /proc does not show may have just ended, so it counts from its second sighting. If it came
        while a run was here it may be that run's, seen from a container, and counts once the runs are gone.
        """
        unknown = {each.pid for each in latest.processes if each.owner.process is None}
        new = set() if self._previous_pids is None else unknown - self._previous_pids
        self._maybe_ours = (self._maybe_ours | new) & unknown if runs else set()
        return [
            each
            for each in latest.processes
            if each.pid not in new | self._maybe_ours
            and not self._has_lease(each, runs)
            and not (self._has_mps and mps.is_server(each.shown))
        ]

    def _has_lease(self, process: SeenProcess, runs: set[int]) -> bool:
        """Whether a process is a run's that has a lease here, or just had: NVML lists one a moment past its end."""
        is_new = self._previous_pids is not None and process.pid not in self._previous_pids
        return process.was_given(self._key) and (is_new or process.run in runs | self._previous_runs)

    def _split_unexplained(self, latest: GpuSample, has_runs: bool) -> tuple[int, int]:
        """Of the memory that no listed process explains: the outsiders' part, and what has appeared under runs."""
        mib = latest.sample.unexplained_mib or 0
        if mib <= NOISE_MIB:
            mib = 0
        self._outsiders_unexplained_mib = min(self._outsiders_unexplained_mib, mib) if has_runs else mib
        is_of_listed_runs = _has_unknown_size([each for each in latest.processes if each.was_given(self._key)])
        return self._outsiders_unexplained_mib, 0 if is_of_listed_runs else mib - self._outsiders_unexplained_mib

    def _blockers(
        self, latest: GpuSample, outside: list[SeenProcess], unseen_mib: int, has_runs: bool
    ) -> Outsiders | None:
        computing = [each for each in outside if each.nvml.is_compute and not mps.is_server(each.shown)]
        held_mib: float = unseen_mib
        if _has_unknown_size(computing):  # what is unexplained is theirs
            is_known = latest.sample.unexplained_mib is not None and not has_runs
            held_mib = unseen_mib if is_known else math.inf
            unseen_mib = 0
        held_mib += sum(each.nvml.memory_mib or 0 for each in computing)
        is_large = held_mib > self._threshold_mib
        active = self._active(latest, computing, unseen_mib, has_runs)
        blockers = [each for each in computing if is_large or each.pid in active or each.owner.record]
        is_unseen = UNSEEN in active or (is_large and unseen_mib > 0)
        if not blockers and not is_unseen:
            return None
        blockers.sort(key=lambda each: -(each.nvml.memory_mib or 0))
        return Outsiders(tuple(each.as_outsider for each in blockers), unseen_mib if is_unseen and unseen_mib else None)

    def _active(self, latest: GpuSample, computing: list[SeenProcess], unseen_mib: int, has_runs: bool) -> set[int]:
        # The GPU's own figure will do only while no run of ours can be the cause of it.
        sample = latest.sample
        of_gpu = None if has_runs or self._previous_runs else sample.utilization
        shares = {each.pid: of_gpu if each.nvml.utilization is None else each.nvml.utilization for each in computing}
        if not latest.processes and (unseen_mib or (sample.processes is None and sample.unexplained_mib is None)):
            shares[UNSEEN] = of_gpu
        self._active_at |= {pid: latest.at for pid, share in shares.items() if (share or 0) >= ACTIVE_PERCENT}
        self._active_at = {
            pid: at for pid, at in self._active_at.items() if pid in shares and latest.at - at < ACTIVE_FOR_S
        }
        return set(self._active_at)

    def _steadied(self, found: Outsiders | None) -> Outsiders | None:
        """Keeps the last description while the same processes hold about the same memory."""
        known = self._foreign
        if found and known and _pids(found) == _pids(known) and abs(_total_mib(found) - _total_mib(known)) < STEP_MIB:
            return known
        return found


def _stepped(mib: int) -> int:
    return math.ceil(mib / STEP_MIB) * STEP_MIB


def _has_unknown_size(processes: list[SeenProcess]) -> bool:
    return any(each.nvml.memory_mib is None for each in processes)


def _pids(outsiders: Outsiders) -> set[int]:
    return {each.pid for each in outsiders.processes}


def _total_mib(outsiders: Outsiders) -> int:
    return (outsiders.unexplained_mib or 0) + sum(each.memory_mib or 0 for each in outsiders.processes)
