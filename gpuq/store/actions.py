"""What users do to runs, and the chores that follow."""

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gpuq.base import codec
from gpuq.model import Lease, OptionChanges, Verdict
from gpuq.store.connection import Connection
from gpuq.store.edits import Edit, in_chunks, upload
from gpuq.store.runs import chunks
from gpuq.store.staging import digest

# For as long as a client goes on asking.
REMEMBER_S = 600


class Action(enum.StrEnum):
    CANCEL = "cancel"
    REQUEUE = "requeue"
    ABANDON = "abandon"
    FREEZE = "freeze"
    THAW = "thaw"
    HOLD = "hold"
    RELEASE = "release"
    SET = "set"
    REMOVE = "remove"
    PRUNE_LOGS = "prune_logs"


@dataclass(frozen=True)
class SweepLimit:
    sweep: int
    group: str
    max_parallel: int  # 0 is none


@dataclass(frozen=True)
class Settings:
    """What `set` changes. None leaves a thing as it is."""

    priority: int | None = None
    changes: OptionChanges = field(default_factory=OptionChanges)
    limit: SweepLimit | None = None
    edits: Mapping[int, Edit] = field(default_factory=dict)  # by run. Only a ranking needs none
    blobs: Mapping[str, str] = field(default_factory=dict)  # by name: the new ones that the edits name


class Actions:
    """Changes the runs that a user has selected.

    A `request` is text that names one request. Sent again under that name, it changes no run a second time.
    `admin` is recorded on each run that is somebody else's.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def apply(self, action: Action, ids: Iterable[int], request: str | None, admin: str | None = None) -> list[int]:
        """Applies an action to runs. Returns those whose state allowed it."""
        arguments = {"intervention": _intervention(action, admin)}
        return [run_id for chunk in chunks(ids) for run_id in self._run(action, chunk, request, **arguments)]

    def change(self, ids: list[int], request: str | None, settings: Settings, admin: str | None = None) -> list[int]:
        """Changes each run wholly or not at all. Returns those that were changed."""
        upload(self._connection, settings.blobs)
        arguments = {name: getattr(settings, name) for name in ("priority", "changes", "limit")}
        arguments["intervention"] = _intervention(Action.SET, admin)
        done = []
        for chunk in in_chunks(ids, settings.edits):
            edits = {run_id: settings.edits[run_id] for run_id in chunk if run_id in settings.edits}
            done += self._run(Action.SET, chunk, request, edits=edits, **arguments)
        return done

    def abandon(self, lease: Lease, verdict: Verdict, request: str | None, admin: str | None = None) -> list[int]:
        reason = codec.dumps(verdict.reason) if verdict.reason else None
        return self._run(
            Action.ABANDON,
            [lease.run],
            request,
            lease=lease.id,
            revision=lease.revision,
            verdict=verdict,
            reason=reason,
            intervention=_intervention(Action.ABANDON, admin),
        )

    def abandon_frozen(self, ids: list[int], request: str | None, admin: str | None = None) -> list[int]:
        intervention = _intervention(Action.ABANDON, admin)
        return [
            run for chunk in chunks(ids) for run in self._run("skip_thaw", chunk, request, intervention=intervention)
        ]

    def note_rerun(self, ids: Iterable[int], request: str | None, admin: str) -> None:
        for chunk in chunks(ids):
            self._run("note", chunk, request, intervention=_intervention("rerun", admin))

    def done(self, request: str | None) -> set[int]:
        """The runs that the request has changed."""
        with self._connection.redis() as client:
            return set(map(int, client.sscan_iter(_done_key(request), count=5000))) if request else set()

    def recall(self, request: str) -> str | None:
        with self._connection.redis() as client:
            text: str | None = client.get(f"gpuq:request:{digest(request)}")
        return text

    def remember(self, request: str, text: str) -> str:
        """Keeps a text for the request, unless it has one. Returns the one that stands."""
        with self._connection.redis() as client:
            return str(client.set(f"gpuq:request:{digest(request)}", text, nx=True, get=True, ex=REMEMBER_S) or text)

    def do_chores(self) -> bool:
        """Does one chunk of the chores. Returns whether any is left."""
        return bool(self._connection.run("chores"))

    def finish_chores(self) -> None:
        while self.do_chores():
            pass

    def _run(self, script: str, ids: list[int], request: str | None, **arguments: object) -> list[int]:
        done = _done_key(request) if request else None
        return list(self._connection.run(script, ids=ids, done=done, remember_s=REMEMBER_S, **arguments))


def _intervention(action: str, admin: str | None) -> dict[str, str] | None:
    return {"action": action, "by": admin} if admin else None


def _done_key(request: str) -> str:
    return f"gpuq:done:{digest(request)}"
