"""The most runs that a GPU may take now, by what has been found about their sweep."""

from gpuq.model import Shape, StoredGpu
from gpuq.model.packing import Packing

# Of the GPU's memory, where each run's is only guessed from their sum.
USABLE_SHARE = 0.8


def runs_per_gpu(shape: Shape, gpu: StoredGpu, packing: Packing | None) -> int | None:
    """The most runs that a run lets the GPU have, itself included. None if it sets no number."""
    if shape.is_packed:
        return packing.on(gpu).limit if packing and shape.gpus == 1 else 1
    if packing and shape.auto and (choice := packing.on(gpu)).losing:
        return min(choice.limit, shape.per_gpu or choice.limit)
    return shape.per_gpu


def unsized_runs_per_gpu(shape: Shape, gpu: StoredGpu, packing: Packing | None) -> int:
    """The same for a packed run whose own GPU memory is not known. It is 1 until a run has shown that it can't be."""
    if packing is None or packing.needs.gpu_mib is None:
        return 1
    limit, total_mib = runs_per_gpu(shape, gpu, packing) or 1, gpu.hardware.memory_total_mib
    if total_mib and (each_mib := shape.vram_mib or packing.needs.gpu_mib):
        return max(1, min(limit, int(USABLE_SHARE * total_mib / each_mib)))
    return limit
