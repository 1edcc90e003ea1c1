"""What the store keeps of metrics: each run's summary, and curves that other hosts need."""

import base64
import zlib
from dataclasses import dataclass

from gpuq.base import codec
from gpuq.model import MetricSummary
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
        """Some runs whose summary may be of a ranking that `set` has replaced, each with its count of changes."""
        with self._connection.redis() as client:
            flat = client.hrandfield("gpuq:to_rescore", RESCORED_AT_ONCE, withvalues=True) or []
        return dict(zip(map(int, flat[::2]), flat[1::2], strict=True))

    def put_rescored(self, waiting: dict[int, str], summaries: dict[int, MetricSummary]) -> None:
        texts = {run_id: codec.dumps(summary) for run_id, summary in summaries.items()}
        self._connection.run("rescore", waiting=waiting, summaries=texts)

    def note_several_curves(self, sweep: int, metric: str) -> None:
        """Notes that a run of the sweep has several curves that the ranking metric could mean."""
        with self._connection.redis() as client:
            client.hset(f"gpuq:rungs:{sweep}", f"several {metric}", 1)

    def has_several_curves(self, sweep: int, metric: str) -> bool:
        with self._connection.redis() as client:
            return bool(client.hexists(f"gpuq:rungs:{sweep}", f"several {metric}"))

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
