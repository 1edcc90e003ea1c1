"""Seconds for each GiB to freeze and thaw, beside bare calls of the driver: `python -m benchmarks.freezing`.

It needs an idle GPU, driver 570 or later, and as much host memory as it moves.
"""

import contextlib
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

import click

from gpuq.attempt.freezing import freezer
from gpuq.attempt.freezing.target import Target
from gpuq.devices.checkpoint.libcuda import CudaError, Libcuda
from gpuq.devices.checkpoint.proof import Proof, prove
from gpuq.devices.inventory import MASK, Inventory
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError
from gpuq.linux import procs
from tests.support.cuda import TRAIN


@contextlib.contextmanager
def _training(gpu: NvmlDevice, mib: int) -> Iterator[int]:
    """The pid of a training that has filled so much memory, and must find it whole at the end."""
    command = ["env", f"{MASK}={gpu.uuid}", *TRAIN, "--mib", str(mib), "--step-s", "0.5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not process.stdout.readline():
                raise click.ClickException(f"a training with {mib} MiB did not start on GPU {gpu.index}")
            yield process.pid
            process.terminate()
            if not process.communicate()[0].endswith("whole\n"):
                raise click.ClickException("the training did not find its memory whole")
        finally:
            process.kill()


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _measure(gpu: NvmlDevice, proof: Proof, mib: int, repeats: int) -> None:
    """gpuq goes first, while no other process keeps the driver initialised."""
    with _training(gpu, mib) as pid, tempfile.TemporaryDirectory() as directory:
        target, sizes = Target(f"{directory}/record", lambda: [procs.identify(pid)], [gpu]), []

        def freeze() -> None:
            sizes.append(freezer.freeze(target, proof).size_mib / 1024)

        own = [(_seconds(freeze), _seconds(lambda: freezer.thaw(target))) for _ in range(repeats)]
        cuda = Libcuda()

        def call(*actions: str) -> float:
            return _seconds(lambda: [cuda.change_state(action, pid) for action in actions])

        bare = [(call("Lock", "Checkpoint"), call("Restore", "Unlock")) for _ in range(repeats)]
    gib = statistics.median(sizes)
    for name, times in ("gpuq", own), ("bare calls", bare):
        freeze_s, thaw_s = map(statistics.median, zip(*times, strict=True))
        click.echo(
            f"{gib:6.2f} GiB  {name:11}freeze {freeze_s:.2f} s ({freeze_s / gib:.2f} s/GiB), "
            f"thaw {thaw_s:.2f} s ({thaw_s / gib:.2f} s/GiB)"
        )


@click.command()
@click.option("--gpu", "name", default="0", show_default=True)
@click.option("--mib", default=4096, type=click.IntRange(1), show_default=True, help="GPU memory to fill.")
@click.option("--repeats", default=5, type=click.IntRange(1), show_default=True, help="The median is shown.")
def main(name: str, mib: int, repeats: int) -> None:
    """gpuq's times include its checks, its journal and the start of the process that calls the driver."""
    try:
        gpu = Inventory.read().choose(name)
        if (proof := prove(gpu)).why_not:
            raise click.ClickException(f"GPU {gpu.index} can't freeze: {proof.why_not}")
        click.echo(gpu.name)
        _measure(gpu, proof, mib, repeats)
    except (GpuqError, CudaError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
