"""Sweeps of five models on one real GPU, with and without MPS: `python -m benchmarks.packing.gpu`."""

import shutil
import signal

import click

from benchmarks.packing import sweeps
from benchmarks.results import hardware
from gpuq.devices.mps import CONTROL
from gpuq.errors import GpuqError
from tests.support.real_gpu import SHARED_LOCKS, idle_cards

SMALL, LARGE = ("mlp", "cnn", "transformer"), ("resnet18", "resnet50")
ALONE = 2


@click.command()
@click.option("--model", "models", type=click.Choice([*SMALL, *LARGE]), multiple=True, help="Default: all.")
@click.option("--runs", type=click.IntRange(3), default=32, show_default=True)
@click.option("--seconds", type=click.FloatRange(1), default=60, show_default=True, help="Of a training alone.")
@click.option("--fixed", type=click.IntRange(2), multiple=True, help="Default: 2 and 4, and 8 and 16 for small models.")
@click.option("--steady", default="3s", show_default=True, help="GPUQ_STEADY_AFTER, shortened as the runs are.")
@click.option("--mps/--no-mps", default=None, help="Default: both.")
def main(
    models: tuple[str, ...], runs: int, seconds: float, fixed: tuple[int, ...], steady: str, mps: bool | None
) -> None:
    """At full size it takes hours. TORCH_PYTHON names the Python that has PyTorch."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        gpu = idle_cards()[0]
    except GpuqError as error:
        raise click.ClickException(str(error)) from None
    if mps is not False and not shutil.which(CONTROL):
        raise click.ClickException(f"MPS needs {CONTROL}, which is not on PATH: add --no-mps")
    print(f"{gpu.name}; {hardware()}", flush=True)
    for model in models or (*SMALL, *LARGE):
        step_s = sweeps.step_seconds("--model", model, CUDA_VISIBLE_DEVICES=gpu.uuid)
        command = sweeps.training(seconds, step_s, "--model", model)
        numbers = fixed or ((2, 4, 8, 16) if model in SMALL else (2, 4))
        for has_mps in (False, True) if mps is None else (mps,):
            options = ["--gpus", gpu.uuid, *["--mps"] * has_mps]
            with sweeps.queue_with(*options, GPUQ_STEADY_AFTER=steady, **SHARED_LOCKS) as queue:
                title = f"{runs} trainings of {model}, {'with' if has_mps else 'without'} MPS"
                print(sweeps.compare(title, queue, command, runs, ALONE, numbers, is_small=model in SMALL), flush=True)


if __name__ == "__main__":
    main()
