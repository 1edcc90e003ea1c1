"""The runs that the dashboard's filter means: a selection, and words that they have."""

import bisect
import re
from dataclasses import dataclass, field, replace

from gpuq.store.runs import Runs
from gpuq.store.scope import Scope
from gpuq.views import State
from gpuq.wire.selection import Selection
from gpuq_api.context import Context
from gpuq_api.queries.selection import scope_of

# Up to this many ids, the store is asked about each. Beyond it, it is asked for the ids of whole states.
MAX_ID_LOOKUPS = 500


@dataclass(frozen=True)
class TextSelection(Selection):
    text: str = field(default="", metadata={"max_length": 500})


def ids_by_state(service: Context, selection: Selection, words: list[re.Pattern[str]]) -> dict[State, list[int]]:
    """Returns the matching runs of each state, in order. A state that the selection leaves out has none."""
    runs, scope = service.store.runs, scope_of(service, selection)
    with_words = service.text_index.search(service.caller, words)
    ids = [run for first, last in scope.ranges for run in ids_between(with_words, first, last)]
    if len(ids) <= MAX_ID_LOOKUPS:
        found = replace(scope, ranges=Scope.of_ids(ids).ranges)
        return {state: list(runs.ids(found.only(state))) for state in State}
    if scope.owner is None:
        by_state = _group_by_state(runs, ids)
        return {state: by_state[state] if state in scope.states else [] for state in State}
    matches = set(ids)
    return {state: [run for run in runs.ids(scope.only(state)) if run in matches] for state in State}


def ids_between(sorted_ids: list[int], first: int, last: int) -> list[int]:
    return sorted_ids[bisect.bisect_left(sorted_ids, first) : bisect.bisect_right(sorted_ids, last)]


def _group_by_state(runs: Runs, ids: list[int]) -> dict[State, list[int]]:
    """Groups ids by state. The commonest state is not read: it has the runs that no other has."""
    span, left = Scope().between(ids[0], ids[-1]), set(ids)
    counts = runs.counts(span)
    *others, commonest = sorted(State, key=lambda state: counts[state])
    found = {}
    for state in others:
        found[state] = [run for run in runs.ids(span.only(state)) if run in left] if counts[state] else []
        left.difference_update(found[state])
    return {**found, commonest: sorted(left)}
