"""gpuq's own part when a freezable run gives way to an urgent one: `python -m benchmarks.giving_way`.

That is the time from the submit to the freeze's first step, and from its last step to the urgent command's start. It
runs against the stand-ins for NVML and the driver, so a real driver's initialisation is not in it.
"""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import click

from gpuq.attempt import record
from gpuq.attempt.freezing import journal
from gpuq.base.settings import Home
from tests.support.cuda import TRAIN, Cuda, build_cuda_stand_in
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue, eventually

TARGET_S = 0.5
REST_S = 1


def _give_way(queue: Queue, run_id: int) -> tuple[float, float]:
    """The seconds before the freeze, and after it."""
    queue.until(run_id, lambda run: not run["reason_code"])
    time.sleep(REST_S)
    (path,) = (str(path) for path, facts in record.read_all(Home(queue.home)) if facts.run == run_id)
    gate = queue.directory / f"gate-{time.monotonic_ns()}"
    submitted_at = time.clock_gettime(time.CLOCK_BOOTTIME)
    urgent = queue.post(["sh", "-c", f"date +%s.%N; until [ -e {gate} ]; do sleep 0.1; done"], priority=1)
    time.sleep(REST_S)  # asking would take a core from it
    started_at = float(eventually(lambda: queue.log(urgent)))
    began_at, frozen_at = journal.read(path).paused_at, Path(journal.path_of(path)).stat().st_mtime
    gate.touch()
    queue.ended(urgent)
    return began_at - submitted_at, started_at - frozen_at


@click.command()
@click.option("--repeats", default=20, type=click.IntRange(1), show_default=True)
def main(repeats: int) -> None:
    with tempfile.TemporaryDirectory(prefix="gpuq-bench-") as name:
        directory = Path(name)
        machine = Machine(directory / "machine", build_stand_in(directory)).add(1)
        Cuda(machine, build_cuda_stand_in(directory))
        with contextlib.closing(Queue(directory, machine).up(0)) as queue:
            run_id = queue.post([*TRAIN, "--step-s", "0.2"], freezable=True)
            eventually(lambda: queue.log(run_id))
            times = [_give_way(queue, run_id) for _ in range(repeats)]
    before_s, after_s = map(statistics.median, zip(*times, strict=True))
    totals = list(map(sum, times))
    click.echo(f"from the submit to the freeze  {before_s:.3f} s")
    click.echo(f"from the freeze to the start   {after_s:.3f} s")
    click.echo(f"together {statistics.median(totals):.3f} s, at worst {max(totals):.3f} s (target {TARGET_S} s)")


if __name__ == "__main__":
    main()
