"""A sweep on the CPU, whose cores stand in for one GPU: `python -m benchmarks.packing.contention`."""

import os
import signal

import click

from benchmarks.packing import sweeps
from benchmarks.results import hardware

ALONE = 2


@click.command()
@click.option("--runs", type=click.IntRange(3), default=32, show_default=True)
@click.option("--seconds", type=click.FloatRange(1), default=8, show_default=True, help="Of a training alone.")
@click.option("--busy", type=click.FloatRange(0.05, 1), default=0.4, show_default=True, help="Share of each step.")
@click.option("--fixed", type=click.IntRange(2), multiple=True, help="Default: 2, 3 and 4 for each core.")
@click.option("--steady", default="1s", show_default=True, help="GPUQ_STEADY_AFTER, shortened as the runs are.")
@click.option("--cores", type=click.IntRange(1), help="Tell gpuq of so many, so that the pace alone sets the number.")
def main(runs: int, seconds: float, busy: float, fixed: tuple[int, ...], steady: str, cores: int | None) -> None:
    """It needs an idle machine. TORCH_PYTHON names the Python that has PyTorch."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    work_s = sweeps.step_seconds("--device", "cpu")
    command = sweeps.training(seconds, work_s / busy, "--device", "cpu", "--wait", work_s / busy - work_s)
    fixed = fixed or tuple(each * len(os.sched_getaffinity(0)) for each in (2, 3, 4))
    variables = {"GPUQ_STEADY_AFTER": steady, **({"GPUQ_HOST_CPUS": str(cores)} if cores else {})}
    print(hardware(), flush=True)
    with sweeps.queue_with("--gpus", "0", **variables) as queue:
        title = f"{runs} trainings of {seconds:g} s that wait for {1 - busy:.0%} of each step"
        print(sweeps.compare(title, queue, command, runs, ALONE, fixed, is_small=False))


if __name__ == "__main__":
    main()
