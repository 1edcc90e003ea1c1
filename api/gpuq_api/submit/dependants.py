"""What a rerun means for the runs that waited for the old ones."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gpuq.base.text import id_ranges, some
from gpuq.errors import Conflict
from gpuq.model import Dependency, Reason, RunOptions, StoredRun
from gpuq.model.transitions import SATISFIED_BY
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.views import ReasonCode, State

MAX_REMARKS = 5


class Replacements:
    """The latest rerun of each run from `first_id` on."""

    def __init__(self, store: Store, first_id: int) -> None:
        self._store = store
        self._originals: dict[int, int] = {}
        self._latest: dict[int, int] = {}
        for run in store.runs.texts(store.runs.ids(Scope().between(first_id))):
            if run.row.replaces:
                self._originals[run.id] = original = self.original(run.row.replaces)
                self._latest[original] = run.id

    def original(self, run_id: int) -> int:
        return self._originals.get(run_id, run_id)

    def latest(self, run_id: int) -> int:
        return self._latest.get(self.original(run_id), run_id)

    def in_place_of(self, awaited: dict[int, Dependency]) -> dict[int, Dependency]:
        """The runs to wait for now: one that would cancel a dependant gives way to its latest rerun."""
        states = _states(self._store, [*awaited, *map(self.latest, awaited)])
        found = {}
        for run_id, kind in awaited.items():
            is_usable = run_id in states and not _cancels(states[run_id], kind)
            if (chosen := run_id if is_usable else self.latest(run_id)) in states:
                found[chosen] = kind
        return found


@dataclass
class Chosen:
    """The runs that a rerun stages itself. Children come with their parents."""

    ids: list[int] = field(default_factory=list)
    returning: list[int] = field(default_factory=list)  # not selected, but cancelled by a failure of those that are
    with_parent: list[int] = field(default_factory=list)  # selected children whose parents are rerun
    stages: list[int] = field(default_factory=list)  # of those
    remarks: list[str] = field(default_factory=list)


def choose(store: Store, selected: list[int]) -> Chosen:
    """Sorts out the selected runs, and adds the dependants that come back with them."""
    chosen, stages = Chosen(), set[int]()
    children = {run.id: run for run in store.runs.texts(selected) if run.row.parent}
    come_anyway = set(store.staging.stages.descendants(selected))
    for run in store.runs.read(sorted(children.keys() & come_anyway)):
        chosen.with_parent.append(run.id)
        stages.update([run.sweep or 0, *store.staging.stages.origins(run.sweep or 0)])
    futile = _with_unsound_parent(store, list(store.runs.read(sorted(children.keys() - come_anyway))))
    if futile:
        chosen.remarks.append(f"{_runs(futile)} left out, since the parent did not complete: rerun the parent")
    if futile and len(futile) == len(selected):
        raise Conflict(chosen.remarks[0])
    chosen.ids, chosen.stages = sorted(set(selected) - come_anyway - futile), sorted(stages)
    if chosen.ids:
        _add_returning(store, chosen, come_anyway)
    return chosen


def awaited_by(store: Store, options: RunOptions) -> dict[int, Dependency]:
    """What a run waited for, with the runs that joined a stage which it needed whole, and did not complete."""
    spans = (span for stage in options.after_stages for span in store.staging.stages.scope_with_reruns(stage).ranges)
    unsound = store.runs.ids(Scope.of_spans(spans).only(State.FAILED, State.CANCELLED))
    return dict.fromkeys(unsound, Dependency.SUCCESS) | options.awaited()


def parents_first(groups: Sequence[tuple[Collection[int], Collection[int]]]) -> list[int]:
    """Orders groups of runs, each given with what it waited for, and returns their positions.

    The order of their ids will not do, since a run may wait for later ones that have joined a stage.
    """
    turns, keys = dict[int, int](), []
    for ids, awaited in groups:
        turn = max([min(ids), *(turns.get(run_id, run_id) for run_id in awaited)])
        turns |= dict.fromkeys(ids, turn)
        keys.append((turn, turn > min(ids)))
    return sorted(range(len(groups)), key=keys.__getitem__)


def _with_unsound_parent(store: Store, children: list[StoredRun]) -> set[int]:
    """The children whose parent did not complete. Of one that was removed, only an attempt of the child tells."""
    states = _states(store, (run.row.parent or 0 for run in children))
    return {
        run.id
        for run in children
        if states.get(run.row.parent or 0, State.COMPLETED if run.attempts else State.FAILED)
        in (State.FAILED, State.CANCELLED)
    }


def _add_returning(store: Store, chosen: Chosen, children: set[int]) -> None:
    """Adds each dependant that waited for a run which comes again, unless another failure would cancel it anew."""
    if not (groups := _candidates(store, chosen, children)):
        return
    awaited = [awaited_by(store, runs[0].submission.options) for runs in groups]
    replacements = Replacements(store, min(chosen.ids[0], groups[0][0].id, *map(min, awaited)))
    coming = set(map(replacements.original, [*chosen.ids, *children]))
    for position in parents_first(
        [([run.id for run in runs], kinds) for runs, kinds in zip(groups, awaited, strict=True)]
    ):
        runs, kinds = groups[position], awaited[position]
        ids = [run.id for run in runs if replacements.latest(run.id) == run.id]
        others = {run_id: kind for run_id, kind in kinds.items() if replacements.original(run_id) not in coming}
        if not ids or len(others) == len(kinds):
            continue
        others = replacements.in_place_of(others)
        if failed := that_would_cancel(store, others):
            chosen.remarks.append(f"{_runs(ids)} not brought back until {_runs(failed)} rerun too")
        else:
            chosen.returning += ids
            coming.update(map(replacements.original, [*ids, *store.staging.stages.descendants(ids)]))
    del chosen.remarks[MAX_REMARKS:]


def _candidates(store: Store, chosen: Chosen, children: set[int]) -> list[list[StoredRun]]:
    """By submission, the runs that waited for some run and were cancelled. Nobody starts another's runs."""
    taken, stages = children.union(chosen.ids), store.staging.stages
    origins = {(run.options.owner, run.sweep) for run in store.runs.texts(chosen.ids)}
    owners, first = {owner for owner, _ in origins}, chosen.ids[0]
    if stages.has_any_children():  # what waits for a whole stage may be older than the runs that joined it
        sweeps = {each for _, sweep in origins if sweep for each in (sweep, *stages.origins(sweep))}
        first = min([first, *(low for sweep in sweeps for low, _ in stages.scope_with_reruns(sweep).ranges[:1])])
    runs = [
        run
        for run in _cancelled_by_failures(store, first)
        if run.submission.options.parents and run.id not in taken and run.submission.member in (None, *owners)
    ]
    futile = _with_unsound_parent(store, [run for run in runs if run.row.parent])
    sound = (run for run in runs if run.id not in futile)
    return [list(group) for _, group in itertools.groupby(sound, lambda run: run.siblings)]


def that_would_cancel(store: Store, awaited: dict[int, Dependency]) -> set[int]:
    return {run_id for run_id, state in _states(store, awaited).items() if _cancels(state, awaited[run_id])}


def _cancels(state: State | None, kind: Dependency) -> bool:
    return state is not None and state.has_ended and state not in SATISFIED_BY[kind]


def _cancelled_by_failures(store: Store, after: int) -> Iterator[StoredRun]:
    parts = store.runs.results(store.runs.ids(Scope().between(after).only(State.CANCELLED)))
    return store.runs.read(result.run for part in parts for result in part.notable if is_for_a_failure(result.reason))


def is_for_a_failure(reason: Reason | None) -> bool:
    """Whether a run was cancelled because one that it waited for failed or was cancelled."""
    return bool(reason and reason.code is ReasonCode.DEPENDENCY_FAILED and reason.parent_state is not State.COMPLETED)


def _states(store: Store, ids: Iterable[int]) -> dict[int, State]:
    scope = Scope.of_ids(ids)
    return {run_id: state for state in State for run_id in store.runs.ids(scope.only(state))}


def _runs(ids: Iterable[int]) -> str:
    ids = sorted(ids)
    return f"run {ids[0]} is" if len(ids) == 1 else f"runs {some(id_ranges(ids))} are"
