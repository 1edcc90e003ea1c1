"""Stopping a state directory's runs because their container or Slurm job is ending, so that they start again."""

import signal
import time
from collections.abc import Callable, Collection

from gpuq.attempt import record
from gpuq.attempt.freezing.last_thaws import LastThaws
from gpuq.attempt.record import Record
from gpuq.base.settings import Home
from gpuq.linux import procs
from gpuq.linux.procs import Process

POLL_S = 0.1
# Slurm may be signalling every process of the job, one after another. A run that it reaches is not signalled twice.
SIGNALS_S = 0.5


def cut_off_runs(
    home: Home,
    *,
    job: int | None = None,
    gpu_keys: Collection[str] = (),
    may_thaw: Callable[[], bool] = lambda: True,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Gives each run its signal and grace, a frozen one after a thaw, and returns when none is left. It needs no store.

    With `job`, it leaves the runs of any other Slurm job alone. With `gpu_keys`, it leaves those of other GPUs.

    TERM tells a shim that everything around it is ending, and USR1 makes it stop its command. It records both.
    """
    if not record.paths(home):
        return
    time.sleep(SIGNALS_S)
    thaws = LastThaws(home)
    while True:
        active = {
            path: facts
            for path, facts in record.read_all(home)
            if _is_in(job, facts) and _is_on(gpu_keys, facts) and record.is_active(path, facts)
        }
        shims = [Process(*facts.shim) for facts in active.values() if facts.shim and not facts.terminated]
        procs.send(shims, signal.SIGTERM, signal.SIGUSR1, signal.SIGCONT)
        if may_thaw():
            thaws.step(list(active))
        meanwhile()
        if not active:
            return
        time.sleep(POLL_S)


def _is_on(gpu_keys: Collection[str], facts: Record) -> bool:
    return not gpu_keys or any(key in gpu_keys for key in facts.devices)


def _is_in(job: int | None, facts: Record) -> bool:
    return job is None or (facts.allocation is not None and facts.allocation.job == job)
