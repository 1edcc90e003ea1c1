"""The devices that workers have registered."""

import functools
from dataclasses import dataclass, replace

from gpuq import codec
from gpuq.errors import Conflict
from gpuq.model import Condition, Device, Lease, WorkerInfo
from gpuq.store.connection import Connection


@dataclass(frozen=True)
class Occupied:
    """A device, with the leases that are on it or that its worker supervises."""

    device: Device
    leases: tuple[Lease, ...]


# Most of a board is as it was the time before, so these save most of the cost of reading one.
@functools.lru_cache(maxsize=1024)
def read_device(text: str, is_listening: bool) -> Device:
    device = codec.loads(Device, text)
    return replace(device, online=is_listening and not device.silent)


@functools.lru_cache(maxsize=2048)
def read_lease(text: str) -> Lease:
    return codec.loads(Lease, text)


class Devices:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def register(self, device: Device) -> WorkerInfo | None:
        """Returns the worker that the device had before."""
        reply = self._connection.run("register", device=device)
        if other := reply.get("refused"):
            raise Conflict(f"GPU {device.card.index} on {device.host} already has a worker: pid {other['pid']}")
        return codec.load(WorkerInfo, reply["previous"]) if reply.get("previous") else None

    def get(self, key: str) -> Occupied | None:
        reply = self._connection.run("device", key=key)
        if reply is None:
            return None
        return Occupied(read_device(reply["device"], reply["listeners"] > 0), tuple(map(read_lease, reply["leases"])))

    def set_condition(self, key: str, condition: Condition) -> None:
        """Only the device's worker knows this, so it also shows that the worker is not silent."""
        self._connection.run("update_device", key=key, condition=condition, silent=False)

    def mark_silent(self, key: str) -> None:
        self._connection.run("update_device", key=key, silent=True)

    def pause(self, key: str, reason: str) -> None:
        self._connection.run("update_device", key=key, paused=reason)

    def resume(self, key: str) -> None:
        self._connection.run("update_device", key=key, paused=False)

    def forget(self, key: str) -> bool:
        return bool(self._connection.run("forget_device", key=key))
