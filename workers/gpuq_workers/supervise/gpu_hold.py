"""An attempt's hold on its GPUs against the other queues of the machine."""

import contextlib
import threading
from collections.abc import Iterable

from gpuq.attempt.gpu_lock import GpuLock
from gpuq.errors import GpuqError
from gpuq.linux.byte_lock import ByteLock
from gpuq.model import StoredGpu


class GpuHold:
    """The worker's copy of the GPUs' locks, in case the shim is killed, which has its own."""

    def __init__(self, store_id: str) -> None:
        self._store_id = store_id
        self._mutex = threading.Lock()
        self.locks: list[ByteLock] = []

    def acquire(self, gpus: Iterable[StoredGpu]) -> bool:
        """Takes the locks of all the GPUs, or none. One that can't be used is for its GPU's monitor to report."""
        self.close()
        with contextlib.suppress(GpuqError):
            for gpu_lock in self._locks_of(gpus):
                if (lock := gpu_lock.acquire()) is None:
                    break
                self.locks.append(lock)
            else:
                return True
        self.close()
        return False

    def adopt(self, gpus: Iterable[StoredGpu]) -> None:
        with contextlib.suppress(GpuqError):
            for gpu_lock in self._locks_of(gpus):
                self.locks.append(gpu_lock.hold())

    def is_held(self, gpus: Iterable[StoredGpu]) -> bool:
        """Whether any run of this queue has one of them."""
        with contextlib.suppress(GpuqError):
            return any(gpu_lock.is_held() for gpu_lock in self._locks_of(gpus))
        return False

    def refresh(self) -> None:
        with self._mutex:
            for lock in self.locks:
                lock.refresh()

    def close(self) -> None:
        with self._mutex:
            while self.locks:
                self.locks.pop().close()

    def _locks_of(self, gpus: Iterable[StoredGpu]) -> list[GpuLock]:
        return [GpuLock(gpu.hardware.uuid, self._store_id) for gpu in gpus if gpu.hardware.uuid]
