"""Making an attempt frozen or running as its lease asks, and telling the store how that went.

The lease says what is wanted, and the journal how far it has come. Each step starts from those two alone, so the next
worker goes on where a killed one left off.
"""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Iterable
from typing import Protocol

from gpuq.attempt import record
from gpuq.attempt.freezing import checks, freezer, host_memory, journal
from gpuq.attempt.freezing.host_proof import HostProof
from gpuq.attempt.freezing.journal import FINAL_STEPS, SETTLED_STEPS, Entry, Step
from gpuq.attempt.freezing.target import Lost, NotFreezable, NotThawed, Obstacle, Target, Unsettled
from gpuq.attempt.local import LocalAttempt
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.units import show_mib
from gpuq.base.waiting import wait_until
from gpuq.devices.checkpoint.proof import Proof
from gpuq.devices.inventory import Inventory
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError, Unavailable
from gpuq.linux.procs import Process
from gpuq.model import Lease, Phase, StoredGpu
from gpuq.model.freezing import FreezeCause
from gpuq.scheduling.thawing import ends_without_thaw

log = logging.getLogger(__name__)

START_S, POLL_S = 60, 0.02
ENDING_S, ROOM_POLL_S = 2, 0.1
# A run's GPU memory may grow between the booking and the pause of its work.
BOOKING_MARGIN = 1.1
_NO_GPU = Proof("it has no GPU")


class Hold(Protocol):
    """An attempt's hold on its GPUs against the other queues of the machine."""

    def acquire(self, gpus: Iterable[StoredGpu]) -> bool: ...
    def close(self) -> None: ...


class FreezeRequests:
    """Serves one attempt, on a thread that it starts when there is first something to do."""

    def __init__(self, attempt: LocalAttempt, home: Home, hold: Hold) -> None:
        self._attempt, self._home, self._hold = attempt, home, hold
        self._freezes, self._record = attempt.store.freezes, str(attempt.record.path)
        self._is_due, self._is_over = threading.Event(), False
        self._thread: threading.Thread | None = None
        self._last_error: str | None = None
        self._has_hold = True

    def prove_host(self) -> None:
        """Has the host tested ahead of a freezable run's start, while its GPU is still empty."""
        if self._attempt.lease.shape.freezable and any(gpu.hardware.uuid for gpu in self._attempt.gpus):
            with contextlib.suppress(GpuqError, OSError):  # the run starts all the same
                if (host := HostProof(self._home)).known() is None and (gpus := self._devices[0]):
                    host.test(gpus[0], self._attempt.owner.account)

    def follow(self, lease: Lease) -> None:
        """Takes the lease as it was last read, and returns at once."""
        if self._attempt.is_of_this_boot and self._has_work(lease):
            self._is_due.set()
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._serve, daemon=True)
                self._thread.start()

    def close(self) -> None:
        self._is_over = True
        self._is_due.set()

    def _has_work(self, lease: Lease) -> bool:
        entry = journal.read(self._record)
        if lease.phase is Phase.FROZEN:
            if entry.step is Step.ENDING:  # it has had its last thaw
                return False
            return self._has_hold or entry.holds_gpus or (ends_without_thaw(lease) and entry.is_paused)
        return lease.phase in (Phase.FREEZING, Phase.THAWING) or entry.is_paused

    def _serve(self) -> None:
        while not self._is_over:
            self._is_due.wait()
            self._is_due.clear()
            try:
                with contextlib.suppress(Unavailable):  # `follow` is called again
                    found = None if self._is_over else self._attempt.store.leases.assignment(self._attempt.lease.id)
                    if found and found.lease.phase is not Phase.RETURNING and self._has_work(found.lease):
                        self._step(found.lease)
            except (GpuqError, OSError) as error:
                if str(error) != self._last_error:
                    log.warning("run %d: a freeze or thaw will be tried again: %s", self._attempt.lease.run, error)
                self._last_error = str(error)
        self._hold.close()  # a thaw may have taken it just as the attempt ended

    def _step(self, lease: Lease) -> None:
        try:
            if ends_without_thaw(lease):
                self._end_where_it_is(lease)
            elif lease.phase in (Phase.FREEZING, Phase.FROZEN):
                self._freeze(lease)
            else:
                self._thaw(lease)
        except Lost as error:  # its shim ends it, and it keeps its GPUs until then
            log.warning("run %d can't go on: %s", lease.run, error)
            self._report_running(lease)
        finally:
            record.wake_shim(self._attempt.record.read())

    def _freeze(self, lease: Lease) -> None:
        """For a lease that is frozen, there is something to freeze only if the store has lost a thaw."""
        target = self._target()
        try:
            self._await_command()
            entry = freezer.recover(target)
            if entry.step is not Step.FROZEN:
                host = self._proof(target)
                entry = freezer.freeze(target, host, self._book(lease, checks.inspect(target, host).size_mib))
                log.info("run %d is frozen", lease.run)
        except (NotFreezable, Unsettled) as error:
            if lease.phase is Phase.FROZEN or journal.read(self._record).is_paused:
                raise
            if _has_ended_instead(lease, target, error):
                return
            log.info("run %d can't be frozen: %s", lease.run, error)
            self._freezes.report_running(lease, str(error))
        else:
            self._report_frozen(lease, entry)

    def _thaw(self, lease: Lease) -> None:
        """A lease that knows of no freeze has its GPUs too: the store has lost the freeze."""
        entry = freezer.recover(self._target())
        try:
            if entry.step is Step.FROZEN:
                self._take_hold()
                is_alone = not entry.size_mib or self._await_steady_neighbours(lease)
                freezer.thaw(self._target(is_exclusive=is_alone), freezer.LAST_RUN_LEAVES_S)
                log.info("run %d is thawed", lease.run)
        except NotThawed as error:
            if lease.phase is not Phase.THAWING:
                raise
            self._report_frozen(lease, entry, str(error))
        else:
            self._report_running(lease)

    def _end_where_it_is(self, lease: Lease) -> None:
        entry = freezer.abandon(self._target())
        if lease.phase is not Phase.FROZEN and entry.holds_gpus:
            self._report_running(lease)
        else:
            self._report_frozen(lease, entry)

    def _report_frozen(self, lease: Lease, entry: Entry, why_not_thawed: str | None = None) -> None:
        self._hold.close()
        self._has_hold = False
        record.wake_shim(self._attempt.record.read())
        if lease.phase is not Phase.FROZEN:
            host_mib = entry.size_mib + self._undeclared_mib(lease)
            self._freezes.report_frozen(lease, entry.size_mib, host_mib, why_not_thawed)

    def _report_running(self, lease: Lease) -> None:
        if lease.phase in (Phase.FREEZING, Phase.THAWING):
            self._freezes.report_running(lease)

    def _take_hold(self) -> None:
        self._has_hold = self._hold.acquire(self._attempt.gpus)
        if not self._has_hold:
            raise NotThawed("another queue of this machine has its GPU")

    def _await_command(self) -> None:
        def is_past_its_start() -> bool:
            return self._is_over or self._attempt.record.read().phase not in (Phase.CLAIMED, Phase.STARTING)

        if self._attempt.record.is_open:
            wait_until(is_past_its_start, START_S, POLL_S)
        facts = self._attempt.record.read()
        if self._is_over or not facts.command or facts.phase is Phase.RETURNING:
            raise NotFreezable(Obstacle.ENDING, "its command is not running")
        if not facts.follows_freezing:
            raise NotFreezable(Obstacle.HOST, "it was started by a version of gpuq that can't freeze")

    def _await_steady_neighbours(self, lease: Lease) -> bool:
        """Gives runs that have just started on its GPUs the time to take their memory. Returns whether it is alone."""
        store = self._attempt.store
        on_its_gpus = [found.leases for key in lease.gpu_keys if (found := store.gpus.get(key))]
        others = [each for leases in on_its_gpus for each in leases if each.gpu_keys and each.id != lease.id]
        if others:
            youngest_s = min(each.active_s(store.connection.now()) for each in others)
            time.sleep(max(0, settings.steady_seconds() - youngest_s))
        return not others

    def _proof(self, target: Target) -> Proof:
        """The host's proof. It is made now if the attempt has a GPU process, and there is none yet."""
        if not target.gpus:
            return _NO_GPU
        host = HostProof(self._home)
        if known := host.known():
            return known
        clients = checks.clients(target, target.processes())
        beside = [each.process.pid for each in clients]
        return host.test(target.gpus[0], target.account, beside) if clients else Proof("it has not been tested yet")

    def _book(self, lease: Lease, size_mib: int) -> int | None:
        """Books host memory for the freeze, and returns the most GPU memory that may go there."""
        undeclared_mib = self._undeclared_mib(lease)
        if lease.phase is Phase.FROZEN or not (size_mib or undeclared_mib):
            return None
        if undeclared_mib and size_mib + undeclared_mib > host_memory.available_mib() - checks.HOST_RESERVE_MIB:
            raise NotFreezable(Obstacle.HOST_MEMORY, "its host would have no memory for another run like it")
        deadline = time.monotonic() + lease.shape.grace_s + ENDING_S
        while True:
            is_worth_waiting = time.monotonic() < deadline and self._is_memory_being_freed(lease)
            for most_mib in int(size_mib * BOOKING_MARGIN), size_mib:
                if (free_mib := self._freezes.book(lease.id, most_mib + undeclared_mib)) is None:
                    return most_mib
            if not is_worth_waiting:
                break
            time.sleep(ROOM_POLL_S)
        needed = show_mib(size_mib + undeclared_mib)
        raise NotFreezable(Obstacle.HOST_MEMORY, f"it needs {needed} of host memory, and {show_mib(free_mib)} is free")

    def _is_memory_being_freed(self, lease: Lease) -> bool:
        """Whether a frozen run of its host is ending, as one does that was stopped to make room at a rung."""
        return any(
            each.host == lease.host and ends_without_thaw(each) for each in self._attempt.store.board.read().leases
        )

    def _undeclared_mib(self, lease: Lease) -> int:
        """The memory that a run at a rung has without `--mem`. It is booked too, since many such runs pile up."""
        if lease.shape.mem_mib or not (lease.freezing and lease.freezing.cause is FreezeCause.RUNG):
            return 0
        return self._attempt.record.read().peak_host_memory_mib or 0

    def _target(self, *, is_exclusive: bool = True) -> Target:
        attempt, (own, others) = self._attempt, self._devices
        is_mps_client = attempt.stop_rules.mps_directory is not None
        processes = functools.partial(_processes, attempt)
        return Target(self._record, processes, own, others, is_exclusive, is_mps_client, attempt.owner.account)

    @functools.cached_property
    def _devices(self) -> tuple[list[NvmlDevice], list[NvmlDevice]]:
        """Its own GPUs, and the host's others."""
        uuids = {gpu.hardware.uuid for gpu in self._attempt.gpus}
        devices = [device for device in Inventory.read().devices if device.uuid]
        return [each for each in devices if each.uuid in uuids], [each for each in devices if each.uuid not in uuids]


def settle_without_worker(attempt: LocalAttempt, lease: Lease) -> None:
    """Finishes or undoes a step that a killed worker has left, and ends an attempt that is due no thaw."""
    path = str(attempt.record.path)
    step = journal.read(path).step
    if not attempt.is_of_this_boot or step in FINAL_STEPS:
        return
    target = Target(path, functools.partial(_processes, attempt), account=attempt.owner.account)
    with contextlib.suppress(Unsettled, Lost):
        if ends_without_thaw(lease):
            freezer.abandon(target)
        elif step not in SETTLED_STEPS:
            freezer.recover(target)


def _has_ended_instead(lease: Lease, target: Target, error: GpuqError) -> bool:
    """Whether a freeze failed because the run was just ending. That frees its GPUs too, and is worth no warning."""
    is_awaited = lease.freezing is not None and lease.freezing.cause is FreezeCause.ASKED
    may_be_ending = isinstance(error, NotFreezable) and error.obstacle in (Obstacle.ENDING, Obstacle.DRIVER)
    return may_be_ending and not is_awaited and wait_until(lambda: not target.processes(), ENDING_S, ROOM_POLL_S)


def _processes(attempt: LocalAttempt) -> list[Process]:
    return record.processes_of(attempt.record.path, attempt.record.read())
