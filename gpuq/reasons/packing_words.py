"""What packing has found, or why it has measured nothing, in words."""

from gpuq.base.units import show_seconds
from gpuq.model.packing import LEAST_PACKED_RUNS

PAUSED = "paused until a neighbour ends: its GPU gets more done with fewer runs"
TOO_FEW_RUNS = f"nothing is measured in a sweep of fewer than {LEAST_PACKED_RUNS} runs, so it has a GPU to itself"
SEVERAL_GPUS = "nothing is measured for a run of several GPUs, so it has them to itself"
NO_PROGRESS = "no pace was measured, since it shows no metrics and no bar: the durations of ended runs count instead"


def too_short(least_s: float) -> str:
    return f"no pace was measured, since it has not reported steps for {show_seconds(least_s)}"
