"""What every route is given: the service's parts and the caller. Also the JSON responses."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from fastapi import Depends, Request, Response

from gpuq.attempt.owner import Owner
from gpuq.base import codec
from gpuq.base.settings import Home
from gpuq.errors import GpuqError, StoreUnavailable, Unavailable
from gpuq.model import Limits, StoredRun
from gpuq.redis_server.server import PrivateServer
from gpuq.scheduling.placement import Grant, place
from gpuq.slurm.cluster.keeper import Keeper
from gpuq.store import Store
from gpuq.views import Run
from gpuq_api.http.caller import Caller
from gpuq_api.http.credentials import Credentials
from gpuq_api.hub import Hub
from gpuq_api.presenters.gpus import GpuPresenter
from gpuq_api.presenters.runs import RunPresenter
from gpuq_api.queries.curves import CurveReader
from gpuq_api.queries.text_index import TextIndex
from gpuq_api.recovery import having_written, through_a_restart
from gpuq_api.shared.members import Members
from gpuq_api.tasks.log_copies import LogCopies
from gpuq_api.tasks.orphans import Orphans

PLACEMENT_S = 0.5
CALLER = "gpuq.caller"  # in a request's scope
_ANONYMOUS = Caller("", is_admin=False, may_submit=False)


@dataclass(frozen=True)
class Context:
    """The service's parts. Each request has a copy with its own `caller`; the tasks' is the service's user."""

    home: Home
    store: Store
    hub: Hub
    logs: LogCopies
    orphans: Orphans
    url: str
    token: str = field(repr=False)
    credentials: Credentials
    server: PrivateServer | None
    members: Members | None  # None on a private queue
    caller: Caller
    text_index: TextIndex
    curves: CurveReader
    cluster: Keeper

    def run_presenter(self) -> RunPresenter:
        return RunPresenter(self.store, self.hub, self.caller)

    def gpu_presenter(self) -> GpuPresenter:
        return GpuPresenter(self.store.board.read(), self.hub, self.caller)

    def own_run(self, run_id: int) -> StoredRun:
        """Returns a run, or raises Forbidden unless the caller may see its details and change it."""
        run = self.store.runs.get(run_id)
        self.caller.require_access(run)
        return run

    def limits_of(self, member: str | None) -> Limits:
        return self.members.policy_watch.policy.limits_of(member) if self.members and member else Limits()

    def owner(self, member: str | None) -> Owner:
        return Owner.named(self.home, member)

    def renewed(self) -> "Context | None":
        """Checks the caller again, for a stream. Returns None if they have lost their token or membership."""
        caller = self.members.renewed(self.caller) if self.members else self.caller
        return replace(self, caller=caller) if caller else None

    def runs(self, ids: Iterable[int]) -> list[Run]:
        """Returns the runs as listings show them."""
        stored = list(self.store.runs.read(ids))
        return list(map(self.run_presenter().listed_run, stored))

    def run(self, run_id: int) -> Run:
        stored = self.store.runs.get(run_id)
        return self.run_presenter().run(stored)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Wraps a request from its first write on, after which losing the store makes its outcome unknown."""
        through_a_restart(self._check_store)
        with having_written():
            yield

    def await_placement(self, is_awaited: Callable[[Grant], bool]) -> None:
        """Waits briefly for the scheduler to start the awaited runs, so that the answer can say so."""
        deadline = time.monotonic() + PLACEMENT_S
        with contextlib.suppress(Unavailable):
            while (left := deadline - time.monotonic()) > 0:
                seen = self.hub.event_count
                if not any(map(is_awaited, place(self.store.board.read(check_workers=False)).grants)):
                    return
                self.hub.await_event(seen, left)

    def _check_store(self) -> None:
        if self.server and (failure := self.server.failure):
            raise StoreUnavailable(f"the store is unreachable: {failure}")
        self.store.connection.now()


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return replace(context, caller=request.scope.get(CALLER, _ANONYMOUS))


Service = Annotated[Context, Depends(_context)]


class Json(Response):
    """A JSON response. Routes return it themselves, as pydantic can't write an argument that is not valid UTF-8."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return codec.public_json(content).encode()


def refusal(error: GpuqError, headers: Mapping[str, str] | None = None) -> Json:
    return Json({"detail": str(error), "code": error.code}, error.status, headers)
