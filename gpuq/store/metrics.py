"""What the store keeps of metrics: each run's summary, a sweep's rungs, and curves that other hosts need."""

import base64
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuq import codec
from gpuq.model import Decision, MetricSummary, Standing, StoredRun
from gpuq.scheduling.early_stopping import MAX_SIBLINGS
from gpuq.store.connection import Connection

RESCORED_AT_ONCE = 100


@dataclass(frozen=True)
class MetricsUpdate:
    run: int
    attempt: int
    revision: int
    summary: str
    curves: str | None

    @classmethod
    def of(cls, run: int, attempt: int, revision: int, summary: MetricSummary, state: str | None) -> "MetricsUpdate":
        curves = None if state is None else base64.b64encode(zlib.compress(state.encode())).decode()
        return cls(run, attempt, revision, codec.dumps(summary), curves)


def unpacked(state: str) -> bytes:
    return zlib.decompress(base64.b64decode(state))


class Metrics:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def put(self, update: MetricsUpdate) -> None:
        self._connection.run("metrics", update=update)

    def to_rescore(self) -> dict[int, str]:
        """Some of the runs whose summary may be of a ranking that `set` has replaced, each with its count of changes."""
        with self._connection.redis() as client:
            flat = client.hrandfield("gpuq:to_rescore", RESCORED_AT_ONCE, withvalues=True) or []
        return dict(zip(map(int, flat[::2]), flat[1::2], strict=True))

    def put_rescored(self, waiting: dict[int, str], summaries: dict[int, MetricSummary]) -> None:
        texts = {run_id: codec.dumps(summary) for run_id, summary in summaries.items()}
        self._connection.run("rescore", waiting=waiting, summaries=texts)

    def state(self, run_id: int) -> bytes | None:
        (packed,) = self.packed_states([run_id])
        return unpacked(packed) if packed else None

    def packed_states(self, ids: list[int]) -> list[str | None]:
        with self._connection.redis() as client:
            return list(client.mget([f"gpuq:curves:{run_id}" for run_id in ids]))

    def are_needed_elsewhere(self, home_id: str) -> bool:
        """Whether any service or worker may not see that state directory. If all do, curves cost Redis nothing."""
        with self._connection.redis() as client:
            homes, hosts = client.pipeline(transaction=False).smembers("gpuq:homes").hlen("gpuq:hosts").execute()
        return bool(homes != {home_id} or hosts > 1)

    def reach_rung(
        self,
        run: StoredRun,
        rung: int,
        standing: Standing,
        decide: Callable[[Sequence[Standing]], Decision],
        lease_id: int | None,
    ) -> Decision:
        """Adds the run to the rung, and has it stopped if `decide` says so, given those that were there before.

        Without a lease nothing is stopped.
        """
        field = f"{run.submission.options.ranking_metric}:{rung}"
        while True:
            with self._connection.redis() as client:
                before = client.hget(f"gpuq:rungs:{run.sweep}", field) or "[]"
            siblings = codec.loads(list[Standing], before)
            decision, after = decide(siblings), codec.dumps([*siblings, standing][-MAX_SIBLINGS:])
            arguments = {"run": run.id, "sweep": run.sweep, "rung": rung, "field": field, "lease": lease_id}
            stop = decision if decision.stop and lease_id else None
            if self._connection.run("rung", **arguments, before=before, after=after, decision=stop):
                return decision
