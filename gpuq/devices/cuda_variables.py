"""The variables that tell CUDA which GPUs a process may use. It imports nothing, as the command line uses it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuq.model import Hardware

MASK = "CUDA_VISIBLE_DEVICES"
ORDER = "CUDA_DEVICE_ORDER"
PCI_ORDER = "PCI_BUS_ID"  # as NVML numbers GPUs. By default, CUDA puts the fastest first


def pinning(mask: str) -> dict[str, str]:
    """The variables that keep a process to the GPUs of a mask."""
    return {MASK: mask, ORDER: PCI_ORDER}


def mask_of(gpus: "list[Hardware]", *, sees_only_these: bool) -> str:
    """The mask of a run on these GPUs.

    It has indices, or UUIDs throughout if one GPU needs its UUID: PyTorch stops reading where the form changes.
    Behind a device filter or an MPS daemon a run sees only its own GPUs, and CUDA numbers them from 0.
    """
    pins = [gpu.pin for gpu in gpus]
    if not all(map(str.isdecimal, pins)):
        return ",".join(gpu.uuid or gpu.pin for gpu in gpus)
    if sees_only_these:
        counted = sorted(pins, key=int)
        return ",".join(str(counted.index(pin)) for pin in pins)
    return ",".join(pins)
