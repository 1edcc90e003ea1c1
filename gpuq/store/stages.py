"""How sweeps and runs belong together: reruns, stages and children. `lua/lib/stages.lua` describes the keys."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpuq.base import codec
from gpuq.errors import NotFound
from gpuq.model import Row
from gpuq.store.connection import Connection
from gpuq.store.runs import Runs, chunks
from gpuq.store.scope import Scope
from gpuq.store.scripts import CHUNK
from gpuq.sweeps.inheritance import Parent, updated_row
from gpuq.views import State


@dataclass(frozen=True)
class Stage:
    """A sweep that has runs for each run of another, and of that one's reruns."""

    id: int
    follows: int
    through: int  # it has its children for the runs up to this id
    is_cancelled: bool  # so that it gets no more


@dataclass(frozen=True)
class Advance:
    """That a batch has the children of the runs with ids above `after` and up to `through`. A new stage has no id."""

    stage: int | None
    after: int
    through: int


class Stages:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._runs = connection, Runs(connection)

    def origins(self, sweep: int) -> list[int]:
        """The sweeps that this one is a rerun of, however indirectly."""
        return self._ids(f"gpuq:origins:{sweep}")

    def reruns(self, sweep: int) -> list[int]:
        return self._ids(f"gpuq:reruns:{sweep}")

    def scope_with_reruns(self, sweep: int) -> Scope:
        """The runs of a sweep and of its reruns, as far as they still exist."""
        spans: list[tuple[int, int]] = []
        for each in (sweep, *self.reruns(sweep)):
            try:
                spans += self._runs.sweep_scope(each).ranges
            except NotFound:
                continue
        return Scope.of_spans(spans)

    def get(self, sweep: int) -> Stage | None:
        with self._connection.redis() as client:
            follows, through = client.hmget(f"gpuq:stage:{sweep}", "follows", "through")
            is_cancelled = bool(follows and client.sismember("gpuq:stages_cancelled", str(sweep)))
        return Stage(sweep, int(follows), int(through), is_cancelled) if follows else None

    def set_cancelled(self, stage: int, *, is_cancelled: bool) -> None:
        with self._connection.redis() as client:
            (client.sadd if is_cancelled else client.srem)("gpuq:stages_cancelled", stage)

    def following(self, sweep: int) -> list[int]:
        """The stages that get children for a new run of this sweep."""
        return sorted(stage for each in (sweep, *self.origins(sweep)) for stage in self._ids(f"gpuq:stages:{each}"))

    def behind(self) -> list[int]:
        """The stages that lack children for some runs."""
        return self._ids("gpuq:stages_behind")

    def skip(self, advance: Advance) -> None:
        self._connection.run("skip_parents", **vars(advance))

    def has_any_children(self) -> bool:
        with self._connection.redis() as client:
            return bool(client.exists("gpuq:children"))

    def children(self, parents: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yields (parent, child), in order."""
        for span in Scope.of_ids(parents).ranges if self.has_any_children() else ():
            page = list(self._connection.run("read_children", parents=span))
            yield from map(tuple, page)
            while len(page) == CHUNK:
                page = list(self._connection.run("read_children", parents=span, after=page[-1]))
                yield from map(tuple, page)

    def descendants(self, parents: Iterable[int]) -> list[int]:
        found: list[int] = []
        while parents := [child for _, child in self.children(parents)]:
            found += parents
        return sorted(found)

    def awaited_parents(self, scope: Scope) -> list[int] | None:
        """The parents that the children in the scope wait for. None if one of them no longer does."""
        found: list[int] = []
        with self._connection.redis() as client:
            for chunk in chunks(self._runs.ids(scope)):
                reads = client.pipeline(transaction=False)
                for run_id in chunk:
                    reads.hget(f"gpuq:run:{run_id}", "awaits")
                if None in (parents := reads.execute()):
                    return None
                found += map(int, parents)
        return found

    def inherit(self, child: int, parent: Parent) -> bool:
        """Gives a child its parent's present parameters and directory. Returns whether they were new to it."""
        while True:
            with self._connection.redis() as client:
                before = client.hget(f"gpuq:run:{child}", "row")
            if before is None:
                return False
            old = Row(**json.loads(before))
            if (row := updated_row(old, parent)) == old:
                return False
            if self._connection.run("inherit", run=child, before=before, row=codec.dumps(row)):
                return True

    def pass_down(self, changed: Iterable[int]) -> None:
        """Brings the waiting descendants of runs up to date, after their parameters were drawn or changed."""
        while pairs := list(self.children(changed)):
            parents = {run.id: Parent.of(run) for run in self._runs.read(sorted({parent for parent, _ in pairs}))}
            waiting = set(self._runs.ids(Scope.of_ids(child for _, child in pairs).only(State.STAGED, State.HELD)))
            pairs = [(parent, child) for parent, child in pairs if parent in parents and child in waiting]
            changed = [child for parent, child in pairs if self.inherit(child, parents[parent])]

    def _ids(self, key: str) -> list[int]:
        with self._connection.redis() as client:
            return sorted(map(int, client.smembers(key)))
