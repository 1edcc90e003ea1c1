"""This service's copy of every log, so that a log stays readable after its host has gone."""

import contextlib
import os
import threading
import time
from pathlib import Path

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.errors import NotFound
from gpuq.logs.reader import Log
from gpuq.model import Reading, StoredRun
from gpuq.store import Store
from gpuq.store.messages import bus
from gpuq.store.messages.log_transfer import Fetcher
from gpuq.store.messages.outbox import PendingLog

# What one log gets of a round, so that a huge one does not hold up the others.
BYTES_PER_ROUND = 32 * 2**20
# What a round spends on logs whose worker is away, and how long each then rests.
SEARCH_S = 1
SEARCH_AGAIN_S = 60
MAX_ABSENT_BACKLOG = 1000


class LogCopies:
    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self._fetcher = Fetcher(store, home)
        self._growing: dict[PendingLog, int] = {}
        self._searched_at: dict[PendingLog, float] = {}
        self._given_up: set[tuple[int, int]] = set()
        self._mutex = threading.Lock()

    def open(self, run: StoredRun, attempt: int | None) -> tuple[Log, list[str]]:
        """Returns the log of one attempt or of all, and the hosts from which a part is still missing."""
        if attempt is not None and attempt > len(run.attempts):
            raise NotFound(f"run {run.id} has no attempt {attempt}: it has had {len(run.attempts)}")
        numbers = range(1, len(run.attempts) + 1) if attempt is None else [attempt]
        missing = [run.attempts[number - 1].host for number in numbers if not self._fetch_attempt(run, number)]
        return Log([self._path(run.id, number) for number in numbers]), missing

    def notice(self, reading: Reading) -> None:
        with self._mutex:
            for activity in reading.activities:
                self._growing[PendingLog(activity.run, activity.attempt, reading.gpu_key)] = activity.log_bytes

    def collect(self) -> None:
        """Copies what other hosts have written since the last call."""
        with self._mutex:
            growing, self._growing = self._growing, {}
        behind = [each for each, size in growing.items() if size > files.size_of(self._path(each.run, each.attempt))]
        pending_logs = self._store.outbox.pending_logs(self._home.id)
        if not behind and not pending_logs:
            return
        online = {gpu.key for gpu in self._store.board.read().gpus if gpu.online}
        now = time.monotonic()
        self._searched_at = {each: at for each, at in self._searched_at.items() if now - at < SEARCH_AGAIN_S}
        of_offline_workers = [
            each for each in pending_logs if each.worker not in online and each not in self._searched_at
        ]
        for pending in pending_logs:
            if pending.worker in online and not self._fetch_pending(pending, from_worker=True):
                online.discard(pending.worker)
        for run in self._store.runs.read({each.run for each in behind}):
            last = run.attempts[-1] if run.attempts else None
            if not last or last.outcome or last.worker not in online or self._is_local(last.home):
                continue
            if self._fetcher.from_worker(run.id, len(run.attempts), last.worker, BYTES_PER_ROUND) is None:
                online.discard(last.worker)
        deadline = time.monotonic() + SEARCH_S
        while of_offline_workers and time.monotonic() < deadline:
            self._searched_at[of_offline_workers[-1]] = now
            self._fetch_pending(of_offline_workers.pop(), from_worker=False)

    def forget_absent_services(self) -> None:
        """Stops Redis from listing logs for a service that is gone. One that returns fetches on demand."""
        outbox = self._store.outbox
        outbox.enrol(self._home.id)
        for home in outbox.homes():
            if outbox.backlog(home) > MAX_ABSENT_BACKLOG and not self._store.bus.is_heard(bus.service_topic(home)):
                outbox.dismiss(home)

    def _path(self, run_id: int, number: int) -> Path:
        return self._home.log(self._store.id, run_id, number)

    def _is_local(self, home_id: str | None) -> bool:
        """Whether that state directory writes its logs here: this one, or a node's of `gpuq cluster`."""
        return home_id is None or home_id.partition(".")[0] == self._home.id

    def _fetch_pending(self, pending: PendingLog, *, from_worker: bool) -> bool:
        """Fetches a log, and confirms it once it is whole here or lost. Returns whether its worker answered."""
        path = self._path(pending.run, pending.attempt)
        run = next(self._store.runs.read([pending.run]), None)
        outcome = run and run.attempts[pending.attempt - 1].outcome
        size, at_worker = (outcome and outcome.log_bytes) or 0, None
        if files.size_of(path) < size:
            if from_worker:
                at_worker = self._fetcher.from_worker(pending.run, pending.attempt, pending.worker, BYTES_PER_ROUND)
                if at_worker is None:
                    return False
            if at_worker is None or at_worker < size:
                self._fetcher.from_services(pending.run, pending.attempt, size)
        if files.size_of(path) >= size or (at_worker is not None and at_worker < size):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                os.fsync(file.fileno())
                files.sync_directory(path.parent)
            self._store.outbox.received(self._home.id, pending)
        return True

    def _fetch_attempt(self, run: StoredRun, number: int) -> bool:
        """Brings the copy of an attempt's log up to date. Returns whether it has all that was written so far."""
        attempt, path = run.attempts[number - 1], self._path(run.id, number)
        size = attempt.outcome.log_bytes if attempt.outcome else None
        if self._is_local(attempt.home) or (size is not None and files.size_of(path) >= size):
            return True
        if attempt.outcome and size is None:
            # It was given up. Its log ends with what had arrived, or the next attempt's would move under a reader.
            if not path.exists() and (run.id, number) not in self._given_up:
                self._fetcher.from_services(run.id, number, None)
                self._given_up.add((run.id, number))
            return True
        worker = self._store.gpus.get(attempt.worker)
        if worker and worker.gpu.online and worker.gpu.worker.home == attempt.home:
            at_worker = self._fetcher.from_worker(run.id, number, attempt.worker)
            if at_worker is not None and at_worker >= (size or 0):
                return True
        self._fetcher.from_services(run.id, number, size)
        return size is not None and files.size_of(path) >= size
