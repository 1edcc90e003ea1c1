"""Each run's words, kept in memory once the dashboard has been opened, so that a filter need not read every run.

A copy in the state directory spares the next service reading them all again.
"""

import contextlib
import json
import re
import sys
import threading
from collections.abc import Iterator
from typing import NamedTuple

from gpuq import __version__
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.errors import GpuqError
from gpuq.metrics.results.conditions import number_in
from gpuq.store import Store
from gpuq.store.runs import RunText
from gpuq.store.scope import Scope
from gpuq.sweeps.template import name_of, shown_command_of
from gpuq_api.http.caller import Caller
from gpuq_api.hub import Hub
from gpuq_api.presenters.redaction import program_of

# A longer text, like that of a trial which is yet to be drawn, is read from the store for each search.
MAX_CACHED_LENGTH = 1000


def substring_pattern(word: str) -> re.Pattern[str]:
    return re.compile(re.escape(word.casefold()))


def filter_pattern(word: str) -> re.Pattern[str]:
    """As `substring_pattern`, but NAME=VALUE matches that whole name and value, and a number in any spelling."""
    name, _, value = word.casefold().partition("=")
    if not name or not value:
        return substring_pattern(word)
    start, values = re.escape(f"{name}="), "|".join(map(re.escape, {value, _usual_spelling(value)}))
    # With the look back after the name, the pattern begins with plain text, which is found much faster.
    return re.compile(rf"{start}(?<!\w{start})(?:{values})(?![\w.+-])")


class _PublicText(NamedTuple):
    """What other members may search of a run."""

    owner: str | None
    text: str


class TextIndex:
    """Follows new and removed runs. It is built anew when `gpuq set` has changed parameters, which is rare."""

    def __init__(self, store: Store, hub: Hub, home: Home, *, is_shared: bool) -> None:
        self._store, self._hub, self._is_shared = store, hub, is_shared
        self._path = home.path / "text-index.json"
        self._lock = threading.Lock()
        self._built_for = (-1, 0)
        self._last_id = 0
        self._texts: dict[int, str] = {}
        self._public: dict[int, _PublicText] = {}
        self._not_cached: set[int] = set()
        self._replaces: dict[int, int] = {}  # by the id of a rerun
        self._is_saved = False

    def search(self, caller: Caller, words: list[re.Pattern[str]]) -> list[int]:
        """Returns, in order, the runs that have all the words in what the caller may see of them."""
        with self._lock:
            self._catch_up()
            texts = self._texts.copy()
            if not caller.is_admin:
                texts |= {run: each.text for run, each in self._public.items() if each.owner != caller.name}
            unread = sorted(run for run in self._not_cached if run not in texts)
        found = list(texts)
        for word in words:
            search = word.search
            found = [run for run in found if search(texts[run])]
        return sorted([*found, *self._search_the_store(unread, words)])

    def reruns(self, *, wait: bool) -> dict[int, int]:
        """Returns the latest rerun of each run that has one. Without `wait`, the newest may be missing."""
        if wait:
            with self._lock:
                self._catch_up()
        return {earlier: run for run, earlier in sorted(self._replaces.copy().items())}

    def update_in_background(self) -> None:
        def catch_up() -> None:
            with self._lock, contextlib.suppress(GpuqError, OSError):
                self._catch_up()
                if not self._path.exists():
                    self._save()

        if not self._lock.locked():
            threading.Thread(target=catch_up, name="text-index", daemon=True).start()

    def keep_current(self) -> None:
        """Brings the index and its copy up to date. A queue whose dashboard was never opened has neither."""
        if self._path.exists():
            with self._lock:
                self._catch_up()
                if not self._is_saved:
                    self._save()

    def _stamp(self, last_id: int, params_revision: int) -> list[object]:
        """What a copy is good for. A store that has gone back in time has another run under the last id, or none."""
        submitted = [run.submitted_at for run in self._store.runs.read([last_id])]
        return [__version__, self._store.id, self._is_shared, last_id, submitted, params_revision]

    def _save(self) -> None:
        public = [[run, *each] for run, each in self._public.items()]
        parts = [list(self._texts), list(self._texts.values()), public, list(self._not_cached)]
        last_id = max([0, *self._texts, *self._not_cached])
        stamp = self._stamp(last_id, self._built_for[1])
        files.write_private(self._path, json.dumps([last_id, stamp, *parts, [*self._replaces.items()]]))
        self._is_saved = True

    def _load(self, params_revision: int) -> None:
        """Takes up the copy if it is whole and fits the store, and else begins empty."""
        self._last_id, self._is_saved = 0, False
        self._texts, self._public, self._not_cached, self._replaces = {}, {}, set(), {}
        try:
            last_id, stamp, ids, texts, public, not_cached, replaces = json.loads(self._path.read_bytes())
        except (OSError, ValueError, TypeError):
            return
        if stamp == self._stamp(last_id, params_revision):
            self._last_id, self._is_saved = last_id, True
            self._texts, self._not_cached = dict(zip(ids, texts, strict=True)), set(not_cached)
            self._public = {run: _PublicText(owner, sys.intern(text)) for run, owner, text in public}
            self._replaces = dict(replaces)

    def _catch_up(self) -> None:
        runs, built_for = self._store.runs, (self._hub.connection_count, self._store.runs.params_revision())
        if self._built_for != built_for:  # a store that has gone back in time gives ids out again
            self._load(built_for[1])
            self._built_for = built_for
        self._add(runs.texts(runs.ids(Scope().between(self._last_id + 1))))
        indexed = Scope().between(1, self._last_id)
        if sum(runs.counts(indexed).values()) == len(self._texts) + len(self._not_cached):
            return
        # Runs were removed, or a large sweep has got its runs after a later submit.
        existing, known = set(runs.ids(indexed)), self._texts.keys() | self._not_cached
        for run_id in known - existing:
            self._texts.pop(run_id, None)
            self._public.pop(run_id, None)
            self._not_cached.discard(run_id)
            self._replaces.pop(run_id, None)
            self._is_saved = False
        self._add(runs.texts(sorted(existing - known)))

    def _add(self, runs: Iterator[RunText]) -> None:
        for run in runs:
            if self._is_shared:
                public = f"{_heading_of(run)} {program_of(run.options, run.row)}".casefold()
                self._public[run.id] = _PublicText(run.options.owner, sys.intern(public))
            text = _text_of(run)
            if run.row.is_undrawn or len(text) > MAX_CACHED_LENGTH:
                self._not_cached.add(run.id)
            else:
                self._texts[run.id] = text
            if run.row.replaces:
                self._replaces[run.id] = run.row.replaces
            self._last_id, self._is_saved = max(self._last_id, run.id), False

    def _search_the_store(self, ids: list[int], words: list[re.Pattern[str]]) -> Iterator[int]:
        for run in self._store.runs.texts(ids):
            text = _text_of(run)
            if all(word.search(text) for word in words):
                yield run.id


def _heading_of(run: RunText) -> str:
    return f"{name_of(run.options, run.row) or ''} {run.options.owner or ''}"


def _text_of(run: RunText) -> str:
    params = (f"{name}={each}" for name, value in run.row.params.items() for each in {value, _usual_spelling(value)})
    return " ".join([_heading_of(run), *shown_command_of(run.options, run.row), *params]).casefold()


def _usual_spelling(value: str) -> str:
    number = number_in(value)
    return repr(number).removesuffix(".0") if number is not None and abs(number) < 2**53 else value
