"""A run's processes at one moment, and what each is to the others. Standard library only, because the shim uses it."""

import os
import signal
from collections.abc import Iterable

from gpuq.linux import procs
from gpuq.linux.procs import Process

_SHELLS = ("sh", "ash", "bash", "dash", "zsh", "ksh", "busybox")
# uv passes a signal to its child alone, which may be a shell. timeout passes it to its whole process group.
_WRAPPERS = ("uv", "timeout")
# These, and torchrun, pass a signal to the data loaders too, and kill the program some seconds later.
_LAUNCHERS = ("accelerate", "accelerate-launch", "deepspeed")
_LAUNCHER_MODULES = ("accelerate.commands.launch", "accelerate.commands.accelerate_cli", "deepspeed.launcher.launch")
# PyTorch's name for a DataLoader worker. Its handler for TERM only ends it, which its parent takes for a crash.
_DATA_LOADER = "pt_data_worker"
# What torchrun sets for its ranks, also where `accelerate launch` runs it.
_RANK_VARIABLE = "TORCHELASTIC_RUN_ID"


class ProcessTree:
    """A snapshot of processes and their parents. It keeps its shape when one ends and its children move."""

    def __init__(self, processes: Iterable[Process]) -> None:
        entries = {each.pid: entry for each in processes if (entry := procs.stat(each.pid)) and entry.process == each}
        self.children: dict[Process, list[Process]] = {entry.process: [] for entry in entries.values()}
        self.roots: list[Process] = []
        for entry in entries.values():
            parent = entries.get(entry.parent)
            (self.children[parent.process] if parent else self.roots).append(entry.process)
        programs = {each: os.path.basename(procs.executable(each.pid)) for each in self.children}
        self.shells = {each for each, program in programs.items() if program in _SHELLS}
        ranks = {each for each in self.children if procs.variable(each.pid, _RANK_VARIABLE) is not None}
        self.torchruns = {
            each for each, children in self.children.items() if each not in ranks and not ranks.isdisjoint(children)
        }
        launchers = self.torchruns | set(filter(_is_launcher, self.children))
        # They handle a signal, but not so that the program below them could save.
        self._forwarders = launchers | {each for each, program in programs.items() if program in _WRAPPERS}
        self.wrappers = self._forwarders | set(filter(_has_exit_trap, self.shells)) | self.above(launchers)

    def handlers(self, number: int) -> set[Process]:
        """The processes that could do something useful on the signal."""
        return {
            each for each in self.children if procs.handles(each.pid, number) and procs.name(each.pid) != _DATA_LOADER
        }

    def programs_with_data_loaders(self) -> set[Process]:
        """Of those that handle TERM."""
        return {each for each in self.handlers(signal.SIGTERM) if self._data_loaders(each)}

    def needed_to_save(self, programs: set[Process]) -> set[Process]:
        """The data loaders of these programs, and the launchers that would pass a signal on to them."""
        loaders = {loader for each in programs for loader in self._data_loaders(each)}
        return loaders | (self._forwarders & self.above(programs))

    def branches(self, tops: Iterable[Process]) -> list[Process]:
        """These processes and all below them, parents first."""
        found = list(tops)
        for process in found:
            found.extend(self.children[process])
        return found

    def below(self, process: Process) -> list[Process]:
        return self.branches(self.children[process])

    def above(self, processes: Iterable[Process]) -> set[Process]:
        """The ancestors of any of these."""
        starts, found = set(processes), set[Process]()
        for process in reversed(self.branches(self.roots)):
            if any(child in starts or child in found for child in self.children[process]):
                found.add(process)
        return found

    def foreground(self, shell: Process) -> list[Process]:
        """What a shell may wait for before it runs a trap. By POSIX, what it starts with & ignores INT and QUIT."""
        if procs.ignores(shell.pid, signal.SIGINT):  # it was started so itself, and all below it have inherited that
            return self.below(shell)
        return self.branches(each for each in self.children[shell] if not procs.ignores(each.pid, signal.SIGQUIT))

    def _data_loaders(self, program: Process) -> list[Process]:
        return [each for each in self.children[program] if procs.name(each.pid) == _DATA_LOADER]


def _is_launcher(process: Process) -> bool:
    """Whether it is a Python that runs one of the launchers, as a script or with -m."""
    program = next((word for word in procs.arguments(process.pid)[1:] if not word.startswith("-")), "")
    return os.path.basename(program) in _LAUNCHERS or program in _LAUNCHER_MODULES


def _has_exit_trap(shell: Process) -> bool:
    """Whether the shell has an EXIT trap. With one, bash handles every fatal signal, even SIGVTALRM."""
    return procs.handles(shell.pid, signal.SIGVTALRM)
