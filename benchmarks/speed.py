"""gpuq beside stock RQ, task-spooler and pueue, in one run: `python -m benchmarks.speed`."""

import compileall
import signal
import subprocess
import time
from importlib.metadata import version

import click

from benchmarks.measures import MEASURES
from benchmarks.measures.sampling import Size
from benchmarks.results import hardware
from benchmarks.systems import Pueue, TaskSpooler
from gpuq.redis_server.binary import find_binary
from tests.compatibility.release import PACKAGES, current_package


def _cache_bytecode() -> None:
    """An installed program has its caches. Without them every start would be timed with a compilation."""
    for name in PACKAGES:
        compileall.compile_dir(current_package(name), quiet=1)


def _versions() -> str:
    def banner(*command: str) -> str:
        reply = subprocess.run(command, capture_output=True, text=True, check=False)
        return (reply.stdout + reply.stderr).partition("\n")[0].partition(" - ")[0].partition(" sha=")[0]

    found = [f"gpuq {version('gpuq')}", f"RQ {version('rq')}", banner(find_binary(), "--version")]
    found.append(banner("tsp", "-V") if TaskSpooler.is_installed() else "no task-spooler (tsp) on PATH")
    found.append(banner("pueued", "--version") if Pueue.is_installed() else "no pueue on PATH")
    return ", ".join(found)


@click.command()
@click.option("--only", multiple=True, type=click.Choice(list(MEASURES)), help="Take this measure. May be repeated.")
@click.option(
    "--size",
    type=click.FloatRange(0, 1),
    default=1.0,
    metavar="FRACTION",
    help="So much of the runs, samples and time, such as 0.05: for a trial, not for quoting.",
)
def main(only: tuple[str, ...], size: float) -> None:
    """Measure gpuq and its peers, and say which targets are met. The GPUs are the NVML stand-in's."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _cache_bytecode()
    print(hardware(), _versions(), sep="\n", flush=True)
    began, verdicts = time.monotonic(), []
    for name in only or MEASURES:
        for row in MEASURES[name](Size().times(size)):
            print(f"\n{row}", flush=True)
            verdicts += [row.is_met(target) for target in row.targets if not target.is_long_term]
    unjudged = f", {verdicts.count(None)} not judged" if None in verdicts else ""
    print(f"\n{verdicts.count(True)} of {len(verdicts)} targets met{unjudged}, in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
