"""Stopping and continuing all the processes of a tree.

Parents are stopped first and continued last. So none sees a child stopped, which a shell would take for Ctrl-Z.
"""

import signal
import time
from collections.abc import Callable, Collection

from gpuq.linux import procs
from gpuq.linux.procs import Process

# A process that waits for a disk stops only when that is over, but does nothing more before it does.
PATIENCE_S, POLL_S = 2.0, 0.001


def suspend(processes: Callable[[], list[Process]]) -> None:
    """Returns once a fresh listing has no process that could still run: one may fork just before it stops."""
    signalled: set[Process] = set()
    while fresh := [each for each in _parents_first(processes()) if each not in signalled]:
        signalled.update(fresh)
        deadline = time.monotonic() + PATIENCE_S
        for process in fresh:
            procs.send([process], signal.SIGSTOP)
            while _is_running(process) and time.monotonic() < deadline:
                time.sleep(POLL_S)


def resume(processes: list[Process], except_for: Collection[Process] = ()) -> None:
    procs.send((each for each in reversed(_parents_first(processes)) if each not in except_for), signal.SIGCONT)


def _parents_first(processes: list[Process]) -> list[Process]:
    return sorted(processes, key=lambda process: (process.born, process.pid))


def _is_running(process: Process) -> bool:
    return procs.is_alive(process) and not procs.is_suspended(process)
