"""The other sweeps of a sweep's pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass

from gpuq.store import Store


@dataclass(frozen=True)
class StageCounts:
    """A sweep's runs by state, with those of its reruns."""

    id: int
    name: str | None
    counts: dict[str, int]
    stopped_early: int


def stages_before(store: Store, sweep: int) -> list[StageCounts]:
    """The sweeps that it follows, however indirectly, earliest first."""
    stages, found = store.staging.stages, list[int]()
    while stage := next(filter(None, map(stages.get, (sweep, *stages.origins(sweep)))), None):
        found.insert(0, sweep := stage.follows)
    return list(_counted(store, found))


def stages_after(store: Store, sweep: int) -> list[StageCounts]:
    """The stages that follow it, however indirectly, nearest first."""
    found, level = [], [sweep]
    while level := [stage for each in level for stage in store.staging.stages.following(each)]:
        found += level
    return list(_counted(store, found))


def _counted(store: Store, sweeps: list[int]) -> Iterator[StageCounts]:
    """Leaves out the sweeps that have been removed."""
    runs = store.runs
    for sweep in dict.fromkeys(sweeps):
        scope = store.staging.stages.scope_with_reruns(sweep)
        for first in runs.texts(runs.first_ids(scope, 1)):
            yield StageCounts(sweep, first.options.name, runs.counts(scope), runs.count_stopped_early(scope))
