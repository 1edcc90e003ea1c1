"""Kills each part of gpuq at each step of a freeze and a thaw: `python -m tests.chaos.chaos_freezing`.

A training gives way to an urgent run again and again. Neither may find the other on the GPU, and the training must
lose no step. The stand-in for the driver holds each step until the kill has been made.
"""

import contextlib
import itertools
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import click
import psutil

from gpuq.attempt import record
from gpuq.attempt.freezing import journal
from gpuq.attempt.freezing.journal import Step
from gpuq.base.settings import Home
from gpuq.devices.checkpoint import driver
from tests.chaos.chaos_processes import Processes, send
from tests.support.cuda import TRAIN, Cuda, build_cuda_stand_in, is_whole
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue, eventually, is_alive

GPU_MIB = 2048
# The driver's call that is held, and the step that the journal has meanwhile. `unreported` is past the last call,
# while Redis is stopped.
FREEZE_STEPS = {
    "asked": ("GetState", Step.RUNNING),
    "locking": ("Lock", Step.LOCKING),
    "checkpointing": ("Checkpoint", Step.CHECKPOINTING),
    "frozen-unreported": ("Checkpoint", Step.CHECKPOINTING),
}
THAW_STEPS = {
    "granted": ("Init", Step.FROZEN),
    "restoring": ("Restore", Step.RESTORING),
    "resuming": ("Unlock", Step.RESUMING),
    "thawed-unreported": ("Unlock", Step.RESUMING),
}
STEPS = (*FREEZE_STEPS, "frozen", *THAW_STEPS)
VICTIMS = ("worker", "caller", "redis", "service", "all", "shim")


class FreezingChaos:
    """Needs a queue that is up, on one GPU of GPU_MIB. A broken promise is an AssertionError."""

    def __init__(self, queue, cuda):
        self._queue, self._cuda, self._processes = queue, cuda, Processes(queue)
        self._run = None

    def strike(self, step, victim):
        """One freeze and thaw, with the kill at that step."""
        queue = self._queue
        self._run = self._run or queue.post([*TRAIN, "--mib", "64", "--workers", "2"], freezable=True)
        self._await_progress()
        with self._killing_at(FREEZE_STEPS, step, victim):
            urgent = queue.post(queue.gated(), priority=1)
        if not self._was_frozen_for(urgent):  # a refusal is safe too, and a person may ask again at once
            queue.client.freeze(self._run)
            queue.client.thaw(self._run)
        queue.started(urgent)
        assert self._step() is Step.FROZEN, "the urgent run has started beside the training"
        if step == "frozen":
            self._kill(victim)
            self._restart()
        with self._killing_at(THAW_STEPS, step, victim):
            queue.open_gate(urgent)
        assert queue.ended(urgent)["state"] == "completed"
        self._await_progress()
        if victim == "shim" or queue.run(self._run)["warnings"]:  # it has no other shim, and is not asked again soon
            self.finish()

    def finish(self):
        if run_id := self._run:
            self._run = None
            self._queue.client.cancel(run_id)
            assert self._queue.ended(run_id)["attempt"] == 1
            assert is_whole(self._queue.log(run_id)), self._queue.log(run_id)[-500:]
        assert self._queue.client.hosts()[0].memory_reserved_mib == 0

    @contextlib.contextmanager
    def _killing_at(self, steps, step, victim):
        if step not in steps:
            yield
            return
        call, in_journal = steps[step]
        self._cuda.set(**{f"hang_{call}": 1})
        yield
        eventually(lambda: self._step() is in_journal and self._callers())
        redis = self._processes.with_role("redis") if step.endswith("unreported") else []
        if redis:
            send(redis, signal.SIGSTOP)
            self._cuda.set(**{f"hang_{call}": 0})
            eventually(lambda: self._step() in (Step.FROZEN, Step.RUNNING))
        self._kill(victim)
        send(redis, signal.SIGCONT)
        self._cuda.set(**{f"hang_{call}": 0})
        self._restart()

    def _kill(self, victim):
        if victim == "shim":
            victims = [shim for shim, run_id in self._processes.shims().items() if run_id == self._run]
        else:
            victims = self._callers() if victim == "caller" else self._processes.with_role(victim)
        send(victims, signal.SIGKILL)
        eventually(lambda: not any(is_alive(each.pid) for each in victims))

    def _restart(self):
        eventually(lambda: self._queue.cli("up", status=None).returncode == 0)
        self._queue.forget_address()
        eventually(lambda: self._queue.http("GET", f"/v1/runs/{self._run}")[0] == 200)

    def _callers(self):
        """The processes that call the driver."""
        found = []
        for worker in self._processes.with_role("worker"):
            with contextlib.suppress(psutil.Error):
                found += [each for each in worker.children() if driver.__name__ in each.cmdline()]
        return found

    def _step(self):
        (path,) = (path for path, facts in record.read_all(Home(self._queue.home)) if facts.run == self._run)
        return journal.read(str(path)).step

    def _was_frozen_for(self, urgent):
        run = self._queue.until(self._run, lambda run: run["frozen_at"] or run["warnings"])
        return run["frozen_at"] or self._queue.run(urgent)["attempts"]

    def _await_progress(self):
        queue = self._queue
        queue.until(self._run, lambda run: run["state"] == "running" and not run["reason_code"])
        before = len(queue.log(self._run))
        eventually(lambda: len(queue.log(self._run)) > before)


@click.command()
@click.option("--step", "steps", type=click.Choice(STEPS), multiple=True, default=STEPS)
@click.option("--victim", "victims", type=click.Choice(VICTIMS), multiple=True, default=VICTIMS)
def main(steps, victims):
    """Kill each part of gpuq at each step of a freeze and a thaw, and check that no run suffers."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory = Path(tempfile.mkdtemp(prefix="gpuq-chaos-")).resolve()
    print(f"in {directory}, which is kept after a failure", flush=True)
    (built := directory / "built").mkdir()
    machine = Machine(directory / "machine", build_stand_in(built)).add(1, total=GPU_MIB)
    cuda = Cuda(machine, build_cuda_stand_in(built))
    with contextlib.closing(Queue(directory, machine).up(0)) as queue:
        chaos = FreezingChaos(queue, cuda)
        for victim, step in itertools.product(victims, steps):
            print(f"kill {victim} at {step}", flush=True)
            chaos.strike(step, victim)
        chaos.finish()
    if logs := queue.tracebacks():
        sys.exit(logs[0][-4000:])
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
