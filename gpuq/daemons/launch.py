"""Starting the service or a worker in the background: through its unit if it has one, or else as a detached child."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.daemons import own_log, systemd
from gpuq.daemons.pid_file import Holder, PidFile
from gpuq.errors import GpuqError, Unavailable

START_S = 150
UNIT_START_S = 30
POLL_S = 0.025
UNIT_POLL_S = 0.1
ERROR_PREFIX = "gpuq: "


@dataclass(frozen=True)
class Daemon:
    """A gpuq command that is to run in the background."""

    role: str
    arguments: list[str]
    pid_file: PidFile
    log: Path
    cwd: str | None = None


class Launch:
    """Starts a daemon as it is made. Several can so start side by side, and be waited for in turn."""

    def __init__(self, home: Home, daemon: Daemon) -> None:
        self._home, self._daemon = home, daemon
        self._log_start = 0
        self._former_holder = daemon.pid_file.former_holder()
        self._unit = systemd.start_unit(home, daemon.role, daemon.arguments)
        self._child = None if self._unit else self._start_child()

    def wait_until_ready(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Waits until the daemon is ready, or another process that has won its role."""
        if self._unit and self._wait_for_unit(*self._unit):
            return
        # After a unit that failed, a child fails in the same way and says why, or else it works.
        child = self._child or self._start_child()
        pid_file, deadline = self._daemon.pid_file, time.monotonic() + START_S
        while not self._is_ready(pid_file.holder()):
            if child.poll() is not None and not pid_file.holder():
                raise GpuqError(self._why_it_stopped())
            if time.monotonic() > deadline:
                raise Unavailable(f"not ready after {START_S} s: see {self._daemon.log}")
            meanwhile()
            time.sleep(POLL_S)
        child.returncode = 0  # it is meant to outlive us, which Popen would warn of

    def _is_ready(self, holder: Holder | None) -> bool:
        return holder is not None and holder.is_ready and holder != self._former_holder

    def _wait_for_unit(self, manager: systemd.Manager, unit: str) -> bool:
        started = time.monotonic()
        while not self._is_ready(holder := self._daemon.pid_file.holder()):
            waited_s = time.monotonic() - started
            if not holder and (waited_s > UNIT_START_S or not systemd.is_active(manager, unit)):
                return False
            if waited_s > START_S:
                raise Unavailable(f"not ready after {START_S} s: see `journalctl {manager} -u {unit}`")
            time.sleep(UNIT_POLL_S)
        return True

    def _start_child(self) -> subprocess.Popen[bytes]:
        daemon = self._daemon
        own_log.rotate_if_full(daemon.log)
        self._log_start = files.size_of(daemon.log)
        with open(files.open_to_append(daemon.log), "ab") as output:
            return subprocess.Popen(
                [*systemd.scope_command(daemon.role), sys.executable, "-P", "-m", "gpuq", *daemon.arguments],
                cwd=daemon.cwd,
                env={**os.environ, "GPUQ_HOME": str(self._home.path)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _why_it_stopped(self) -> str:
        log = self._daemon.log
        last = files.read_from(log, self._log_start, 2**20).decode(errors="replace").strip().rpartition("\n")[2]
        if last.startswith(ERROR_PREFIX):
            return last.removeprefix(ERROR_PREFIX)
        if os.statvfs(log.parent).f_bavail == 0:
            return f"the disk of {log.parent} is full: make room on it"
        return f"it stopped as it started ({last or 'without a word'}): see {log}"
