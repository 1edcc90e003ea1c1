"""Freezing and thawing an attempt, in steps that whoever comes after a crash can finish or undo.

    running -> locking -> checkpointing -> suspending -> frozen -> waking -> restoring -> resuming -> running

An attempt with no GPU process takes only `suspending` and `resuming`. After a failure or a crash, the journal says
which process to ask the driver about, and the driver's answer says which end is the nearer. Recovery never copies.
"""

import contextlib
import signal
import time
from collections.abc import Iterator

from gpuq.attempt.freezing import checks, journal
from gpuq.attempt.freezing.checks import Footprint
from gpuq.attempt.freezing.journal import FINAL_STEPS, SETTLED_STEPS, Entry, Journal, Step
from gpuq.attempt.freezing.target import Lost, NotFreezable, NotThawed, Obstacle, Target, Unsettled
from gpuq.base.waiting import retry_within
from gpuq.devices.checkpoint import driver, memory, proof
from gpuq.devices.checkpoint.driver import Driver
from gpuq.devices.checkpoint.libcuda import NOT_READY, CudaError, ProcessState
from gpuq.devices.checkpoint.proof import Proof
from gpuq.linux import procs, suspending
from gpuq.linux.procs import Process

# NVML may still show the run that has just left. A thaw that is refused for that would lose its turn to the next run.
LAST_RUN_LEAVES_S = 3


def freeze(target: Target, host: Proof, booked_mib: int | None = None) -> Entry:
    """Returns once the attempt is frozen, which it may be already. Raises NotFreezable, Unsettled or Lost."""
    with _freezer(target) as freezer:
        freezer.freeze(host, booked_mib)
        return freezer.entry


def thaw(target: Target, patience_s: float = 0) -> Entry:
    """Returns once the attempt runs, which it may already. Raises NotThawed, Unsettled or Lost.

    The caller has booked its GPUs and taken their locks. It waits for room on them for up to `patience_s`.
    """
    with _freezer(target) as freezer:
        freezer.await_room(patience_s)
        freezer.thaw()
        return freezer.entry


def thaw_to_end(target: Target) -> None:
    """Like `thaw`, for an attempt that is only to save. No later freeze can take its grace."""
    with _freezer(target) as freezer:
        freezer.await_room(LAST_RUN_LEAVES_S)
        freezer.thaw()
        freezer.begin_ending()


def recover(target: Target) -> Entry:
    """Finishes or undoes whatever was cut short, so that the attempt runs or is frozen. Raises Unsettled or Lost."""
    with _freezer(target) as freezer:
        return freezer.entry


def abandon(target: Target) -> Entry:
    """Lets the shim end an attempt that is frozen, or stuck on the way, without a thaw. Raises Unsettled."""
    with _freezer(target, settles=False) as freezer:
        freezer.abandon()
        return freezer.entry


@contextlib.contextmanager
def _freezer(target: Target, *, settles: bool = True) -> Iterator["_Freezer"]:
    """Takes the journal's lock, and settles what the last holder has left."""
    try:
        with journal.locked(target.record) as steps, contextlib.ExitStack() as drivers:
            freezer = _Freezer(target, steps, drivers)
            if settles:
                freezer.settle()
            yield freezer
    except BlockingIOError:
        raise Unsettled("a freeze or thaw of it is still under way") from None
    except (CudaError, OSError) as error:
        raise Unsettled(str(error)) from None


class _Freezer:
    def __init__(self, target: Target, steps: Journal, drivers: contextlib.ExitStack) -> None:
        self._target, self._journal, self._exit_stack = target, steps, drivers
        self._drivers: dict[Process, Driver] = {}

    @property
    def entry(self) -> Entry:
        return self._journal.entry

    def freeze(self, host: Proof, booked_mib: int | None) -> None:
        if self.entry.step in FINAL_STEPS:
            raise NotFreezable(Obstacle.ENDING, "it is being stopped")
        if self.entry.step is Step.RUNNING:
            if process := checks.inspect(self._target, host, booked_mib).process:
                self._freeze_with_gpu(process, host, booked_mib)
            else:
                self._begin(Step.SUSPENDING, None)
                self._suspend()
        if self._stays_on_a_gpu():
            with contextlib.suppress(NotThawed):
                self.thaw(is_undoing=True)
                raise NotFreezable(Obstacle.STILL_ON_GPU, "a process of it was still on the GPU after the freeze")

    def thaw(self, *, is_undoing: bool = False) -> None:
        if self.entry.step is not Step.FROZEN:
            return
        if process := self._live_gpu_process():
            self._restore(process, alone=self._target.is_exclusive and not is_undoing)
        if self.entry.is_paused:
            self._journal.advance(Step.RESUMING)
            self.settle()

    def await_room(self, timeout_s: float) -> None:
        if timeout_s and self.entry.step is Step.FROZEN and self._live_gpu_process():
            retry_within(
                lambda: self._require_room(alone=self._target.is_exclusive), NotThawed, timeout_s, proof.POLL_S
            )

    def begin_ending(self) -> None:
        if self.entry.step is Step.RUNNING:
            self._journal.advance(Step.ENDING)

    def abandon(self) -> None:
        if self.entry.step is Step.FROZEN:
            self._journal.write(self.entry.unpaused(Step.ABANDONED))
        elif self.entry.is_paused:
            self._journal.write(self.entry.unpaused(Step.LOST, f"it was stuck while {self.entry.step}"))

    def settle(self) -> None:
        """Goes from any step to the nearer of running and frozen."""
        if self.entry.step is Step.LOST:
            raise Lost(str(self.entry.why))
        if self.entry.step in SETTLED_STEPS:
            return
        process = self._live_gpu_process()
        if self.entry.step in (Step.SUSPENDING, Step.WAKING):
            self._suspend()
        elif process is None:
            self._resume()
        else:
            procs.send([process], signal.SIGCONT)
            match self._driver(process).state():
                case ProcessState.RUNNING:
                    self._resume()
                case ProcessState.LOCKED:
                    self._driver(process).unlock()
                    self._resume()
                case ProcessState.CHECKPOINTED:
                    self._journal.advance(Step.SUSPENDING)
                    self._suspend()
                case ProcessState.FAILED:
                    self._lose(f"the driver failed while it was {self.entry.step}")

    def _freeze_with_gpu(self, process: Process, host: Proof, booked_mib: int | None) -> None:
        calls = self._driver(process)
        try:
            if calls.state() is not ProcessState.RUNNING:
                raise NotFreezable(Obstacle.SUSPENDED, "another program has locked its use of CUDA")
            self._begin(Step.LOCKING, process)
            calls.lock()
            # Only now does its memory keep its size.
            self._checkpoint(process, checks.inspect(self._target, host, booked_mib))
        except (NotFreezable, OSError):
            self.settle()
            raise
        except CudaError as error:
            self.settle()
            if self.entry.step is not Step.FROZEN:  # it is if only the answer was lost
                raise _refusal(error) from None
        else:
            self._journal.advance(Step.SUSPENDING)
            self._suspend()

    def _checkpoint(self, process: Process, footprint: Footprint) -> None:
        if footprint.process != process:
            raise NotFreezable(Obstacle.GPU_BUSY, "its GPU process changed just then")
        sizes = {"size_mib": footprint.size_mib, "room_mib": footprint.room_mib}
        self._journal.write(self.entry._replace(step=Step.CHECKPOINTING, **sizes))
        self._driver(process).checkpoint(footprint.size_mib)

    def _restore(self, process: Process, *, alone: bool) -> None:
        calls = self._driver(process)
        self._require_room(alone=alone)
        try:
            calls.start()
            self._journal.advance(Step.WAKING)
            procs.send([process], signal.SIGCONT)
            self._journal.advance(Step.RESTORING)
            self._require_room(alone=alone)  # starting the driver may have taken seconds
            calls.restore(self.entry.size_mib)
        except (NotThawed, OSError):
            self.settle()
            raise
        except CudaError as error:
            if error.code in driver.FINAL_RESTORE_ERRORS and self.entry.step is Step.RESTORING:
                self._lose(f"its GPU memory could not be restored: {error}")
            self.settle()
            if self.entry.step is Step.FROZEN:
                raise NotThawed(str(error)) from None

    def _require_room(self, *, alone: bool) -> None:
        gpus = {gpu.uuid: gpu for gpu in self._target.gpus}
        for uuid, needed_mib in self.entry.room_mib.items():
            if uuid not in gpus:
                raise NotThawed(f"it can only go on where it was, on {uuid}")
            if why := memory.why_no_room(gpus[uuid], needed_mib, alone=alone):
                raise NotThawed(why)

    def _stays_on_a_gpu(self) -> bool:
        """Whether NVML still lists a process, such as one that made its context between the checks and its stop."""
        deadline = time.monotonic() + (proof.LEAVE_S if self.entry.gpu_process else 0)
        with contextlib.suppress(NotFreezable):  # a GPU that can't be read is given to nobody
            while checks.clients(self._target, self._target.processes()):
                if time.monotonic() >= deadline:
                    return True
                time.sleep(proof.POLL_S)
        return False

    def _begin(self, step: Step, process: Process | None) -> None:
        suspended = tuple(filter(procs.is_suspended, self._target.processes()))
        self._journal.write(Entry(step, procs.uptime(), self.entry.paused_s, process, already_suspended=suspended))

    def _suspend(self) -> None:
        suspending.suspend(self._target.processes)
        self._journal.advance(Step.FROZEN)

    def _resume(self) -> None:
        suspending.resume(self._target.processes(), except_for=self.entry.already_suspended)
        self._journal.write(self.entry.unpaused(Step.RUNNING))

    def _lose(self, why: str) -> None:
        self._journal.write(self.entry.unpaused(Step.LOST, why))
        raise Lost(why)

    def _live_gpu_process(self) -> Process | None:
        process = self.entry.gpu_process
        return process if process and procs.is_alive(process) else None

    def _driver(self, process: Process) -> Driver:
        """Its process shares the journal's lock, so after a crash nobody goes on while a call is still under way."""
        if process not in self._drivers:
            calls = Driver(process.pid, self._target.account, [self._journal.descriptor])
            self._drivers[process] = self._exit_stack.enter_context(calls)
        return self._drivers[process]


def _refusal(error: CudaError) -> NotFreezable:
    if error.code == NOT_READY:
        return NotFreezable(Obstacle.GPU_BUSY, f"its work on the GPU did not pause within {driver.LOCK_S:g} s")
    return NotFreezable(Obstacle.DRIVER, str(error))
