"""The only code that calls NVML. Any reading may be missing, and any call may hang."""

import concurrent.futures
import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import pynvml

from gpuq.base.waiting import in_thread
from gpuq.errors import GpuqError

T = TypeVar("T")

MIB = 2**20
HANG_S = 5.0
ACTIVITY_WINDOW_S = 3

# Where a driver is too old to tell its reserve, it counts that as used. Few GPUs keep more than this.
ASSUMED_RESERVE_MIB = 512
MAX_PID = 2**22

# Only names that an old binding has are used here, so that it gets as far as `_check_binding`.
_FAILURES = (pynvml.NVMLError, getattr(pynvml, "NVMLLibraryMismatchError", pynvml.NVMLError))
_FATAL = (pynvml.NVML_ERROR_GPU_IS_LOST, pynvml.NVML_ERROR_RESET_REQUIRED, 28)  # 28: GPU_NOT_FOUND
# These say that a reading does not exist here.
_ABSENT = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    25,  # NVML_ERROR_ARGUMENT_VERSION_MISMATCH
)
_COMPUTE_MODES = {0: "default", 1: "exclusive_thread", 2: "prohibited", 3: "exclusive_process"}
_REMEDIES = {
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "load the kernel module (`sudo modprobe nvidia`) or reboot",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the driver was upgraded under the running kernel module, so reboot",
    pynvml.NVML_ERROR_NO_PERMISSION: "check that you may open /dev/nvidiactl",
}


class NoDriver(GpuqError):
    """The machine has no NVIDIA library at all, as against a broken one."""


class GpuError(GpuqError):
    pass


@dataclass(frozen=True)
class NvmlDevice:
    """A physical GPU, or a MIG instance of one."""

    index: str
    uuid: str | None = None
    name: str | None = None
    memory_total_mib: int | None = None
    problem: str | None = None
    is_forbidden: bool = False  # as outside a Slurm job's cgroup: CUDA does not count it either
    instances: tuple["NvmlDevice", ...] | None = None  # None unless it is in MIG mode
    memory_reserved_mib: int = 0
    memory_pool: str | None = None  # the MIG GPU instance, where that has several compute instances
    minor: int | None = None  # the N of /dev/nvidiaN
    handle: Any = field(default=None, compare=False, repr=False)
    sibling_handles: tuple[Any, ...] = field(default=(), compare=False, repr=False)  # the others of its pool


@dataclass(frozen=True)
class NvmlProcess:
    """A process with a context on the GPU."""

    pid: int
    memory_mib: int | None
    is_compute: bool = True
    is_mps: bool = False
    utilization: int | None = None


@dataclass(frozen=True)
class Sample:
    memory_used_mib: int | None = None
    utilization: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    compute_mode: str | None = None
    processes: tuple[NvmlProcess, ...] | None = None
    unexplained_mib: int | None = None  # used, but neither by the driver nor by a listed process


@dataclass(frozen=True)
class _Memory:
    total_mib: int
    used_mib: int
    reserved_mib: int
    is_reserve_in_used: bool = False

    @property
    def allocated_mib(self) -> int:
        return self.used_mib - self.reserved_mib if self.is_reserve_in_used else self.used_mib


def _read_optional(call: Callable[..., T], *arguments: object) -> T | None:
    """Takes a reading that is only shown. Any failure gives None, unless the GPU itself is gone."""
    try:
        return call(*arguments)
    except _FAILURES as error:
        if getattr(error, "value", None) in _FATAL:
            raise GpuError(f"NVML says: {error}") from None
        return None


def _read_required(call: Callable[..., T], *arguments: object, also_absent: int | None = None) -> T | None:
    """Takes a reading that decides whether a GPU is free. It may not exist here, but other failures are errors."""
    try:
        return call(*arguments)
    except pynvml.NVMLError as error:
        if error.value in (*_ABSENT, also_absent):
            return None
        raise GpuError(f"NVML says: {error}") from None
    except _FAILURES:
        return None


def _call_with_timeout(calls: list[Callable[[], T]]) -> list[T | None]:
    """The calls' results, with None for each that hangs. Its thread is left behind."""
    futures = [in_thread(call) for call in calls]
    concurrent.futures.wait(futures, HANG_S)
    return [future.result() if future.done() and not future.exception() else None for future in futures]


def _mib(size: int | None) -> int | None:
    return None if size is None else size // MIB


def _check_binding() -> None:
    """Refuses the module of the same name that old releases of the package `pynvml` install, which lacks much."""
    if not hasattr(pynvml, "nvmlDeviceGetMPSComputeRunningProcesses_v3"):
        raise GpuqError(
            f"{pynvml.__file__} is too old, and comes from the package pynvml or nvidia-ml-py3. Remove that: "
            "`pip uninstall pynvml nvidia-ml-py3`, then `pip install --force-reinstall nvidia-ml-py`"
        )


def _count() -> int | GpuqError:
    try:
        pynvml.nvmlInit()
        return int(pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            return NoDriver("this machine has no NVIDIA driver (libnvidia-ml.so.1 was not found)")
        return GpuqError(f"the NVIDIA driver is broken ({error}): {_REMEDIES.get(error.value, 'see `nvidia-smi`')}")


def discover() -> list[NvmlDevice]:
    """Every physical GPU, by PCI address. NVML pays no heed to CUDA_VISIBLE_DEVICES."""
    _check_binding()
    (count,) = _call_with_timeout([_count])
    if not isinstance(count, int):
        raise count or GpuqError(f"the NVIDIA driver did not answer in {HANG_S:g} s: see `nvidia-smi`")
    gpus = [NvmlDevice(str(index), problem=f"NVML did not answer in {HANG_S:g} s") for index in range(count)]
    _call_with_timeout([functools.partial(_inspect, gpus, index) for index in range(count)])
    return list(gpus)


def _inspect(gpus: list[NvmlDevice], index: int) -> None:
    """Fills in one GPU of the list. It notes the UUID first, so that a GPU that then hangs can still be named."""
    uuid = None
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = pynvml.nvmlDeviceGetUUID(handle)
        gpus[index] = NvmlDevice(str(index), uuid, problem=gpus[index].problem, handle=handle)
        mode = _read_required(pynvml.nvmlDeviceGetMigMode, handle)
        minor = _read_optional(pynvml.nvmlDeviceGetMinorNumber, handle)
        gpus[index] = _describe(
            str(index), handle, minor, _instances(index, handle, minor) if mode and mode[0] else None
        )
    except (*_FAILURES, GpuError) as error:
        is_forbidden = getattr(error, "value", None) == pynvml.NVML_ERROR_NO_PERMISSION
        gpus[index] = NvmlDevice(str(index), uuid, problem=str(error), is_forbidden=is_forbidden)


def _instances(index: int, parent: Any, minor: int | None) -> tuple[NvmlDevice, ...]:
    pools: dict[int | str, list[NvmlDevice]] = {}
    for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(parent)):
        find = pynvml.nvmlDeviceGetMigDeviceHandleByIndex
        if handle := _read_required(find, parent, slot, also_absent=pynvml.NVML_ERROR_NOT_FOUND):
            instance = _describe(f"{index}:{slot}", handle, minor)
            pool = _read_required(pynvml.nvmlDeviceGetGpuInstanceId, handle)
            pools.setdefault(instance.index if pool is None else pool, []).append(instance)
    instances = (_in_pool(instance, members) for members in pools.values() for instance in members)
    return tuple(sorted(instances, key=lambda instance: instance.index))


def _in_pool(instance: NvmlDevice, members: list[NvmlDevice]) -> NvmlDevice:
    siblings = tuple(other.handle for other in members if other is not instance)
    return replace(instance, memory_pool=members[0].uuid, sibling_handles=siblings) if siblings else instance


def _describe(
    index: str, handle: Any, minor: int | None, instances: tuple[NvmlDevice, ...] | None = None
) -> NvmlDevice:
    uuid = pynvml.nvmlDeviceGetUUID(handle)
    device = NvmlDevice(index, uuid, _name(handle), instances=instances, minor=minor, handle=handle)
    if memory := _memory(handle, is_mig=":" in index):
        return replace(device, memory_total_mib=memory.total_mib, memory_reserved_mib=memory.reserved_mib)
    return device


def _name(handle: Any) -> str | None:
    try:
        return _read_optional(pynvml.nvmlDeviceGetName, handle)
    except UnicodeDecodeError:  # as on WSL2 with some drivers
        return None


def _memory(handle: Any, *, is_mig: bool) -> _Memory | None:
    if info := _read_required(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2):
        return _Memory(info.total // MIB, info.used // MIB, info.reserved // MIB)
    if info := _read_required(pynvml.nvmlDeviceGetMemoryInfo, handle):
        return _Memory(info.total // MIB, info.used // MIB, 0 if is_mig else ASSUMED_RESERVE_MIB, True)
    return None


def driver_version() -> str | None:
    return _read_optional(pynvml.nvmlSystemGetDriverVersion)


def distances(gpu: NvmlDevice, others: list[NvmlDevice]) -> dict[str, int]:
    """How far each other GPU is, by UUID: 0 over NVLink, and from 1 (one board) to 51 (other socket) over PCIe."""

    def distance(other: NvmlDevice) -> int | None:
        pair = gpu.handle, other.handle
        try:
            if _read_optional(pynvml.nvmlDeviceGetP2PStatus, *pair, pynvml.NVML_P2P_CAPS_INDEX_NVLINK) == 0:
                return 0
            return int(pynvml.nvmlDeviceGetTopologyCommonAncestor(*pair)) + 1
        except (*_FAILURES, GpuError):
            return None

    peers = [other for other in others if other != gpu and not other.problem]
    found = _call_with_timeout([functools.partial(distance, other) for other in peers])
    return {peer.uuid: each for peer, each in zip(peers, found, strict=True) if peer.uuid and each is not None}


def sample(device: NvmlDevice) -> Sample:
    """Reads a GPU. Raises GpuError if a reading fails that tells whether it is free."""
    handle, is_mig = device.handle, ":" in device.index
    # Before and after the list, so that a process which starts or ends meanwhile leaves nothing unexplained.
    before = _memory(handle, is_mig=is_mig)
    processes = _processes(handle, device.memory_total_mib)
    on_siblings = [each for other in device.sibling_handles for each in _processes(other, None) or ()]
    memory = _memory(handle, is_mig=is_mig)
    sizes = [process.memory_mib for process in (*(processes or ()), *on_siblings)]
    unexplained_mib = None
    if before and memory:
        listed_mib = sum(size or 0 for size in sizes)
        unexplained_mib = max(0, min(before.allocated_mib, memory.allocated_mib) - listed_mib)
    rates = _read_optional(pynvml.nvmlDeviceGetUtilizationRates, handle)
    milliwatts = _read_optional(pynvml.nvmlDeviceGetPowerUsage, handle)
    mode = _read_optional(pynvml.nvmlDeviceGetComputeMode, handle)
    return Sample(
        memory_used_mib=memory.used_mib if memory else None,
        utilization=rates.gpu if rates else None,
        temperature_c=_read_optional(pynvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU),
        power_w=None if milliwatts is None else round(milliwatts / 1000, 1),
        compute_mode=None if mode is None else _COMPUTE_MODES.get(mode),
        processes=processes,
        unexplained_mib=unexplained_mib,
    )


def _processes(handle: Any, total_mib: int | None) -> tuple[NvmlProcess, ...] | None:
    """The processes on a GPU, or None if the list can't be had or can't be believed."""
    # The binding asks for the list's length first, and more processes may have come by its second call.
    outgrown = pynvml.NVML_ERROR_INSUFFICIENT_SIZE
    compute = _read_required(pynvml.nvmlDeviceGetComputeRunningProcesses, handle, also_absent=outgrown)
    if compute is None:
        return None
    graphics = _read_optional(pynvml.nvmlDeviceGetGraphicsRunningProcesses, handle) or []
    mps = _read_optional(pynvml.nvmlDeviceGetMPSComputeRunningProcesses, handle) or []
    busy = _utilization_by_pid(handle) if compute else None
    found = {each.pid: NvmlProcess(each.pid, _mib(each.usedGpuMemory), is_compute=False) for each in graphics}
    for each in compute:
        utilization = None if busy is None else busy.get(each.pid, 0)
        found[each.pid] = NvmlProcess(each.pid, _mib(each.usedGpuMemory), utilization=utilization)
    # A client's work counts for its server's pid, so its own share is not known.
    found |= {each.pid: NvmlProcess(each.pid, _mib(each.usedGpuMemory), is_mps=True) for each in mps}
    # Early 535 drivers fill in larger records than the binding reads, which garbles all but the first.
    is_garbled = any(
        not 0 < each.pid <= MAX_PID or (each.memory_mib or 0) > (total_mib or math.inf) for each in found.values()
    )
    return None if is_garbled else tuple(found.values())


def _utilization_by_pid(handle: Any) -> dict[int, int] | None:
    since = int((time.time() - ACTIVITY_WINDOW_S) * 1e6)
    samples = _read_optional(pynvml.nvmlDeviceGetProcessUtilization, handle, since)
    if samples is None:
        return None
    return {each.pid: each.smUtil for each in sorted(samples, key=lambda each: each.smUtil)}
