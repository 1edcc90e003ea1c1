"""Reading one attempt's metrics, a little at a time."""

import contextlib
import errno
import math
import stat
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gpuq.metrics.curves.run_metrics import RunMetrics
from gpuq.metrics.reading import file_places, file_search
from gpuq.metrics.reading.csv_rows import CsvReader
from gpuq.metrics.reading.cursor import Cursor, Writer
from gpuq.metrics.reading.discovery import FoundFile, Sources
from gpuq.metrics.reading.file_search import FileSearch
from gpuq.metrics.reading.output.log_lines import LogReader
from gpuq.metrics.reading.state import MetricsState
from gpuq.metrics.reports import Place, Provenance, Reading, Report, Source

BUDGET_S = 0.05
SEARCH_SHARE = 0.2  # of the budget, while the attempt runs
MAX_FILES = 2000  # that have metrics, of each kind
SAVE_INTERVAL_WHILE_BEHIND_S = 1.0


class _File(NamedTuple):
    path: Path
    cursor: Cursor
    attempt: int


class Collector:
    """Reads an attempt's files into curves, for one thread at a time. Trouble with a file raises nothing."""

    def __init__(
        self, checkpoint: Path, sources: Sources, wanted: str | None = None, carried: str | bytes | None = None
    ) -> None:
        """Goes on from the checkpoint, or from another host's state `carried` if that is further on."""
        self._checkpoint, self._sources = checkpoint, sources
        self.wanted = wanted  # the ranking metric
        state = self.state = MetricsState.load(checkpoint)
        self._is_saved = True
        self.waits_for_room = False  # the checkpoint could not be written
        if carried and (other := MetricsState.loads(carried)).revision > state.revision:
            state, self.state, self._is_saved = other, other, False
        if not state.logs:
            state.wanted, state.since = wanted, sources.since
            if state.revision and sources.logs[0].exists():  # curves of an earlier format, which has no cursors here
                state.metrics = RunMetrics()
        self._saved_at = -math.inf
        self._writer = Writer.RUNNING
        self._search = FileSearch(sources, min(sources.since, state.since or 0), self._has_metrics)
        self._read_to_end: dict[int, tuple[int, int, int]] = {}  # by cursor: the file as it was then
        while len(state.logs) < len(sources.logs):
            state.logs.append(Cursor(Place(Source.LOG, ""), self._next_number(), log=LogReader()))
        if sources.metrics_file and str(sources.metrics_file) not in state.files:
            state.files[str(sources.metrics_file)] = Cursor(Place(Source.METRICS_FILE, ""), self._next_number())

    @property
    def metrics(self) -> RunMetrics:
        return self.state.metrics

    def poll(self, budget_s: float = BUDGET_S) -> bool:
        """Reads for about that long at most, and one block at least. Returns whether it has caught up."""
        began = time.monotonic()
        is_running = self._writer is Writer.RUNNING
        if is_running or not self._search.is_done:
            with self._sources.as_owner():
                self._search_until(began + budget_s * (SEARCH_SHARE if is_running else 1))
        has_caught_up = self._read_until(began + budget_s) and (is_running or self._search.is_done)
        if has_caught_up and not is_running and self.state.attempts_read < len(self._sources.logs):
            self.state.attempts_read, self._is_saved = len(self._sources.logs), False
        if has_caught_up or began - self._saved_at >= SAVE_INTERVAL_WHILE_BEHIND_S:
            self._save()
        return has_caught_up

    def finish(self, budget_s: float = BUDGET_S, *, was_killed: bool = False) -> bool:
        """Reads like `poll`, once the attempt has ended. Call it until it returns True."""
        if self._writer is Writer.RUNNING:
            self._writer = Writer.KILLED if was_killed else Writer.EXITED
            self._search.restart()
            self._read_to_end.clear()
        return self.poll(budget_s)

    def _next_number(self) -> int:
        return len(self.state.logs) + len(self.state.files)

    def _cursor(self, file: FoundFile) -> Cursor:
        place, fold, writers = file_places.of(file.path, file.source, self._sources.directory, self._sources.cwd)
        reader = CsvReader(file.is_named) if file.source is Source.CSV else None
        return Cursor(place, self._next_number(), fold=fold, writers=writers, csv=reader)

    def _has_metrics(self, file: FoundFile) -> bool:
        """Whether a file has metrics, by a table's first rows, so that data uses up no limit. Raises OSError."""
        if file.source is not Source.CSV:
            return True
        cursor = self._cursor(file)
        readings = cursor.read(file.path, Writer.EXITED, self.state.wanted) or []
        return any(isinstance(each, Report) and each.values for each in [*readings, *cursor.finish(Writer.EXITED)])

    def _search_until(self, deadline: float) -> None:
        for file in self._search.search_until(deadline, self.state.files):
            if sum(cursor.source is file.source for cursor in self.state.files.values()) < MAX_FILES:
                self.state.files[str(file.path)] = self._cursor(file)
            else:
                self._note_limit(
                    "files", f"it has over {MAX_FILES:,} files of metrics: {file.path.name!r} was not read"
                )
        if self._search.has_given_up:
            sentence = f"the search for its metrics was given up after {file_search.MAX_ENTRIES:,} files and folders"
            self._note_limit("search", f"{sentence}: narrow --metrics-from")

    def _note_limit(self, limit: str, sentence: str) -> None:
        if limit not in self.metrics.left_out:
            self.metrics.left_out[limit] = sentence
            self._note_change()

    def _read_until(self, deadline: float) -> bool:
        """Reads the kinds of source in turns, each from its oldest file. Returns whether all is read."""
        queues: dict[Source, deque[_File]] = {}
        for file in self._files():
            queues.setdefault(file.cursor.source, deque()).append(file)
        while True:
            has_read = [self._read_first(queue) for queue in queues.values()]
            if not any(has_read):
                return True
            if time.monotonic() >= deadline:
                return False

    def _files(self) -> Iterator[_File]:
        for attempt, (path, cursor) in enumerate(zip(self._sources.logs, self.state.logs, strict=False), 1):
            yield _File(path, cursor, attempt)
        for name, cursor in self.state.files.items():
            yield _File(Path(name), cursor, len(self._sources.logs))

    def _read_first(self, queue: deque[_File]) -> bool:
        """Reads a block of the first file that has one."""
        while queue:
            rights = contextlib.nullcontext if queue[0].cursor.source is Source.LOG else self._sources.as_owner
            with contextlib.suppress(OSError), rights():
                if self._read_block(queue[0]):
                    return True
            queue.popleft()
        return False

    def _read_block(self, file: _File) -> bool:
        status = file.path.stat()
        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        if not stat.S_ISREG(status.st_mode) or self._read_to_end.get(file.cursor.number) == version:
            return False
        writer = self._writer if file.attempt == len(self._sources.logs) else Writer.KILLED
        readings = file.cursor.read(file.path, writer, self.state.wanted)
        if readings is None:
            self._read_to_end[file.cursor.number] = version
            if writer is not Writer.RUNNING:
                self._add(file.cursor.finish(writer), file)
            return False
        self._add(readings, file)
        if writer is not Writer.RUNNING:  # so that the next attempt begins past a half-written line
            self._is_saved = False
        return True

    def _add(self, readings: list[Reading], file: _File) -> None:
        cursor = file.cursor
        spans_attempts = cursor.source is not Source.LOG and self.state.attempts_read < file.attempt - 1
        provenance = Provenance(file.attempt, cursor.number, cursor.rewrites, cursor.writers, spans_attempts)
        for reading in readings:
            if isinstance(reading, Report):
                if not reading.values and cursor.source is not Source.EVENTS:
                    continue
                if cursor.fold and not reading.fold:
                    reading = reading._replace(fold=cursor.fold)
            self.metrics.add(reading, provenance, self.wanted, cursor.modified_at)
            self._note_change()

    def _note_change(self) -> None:
        self.state.revision += 1
        self._is_saved = False

    def _save(self) -> None:
        if not (self.metrics.traces or self.metrics.left_out):
            self._is_saved = True
        elif not self._is_saved:
            self._saved_at = time.monotonic()
            try:
                self.state.save(self._checkpoint)
                self._is_saved, self.waits_for_room = True, False
            except OSError as error:  # the next call tries again
                self.waits_for_room = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
