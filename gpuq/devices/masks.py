"""A run's CUDA_VISIBLE_DEVICES."""

from gpuq.model import Hardware


def of(gpus: list[Hardware], *, sees_only_these: bool) -> str:
    """Indices, or UUIDs throughout if one GPU needs its UUID: PyTorch stops reading where the form changes.

    Behind a device filter or an MPS daemon a run sees only its own GPUs, and CUDA numbers them from 0.
    """
    pins = [gpu.pin for gpu in gpus]
    if not all(map(str.isdecimal, pins)):
        return ",".join(gpu.uuid or gpu.pin for gpu in gpus)
    if sees_only_these:
        counted = sorted(pins, key=int)
        return ",".join(str(counted.index(pin)) for pin in pins)
    return ",".join(pins)
