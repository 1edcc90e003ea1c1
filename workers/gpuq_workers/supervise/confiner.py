"""Giving each attempt a cgroup. The worker makes it before the command's environment, whose mask depends on it."""

import logging
import subprocess
from dataclasses import dataclass
from pathlib import Path

from gpuq.attempt.local import LocalAttempt
from gpuq.daemons import cgroup_parent
from gpuq.daemons.cgroup_parent import NoCgroups, Spawn
from gpuq.devices import nodes
from gpuq.linux import device_filter
from gpuq.linux.cgroup import Cgroup
from gpuq.model import Hardware

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AttemptConfinement:
    cgroup: Cgroup | None = None
    hides_other_gpus: bool = False
    warning: str | None = None  # where it has less than its host promises


class Confiner:
    def __init__(self) -> None:
        self.parent: Path | None = None
        self._is_filter_permitted = False
        self._why_parent_is_lost: str | None = None
        self._runs_that_could_not_join: set[int] = set()

    def start_shims_process(self, spawn: Spawn) -> subprocess.Popen[bytes]:
        """Starts the process that shims are forked from, in a scope for runs if one is to be had."""
        try:
            process, self.parent = cgroup_parent.start(spawn)
        except NoCgroups as error:
            log.info("runs get no cgroups, and are watched instead: %s", error)
            if self.parent:
                self.parent, self._why_parent_is_lost = None, str(error)
            return spawn([])
        self._is_filter_permitted = device_filter.is_permitted(self.parent)
        return process

    def can_single_out(self, gpu: Hardware) -> bool:
        """Whether a run can be left with this GPU while the others are denied."""
        return self.parent is not None and self._is_filter_permitted and nodes.exists(gpu.minor)

    def confine(self, attempt: LocalAttempt) -> AttemptConfinement:
        """Makes the attempt's cgroup, and denies it the other GPUs. Where that fails, the attempt goes without."""
        if (parent := self.parent) is None:
            return _watched(self._why_parent_is_lost) if self._why_parent_is_lost else AttemptConfinement()
        if attempt.lease.run in self._runs_that_could_not_join:
            self._runs_that_could_not_join.remove(attempt.lease.run)
            return _watched("its command could not be moved into one")
        cgroup = Cgroup(str(parent / f"gpuq-run{attempt.lease.run}-{attempt.record.path.name}"))
        try:
            cgroup.create(attempt.options.mem_mib)
        except OSError as error:
            cgroup.remove()
            return _watched(f"none could be made in {parent}: {error.strerror}")
        gpus = [gpu.hardware for gpu in attempt.gpus]
        if not self._is_filter_permitted or not all(map(self.can_single_out, gpus)):
            return AttemptConfinement(cgroup)
        try:
            device_filter.deny(cgroup.path, nodes.other_than({gpu.minor for gpu in gpus}))
        except OSError as error:
            return AttemptConfinement(cgroup, warning=f"the other GPUs could not be denied to it: {error.strerror}")
        return AttemptConfinement(cgroup, hides_other_gpus=True)

    def note_failure_to_join(self, run_id: int) -> None:
        """Lets the run's next attempt go without a cgroup."""
        self._runs_that_could_not_join.add(run_id)


def _watched(why: str) -> AttemptConfinement:
    return AttemptConfinement(warning=f"it has no cgroup, and is watched instead: {why}")
