"""Signalling a run so that it can save. Standard library only, because the shim uses it.

The signal goes once, to the topmost process that handles it on each branch of the run's tree, or to all if none does.
It goes a level down when that process has ended, or has done nothing with it.
"""

import math
import signal
import time
from collections.abc import Callable, Iterable

from gpuq.linux import procs
from gpuq.linux.process_tree import ProcessTree
from gpuq.linux.procs import Process

# Helpers such as tee or a logger's uploader end by themselves just after their program, and get the time to.
LINGER_S = 1.0
# How long a launcher is watched for passing the signal on.
PASS_ON_S = 1.0
# Processes have done nothing with the signal if they used less than this share of a core for this share of their time.
IDLE_CPU_SHARE, IDLE_TIME_SHARE = 0.02, 1 / 3
POLL_S, QUICK_POLL_S = 0.05, 0.005

# Readies processes for a signal that will kill them.
Detach = Callable[[list[Process]], None]


def send(processes: list[Process], number: int, detach: Detach) -> None:
    """Sends the signal to each process, after detaching those that it will kill."""
    detach([each for each in processes if not (procs.handles(each.pid, number) or procs.ignores(each.pid, number))])
    procs.send(processes, number)


class Delivery:
    """One signal on its way down to the processes that a run has now. They have `time_s` to act on it."""

    def __init__(self, processes: list[Process], number: int, time_s: float, detach: Detach) -> None:
        self._tree, self._number, self._detach = ProcessTree(processes), number, detach
        self._patience_s = time_s * IDLE_TIME_SHARE
        self._handlers = self._tree.handlers(number)  # that have yet to get it
        self.awaited: set[Process] = set()  # the handlers that have got it, until they end
        # A suspended process shows what it is sent as pending, which tells whether its launcher has passed it on.
        self._watched: dict[Process, tuple[Process, float]] = {}  # each with its launcher, and until when
        self._held: set[Process] = set()  # suspended until all below them have ended
        self._next_level_at = self._idle_at = math.inf
        self._cpu_s = 0.0

    def start(self) -> None:
        if recipients := self._topmost(self._tree.roots):
            self._pass_over(self._tree.above(recipients))
            self._deliver(recipients)
        else:
            send(list(self._tree.children), self._number, self._detach)
            self._next_level_at = procs.uptime() + LINGER_S

    def step(self) -> float:
        """Does what is due. Returns when the next step is, in seconds since boot."""
        self._watch_launchers()
        self._note_ends()
        self._release_held()
        if procs.uptime() >= self._next_level_at:
            self._next_level_at = math.inf
            self._deliver(self._topmost(self._tree.roots))
        if self.awaited and procs.uptime() >= self._idle_at:
            self._go_past_the_idle()
        if self._watched or (self._tree.torchruns - self._held and len(self.awaited) > 1):
            return procs.uptime() + QUICK_POLL_S
        return procs.uptime() + POLL_S if self.awaited or self._next_level_at < math.inf else math.inf

    def _pass_over(self, wrappers: set[Process]) -> None:
        """Keeps the signal from these wrappers for good, since the run may go on."""
        self._handlers -= wrappers

    def _topmost(self, tops: list[Process]) -> list[Process]:
        """On these branches, the handlers that are next in line. A wrapper comes after what it wraps."""
        found: dict[Process, list[Process]] = {}
        for process in reversed(self._tree.branches(tops)):
            below = [each for child in self._tree.children[process] for each in found[child]]
            is_next = process in self._handlers and procs.is_alive(process)
            if process in self.awaited or (is_next and not (below and process in self._tree.wrappers)):
                found[process] = [process]
            else:
                found[process] = below
        return [each for top in tops for each in found[top] if each not in self.awaited]

    def _deliver(self, recipients: list[Process]) -> None:
        tree = self._tree
        for process in recipients:
            is_last_handler = not any(each in self._handlers and procs.is_alive(each) for each in tree.below(process))
            self._await(process)
            if is_last_handler and process in tree.wrappers - tree.shells:  # it will kill them
                self._detach(tree.below(process))
            procs.send([process], self._number, signal.SIGCONT)
            if is_last_handler and process in tree.shells:
                send(
                    [each for each in tree.foreground(process) if each not in self.awaited], self._number, self._detach
                )

    def _await(self, process: Process) -> None:
        """Begins to wait for a process. To be called just before it learns of the signal."""
        self._handlers.discard(process)
        self._held.discard(process)
        self._watched.pop(process, None)
        self.awaited.add(process)
        next_level = list(filter(_can_be_suspended, self._topmost(self._tree.children[process])))
        _suspend(next_level)
        self._watched |= dict.fromkeys(next_level, (process, procs.uptime() + min(PASS_ON_S, self._patience_s)))
        self._restart_idle_time()

    def _watch_launchers(self) -> None:
        for process, (launcher, until) in list(self._watched.items()):
            if procs.pending(process.pid) - {signal.SIGCHLD, signal.SIGSTOP}:
                self._await(process)
                procs.send([process], signal.SIGCONT)
            elif procs.uptime() >= until:
                del self._watched[process]
                if launcher in self._tree.shells:  # its trap has run by now, or else waits for this process's end
                    self._deliver([process])
                else:
                    procs.send([process], signal.SIGCONT)

    def _note_ends(self) -> None:
        ended = {each for each in self.awaited if not procs.is_alive(each)}
        if not ended:
            return
        self.awaited -= ended
        # When a rank leaves with an error, torchrun would end those that are still saving. It can't be held any
        # earlier, since ranks find each other through it.
        self._hold(self._tree.torchruns & self._tree.above(ended) & self._tree.above(self.awaited))
        self._next_level_at = procs.uptime() + LINGER_S
        self._restart_idle_time()

    def _hold(self, processes: set[Process]) -> None:
        procs.send(processes, signal.SIGSTOP)
        self._held |= processes

    def _release_held(self) -> None:
        for process in list(self._held):
            if not any(map(procs.is_alive, self._tree.below(process))):
                self._held.remove(process)
                self._release(process)

    def _release(self, process: Process) -> None:
        procs.send([process], signal.SIGCONT)

    def _go_past_the_idle(self) -> None:
        cpu_s_before = self._cpu_s
        self._restart_idle_time()
        if self._cpu_s - cpu_s_before < IDLE_CPU_SHARE * self._patience_s:
            self._deliver(self._topmost([child for each in self.awaited for child in self._tree.children[each]]))

    def _restart_idle_time(self) -> None:
        self._idle_at = procs.uptime() + self._patience_s
        self._cpu_s = sum(entry.cpu_s for each in self.awaited if (entry := procs.stat(each.pid)))


class Stop(Delivery):
    """A signal that ends the run. Once those that handle it have ended, the rest get TERM."""

    _has_ended_the_rest = False

    def end_the_rest(self, processes: Callable[[], list[Process]]) -> None:
        """Sends TERM to the processes that are left: once, and only when the signal has gone all its way."""
        if not self.awaited and self._next_level_at == math.inf and not self._has_ended_the_rest:
            self._has_ended_the_rest, rest = True, processes()
            send(rest, signal.SIGTERM, self._detach)
            procs.send(rest, signal.SIGCONT)

    def _pass_over(self, wrappers: set[Process]) -> None:
        """Holds the scripts that the signal would end: they must neither clean up early, nor go on to another line."""
        shells = wrappers & self._tree.shells
        self._hold(shells if self._number == signal.SIGTERM else shells & self._handlers)

    def _release(self, process: Process) -> None:
        if process not in self._tree.shells:
            procs.send([process], signal.SIGCONT)
        elif process in self._handlers:
            self._deliver([process])
        else:
            procs.send([process], self._number, signal.SIGCONT)


class StopOfAll(Stop):
    """TERM to all processes at once, as Slurm sends it, but for those without which a program could not save."""

    def start(self) -> None:
        self.awaited = self._tree.programs_with_data_loaders()
        self._spared = self._tree.needed_to_save(self.awaited)
        self._handlers.clear()
        send([each for each in self._tree.children if each not in self._spared], self._number, self._detach)

    def end_the_rest(self, processes: Callable[[], list[Process]]) -> None:
        """The others have had their signal, and a second would cut a trap short."""
        super().end_the_rest(lambda: list(self._spared))


def _can_be_suspended(process: Process) -> bool:
    """Whether it is in its session's own group. In any other, Linux would send it HUP when its launcher ends."""
    entry = procs.stat(process.pid)
    return entry is not None and entry.group == entry.session


def _suspend(processes: Iterable[Process]) -> None:
    """Suspends them, and waits until they have stopped, since until then they may take a signal unseen."""
    running, deadline = list(processes), procs.uptime() + PASS_ON_S
    procs.send(running, signal.SIGSTOP)
    while running and procs.uptime() < deadline:
        time.sleep(QUICK_POLL_S)
        running = [each for each in running if procs.is_alive(each) and not procs.is_suspended(each)]
