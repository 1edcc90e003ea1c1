"""What packing has found, or why it has measured nothing, in words."""

from gpuq.base.text import count
from gpuq.base.units import show_seconds
from gpuq.model import Shape, StoredGpu
from gpuq.model.packing import LEAST_PACKED_RUNS, Packing
from gpuq.scheduling.packing.limit import runs_per_gpu

PAUSED = "paused until a neighbour ends: its GPU gets more done with fewer runs"
TOO_FEW_RUNS = f"nothing is measured in a sweep of fewer than {LEAST_PACKED_RUNS} runs, so it has a GPU to itself"
SEVERAL_GPUS = "nothing is measured for a run of several GPUs, so it has them to itself"
NO_PROGRESS = "no pace was measured, since it has shown no metrics and no bar: durations of ended runs count instead"
MIGHT_GAIN = "its runs took turns on mostly empty GPUs, so `--per-gpu auto` may finish such a sweep sooner"


def too_short(least_s: float) -> str:
    return f"no pace was measured, since it has not reported steps for {show_seconds(least_s)}"


def found(per_gpu: int, gain: float | None) -> str | None:
    if gain is None:
        return None
    if per_gpu == 1:
        return "1 to a GPU, as sharing gains nothing"
    return f"{per_gpu} to a GPU, {gain:.1f} times the pace of one"


def limit(shape: Shape, gpu: StoredGpu, packing: Packing | None) -> str | None:
    """What follows "waiting for 1 GPU", if a measurement limits how many runs it may share with."""
    runs = runs_per_gpu(shape, gpu, packing)
    if runs is None or runs == shape.per_gpu or shape.gpus > 1:
        return None
    terms = " to itself" if runs == 1 else f" that takes {count(runs, 'run')} at most"
    choice = packing.on(gpu) if packing else None
    if choice and choice.losing:
        return f"{terms}, as {choice.losing} to a GPU were measured to lose"
    if runs == 1 and not (choice and choice.gain):
        return f"{terms}, since --per-gpu auto has not measured its sweep"
    return f"{terms}, by the measure of --per-gpu auto"
