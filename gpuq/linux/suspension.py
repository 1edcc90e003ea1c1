"""Suspending a tree of processes for no longer than the caller lives.

A guard process sends the signals. Its input is a pipe from the caller, so it continues them when the caller dies.
"""

import signal
import subprocess
import sys

from gpuq.linux import procs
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
            procs.send(_below(self._parent), signal.SIGCONT)


def _below(parent: Process) -> list[Process]:
    return procs.descendants([parent.pid], procs.table()) if procs.is_alive(parent) else []


def _guard(parent: Process) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    suspended: set[Process] = set()
    try:
        while new := set(_below(parent)) - suspended:  # one may have forked meanwhile
            suspended |= new
            procs.send(new, signal.SIGSTOP)
        sys.stdin.read()
    finally:
        procs.send(suspended, signal.SIGCONT)


if __name__ == "__main__":
    _guard(Process(*map(int, sys.argv[1:])))
