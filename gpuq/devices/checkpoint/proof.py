"""A host's own test of freezing: a tiny CUDA process is frozen, thawed, and must find its memory whole."""

import contextlib
import signal
import time
from collections.abc import Collection
from dataclasses import dataclass

from gpuq.devices import nvml
from gpuq.devices.checkpoint import driver, memory, probe
from gpuq.devices.checkpoint.child import Child
from gpuq.devices.checkpoint.libcuda import CudaError
from gpuq.devices.nvml import NvmlDevice
from gpuq.linux import procs
from gpuq.linux.privileges import Account

# A context alone takes some hundreds of MiB.
ROOM_MIB = 1024
# Beside a run, the test leaves it some GiB to grow into.
ROOM_BESIDE_A_RUN_MIB = 4096
# How long NVML gets to notice that a process has left.
LEAVE_S, POLL_S = 5.0, 0.05


@dataclass(frozen=True)
class Proof:
    why_not: str | None = None  # None: freezing works
    is_postponed: bool = False  # the GPU was in use, so nothing was learned
    context_uvm_kib: int = 0  # what a context with no managed memory maps of the unified memory device


def prove(gpu: NvmlDevice, account: Account | None = None, beside: Collection[int] = ()) -> Proof:
    """Tests one GPU, as `account` if that is given. The caller keeps runs from starting on it meanwhile.

    A GPU that anybody computes on is left alone: the probe's context could take memory that they are about to need.
    The exception is the pids in `beside`, of a run that is to be frozen, if they leave plenty of room.
    """
    if ":" in gpu.index or gpu.instances is not None:
        return Proof("freezing is not known to work on a MIG instance")
    if gpu.uuid is None or gpu.memory_total_mib is None:
        return Proof(f"NVML does not tell the memory of GPU {gpu.index}, so the room for a thaw can't be known")
    if why := memory.why_no_room(gpu, ROOM_BESIDE_A_RUN_MIB if beside else ROOM_MIB, alone=True, but_for=beside):
        return Proof(f"it has not been tested yet, since {why}", is_postponed=True)
    try:
        with contextlib.closing(Child(probe.__name__, account, {"CUDA_VISIBLE_DEVICES": gpu.uuid})) as target:
            return _freeze_and_thaw(gpu, target, account)
    except (CudaError, nvml.GpuError, OSError) as error:
        return Proof(str(error))


def _freeze_and_thaw(gpu: NvmlDevice, target: Child, account: Account | None) -> Proof:
    """As with a run, the caller of the driver is no ancestor of the target, which matters where ptrace is limited."""
    if not (size_mib := _listed(gpu).get(target.pid)):
        return Proof("NVML does not tell a process's GPU memory here, as in a container with pids of its own")
    context_uvm_kib = memory.uvm_kib(target.pid)
    with driver.Driver(target.pid, account) as calls:
        calls.lock()
        calls.checkpoint(size_mib)
        procs.send([procs.identify(target.pid)], signal.SIGSTOP)
        has_left = _leaves(gpu, target.pid)
        procs.send([procs.identify(target.pid)], signal.SIGCONT)
        calls.restore(size_mib)
        calls.unlock()
    if not has_left:
        return Proof("a frozen process stayed on the GPU")
    if not target.ask("cuMemcpyDtoH", driver.CALL_S):
        return Proof("a thawed process found its GPU memory changed")
    target.ask("cuMemAllocManaged", driver.CALL_S)
    if memory.uvm_kib(target.pid) <= context_uvm_kib:
        return Proof("managed memory, which can't be frozen, does not show in a process's mappings here")
    return Proof(context_uvm_kib=context_uvm_kib)


def _listed(gpu: NvmlDevice) -> dict[int, int | None]:
    return {each.pid: each.memory_mib for each in nvml.sample(gpu).processes or ()}


def _leaves(gpu: NvmlDevice, pid: int) -> bool:
    deadline = time.monotonic() + LEAVE_S
    while (is_listed := pid in _listed(gpu)) and time.monotonic() < deadline:
        time.sleep(POLL_S)
    return not is_listed
