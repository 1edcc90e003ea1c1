"""gpuq beside stock RQ, task-spooler and pueue, in one run: `python -m benchmarks.speed`."""

import os
import signal
import subprocess
import sys
import time
from importlib.metadata import version

import click

from benchmarks.measures import MEASURES, QUICK, Size
from benchmarks.results import hardware
from benchmarks.sides import Pueue, TaskSpooler
from gpuq.store.server import find_binary


def _cache_bytecode() -> None:
    """An installed program has its caches. Without them every start would be timed with a compilation."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    modules = "gpuq_api.server, gpuq_workers.main, gpuq_workers.shim, gpuq.cli.processes, rq.cli"
    subprocess.run([sys.executable, "-c", f"import {modules}"], check=True)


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
@click.option("--quick", is_flag=True, help="Fewer samples and a tenth of the bulk: for tuning, not for quoting.")
def main(only: tuple[str, ...], quick: bool) -> None:
    """Measure gpuq and its peers, and say which targets are met. The GPUs are the NVML stand-in's."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _cache_bytecode()
    print(hardware(), _versions(), sep="\n", flush=True)
    began, verdicts = time.monotonic(), []
    for name in only or MEASURES:
        for row in MEASURES[name](QUICK if quick else Size()):
            print(f"\n{row}", flush=True)
            verdicts += [row.is_met(target) for target in row.targets if not target.is_long_term]
    unjudged = f", {verdicts.count(None)} not judged" if None in verdicts else ""
    print(f"\n{verdicts.count(True)} of {len(verdicts)} targets met{unjudged}, in {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
