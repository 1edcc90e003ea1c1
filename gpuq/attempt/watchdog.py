"""Enforcing an attempt's limits, and ending it. Standard library only, because the shim uses it."""

import collections
import contextlib
import math
import signal
from collections.abc import Callable

from gpuq.attempt.freezing import journal
from gpuq.attempt.freezing.journal import Step
from gpuq.attempt.stopping import LINGER_S, Delivery, Detach, Stop, StopOfAll
from gpuq.linux import procs
from gpuq.linux.memory import MemoryWatch
from gpuq.linux.procs import Process

KILL_AGAIN_S = 0.05
FROZEN_POLL_S, FREEZER_POLL_S = 1.0, 0.05
ALLOCATION_POLL_S = 0.2
# The record gets a line each time that the peak has grown by this much.
PEAK_STEP = 1.05

# When and how an attempt is stopped. In a Slurm job, `leader` is the process whose end is the job's, and
# `deadline` is in seconds since boot. With `signals_all`, a stop is TERM to every process at once, as Slurm's batch
# jobs and terminals expect. `stall` has the arguments of a `StallWatch`.
StopRules = collections.namedtuple(
    "StopRules",
    "time_s grace_s stop_signal warn_before_s mem_mib leader deadline signals_all mps_directory stall",
    defaults=(None, None, False, None, None),
)


def time_limit_path(record: str) -> str:
    """The file beside an attempt's record that has its time limit, once that has been changed. 0 is none."""
    return f"{record}.time"


def read_time_limit(record: str, last_known: float | None) -> float | None:
    with contextlib.suppress(OSError, ValueError), open(time_limit_path(record)) as file:
        return float(file.read()) or None
    return last_known


class Watchdog:
    """Stops an attempt when it is told to, or when it reaches a limit.

    `note` takes facts for the record, `processes` lists those of the attempt, and `kill` ends them all.
    `detach` is called with the processes that a signal is about to kill.
    """

    def __init__(
        self,
        rules: StopRules,
        record: str,
        began: float,
        note: Callable[..., None],
        processes: Callable[[], list[Process]],
        kill: Callable[[], None],
        detach: Detach,
    ) -> None:
        self._rules, self._record, self._began = rules, record, began
        self._note, self._processes, self._kill, self._detach = note, processes, kill, detach
        self._time_s: float | None = rules.time_s
        self._ended_at = self._kill_at = math.inf
        self._warned_at = -math.inf
        self._warned_of: float | None = None  # the time limit that it has been warned of
        self._warning: Delivery | None = None
        self._stop: Stop | None = None
        self._noted_peak_mib = 0
        self._stall = None
        if rules.stall:
            from gpuq.attempt.silence import StallWatch  # a shim that has none is spared its memory

            self._stall = StallWatch(*rules.stall)
        self.memory = MemoryWatch(rules.mem_mib)
        self.freezing = journal.Entry()

    def command_has_ended(self) -> None:
        """Notes the command's end. If that follows the warning, it has timed out, whatever its exit code."""
        if self._ended_at < math.inf:
            return
        self._ended_at = procs.uptime()
        is_warned = self._time_s is not None and self._warned_of == self._time_s
        if self._kill_at == math.inf and (is_warned or self._ended_at < self._warned_at + self._rules.grace_s):
            self._note(timed_out=True, time_s=self._warned_of)

    def step(self, *, should_stop: bool) -> float:
        """Does what is due. Returns when the next step is, in seconds since boot."""
        self.freezing = journal.read(self._record, self.freezing)
        if self.freezing.step in (Step.RUNNING, Step.ENDING):
            self._watch_memory()
        else:  # its GPU memory is on the host, and counts neither towards its limit nor its peak
            self.memory.look_at = procs.uptime() + FROZEN_POLL_S
        look_at = self._watch_allocation()
        if self._kill_at == math.inf:
            due_at = self._step_after_the_command() if self._ended_at < math.inf else self._step_running(should_stop)
            if self._warning and not self.freezing.is_paused:
                due_at = min(due_at, self._warning.step())
        else:
            due_at = self._step_stopping()
        return min(due_at, look_at, self.memory.look_at)

    def _step_running(self, should_stop: bool) -> float:
        if self.freezing.is_paused:  # a stop waits for the thaw, so that the run can save
            return math.inf
        if self.freezing.step in (Step.LOST, Step.ABANDONED):
            self._note(was_told_to_stop=True, lost_to_freezing=self.freezing.why)
            return self._ask_to_stop(self._rules.stop_signal)
        self._time_s, now = read_time_limit(self._record, self._time_s), procs.uptime()
        limit_at = self._began + self.freezing.paused_s + (self._time_s or math.inf)
        if should_stop or now >= limit_at:
            if not journal.begin_ending(self._record):
                return now + FREEZER_POLL_S
            self._note(**{"was_told_to_stop": True} if should_stop else {"timed_out": True, "time_s": self._time_s})
            return self._ask_to_stop(self._rules.stop_signal)
        if self._stall and self._stall.has_stalled(now - self._began - self.freezing.paused_s):
            if not journal.begin_ending(self._record):
                return now + FREEZER_POLL_S
            self._note(timed_out=True, stalled=True, time_s=self._stall.limit_s)
            return self._ask_to_stop(self._rules.stop_signal)
        is_warning_due = 0 < (self._rules.warn_before_s or 0) < (self._time_s or 0) and self._warned_of != self._time_s
        if not is_warning_due:
            return limit_at
        if now < limit_at - self._rules.warn_before_s:
            return float(limit_at - self._rules.warn_before_s)
        self._warned_at, self._warned_of = now, self._time_s
        time_s = min(self._rules.warn_before_s, self._rules.grace_s)
        processes = self._processes()
        if self._warning:  # of an earlier limit, which may have some suspended
            procs.send(processes, signal.SIGCONT)
        self._warning = Delivery(processes, self._rules.stop_signal, time_s, self._detach)
        self._warning.start()
        return limit_at

    def _step_after_the_command(self) -> float:
        stays_frozen = self.freezing.is_paused and self.freezing.gpu_process
        if self._rules.leader and stays_frozen:  # Slurm's TERM has ended a wrapper, and a last thaw is to come
            self._ended_at = procs.uptime()
        if procs.uptime() < self._ended_at + LINGER_S:
            return self._ended_at + LINGER_S
        if self._warning and self._warning.awaited and procs.uptime() < self._ended_at + self._rules.grace_s:
            return float(self._ended_at + self._rules.grace_s)  # its launcher has left, and it is still saving
        self._note(left_behind=len(self._processes()))
        return self._ask_to_stop(None)

    def _step_stopping(self) -> float:
        if procs.uptime() >= self._kill_at:
            self._stop = None
            self._kill()
            self._kill_at = procs.uptime() + KILL_AGAIN_S
        elif self._stop:
            due_at = self._stop.step()
            # Any other signal leaves a wrapper script to go on to its end.
            if self._rules.stop_signal in (None, signal.SIGTERM) or self._ended_at < math.inf:
                self._stop.end_the_rest(self._processes)
            return min(due_at, self._kill_at)
        return self._kill_at

    def _ask_to_stop(self, number: int | None) -> float:
        if stranded := self.freezing.gpu_process:  # it would begin a checkpoint over the last one, and hang
            procs.send([stranded], signal.SIGKILL)
        processes, self._warning = self._processes(), None
        procs.send(processes, signal.SIGCONT)
        kind = StopOfAll if self._rules.signals_all else Stop
        self._stop = kind(processes, number or signal.SIGTERM, self._rules.grace_s, self._detach)
        self._stop.start()
        self._kill_at = procs.uptime() + self._rules.grace_s
        return procs.uptime()

    def _watch_allocation(self) -> float:
        """Stops the run a grace ahead of its Slurm job's end. Once the job is over, it kills the run at once."""
        leader, deadline, now = self._rules.leader, self._rules.deadline or math.inf, procs.uptime()
        if not leader and deadline == math.inf:
            return math.inf
        is_over = now >= deadline or (bool(leader) and not procs.is_alive(Process(*leader)))
        if (is_over or now >= deadline - self._rules.grace_s) and self._kill_at == self._ended_at == math.inf:
            is_unfrozen = journal.begin_ending(self._record)
            self.freezing = journal.read(self._record, self.freezing)
            if is_unfrozen or is_over or not self.freezing.gpu_process:  # or else it may yet be thawed to save
                self._note(cut_off=True)
                self._ask_to_stop(self._rules.stop_signal)
        if is_over:
            self._kill_at = min(self._kill_at, now)
        return now + ALLOCATION_POLL_S

    def _watch_memory(self) -> None:
        """Kills a run that stays over its memory, with no grace, as the kernel's own limit would."""
        memory = self.memory
        if procs.uptime() < memory.look_at:
            return
        memory.look(self._processes)
        if memory.peak_mib > self._noted_peak_mib * PEAK_STEP:
            self._noted_peak_mib = memory.peak_mib
            self._note(peak_host_memory_mib=memory.peak_mib)
        if memory.is_exceeded:
            self._note(out_of_memory=True, peak_host_memory_mib=memory.peak_mib)
            self._kill_at, memory.look_at = procs.uptime(), math.inf
