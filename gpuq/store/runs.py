"""Finding and reading runs."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from gpuq.base import codec, units
from gpuq.errors import NotFound
from gpuq.model import (
    CodeVersion,
    FieldChange,
    Intervention,
    MadeDirectory,
    MetricSummary,
    Overlay,
    Reason,
    Row,
    RunOptions,
    Score,
    Shape,
    StoredAttempt,
    StoredRun,
    Submission,
    SweepResults,
)
from gpuq.store.connection import Connection
from gpuq.store.scope import Scope
from gpuq.store.scripts import CHUNK
from gpuq.views import ReasonCode, State

T = TypeVar("T")

PAGE = 5000


@dataclass(frozen=True)
class Result:
    """The little of a run that a report needs."""

    run: int
    gpu_seconds: float
    state: State
    has_metrics: bool = False
    reason: Reason | None = None
    failure: StoredAttempt | None = None
    score: Score | None = None


@dataclass(frozen=True)
class Results:
    gpu_seconds: float
    notable: list[Result]  # of the runs that failed, have metrics, or were cancelled for a parent


@dataclass(frozen=True)
class RunText:
    """What a user typed for a run, which is much cheaper to read than the whole of it."""

    id: int
    sweep: int | None
    options: RunOptions
    row: Row
    metrics: MetricSummary | None


@dataclass(frozen=True)
class Parents:
    runs: tuple[int, ...]
    sweeps: tuple[int, ...]

    @classmethod
    def of(cls, names: Collection[str]) -> "Parents":
        sweeps = (int(name.removeprefix("sweep:")) for name in names if not name.isdecimal())
        return cls(tuple(sorted(int(name) for name in names if name.isdecimal())), tuple(sorted(sweeps)))


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(itertools.islice(rest, size)):
        yield chunk


# The runs of a sweep have these in common, so most of what a listing reads has been read just before.
@functools.lru_cache(maxsize=8)
def _submission(text: str) -> Submission:
    return codec.loads(Submission, text)


@functools.lru_cache(maxsize=8)
def _overlay(text: str) -> Overlay:
    return codec.loads(Overlay, text)


@functools.lru_cache(maxsize=64)
def _history(text: str) -> tuple[FieldChange, ...]:
    return codec.loads(tuple[FieldChange, ...], text)


@functools.lru_cache(maxsize=8)
def _changed_submission(
    text: str, changes: str | None, max_parallel: str | None, overlay: str | None = None
) -> Submission:
    submission = _submission(text).overlaid(_overlay(overlay)) if overlay else _submission(text)
    if changes:
        submission = replace(submission, options=submission.options.changed_by(changes))
    return submission if max_parallel is None else replace(submission, max_parallel=int(max_parallel) or None)


@functools.lru_cache(maxsize=1024)
def read_shape(text: str) -> Shape:
    return codec.loads(Shape, text)


@functools.lru_cache(maxsize=64)
def _reason(text: str) -> Reason | None:
    return codec.loads(Reason, text) if text else None


def decode_runs(reply: dict[str, Any]) -> list[StoredRun]:
    common = {first: _common_fields(first, fields) for first, fields in reply["submissions"].items()}
    runs = []
    for fields in reply["runs"]:
        stored = reply["submissions"][fields["submission"]]
        overlay = reply["overlays"][fields["overlay"]] if "overlay" in fields else None
        changes, max_parallel = fields.get("changes"), stored.get("max_parallel")
        submission = _changed_submission(stored["submission"], changes, max_parallel, overlay)
        run = _decode_run(fields, submission, common[fields["submission"]])
        if overlay:
            run = _with_overlay(run, _overlay(overlay))
        runs.append(run)
        if "like_ids" in fields:
            rows = json.loads(f"[{','.join(fields['like_rows'])}]")
            for run_id, row in zip(fields["like_ids"], rows, strict=True):
                runs.append(codec.replace(run, id=run_id, row=Row(**row)))
    return runs


def _with_overlay(run: StoredRun, overlay: Overlay) -> StoredRun:
    """A snapshot that the run got from `gpuq set` is pruned with its logs, whatever its siblings keep."""
    is_pruned = run.are_logs_pruned if overlay.archive_blob else run.is_snapshot_pruned
    return codec.replace(run, overlay=overlay, is_snapshot_pruned=is_pruned)


def _common_fields(first: str, fields: dict[str, Any]) -> dict[str, Any]:
    parents = Parents.of(fields["parents"])
    return {
        "submitted_at": float(fields["submitted_at"]),
        "shape": read_shape(fields["shape"]),
        "siblings": (int(first), int(fields["last"])),
        "sweep": int(fields["sweep"]) if "sweep" in fields else None,
        "sweep_results": SweepResults(int(fields.get("results", 0)), int(fields.get("failures", 0))),
        "parents": parents.runs,
        "parent_sweeps": parents.sweeps,
        "held_parent": fields.get("held_parent"),
        "is_snapshot_pruned": "is_snapshot_pruned" in fields,
    }


def _decode_run(run: dict[str, Any], submission: Submission, common: dict[str, Any]) -> StoredRun:
    attempts = (run[f"attempt:{number + 1}"] for number in range(int(run.get("attempts", 0))))
    if "awaits" in run:  # a child, whose parent has not completed yet
        held_parent = int(run["awaits"]) if "is_parent_held" in run else common["held_parent"]
        common = common | {"parents": (int(run["awaits"]), *common["parents"]), "held_parent": held_parent}
    return StoredRun(
        **({**common, "shape": read_shape(run["shape"])} if "shape" in run else common),
        id=run["id"],
        submission=submission,
        state=State(run["state"]),
        priority=int(run["priority"]),
        row=Row(**json.loads(run["row"])),
        reason=_reason(run["reason"]),
        ended_at=float(run["ended_at"]) if "ended_at" in run else None,
        lease=int(run["lease"]) if "lease" in run else None,
        retried=int(run.get("retried", 0)),
        attempts=tuple(codec.loads(StoredAttempt, text) for text in attempts),
        warnings=tuple(json.loads(run["warnings"])) if "warnings" in run else (),
        metrics=codec.loads(MetricSummary, run["metrics"]) if "metrics" in run else None,
        are_logs_pruned="is_pruned" in run,
        interventions=codec.loads(tuple[Intervention, ...], run["interventions"]) if "interventions" in run else (),
        revision=int(run.get("revision", 0)),
        history=_history(run["history"]) if "history" in run else (),
        made_directory=codec.loads(MadeDirectory, run["made_directory"]) if "made_directory" in run else None,
    )


def _result(
    run_id: int, reason: str, seconds: float, failure: str, state: str, has_metrics: bool, score: dict[str, Any]
) -> Result:
    attempt = codec.loads(StoredAttempt, failure) if failure else None
    known = codec.load(Score, score) if score else None
    return Result(run_id, seconds, State(state), has_metrics, _reason(reason), attempt, known)


class Runs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, run_id: int) -> StoredRun:
        for run in self.read([run_id] if 0 < run_id <= units.MAX_ID else []):
            return run
        raise NotFound(f"run {run_id} does not exist")

    def read(self, ids: Iterable[int]) -> Iterator[StoredRun]:
        for reply in self._in_parts("read", ids):
            yield from decode_runs(reply)

    def texts(self, ids: Iterable[int], *, with_metrics: bool = False) -> Iterator[RunText]:
        for reply in self._in_parts("read_texts", ids, with_metrics=with_metrics):
            for run_id, submission, row, changes, metrics in reply["runs"]:
                text, sweep = reply["submissions"][submission]
                options = _changed_submission(text, changes or None, None).options
                summary = codec.loads(MetricSummary, metrics) if metrics else None
                yield RunText(run_id, int(sweep) if sweep else None, options, Row(**json.loads(row)), summary)

    def results(self, ids: Iterable[int]) -> Iterator[Results]:
        """What a report needs of these runs, in parts."""
        for chunk in chunks(ids, PAGE // 2):
            reply = self._connection.run("read_results", ids=chunk)
            yield Results(reply["seconds"], [_result(*fields) for fields in reply["notable"]])

    def count_stopped_early(self, scope: Scope) -> int:
        index = ReasonCode.STOPPED_EARLY
        ranges = chunks(scope.ranges if State.CANCELLED in scope.states else ())
        replies = (self._connection.run("select", ranges=chunk, states=[index], owner=scope.owner) for chunk in ranges)
        return sum(reply[index] for reply in replies)

    def stopped_early(self, scope: Scope) -> Iterator[int]:
        arguments = {"states": [ReasonCode.STOPPED_EARLY], "limit": units.MAX_ID, "owner": scope.owner}
        for ranges in chunks(scope.ranges):
            yield from map(int, self._connection.run("select", ranges=ranges, **arguments))

    def counts(self, scope: Scope) -> dict[str, int]:
        found = Counter[str]()
        for ranges in chunks(scope.ranges):
            found.update(self._connection.run("select", ranges=ranges, states=scope.states, owner=scope.owner))
        return {state.value: found[state] for state in State}

    def first_ids(self, scope: Scope, limit: int, *, newest_first: bool = False) -> list[int]:
        found: list[int] = []
        for ranges in chunks(scope.ranges[::-1] if newest_first else scope.ranges):
            if len(found) < limit:
                arguments = {"states": scope.states, "limit": limit - len(found), "newest_first": newest_first}
                found += map(int, self._connection.run("select", ranges=ranges, owner=scope.owner, **arguments))
        return sorted(found, reverse=newest_first)[:limit]

    def ids(self, scope: Scope, *, newest_first: bool = False, page_size: int = PAGE) -> Iterator[int]:
        while scope.ranges and (page := self.first_ids(scope, page_size, newest_first=newest_first)):
            yield from page
            if len(page) < page_size:
                return
            scope = scope.between(1, page[-1] - 1) if newest_first else scope.between(page[-1] + 1)

    def latest_ended(self, limit: int) -> list[int]:
        with self._connection.redis() as client:
            return [int(run_id) for run_id in client.lrange("gpuq:latest", 0, limit - 1)]

    def sweep_ids(self) -> list[int]:
        with self._connection.redis() as client:
            return sorted(int(sweep) for sweep, _ in client.hscan_iter("gpuq:sweeps", count=1000))

    def sweep_scope(self, sweep: int) -> Scope:
        """A sweep's runs: a range of ids for each time that it was submitted or extended."""
        with self._connection.redis() as client:
            firsts = (client.hget("gpuq:sweeps", sweep) or "").split()
            reads = client.pipeline(transaction=False)
            for first in firsts:
                reads.hget(f"gpuq:submission:{first}", "last")
            spans = [(int(first), int(last)) for first, last in zip(firsts, reads.execute(), strict=True) if last]
        if not spans:
            raise NotFound(f"sweep {sweep} does not exist")
        return Scope.of_spans(spans)

    def parents(self, run: StoredRun) -> Parents:
        """The runs and sweeps that a run still waits for."""
        with self._connection.redis() as client:
            return Parents.of(client.smembers(f"gpuq:parents:{run.siblings[0]}"))

    def sweep_revision(self, sweep: int) -> str:
        """A text that changes when the sweep is extended, and when one of its trials is drawn."""
        return str(self._connection.run("draw", sweep=sweep))

    def params_revision(self) -> int:
        """A number that grows whenever `gpuq set` gives any run other parameters."""
        with self._connection.redis() as client:
            return int(client.get("gpuq:params_revision") or 0)

    def blob_sizes(self, names: Iterable[str]) -> dict[str, int]:
        """The bytes of each blob, or 0 if it is gone."""
        sizes: dict[str, int] = {}
        with self._connection.redis() as client:
            for chunk in chunks(names):
                reads = client.pipeline(transaction=False)
                for name in chunk:
                    reads.strlen(f"gpuq:blob:{name}")
                sizes.update(zip(chunk, reads.execute(), strict=True))
        return sizes

    def draw(self, run_id: int, row: Row, sweep: int, revision: str) -> Row | None:
        """Gives a trial its parameters. Returns those that stand, since the first draw does.

        None if its sweep is no longer at that revision, so that another run may have the same parameters.
        """
        text = self._connection.run("draw", sweep=sweep, revision=revision, run=run_id, row=codec.dumps(row))
        return Row(**json.loads(text)) if text else None

    def removed(self, ids: Iterable[int]) -> list[int]:
        """The runs, of these, that a user has removed after they had an attempt."""
        return self._marked("gpuq:removed", ids)

    def pruned(self, ids: Iterable[int]) -> list[int]:
        """The runs, of these, whose logs have been pruned."""
        return self._marked("gpuq:pruned", ids)

    def _marked(self, bitmap: str, ids: Iterable[int]) -> list[int]:
        found: list[int] = []
        with self._connection.redis() as client:
            for chunk in chunks(ids):
                query = client.bitfield(bitmap)
                for run_id in chunk:
                    query.get("u1", run_id)
                found += itertools.compress(chunk, query.execute())
        return found

    def add_idle(self, run_id: int, attempt: int, gpu_s: float) -> None:
        self._connection.run("idle", run=run_id, attempt=attempt, gpu_s=gpu_s)

    def note_code(self, run_id: int, attempt: int, code: CodeVersion, warning: str | None) -> None:
        self._connection.run("code", run=run_id, attempt=attempt, code=code, warning=warning)

    def note_made_directory(self, run_id: int, made: MadeDirectory) -> None:
        self._connection.run("made_directory", run=run_id, directory=codec.dumps(made))

    def warn(self, run_id: int, sentence: str) -> None:
        self._connection.run("warn", run=run_id, sentence=sentence)

    def _in_parts(self, script: str, ids: Iterable[int], **arguments: object) -> Iterator[dict[str, Any]]:
        for chunk in chunks(ids):
            while chunk:
                reply = self._connection.run(script, ids=chunk, **arguments)
                chunk = chunk[reply["read"] :]
                yield reply
