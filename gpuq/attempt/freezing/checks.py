"""Whether an attempt can be frozen, and what that would move. Nothing here touches it."""

import contextlib
import os
from dataclasses import dataclass, field

from gpuq.attempt.freezing import host_memory
from gpuq.attempt.freezing.target import NotFreezable, Obstacle, Target
from gpuq.base.units import show_mib
from gpuq.devices import nvml
from gpuq.devices.checkpoint import memory
from gpuq.devices.checkpoint.proof import Proof
from gpuq.devices.nvml import NvmlDevice, NvmlProcess
from gpuq.linux import procs
from gpuq.linux.procs import Process

# What a freeze leaves to the host's other processes, and to the run under its own limit.
HOST_RESERVE_MIB, LIMIT_RESERVE_MIB = 1024, 256


@dataclass(frozen=True)
class Footprint:
    """What an attempt has on the GPUs. One with no GPU process has nothing."""

    process: Process | None = None
    size_mib: int = 0
    room_mib: dict[str, int] = field(default_factory=dict)  # what its thaw will need, by the GPU's UUID


@dataclass(frozen=True)
class Client:
    """One of the attempt's processes on one GPU."""

    process: Process
    gpu: NvmlDevice
    listing: NvmlProcess
    free_mib: int | None  # beside it


def inspect(target: Target, proof: Proof, booked_mib: int | None = None) -> Footprint:
    """Raises NotFreezable for whatever is not known to work. `booked_mib` is the most that may go to the host."""
    if not (processes := target.processes()):
        raise NotFreezable(Obstacle.ENDING, "it has no process left")
    _check_rights(processes)
    if not (found := clients(target, processes)):
        _check_none_is_hidden(target, processes)
        return Footprint()
    _check_kind(target, found)
    if proof.why_not:
        advice = "`gpuq doctor` tests it" + (" once a GPU is idle" if proof.is_postponed else " again")
        raise NotFreezable(Obstacle.HOST, f"its host can't freeze GPU processes: {proof.why_not}. {advice}")
    footprint = _footprint(found)
    process = found[0].process
    if procs.is_suspended(process):
        raise NotFreezable(Obstacle.SUSPENDED, f"its GPU process {process.pid} is stopped, and must run to be frozen")
    if memory.uvm_kib(process.pid) > len(found) * proof.context_uvm_kib:
        raise NotFreezable(Obstacle.MANAGED_MEMORY, "it uses managed (unified) memory, which the driver can't move")
    check_host_memory(process, footprint.size_mib, booked_mib)
    return footprint


def clients(target: Target, processes: list[Process]) -> list[Client]:
    """Those of the processes that NVML lists. Forked data loaders are not among them: they have no context."""
    by_pid, found = {each.pid: each for each in processes}, []
    for gpu in (*target.gpus, *target.other_gpus):
        if gpu.handle is None:  # a host with no driver
            continue
        try:
            sample = nvml.sample(gpu)
        except nvml.GpuError as error:
            if gpu in target.gpus:
                raise NotFreezable(Obstacle.UNKNOWN_MEMORY, f"GPU {gpu.index} can't be read: {error}") from None
            continue
        listed = (each for each in sample.processes or () if each.pid in by_pid)
        found += [Client(by_pid[each.pid], gpu, each, memory.free_mib(gpu, sample)) for each in listed]
    return found


def _check_rights(processes: list[Process]) -> None:
    for process in processes:
        try:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, 0)
            memory.uvm_kib(process.pid)
        except PermissionError:
            why = f"gpuq may not stop or inspect its process {process.pid} ({procs.name(process.pid)})"
            raise NotFreezable(Obstacle.OTHER_USER, why) from None


def _check_none_is_hidden(target: Target, processes: list[Process]) -> None:
    """An empty list from NVML does not show that no process has a context."""
    if hidden := next((each for each in processes if memory.uvm_kib(each.pid)), None):
        _check_no_mps(target.is_mps_client)
        raise NotFreezable(Obstacle.UNKNOWN_MEMORY, f"its process {hidden.pid} uses a GPU, and NVML does not list it")


def _check_no_mps(is_client: bool) -> None:
    if is_client:
        raise NotFreezable(Obstacle.MPS, "it is an MPS client, and freezing those is not known to work")


def _check_kind(target: Target, found: list[Client]) -> None:
    _check_no_mps(target.is_mps_client or any(each.listing.is_mps for each in found))
    if (count := len({each.process for each in found})) > 1:
        raise NotFreezable(Obstacle.SEVERAL_PROCESSES, f"it has {count} GPU processes, and only one can be frozen")
    for client in found:
        if ":" in client.gpu.index:
            raise NotFreezable(Obstacle.MIG, "it is on a MIG instance, where freezing is not known to work")
        if client.gpu not in target.gpus:
            raise NotFreezable(Obstacle.OTHER_GPU, f"it uses GPU {client.gpu.index}, which it was not given")
        if not client.listing.is_compute:
            raise NotFreezable(Obstacle.GRAPHICS, "it uses its GPU for graphics, and only CUDA can be frozen")


def _footprint(found: list[Client]) -> Footprint:
    total_mib, room_mib = 0, {}
    for client in found:
        size_mib, uuid = client.listing.memory_mib, client.gpu.uuid
        if size_mib is None or client.free_mib is None or uuid is None:
            why = f"NVML does not tell its memory on GPU {client.gpu.index}, so the room for a thaw can't be known"
            raise NotFreezable(Obstacle.UNKNOWN_MEMORY, why)
        total_mib += size_mib
        room_mib[uuid] = memory.room_needed_mib(size_mib, client.free_mib)
    return Footprint(found[0].process, total_mib, room_mib)


def check_host_memory(process: Process, size_mib: int, booked_mib: int | None) -> None:
    """Raises NotFreezable unless the process can grow by so much."""
    moves = f"it has {show_mib(size_mib)} of GPU memory to move"
    if booked_mib is not None and size_mib > booked_mib:
        raise NotFreezable(Obstacle.HOST_MEMORY, f"{moves}, and {show_mib(booked_mib)} of host memory is booked for it")
    if size_mib > (spare := max(0, host_memory.available_mib() - HOST_RESERVE_MIB)):
        raise NotFreezable(Obstacle.HOST_MEMORY, f"{moves}, and its host can spare {show_mib(spare)}")
    room = host_memory.room_under_limits_mib(process.pid)
    if room is not None and size_mib > (spare := max(0, room - LIMIT_RESERVE_MIB)):
        raise NotFreezable(Obstacle.MEMORY_LIMIT, f"{moves}, and its cgroup's memory limit leaves {show_mib(spare)}")
