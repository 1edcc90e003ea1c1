"""Ending and waking gpuq's own processes, in bounded time."""

import signal

from gpuq.base.waiting import wait_until
from gpuq.linux import procs
from gpuq.linux.procs import Process

STOP_S = 10
POLL_S = 0.01


def stop(processes: list[Process]) -> list[Process]:
    """Sends TERM, and later KILL. Returns those that outlive both, as one does that hangs in the kernel."""
    for signals in ((signal.SIGTERM, signal.SIGCONT), (signal.SIGKILL,)):
        procs.send(processes, *signals)
        wait_until(lambda: not any(map(procs.is_alive, processes)), STOP_S, POLL_S)
    return list(filter(procs.is_alive, processes))


def wake(process: Process) -> bool:
    """Lets a process go on that a signal has suspended, as Ctrl-Z does. Returns whether it was suspended."""
    is_suspended = procs.is_suspended(process)
    if is_suspended:
        procs.send([process], signal.SIGCONT)
    return is_suspended
