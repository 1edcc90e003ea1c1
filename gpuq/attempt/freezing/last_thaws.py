"""Thawing the frozen attempts of a host that is going away, so that they can save. It needs no store.

Each GPU takes one at a time, the oldest first. Every caller finds the same order, so several may do this at once.
"""

import contextlib
import functools
import logging
import threading
from pathlib import Path

from gpuq.attempt import record
from gpuq.attempt.freezing import freezer, journal
from gpuq.attempt.freezing.journal import Step
from gpuq.attempt.freezing.target import Lost, NotThawed, Target, Unsettled
from gpuq.attempt.gpu_lock import GpuLock
from gpuq.attempt.record import Record
from gpuq.base.settings import Home
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError
from gpuq.linux.privileges import Account

log = logging.getLogger(__name__)


class LastThaws:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._threads: dict[Path, threading.Thread] = {}

    def step(self, ending: list[Path]) -> None:
        """Begins the thaws whose turn has come, of the attempts with these records. Call it until they have ended."""
        if not any(journal.read(str(path)).is_paused for path in ending):
            return
        active = [(path, facts) for path, facts in record.read_all(self._home) if record.is_active(path, facts)]
        entries = {path: journal.read(str(path)) for path, _ in active}
        taken = {key for path, facts in active if entries[path].step is not Step.FROZEN for key in facts.devices}
        for path, facts in sorted(active, key=lambda each: record.lease_id_of(each[0])):
            entry = entries[path]
            if path not in ending or not entry.is_paused:
                continue
            if entry.step is not Step.FROZEN:  # a killed worker may have left it halfway
                self._begin(path, facts)
            elif entry.gpu_process is None:
                journal.give_up_thaw(str(path))
            elif taken.isdisjoint(facts.devices):
                taken.update(facts.devices)
                self._begin(path, facts)

    def _begin(self, path: Path, facts: Record) -> None:
        if path not in self._threads or not self._threads[path].is_alive():
            self._threads[path] = threading.Thread(target=_thaw_or_give_up, args=(path, facts), daemon=True)
            self._threads[path].start()


def _thaw_or_give_up(path: Path, facts: Record) -> None:
    try:
        with contextlib.suppress(Unsettled, Lost):  # the next step tries again, or its shim ends it
            _thaw(path, facts)
    except GpuqError as error:
        log.warning("run %s ends without a thaw: %s", facts.run, error)
        journal.give_up_thaw(str(path))


def _thaw(path: Path, facts: Record) -> None:
    entry = journal.read(str(path))
    gpus = [device for device in Inventory.read().devices if device.uuid in entry.room_mib]
    processes = functools.partial(record.processes_of, path, facts)
    target = Target(str(path), processes, gpus, account=Account(*facts.account) if facts.account else None)
    if entry.step is not Step.FROZEN:
        freezer.recover(target)
        return
    if facts.copy is None:
        raise NotThawed("its record is damaged")
    with contextlib.ExitStack() as locks:
        for uuid in entry.room_mib:
            if (lock := GpuLock(uuid, facts.copy.store).acquire()) is None:
                raise NotThawed("another queue of this machine has its GPU")
            locks.callback(lock.close)
        freezer.thaw_to_end(target)
        record.wake_shim(facts)
