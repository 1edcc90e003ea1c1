"""A mixed load under kills and freezes: `python -m tests.faults.chaos --seed 1 --runs 2000 --faults 300`.

The seed fixes the load and the faults. Where in a run's life each fault falls is up to the machine.
"""

import contextlib
import json
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

import click
import psutil

from tests.faults.chaos_audit import Audit, audit_ledger, read_ledger
from tests.faults.chaos_faults import Faults
from tests.faults.chaos_load import Load, Stuck
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue, eventually

GPUS = 4
# How many faults the load may get ahead of. So both are spread over the whole time, however fast the machine is.
LEAD = 2
SHOWN = 20


@dataclass
class Result:
    violations: list[str] = field(default_factory=list)
    states: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    attempts: int = 0


class Chaos:
    def __init__(self, queue, seed, runs, faults):
        self._queue, self._seed, self._runs, self._fault_count = queue, seed, runs, faults
        self._load = Load(queue, Random(f"load {seed}"))
        self._faults = Faults(queue, Random(f"faults {seed}"))
        self._is_over = threading.Event()

    def run(self, on_progress=lambda runs, faults: None):
        result = Result(faults=self._faults.done)
        self._queue.up(GPUS)
        try:
            runs = self._endure(on_progress)
        except Stuck as error:
            result.violations += [str(error), *audit_ledger(self._ledger())]
        else:
            (self._queue.directory / "runs.json").write_text(json.dumps(runs, indent=1))
            ledger = self._ledger()
            result.violations += audit_ledger(ledger)
            result.violations += Audit(runs, ledger, self._load.receipts, self._faults.shims_killed).violations()
            result.violations += self._leftovers()
            result.states.update(run["state"] for run in runs.values())
            result.attempts = sum(entry.event == "start" for entry in ledger)
        result.violations += [
            f"a log has {text[text.index('Traceback') :][:4000]}" for text in self._queue.tracebacks()
        ]
        return result

    def _endure(self, on_progress):
        """Returns gpuq's account of the runs, once they have all ended."""
        load, orders = self._load, self._load.receipts.orders
        with ThreadPoolExecutor() as pool:
            saboteur, operator = pool.submit(self._sabotage), pool.submit(self._operate)
            try:
                while len(orders) < self._runs:
                    while not saboteur.done() and self._faults_due() > self._faults.done.total() + LEAD:
                        time.sleep(0.02)
                    load.wait_for_room()
                    load.submit(self._runs - len(orders))
                    load.meddle()
                    on_progress(len(orders), self._faults.done.total())
                saboteur.result()
                self._faults.await_thaws()
                load.wait_for_room(0)
                return load.runs()
            finally:
                self._is_over.set()
                self._faults.await_thaws()
                operator.result()

    def _faults_due(self):
        return len(self._load.receipts.orders) * self._fault_count / self._runs

    def _sabotage(self):
        while self._faults.done.total() < self._fault_count and not self._is_over.wait(0.02):
            if self._faults.done.total() < self._faults_due():
                self._faults.strike()

    def _operate(self):
        delays = Random(f"restarts {self._seed}")
        while not self._is_over.wait(delays.uniform(0, 1.5)):
            self._faults.restart()

    def _leftovers(self):
        queue = self._queue
        queue.cli("up")
        self._faults.await_restarts()
        if not _comes_true(lambda: all(gpu["state"] == "free" for gpu in queue.json("gpus"))):
            yield f"not every GPU is free: {[(gpu['state'], gpu['reason']) for gpu in queue.json('gpus')]}"
        queue.cli("down")
        if not _comes_true(lambda: not queue.processes()):
            for process in queue.processes():
                with contextlib.suppress(psutil.Error):
                    yield f"process {process.pid} is left: {' '.join(process.cmdline())}"

    def _ledger(self):
        return read_ledger(self._queue.work / "ledger")


def _comes_true(check):
    with contextlib.suppress(AssertionError):
        return eventually(check, 30)
    return False


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--faults", type=click.IntRange(0), default=300, show_default=True)
def main(seed, runs, faults):
    """Kill and freeze gpuq's processes under a mixed load, and check its promises."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="gpuq-chaos-")).resolve()
    began, tenths = time.monotonic(), set()

    def on_progress(submitted, struck):
        if (tenth := 10 * submitted // runs) not in tenths:
            tenths.add(tenth)
            print(f"{time.monotonic() - began:4.0f} s: {submitted} runs, {struck} faults", flush=True)

    print(f"seed {seed}, in {directory}", flush=True)
    with contextlib.closing(Queue(directory, Machine(directory / "machine", build_stand_in(directory)))) as queue:
        result = Chaos(queue, seed, runs, faults).run(on_progress)
    for title, counts in (("runs", result.states), ("faults", result.faults)):
        print(f"{counts.total()} {title}: {', '.join(f'{n} {name}' for name, n in sorted(counts.items()))}")
    print(f"{result.attempts} attempts, {len(result.violations)} violations, {time.monotonic() - began:.0f} s")
    if result.violations:
        print(*result.violations[:SHOWN], sep="\n")
        sys.exit(
            f"Kept {directory}. Look the run up in runs.json (gpuq's account) and work/ledger (the commands'), and "
            "its time in faults, home/workers/*.log, home/service.log and home/redis/redis.log."
        )
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
