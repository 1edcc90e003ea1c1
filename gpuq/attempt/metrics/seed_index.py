"""Finding the seeds of a setting, without reading every row of a sweep for each of its runs."""

import functools
import threading
from collections import defaultdict

from gpuq.model import StoredRun
from gpuq.scheduling.early_stopping.seeds import setting_of
from gpuq.store import Store


class _SeedIndex:
    """A sweep's runs by setting. Each row is read once it is drawn."""

    def __init__(self, store: Store, sweep: int) -> None:
        self._store, self._sweep = store, sweep
        self._mutex = threading.Lock()
        self._by_setting = defaultdict[str, list[int]](list)
        self._undrawn: list[int] = []
        self._last_read = 0

    def run_ids(self, setting: str) -> list[int]:
        with self._mutex:
            runs = self._store.runs
            added = list(runs.ids(runs.sweep_scope(self._sweep).between(self._last_read + 1)))
            settings = {
                run.id: (run.row.is_undrawn, setting_of(run.options, run.row))
                for run in runs.texts([*self._undrawn, *added])
            }
            self._undrawn = [run_id for run_id, (is_undrawn, _) in settings.items() if is_undrawn]
            self._last_read = max(added, default=self._last_read)
            for run_id, (_, name) in settings.items():
                if name:
                    self._by_setting[name].append(run_id)
            return sorted(self._by_setting[setting])


@functools.lru_cache(maxsize=8)
def _index(store: Store, store_id: str, params_revision: int, sweep: int) -> _SeedIndex:
    """The sweep's index. The cache's key has the rest, since a store may be replaced, and a row changed."""
    return _SeedIndex(store, sweep)


def seeds_of(store: Store, run: StoredRun) -> list[StoredRun]:
    """The runs of this run's setting as they are now, with the run itself. A seed that was run again counts once."""
    assert run.sweep
    setting = setting_of(run.submission.options, run.row)
    others = _index(store, store.id, store.runs.params_revision(), run.sweep).run_ids(setting) if setting else []
    runs = list(store.runs.read(sorted({run.id, *others})))
    latest = {_seed(each): each.id for each in runs}
    return [each for each in runs if not each.state.has_ended or latest[_seed(each)] == each.id]


def _seed(run: StoredRun) -> object:
    return frozenset(run.row.params.items()), run.row.line
