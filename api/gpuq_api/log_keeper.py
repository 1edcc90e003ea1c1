"""This service's copy of every log, so that a log stays readable after its host has gone."""

import threading
from pathlib import Path

from gpuq import files
from gpuq.errors import NotFound
from gpuq.logs.reader import Log
from gpuq.model import Reading, StoredRun
from gpuq.settings import Home
from gpuq.store import Store, log_transfer
from gpuq.store.errands import Parcel


class LogKeeper:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._growing: dict[Parcel, int] = {}
        self._tried: set[Parcel] = set()  # other services are asked once for what an absent worker has
        self._mutex = threading.Lock()

    def open(self, run: StoredRun, attempt: int | None) -> tuple[Log, list[str]]:
        """The log of one attempt or of all, and the hosts from which a part is still missing."""
        if attempt is not None and attempt > len(run.attempts):
            raise NotFound(f"run {run.id} has no attempt {attempt}: it has had {len(run.attempts)}")
        numbers = range(1, len(run.attempts) + 1) if attempt is None else [attempt]
        missing = [run.attempts[number - 1].host for number in numbers if not self._update(run, number)]
        return Log([self._path(run.id, number) for number in numbers]), missing

    def notice(self, reading: Reading) -> None:
        with self._mutex:
            for activity in reading.activities:
                self._growing[Parcel(activity.run, activity.attempt, reading.device)] = activity.log_bytes

    def collect(self) -> None:
        """Copies what other hosts have written since the last call."""
        with self._mutex:
            growing, self._growing = self._growing, {}
        behind = [each for each, size in growing.items() if size > files.size_of(self._path(each.run, each.attempt))]
        parcels = self._store.errands.parcels(self._home.id)
        if not behind and not parcels:
            return
        online = {device.key for device in self._store.leases.board().devices if device.online}
        due = [parcel for parcel in parcels if parcel.worker in online or parcel not in self._tried]
        runs = {run.id: run for run in self._store.runs.read({each.run for each in [*due, *behind]})}
        for parcel in due:
            run = runs.get(parcel.run)
            if run is None or self._update(run, parcel.attempt):
                self._store.errands.received(self._home.id, parcel)
        self._tried = set(parcels)
        for each in behind:
            if (run := runs.get(each.run)) and each.attempt <= len(run.attempts):
                self._update(run, each.attempt)

    def _path(self, run_id: int, number: int) -> Path:
        return self._home.log(self._store.id, run_id, number)

    def _update(self, run: StoredRun, number: int) -> bool:
        """Returns whether the copy is as complete as it can be."""
        attempt, path = run.attempts[number - 1], self._path(run.id, number)
        size = attempt.outcome.log_bytes if attempt.outcome else None
        if attempt.home in (None, self._home.id) or (size is not None and files.size_of(path) >= size):
            return True
        is_given_up = attempt.outcome is not None and size is None
        return is_given_up or log_transfer.fetch(self._store, path, run.id, number, attempt.worker, size)
