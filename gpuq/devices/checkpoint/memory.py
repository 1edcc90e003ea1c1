"""What can be known from outside of a process's GPU memory, and of the room to restore it."""

import contextlib
from collections.abc import Collection

from gpuq.base.units import show_mib
from gpuq.devices import nvml
from gpuq.devices.nvml import NvmlDevice, Sample

# NVML's figure for a process may leave out some of what the driver keeps for it.
MARGIN_MIB = 256
_UVM_DEVICE = b"/dev/nvidia-uvm"


def uvm_kib(pid: int) -> int:
    """How much of the unified memory device a process maps. A context maps a little, and managed memory adds to it."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError), open(f"/proc/{pid}/maps", "rb") as maps:
        ranges = (line.split()[0].split(b"-") for line in maps if _UVM_DEVICE in line)
        return sum(int(end, 16) - int(start, 16) for start, end in ranges) // 1024
    return 0


def free_mib(gpu: NvmlDevice, sample: Sample) -> int | None:
    if gpu.memory_total_mib is None or sample.memory_used_mib is None:
        return None
    return gpu.memory_total_mib - gpu.memory_reserved_mib - sample.memory_used_mib


def room_needed_mib(size_mib: int, free_beside_it_mib: int) -> int:
    """The free memory that a restore waits for. A process that filled its GPU asks for no more than it had."""
    return size_mib + min(MARGIN_MIB, free_beside_it_mib)


def why_no_room(gpu: NvmlDevice, needed_mib: int, *, alone: bool, but_for: Collection[int] = ()) -> str | None:
    """Reads the GPU now, and returns None only on evidence of room. `alone` asks that nobody else computes on it."""
    try:
        sample = nvml.sample(gpu)
    except nvml.GpuError as error:
        return f"GPU {gpu.index} can't be read: {error}"
    if (free := free_mib(gpu, sample)) is None or sample.processes is None:
        return f"NVML does not tell what is on GPU {gpu.index}"
    if sample.compute_mode == "prohibited":
        return f"GPU {gpu.index} is in the compute mode Prohibited"
    others = [each.pid for each in sample.processes if each.is_compute]
    if alone and sample.compute_mode == "default":
        others = [pid for pid in others if pid not in but_for]
    if others and (alone or sample.compute_mode != "default"):
        return f"process {others[0]} computes on GPU {gpu.index}"
    if alone and (sample.unexplained_mib or 0) > MARGIN_MIB:
        return f"a process that NVML does not list holds {show_mib(sample.unexplained_mib)} of GPU {gpu.index}"
    if free < needed_mib:
        return f"GPU {gpu.index} has {free} MiB free, and {needed_mib} MiB are needed"
    return None
