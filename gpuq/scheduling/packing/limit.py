"""The most runs that a GPU may take now, by what has been found about their sweep."""

from gpuq.model import Shape, StoredGpu
from gpuq.model.packing import Packing

# Of the GPU's memory, where each run's is only guessed from their sum.
USABLE_SHARE = 0.8


def runs_per_gpu(shape: Shape, gpu: StoredGpu, packing: Packing | None) -> int | None:
    """None if only memory limits them."""
    if shape.is_packed:
        return packing.on(gpu).limit if packing else 1
    if packing and shape.auto and (choice := packing.on(gpu)).losing:
        return min(choice.limit, shape.per_gpu or choice.limit)
    return shape.per_gpu


def unsized_runs_per_gpu(shape: Shape, gpu: StoredGpu, packing: Packing | None) -> int | None:
    """For packed runs whose own GPU memory can't be measured. None until one has shown that it can't."""
    if not (shape.is_packed and packing) or packing.needs.gpu_mib is None:
        return None
    limit, total_mib = packing.on(gpu).limit, gpu.hardware.memory_total_mib
    if total_mib and packing.needs.gpu_mib:
        return max(1, min(limit, int(USABLE_SHARE * total_mib / packing.needs.gpu_mib)))
    return limit
