"""What a sweep keeps for early stopping: a record of each setting, apart for each ranking."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from gpuq.base import codec
from gpuq.model import Decision, Ranking, Reason
from gpuq.model.rungs import SettingRecord, Trace
from gpuq.store.connection import Connection
from gpuq.store.scripts import CHUNK
from gpuq.views import ReasonCode

KEPT_SETTINGS = 100  # the latest
KEPT_SEEDS = 5  # of each setting, the first to report


@dataclass(frozen=True)
class SettingKey:
    sweep: int
    ranking: Ranking
    name: str

    @property
    def ranking_digest(self) -> str:
        return hashlib.sha256(codec.public_json(self.ranking).encode()).hexdigest()[:16]


class Rungs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def put_trace(self, setting: SettingKey, run_id: int, trace: Trace) -> None:
        limits = {"kept_settings": KEPT_SETTINGS, "kept_seeds": KEPT_SEEDS}
        self._connection.run("trace", **_arguments(setting), run=run_id, trace=codec.dumps(trace), **limits)

    def record(self, setting: SettingKey) -> SettingRecord:
        with self._connection.redis() as client:
            text = client.hget(f"gpuq:rungs:{setting.sweep}", f"{setting.ranking_digest} {setting.name}")
        return _record(text) if text else SettingRecord()

    def other_records(self, setting: SettingKey) -> list[SettingRecord]:
        """The records of the sweep's other settings, under the same ranking."""
        return [record for name, record in self.records(setting).items() if name != setting.name]

    def records(self, setting: SettingKey) -> dict[str, SettingRecord]:
        """The records of all of the sweep's settings under that ranking, by name."""
        key, ranking = f"gpuq:rungs:{setting.sweep}", setting.ranking_digest
        with self._connection.redis() as client:
            names = json.loads(client.hget(key, ranking) or "[]")
            texts = client.hmget(key, [f"{ranking} {name}" for name in names]) if names else []
        return {name: _record(text) for name, text in zip(names, texts, strict=True) if text}

    def apply(
        self,
        setting: SettingKey,
        lease_id: int,
        decision: Decision,
        runs: Sequence[int],
        unless_completed: Sequence[int],
        *,
        is_repeated: bool = False,
    ) -> None:
        """Keeps or stops the setting's runs in one step, unless it has passed the rung meanwhile.

        Those past the first 500 are stopped when one of them starts, by the same decision with `is_repeated`.
        """
        self._connection.run(
            "rung",
            **_arguments(setting),
            lease=lease_id,
            decision=decision,
            reason=codec.dumps(Reason(ReasonCode.STOPPED_EARLY, decision=decision)),
            runs=runs[:CHUNK],
            unless_completed=unless_completed[:CHUNK],
            is_repeated=is_repeated,
        )


def _arguments(setting: SettingKey) -> dict[str, object]:
    return {"sweep": setting.sweep, "ranking": setting.ranking_digest, "setting": setting.name}


def _record(text: str | bytes) -> SettingRecord:
    """Decodes a record. Its traces are text within it, since Lua would round their numbers."""
    fields = json.loads(text)
    fields["traces"] = {int(run): json.loads(trace) for run, trace in fields["traces"].items()}
    return codec.load(SettingRecord, fields)
