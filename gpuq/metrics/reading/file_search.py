"""Telling a run's own metric files from older ones and from data, a little of a search at a time."""

import contextlib
import itertools
import time
from collections.abc import Callable, Container, Iterator

from gpuq.metrics.reading import discovery
from gpuq.metrics.reading.discovery import FoundFile, Sources

MAX_ENTRIES = 2_000_000  # for each glob
# What a long search has found is returned after so many entries, and not only at its end.
RETURN_EVERY = 50_000
MAX_REMEMBERED = 5000
# A file's time comes from a clock that is up to a tick behind.
CLOCK_TICK_S = 0.01


class FileSearch:
    """Finds the files that appear or change during a run. Only the first search goes by the clock."""

    def __init__(self, sources: Sources, since: float, has_metrics: Callable[[FoundFile], bool]) -> None:
        self._sources, self._has_metrics = sources, has_metrics
        self._since, self._clock_offset = since, time.time() - time.monotonic()
        self._entries: Iterator[FoundFile | None] | None = None
        self._seen = 0
        self._found: dict[str, FoundFile] = {}
        self._passed_over: dict[int, int] = {}  # by the hash of its path, that of its time and size
        self._knows_all_older_files = False
        self.is_done = False
        self.has_given_up = False

    def restart(self) -> None:
        """Starts the search again, since it may have passed a place where a file has appeared since."""
        self._entries, self._seen, self.is_done = None, 0, False

    def search_until(self, deadline: float, known: Container[str]) -> list[FoundFile]:
        """New files with metrics, the oldest first. `is_done` then says whether a search has come to its end."""
        self._entries = self._entries or self._all_entries()
        self.is_done = False
        for file in self._entries:
            self._seen += 1
            if file and str(file.path) not in known and self._is_new(file):
                self._consider(file)
            if self._seen % RETURN_EVERY == 0:
                return self._take_found()
            if time.monotonic() >= deadline:
                return []
        self._knows_all_older_files = not self.has_given_up and len(self._passed_over) < MAX_REMEMBERED
        self._entries, self._seen, self.is_done = None, 0, True
        return self._take_found()

    def _all_entries(self) -> Iterator[FoundFile | None]:
        for search in discovery.searches(self._sources):
            yield from itertools.islice(search, MAX_ENTRIES)
            self.has_given_up |= any(True for _ in search)

    def _is_new(self, file: FoundFile) -> bool:
        if (before := self._passed_over.get(hash(file.path))) is not None:
            return before != hash((file.modified_at, file.size))
        stepped_back_s = max(0, self._clock_offset - (time.time() - time.monotonic()))
        if self._knows_all_older_files or file.modified_at >= self._since - stepped_back_s - CLOCK_TICK_S:
            return True
        self._pass_over(file)
        return False

    def _consider(self, file: FoundFile) -> None:
        with contextlib.suppress(OSError):
            if self._has_metrics(file):
                self._found.setdefault(str(file.path), file)
            else:
                self._pass_over(file)

    def _pass_over(self, file: FoundFile) -> None:
        if len(self._passed_over) < MAX_REMEMBERED or hash(file.path) in self._passed_over:
            self._passed_over[hash(file.path)] = hash((file.modified_at, file.size))
        else:
            self._knows_all_older_files = False

    def _take_found(self) -> list[FoundFile]:
        found, self._found = self._found, {}
        return sorted(found.values(), key=lambda file: (file.modified_at, len(str(file.path)), file.path))
