"""Stopping a state directory's runs because their container or Slurm job is ending, so that they start again."""

import signal
import time
from collections.abc import Callable

from gpuq.attempt import record
from gpuq.attempt.freezing import journal
from gpuq.attempt.record import Record
from gpuq.base.settings import Home
from gpuq.linux import procs
from gpuq.linux.procs import Process

POLL_S = 0.1
# Slurm may be signalling every process of the job, one after another. A run that it reaches is not signalled twice.
SIGNALS_S = 0.5


def cut_off_runs(home: Home, *, job: int | None = None, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Gives each run its signal and grace, and returns when none is left. It needs no store.

    With `job`, it leaves the runs of any other Slurm job alone.

    TERM tells a shim that everything around it is ending, and USR1 makes it stop its command. It records both.
    """
    if not record.paths(home):
        return
    time.sleep(SIGNALS_S)
    while True:
        active = [
            facts for path, facts in record.read_all(home) if _is_in(job, facts) and record.is_active(path, facts)
        ]
        shims = [Process(*facts.shim) for facts in active if facts.shim and not facts.terminated]
        procs.send(shims, signal.SIGTERM, signal.SIGUSR1, signal.SIGCONT)
        for path, facts in record.read_all(home):
            if facts in active:  # a frozen one can't wait for a thaw
                journal.give_up_thaw(str(path))
        meanwhile()
        if not active:
            return
        time.sleep(POLL_S)


def _is_in(job: int | None, facts: Record) -> bool:
    claim = facts.copy.lease.claim if facts.copy else None
    return job is None or (claim is not None and claim.allocation is not None and claim.allocation.job == job)
