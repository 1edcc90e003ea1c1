"""Finding the runs that a change means, and the same ones if its request comes again."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from gpuq.base import codec, units
from gpuq.base.text import id_ranges
from gpuq.errors import InvalidRequest
from gpuq.store import Store
from gpuq.views import State
from gpuq.wire.selection import Selection
from gpuq_api.context import Context
from gpuq_api.queries.selection import scope_to_change
from gpuq_api.recovery import through_a_restart

T = TypeVar("T")


@dataclass(frozen=True)
class _SelectedRanges:
    """The result of `select_runs` as the store keeps it: ranges of ids."""

    first: list[str]
    rest: list[str]


def select_runs(
    service: Context, selection: Selection, request: str | None, states: tuple[State, ...]
) -> tuple[list[int], list[int]]:
    """Returns the ids of the selected runs that are in these states, and those of the rest."""
    if selection.is_everything:
        raise InvalidRequest("no runs are selected: give runs, sweep, states, where, name, user or mine")

    def find() -> _SelectedRanges:
        runs, scope = service.store.runs, scope_to_change(service, selection)
        ids = set(runs.ids(scope))
        rest = ids.intersection(runs.ids(scope.only(*set(State) - set(states))))
        return _SelectedRanges(id_ranges(ids - rest), id_ranges(rest))

    selected = through_a_restart(lambda: find_once(service.store, request, _SelectedRanges, find))
    return _ids(selected.first), _ids(selected.rest)


def request_name(key: str | None, action: str, selection: Selection) -> str | None:
    """Names a request by its idempotency key and content. Without a key it has no name."""
    return f"{key}:{action}:{codec.public_json(selection)}" if key else None


def find_once(store: Store, request: str | None, kind: type[T], find: Callable[[], T]) -> T:
    """Calls `find` when a request first comes, and returns the same result if it comes again."""
    if request is None:
        return find()
    return codec.loads(kind, store.actions.recall(request) or store.actions.remember(request, codec.dumps(find())))


def _ids(ranges: list[str]) -> list[int]:
    return [run_id for first, last in map(units.id_range, ranges) for run_id in range(first, last + 1)]
