"""The life of a lease: granted, claimed, and finished or revoked."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from gpuq.base import codec
from gpuq.model import Assignment, Board, Claim, Lease, LeaseCopy, StoredGpu, TimelineEntry, Verdict
from gpuq.scheduling.booking import is_measurable
from gpuq.scheduling.placement import Grant
from gpuq.scheduling.preemption import Preemption
from gpuq.store.connection import Connection
from gpuq.store.measured.metrics import MetricsUpdate
from gpuq.store.runs import decode_runs
from gpuq.views import State

UNMEASURED = "it had its GPU to itself in spite of --vram, because GPU memory could not be measured"


class Finish(enum.StrEnum):
    DONE = "done"
    STALE = "stale"  # a fact behind the verdict has changed, and nothing was written
    GONE = "gone"


class Leases:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def grant(self, term: str, board: Board, grants: Sequence[Grant]) -> list[Lease] | None:
        """Grants as many as still hold, and returns their leases. None if the term is over."""
        reply = self._connection.run(
            "lease", term=term, last_lease=board.last_lease, grants=[_encode(grant) for grant in grants]
        )
        return None if reply is None else [codec.loads(Lease, text) for text in reply]

    def preempt(self, term: str, preemption: Preemption) -> bool:
        """Has the victims stopped or frozen. Returns whether the facts still held."""
        run = preemption.run
        victims = [{"id": lease.id, "is_frozen": lease.id in preemption.by_freezing} for lease in preemption.victims]
        return bool(self._connection.run("preempt", term=term, run=run, priority=preemption.priority, victims=victims))

    def claim(self, lease_id: int, claim: Claim, neighbours: Iterable[int] = ()) -> tuple[Assignment, set[int]] | None:
        """Claims a lease. Returns its assignment, and those of the `neighbours`, ids of leases, that are unknown."""
        reply = self._connection.run("claim", lease=lease_id, claim=claim, neighbours=list(neighbours))
        return None if reply is None else (_assignment(reply), set(reply["unknown"]))

    def assignment(self, lease_id: int) -> Assignment | None:
        reply = self._connection.run("assignment", lease=lease_id)
        return None if reply is None else _assignment(reply)

    def finish(
        self,
        assignment: Assignment,
        verdict: Verdict | None,
        gpus: Sequence[StoredGpu],
        warnings: Sequence[str] = (),
        age_s: float | None = None,
        metrics: MetricsUpdate | None = None,
    ) -> Finish:
        """Ends an attempt with a verdict, if the assignment and the `gpus` that it was made on have not changed.

        `age_s` is how long ago the command started: a duration, since the hosts' clocks may disagree.
        """
        lease, run = assignment.lease, assignment.run
        concerned = {*lease.gpu_keys, *(verdict.health if verdict else ())}
        rests_on_results = verdict and verdict.counts_for_sweep and verdict.state is State.FAILED
        reply = self._connection.run(
            "finish",
            lease=lease.id,
            revision=lease.revision,
            revisions={gpu.key: gpu.revision for gpu in gpus if gpu.key in concerned},
            sweep_results=run.sweep_results if run and rests_on_results else None,
            verdict=verdict,
            **{name: _text(getattr(verdict, name, None)) for name in ("reason", "shape", "holds_sweep")},
            warnings=warnings,
            age_s=age_s,
            metrics=metrics,
        )
        return Finish(reply)

    def vacate(self, lease_id: int, age_s: float | None, duration_s: float | None) -> None:
        """Frees what an attempt holds ahead of its `finish`. No process of it may be left."""
        self._connection.run("vacate", lease=lease_id, age_s=age_s, duration_s=duration_s)

    def set_start_time(self, lease_id: int, started_at: float) -> None:
        self._connection.run("set_start_time", lease=lease_id, started_at=round(started_at, 3))

    def revoke(self, lease_id: int, record: str | None = None) -> None:
        self._connection.run("revoke", lease=lease_id, record=record)

    def restore(self, copy: LeaseCopy, *, is_active: bool, unstarted: int | None = None) -> bool:
        """Puts back a lease from its host's copy. Returns whether the store had lost it.

        If its run is lost too, it keeps its GPUs while it is active.
        `unstarted` is a lease that the caller has claimed, and that may give way.
        """
        if copy.store != self._connection.store_id:
            return False
        arguments = {"lease": copy.lease, "indices": copy.indices, "submitted_at": copy.submitted_at}
        return bool(self._connection.run("restore", **arguments, is_active=is_active, unstarted=unstarted))

    def measure(self, lease_id: int, peak_mib: int, *, is_steady: bool) -> None:
        self._connection.run("measure", lease=lease_id, peak_mib=peak_mib, is_steady=is_steady)

    def timeline(self) -> list[TimelineEntry]:
        """The latest attempts that had a GPU, newest first."""
        with self._connection.redis() as client:
            return [codec.loads(TimelineEntry, text) for text in client.lrange("gpuq:timeline", 0, -1)]


def _text(value: object) -> str | None:
    return None if value is None else codec.dumps(value)


def _assignment(reply: dict[str, Any]) -> Assignment:
    gpus = tuple(codec.loads(StoredGpu, text) for text in reply["gpus"] if text)
    return Assignment(codec.loads(Lease, reply["lease"]), next(iter(decode_runs(reply)), None), gpus)


def _encode(grant: Grant) -> dict[str, object]:
    shape, worker = grant.bucket.shape, grant.worker
    keys = tuple(gpu.key for gpu in grant.gpus)
    lease = Lease(0, grant.run, worker.host, worker.key, shape, keys)
    encoded = {
        "lease": replace(lease, exclusive=grant.is_exclusive, priority=grant.priority, gpu_share=grant.gpu_share),
        "shape": grant.bucket.name,
        "indices": [gpu.hardware.index for gpu in grant.gpus],
        "revisions": {gpu.key: gpu.revision for gpu in (worker, *grant.gpus)},
    }
    if (shape.auto or shape.vram_mib) and not shape.is_packed and not all(map(is_measurable, grant.gpus)):
        encoded["warning"] = UNMEASURED
    return encoded
