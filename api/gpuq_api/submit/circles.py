"""Refusing new runs that would wait for themselves.

Waits for runs alone point to older runs, and form no circle. But what waits for a sweep also waits for the runs that
an extension or a rerun adds to it.
"""

import graphlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gpuq.base.text import id_ranges, some
from gpuq.errors import InvalidRequest
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.store.staging import Batch
from gpuq.views import State
from gpuq_api.queries.wait_progress import one_of_each_submission
from gpuq_api.submit import stages

MAX_NAMED = 12


@dataclass(eq=False)
class NewRuns:
    """A batch that is about to be staged, with the others of its request that it will wait for."""

    batch: Batch
    after: list["NewRuns"] = field(default_factory=list)


@dataclass(frozen=True)
class _Sweep:
    id: int


_Node = NewRuns | _Sweep | Scope  # a scope has waiting runs of one submission


def refuse(store: Store, new: Sequence[NewRuns]) -> None:
    """Raises InvalidRequest, naming the circle, if the new runs would close one."""
    pending: list[_Node] = [each for each in new if _has_waits(each.batch)]
    if not pending:
        return
    joining: dict[int, list[NewRuns]] = {}
    for each in new:
        for sweep in stages.sweeps_added_to(store, each.batch):
            joining.setdefault(sweep, []).append(each)
    if not joining:
        return
    store.actions.finish_chores()
    graph: dict[_Node, list[_Node]] = {}
    while pending:
        if (node := pending.pop()) not in graph:
            graph[node] = list(_awaited_by(store, node, joining))
            pending += graph[node]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        raise InvalidRequest(_refusal(store, error.args[1][:0:-1])) from None


def _has_waits(batch: Batch) -> bool:
    return bool(batch.submission.options.parents or batch.submission.options.after_sweep)


def _awaited_by(store: Store, node: _Node, joining: dict[int, list[NewRuns]]) -> Iterator[_Node]:
    if isinstance(node, _Sweep):
        yield from joining.get(node.id, ())
        yield from _waiting_in(store, store.staging.stages.scope_with_reruns(node.id))
    elif isinstance(node, NewRuns):
        options = node.batch.submission.options
        yield from node.after
        yield from map(_Sweep, options.after_sweep)
        yield from _waiting_in(store, Scope.of_ids(options.awaited()))
    else:
        for run in store.runs.read(store.runs.first_ids(node, 1)):
            parents = store.runs.parents(run)
            children = store.runs.texts(store.runs.ids(node)) if run.row.parent else ()
            yield from map(_Sweep, parents.sweeps)
            yield from _waiting_in(store, Scope.of_ids([*parents.runs, *(each.row.parent or 0 for each in children)]))


def _waiting_in(store: Store, scope: Scope) -> Iterator[Scope]:
    waiting = scope.only(State.STAGED, State.HELD)
    return (waiting.between(*run.siblings) for run in one_of_each_submission(store, waiting))


def _refusal(store: Store, circle: list[_Node]) -> str:
    """Words a circle in which each node waits for the next, and the last for the first."""
    start = next((position for position, node in enumerate(circle) if isinstance(node, NewRuns)), 0)
    names = [_name_of(store, node) for node in (*circle[start:], *circle[: start + 1])]
    path = " -> ".join(names if len(names) <= MAX_NAMED else [*names[: MAX_NAMED - 3], "...", *names[-2:]])
    return (
        f"the new runs would wait for ever, so nothing was staged. Each of these waits for the next: {path}. "
        "A wait for a sweep includes its extensions and reruns"
    )


def _name_of(store: Store, node: _Node) -> str:
    if isinstance(node, NewRuns):
        sweep = node.batch.extends or node.batch.origin
        return f"the new runs of sweep {sweep}" if sweep else "a new run"
    if isinstance(node, _Sweep):
        return f"sweep {node.id}"
    ids = list(store.runs.ids(node))
    return f"{'run' if len(ids) == 1 else 'runs'} {some(id_ranges(ids))}"
