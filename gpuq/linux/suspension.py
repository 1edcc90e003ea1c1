"""Suspending a tree of processes for no longer than the caller lives.

A guard process sends the signals. Its input is a pipe from the caller, so it continues them when the caller dies.
"""

import signal
import subprocess
import sys

from gpuq.linux import procs, suspending
from gpuq.linux.procs import Process


class Suspension:
    """Of all the processes below `parent`. Raises OSError."""

    def __init__(self, parent: Process) -> None:
        self._guard = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *map(str, parent)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._parent = parent

    def end(self) -> None:
        self._guard.communicate()
        if self._guard.returncode:  # it was killed
            suspending.resume(_below(self._parent))


def _below(parent: Process) -> list[Process]:
    return procs.descendants([parent.pid], procs.table()) if procs.is_alive(parent) else []


def _guard(parent: Process) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    seen: set[Process] = set()  # they have to go on even if the parent is killed meanwhile

    def processes() -> list[Process]:
        seen.update(_below(parent))
        return list(seen)

    try:
        suspending.suspend(processes)
        sys.stdin.read()
    finally:
        suspending.resume(list(seen))


if __name__ == "__main__":
    _guard(Process(*map(int, sys.argv[1:])))
