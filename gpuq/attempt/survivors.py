"""Standing in for a shim that was killed: enforcing the attempt's limits, and waiting for its last process."""

import functools
import logging
import signal
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuq.attempt import record
from gpuq.attempt.record import Record
from gpuq.attempt.watchdog import StopRules, Watchdog
from gpuq.devices import mps
from gpuq.linux import procs
from gpuq.linux.procs import Process

log = logging.getLogger(__name__)

SECOND_LOOK_S = 0.1


class Survivors:
    def __init__(self, run_id: int, record_path: Path, rules: StopRules) -> None:
        self._run_id, self._record_path, self._rules = run_id, record_path, rules
        self._processes: list[Process] = []
        self._empty_since: float | None = None
        self._watchdog: Watchdog | None = None
        self._noted: dict[str, Any] = {}

    def step(self, facts: Record, *, should_stop: bool) -> bool:
        """Takes one step. Returns whether any process is left."""
        self._processes, now = record.find_processes(self._record_path, facts), procs.uptime()
        cgroup = record.cgroup_of(facts)
        if not self._processes and not (cgroup and cgroup.is_populated()):
            if cgroup:
                self._noted |= cgroup.oom_facts()
                cgroup.remove()
            # One pass over /proc can miss a process that is being born, so it takes two.
            self._empty_since = self._empty_since or now
            return now - self._empty_since < SECOND_LOOK_S
        self._empty_since = None
        if self._watchdog is None:
            log.warning("the shim of run %d was killed: waiting for its processes to end", self._run_id)
            path, began, kill = str(self._record_path), facts.began or now, functools.partial(self._kill, facts)
            self._watchdog = Watchdog(
                self._rules, path, began, self._noted.update, lambda: self._processes, kill, self._detach
            )
        if facts.command and Process(*facts.command) not in self._processes:
            self._watchdog.command_has_ended()
        self._watchdog.step(should_stop=should_stop)
        return True

    def added_to(self, facts: Record) -> Record:
        """The record with what the shim would have noted."""
        return replace(facts, **self._noted)

    def _detach(self, processes: list[Process]) -> None:
        mps.end_clients(self._rules.mps_directory, {each.pid for each in processes})

    def _kill(self, facts: Record) -> None:
        self._detach(self._processes)
        if cgroup := record.cgroup_of(facts):
            cgroup.kill()
        procs.send(self._processes, signal.SIGKILL)
