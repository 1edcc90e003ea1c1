"""The driver's checkpoint calls for one process, each with a time-out. Run as a module, this is what makes them.

    running --lock--> locked --checkpoint--> checkpointed --restore--> locked --unlock--> running

A thread of the target does the work, so the target must not be stopped during any call.
"""

from collections.abc import Sequence
from typing import Any, Self

from gpuq.devices.checkpoint.child import Child, Handler, serve
from gpuq.devices.checkpoint.libcuda import OPERATING_SYSTEM, OUT_OF_MEMORY, Libcuda, ProcessState
from gpuq.linux.privileges import Account

# How long the driver waits for the work that the target has submitted.
LOCK_S = 10.0
# These are far above what a call takes, since nobody knows what a copy that is cut short leaves behind.
CALL_S, COPY_S_PER_GIB = 60.0, 10.0
# A Restore that lacks room fails with the first, and every later one with the second.
FINAL_RESTORE_ERRORS = (OUT_OF_MEMORY, OPERATING_SYSTEM)


class Driver:
    """Each method raises CudaError if its call fails or hangs."""

    def __init__(self, pid: int, account: Account | None = None, inherited: Sequence[int] = ()) -> None:
        """The calls are made as `account`, by a process that keeps the `inherited` descriptors open."""
        self._pid, self._account, self._inherited = pid, account, inherited
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.close()

    def start(self) -> Child:
        """Has the driver initialised, which can take seconds, so that the next call is made at once."""
        if self._child and not self._child.is_alive:
            self._child.close()
            self._child = None
        self._child = self._child or Child(__name__, self._account, inherited=self._inherited)
        return self._child

    def state(self) -> ProcessState:
        return ProcessState(self._call("GetState", CALL_S))

    def lock(self) -> None:
        """Lets the target's submitted work finish, and blocks its further CUDA calls."""
        self._call("Lock", LOCK_S + CALL_S, round(LOCK_S * 1000))

    def checkpoint(self, size_mib: int) -> None:
        """Copies the target's GPU memory into its host memory, and releases its GPUs."""
        self._call("Checkpoint", CALL_S + COPY_S_PER_GIB * size_mib / 1024)

    def restore(self, size_mib: int) -> None:
        """Copies the memory back. If a GPU lacks the room, the target can never be restored."""
        self._call("Restore", CALL_S + COPY_S_PER_GIB * size_mib / 1024)

    def unlock(self) -> None:
        self._call("Unlock", CALL_S)

    def _call(self, action: str, timeout_s: float, *arguments: int) -> Any:
        return self.start().ask(action, timeout_s, self._pid, *arguments)


def _handler(cuda: Libcuda) -> Handler:
    def handle(action: str, pid: int, timeout_ms: int = 0) -> int | None:
        if action == "GetState":
            return cuda.state(pid).value
        cuda.change_state(action, pid, timeout_ms)
        return None

    return handle


if __name__ == "__main__":
    serve(_handler)
