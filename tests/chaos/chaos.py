"""A mixed load under kills, freezes, damage, full disks and clock steps: `python -m tests.chaos.chaos --seed 1`.

The seed fixes the load and the faults. Where in a run's life each fault falls is up to the machine.
"""

import contextlib
import json
import shutil
import signal
import subprocess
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

from tests.chaos.chaos_audit import Audit, audit_durations, audit_ledger, audit_logs, read_ledger
from tests.chaos.chaos_changes import Changes, audit_changes
from tests.chaos.chaos_children import Pipelines
from tests.chaos.chaos_faults import Faults, comes_true
from tests.chaos.chaos_files import audit_outputs, watching
from tests.chaos.chaos_http import TIMEOUT_S, Stuck
from tests.chaos.chaos_load import Load
from tests.support.disk import CannotMount, SmallDisk
from tests.support.machine import Machine, build_stand_in
from tests.support.people import SharedQueue, open_machine
from tests.support.queue import Queue

GPUS = 4
# How many faults the load may get ahead of. So both are spread over the whole time, however fast the machine is.
LEAD = 2
SHOWN = 20
DISK_MIB = 128
# Longer than the two minutes for which the release's client waits for an answer.
LONG_FREEZE_S = 150
LISTING_COMMANDS = (["ls"], ["ls", "--all"], ["report"], ["gpus"], ["status"], ["squeue"], ["sacct"], ["sinfo"])


@dataclass
class Result:
    violations: list[str] = field(default_factory=list)
    states: Counter = field(default_factory=Counter)
    faults: Counter = field(default_factory=Counter)
    answers: Counter = field(default_factory=Counter)
    causes: Counter = field(default_factory=Counter)
    attempts: int = 0


@contextlib.contextmanager
def small_disks(directory):
    """Mounts a queue's state directory and its user's project on disks that can be filled. Only root gets any."""
    disks = {}
    try:
        with contextlib.suppress(CannotMount):
            for name, path in {"state-disk": directory / "home", "users-disk": directory / "work/project"}.items():
                disks[name] = SmallDisk(path, DISK_MIB)
        yield disks
    finally:
        for disk in disks.values():
            disk.close()


class Chaos:
    """After the load, Redis and then the service are frozen under a client until it gives up, or `long_freeze_s`."""

    def __init__(self, queue, disks, seed, runs, faults, long_freeze_s=0, without=()):
        self._queue, self._seed, self._runs, self._fault_count = queue, seed, runs, faults
        self._long_freeze_s = long_freeze_s
        self._load = Load(queue, Random(f"load {seed}"))
        self._faults = Faults(queue, self._load, disks, Random(f"faults {seed}"), without)
        self._changes = Changes(queue, self._load, Random(f"changes {seed}"))
        self._pipelines = Pipelines(queue, self._load.receipts, Random(f"pipelines {seed}"))
        self._is_over = threading.Event()
        self._began = time.monotonic()

    def run(self, on_progress=lambda runs, faults: None):
        result = Result(faults=self._faults.done)
        self._queue.up(GPUS)
        try:
            with watching(self._load.project, result.violations):
                self._endure(on_progress)
            self._audit(result)
            result.violations += self._leftovers()
        except Stuck as error:
            result.violations.append(str(error))
        result.violations += audit_ledger(self._ledger())
        result.violations += [f"the fault `{name}` never found a victim" for name in self._faults.never_struck()]
        result.violations += [
            f"a log has {text[text.index('Traceback') :][:4000]}" for text in self._queue.tracebacks()
        ]
        return result

    def _endure(self, on_progress):
        """Returns once all runs have ended, the last of them one on each GPU."""
        load, faults = self._load, self._faults
        with contextlib.closing(faults), ThreadPoolExecutor() as pool:
            saboteur, operator = pool.submit(self._sabotage), pool.submit(self._operate)
            try:
                while len(load.staged) < self._runs:
                    while not saboteur.done() and self._faults_due() > faults.done.total() + LEAD:
                        time.sleep(0.02)
                    load.wait_for_room()
                    load.submit(self._runs - len(load.staged))
                    load.meddle()
                    self._changes.now_and_then()
                    self._pipelines.step()
                    on_progress(len(load.staged), faults.done.total())
                saboteur.result()
                faults.await_thaws()
                load.wait_for_room(0)
                for role in ("redis", "service") if self._long_freeze_s else ():
                    faults.freeze_under_client(role, self._long_freeze_s)
                    faults.await_thaws()
                load.await_clients()
                load.stage_on_each_gpu()
                load.wait_for_room(0)
            finally:
                self._is_over.set()
                operator.result()

    def _audit(self, result):
        load, damaged = self._load, self._faults.damaged
        runs, ledger = load.runs(), self._ledger()
        (self._queue.directory / "runs.json").write_text(json.dumps(runs, indent=1))
        result.states.update(runs[run_id]["state"] for run_id in load.staged if run_id in runs)
        result.causes.update(each["cause"] or "none" for run in runs.values() for each in run["attempts"])
        result.answers.update(answer["outcome"] for answer in load.receipts.answers)
        result.attempts = sum(entry.event == "start" for entry in ledger)
        result.violations += self._pipelines.audit(runs)
        result.violations += Audit(runs, ledger, load.receipts, self._faults.shims_killed, damaged).violations()
        logs = {run_id: load.log(run_id) for run_id in runs if damaged.get(run_id) != "log"}
        result.violations += audit_changes(self._changes.acknowledged, runs, ledger)
        result.violations += audit_logs(logs, ledger)
        result.violations += audit_outputs(load.project, runs, ledger)
        with_records = {run_id: run for run_id, run in runs.items() if damaged.get(run_id) != "record"}
        result.violations += audit_durations(with_records, ledger, time.monotonic() - self._began)
        load.read_listings()

    def _faults_due(self):
        return len(self._load.staged) * self._fault_count / self._runs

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
        self._command("up")
        if not self._faults.await_restarts():
            yield "a `gpuq up` never returned"
        for arguments in LISTING_COMMANDS:
            self._command(*arguments)
        for run_id, kind in self._faults.damaged.items():
            self._command("show", run_id)
            self._command("logs", run_id, may_fail=kind == "log")
        if not comes_true(lambda: all(gpu["state"] == "free" for gpu in queue.json("gpus")), 30):
            yield f"not every GPU is free: {[(gpu['state'], gpu['reason']) for gpu in queue.json('gpus')]}"
        self._command("down")
        if not comes_true(lambda: not queue.processes(), 30):
            for process in queue.processes():
                with contextlib.suppress(psutil.Error):
                    yield f"process {process.pid} is left: {' '.join(process.cmdline())}"

    def _command(self, *arguments, may_fail=False):
        process = self._queue.spawn(*self._queue.gpuq, *arguments)
        spelled = " ".join(map(str, ["gpuq", *arguments]))
        try:
            if process.wait(TIMEOUT_S) and not may_fail:
                raise Stuck(f"`{spelled}` failed: {process.output.read_text()[-2000:]}")
        except subprocess.TimeoutExpired:
            raise Stuck(f"`{spelled}` has not returned after {TIMEOUT_S} s") from None

    def _ledger(self):
        return read_ledger(self._queue.work / "ledger")


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option("--runs", type=click.IntRange(1), default=2000, show_default=True)
@click.option("--faults", type=click.IntRange(0), default=300, show_default=True)
@click.option(
    "--long-freeze",
    type=click.IntRange(0),
    default=LONG_FREEZE_S,
    show_default=True,
    help="At the end, freeze Redis and then the service until a client gives up, for so many seconds at most.",
)
@click.option("--without", multiple=True, metavar="WORD", help="Leave out the faults whose names have this word.")
@click.option("--users", default=0, metavar="N", help="As root: a shared queue, with so many users made for it.")
def main(seed, runs, faults, long_freeze, without, users):
    """Kill and freeze gpuq's processes, damage its files, fill disks and step its clock, and check its promises."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="gpuq-chaos-")).resolve()
    began, tenths = time.monotonic(), set()

    def on_progress(submitted, struck):
        if (tenth := 10 * submitted // runs) not in tenths:
            tenths.add(tenth)
            print(f"{time.monotonic() - began:4.0f} s: {submitted} runs, {struck} faults", flush=True)

    print(f"seed {seed}, in {directory}", flush=True)
    (built := directory / "built").mkdir()
    with small_disks(directory) as disks:
        if not disks:
            print("no disk is filled: mounting one needs root", flush=True)
        if users:
            queue = SharedQueue(directory, open_machine(directory, build_stand_in(built)))
        else:
            queue = Queue(directory, Machine(directory / "machine", build_stand_in(built)))
        with contextlib.closing(queue):
            for number in range(users):
                queue.add_member(f"u{number}")
            result = Chaos(queue, disks, seed, runs, faults, long_freeze, without).run(on_progress)
        for name, disk in disks.items() if result.violations else ():
            shutil.copytree(disk.path, directory / name, symlinks=True, ignore=shutil.ignore_patterns("*.sock"))
    totals = {"runs": result.states, "causes": result.causes, "faults": result.faults, "client submits": result.answers}
    for title, counts in totals.items():
        print(f"{counts.total()} {title}: {', '.join(f'{n} {name}' for name, n in sorted(counts.items()))}")
    print(f"{result.attempts} attempts, {len(result.violations)} violations, {time.monotonic() - began:.0f} s")
    if result.violations:
        print(*result.violations[:SHOWN], sep="\n")
        sys.exit(
            f"Kept {directory}. Look the run up in runs.json (gpuq's account) and work/ledger (the commands'), and "
            "its time in faults, home/workers/*.log, home/service.log and home/redis/redis.log. "
            "As root, home is kept as state-disk, and work/project as users-disk."
        )
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
