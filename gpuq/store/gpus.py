"""The GPUs that workers have registered."""

import json
from dataclasses import dataclass, replace

from gpuq.base import codec
from gpuq.errors import Conflict
from gpuq.model import Condition, GpuEvent, GpuHealth, Host, Lease, Pause, StoredGpu, WorkerInfo
from gpuq.store.connection import Connection


@dataclass(frozen=True)
class GpuLeases:
    """A GPU, with the leases that are on it or that its worker supervises."""

    gpu: StoredGpu
    leases: tuple[Lease, ...]


def with_presence(gpu: StoredGpu, is_listening: bool) -> StoredGpu:
    is_online = is_listening and not gpu.silent
    return gpu if gpu.online == is_online else replace(gpu, online=is_online)


class Gpus:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def register(self, gpu: StoredGpu, host: Host) -> WorkerInfo | None:
        """Registers a GPU and its host. Returns the worker that the GPU had before."""
        reply = self._connection.run("register", gpu=gpu, host=host, rivals=self._with_its_index(gpu))
        if other := reply.get("refused"):
            raise Conflict(f"GPU {gpu.hardware.index} on {gpu.host} already has a worker: pid {other['pid']}")
        return codec.load(WorkerInfo, reply["previous"]) if reply.get("previous") else None

    def get(self, key: str) -> GpuLeases | None:
        reply = self._connection.run("gpu", key=key)
        if reply is None:
            return None
        gpu = with_presence(codec.loads(StoredGpu, reply["gpu"]), reply["listeners"] > 0)
        return GpuLeases(gpu, tuple(codec.loads(Lease, text) for text in reply["leases"]))

    def events(self) -> dict[str, list[GpuEvent]]:
        """The latest events of each GPU, oldest first."""
        with self._connection.redis() as client:
            return {key: codec.loads(list[GpuEvent], text) for key, text in client.hgetall("gpuq:gpu_events").items()}

    def set_condition(self, key: str, condition: Condition) -> None:
        """Stores a GPU's condition. Only its worker knows that, so the worker is not silent."""
        self._update(key, condition=condition, silent=False)

    def mark_silent(self, key: str) -> None:
        self._update(key, silent=True)

    def note_presence(self, key: str, *, is_leaving: bool = False) -> None:
        """Records for the timeline whether the GPU's worker is there, if that has changed."""
        self._connection.run("presence", key=key, is_leaving=is_leaving)

    def set_absence(self, key: str, absence: str | None) -> None:
        self._update(key, absence=absence)

    def set_pause(self, key: str, pause: Pause | None) -> None:
        """Pauses or resumes a GPU. Either way, its device errors are forgotten."""
        self._update(key, health=GpuHealth(pause=pause))

    def drain(self, key: str) -> None:
        """Grants no lease on a GPU from now on, until a worker registers for it."""
        self._update(key, is_draining=True)

    def forget(self, key: str, *, with_host: bool = False) -> bool:
        return bool(self._connection.run("forget_gpu", key=key, with_host=with_host))

    def _update(self, key: str, **fields: object) -> None:
        self._connection.run("update_gpu", key=key, fields=fields)

    def _with_its_index(self, gpu: StoredGpu) -> list[str]:
        with self._connection.redis() as client:
            keys = [key for key in client.hkeys("gpuq:gpus") if key.startswith(f"{gpu.host}/") and key != gpu.key]
            others = map(json.loads, filter(None, client.hmget("gpuq:gpus", keys) if keys else []))
        return [
            other["key"]
            for other in others
            if (other["host"], other["hardware"]["index"]) == (gpu.host, gpu.hardware.index)
        ]
