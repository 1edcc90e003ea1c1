"""Thawing the frozen attempts of a host that is going away, so that they can save. It needs no store.

Each GPU takes one at a time, the oldest first. Every caller finds the same order, so several may do this at once.
"""

import contextlib
import functools
import logging
import math
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

from gpuq.attempt import record
from gpuq.attempt.freezing import freezer, journal
from gpuq.attempt.freezing.journal import Entry, Step
from gpuq.attempt.freezing.target import Lost, NotThawed, Target, Unsettled
from gpuq.attempt.gpu_lock import GpuLock
from gpuq.attempt.record import Record
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.base.waiting import in_thread
from gpuq.devices.inventory import Inventory
from gpuq.linux import procs
from gpuq.linux.privileges import Account

log = logging.getLogger(__name__)


class LastThaws:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._tries: dict[Path, Future[None]] = {}

    def step(self, ending: list[Path]) -> None:
        """Begins the thaws whose turn has come, of the attempts with these records. Call it until they have ended."""
        if not any(journal.read(str(path)).is_paused for path in ending):
            return
        active = {path: facts for path, facts in record.read_all(self._home) if record.is_active(path, facts)}
        entries = {path: journal.read(str(path)) for path in active}
        waiting = {path for path, entry in entries.items() if entry.step is Step.FROZEN and not self._is_at_work(path)}
        taken = {key for path, facts in active.items() if path not in waiting for key in facts.devices}
        for path in sorted(active.keys() & ending, key=record.lease_id_of):
            facts, entry = active[path], entries[path]
            if not entry.is_paused or self._is_at_work(path):
                continue
            last_try = self._tries.pop(path, None)
            if entry.step is not Step.FROZEN:  # a killed worker has left it halfway
                self._tries[path] = in_thread(functools.partial(_recover, path, facts))
            elif entry.gpu_process is None:
                journal.give_up_thaw(str(path))
            elif path in waiting and taken.isdisjoint(facts.devices):
                taken.update(facts.devices)
                if error := last_try and last_try.exception():  # and no other run of this queue was in its way
                    log.warning("run %s ends without a thaw: %s", facts.run, error)
                    journal.give_up_thaw(str(path))
                else:
                    self._tries[path] = in_thread(functools.partial(_thaw, path, facts, entry))

    def _is_at_work(self, path: Path) -> bool:
        """Whether this or any other process is freezing or thawing the attempt."""
        own = self._tries.get(path)
        return (own is not None and not own.done()) or files.is_locked(Path(journal.path_of(str(path))))


def _recover(path: Path, facts: Record) -> None:
    with contextlib.suppress(Unsettled, Lost):
        freezer.recover(_target(path, facts))


def _thaw(path: Path, facts: Record, entry: Entry) -> None:
    """Raises GpuqError if it is not to be tried again."""
    if facts.copy is None:
        raise NotThawed("its record is damaged")
    ends_at = facts.allocation.ends_at_uptime if facts.allocation else None
    if procs.uptime() + facts.copy.lease.shape.grace_s > (ends_at or math.inf):
        raise NotThawed("its Slurm job could end while it saves")
    gpus = [device for device in Inventory.read().devices if device.uuid in entry.room_mib]
    with contextlib.suppress(Unsettled, Lost), contextlib.ExitStack() as locks:
        for uuid in entry.room_mib:
            if (lock := GpuLock(uuid, facts.copy.store).acquire()) is None:
                raise NotThawed("another queue of this machine has its GPU")
            locks.callback(lock.close)
        freezer.thaw_to_end(replace(_target(path, facts), gpus=gpus))
        record.wake_shim(facts)


def _target(path: Path, facts: Record) -> Target:
    account = Account(*facts.account) if facts.account else None
    return Target(str(path), functools.partial(record.processes_of, path, facts), account=account)
