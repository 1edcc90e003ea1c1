"""Starting shims."""

import contextlib
import functools
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.watchdog import StopRules
from gpuq.base import codec, settings
from gpuq.linux import offer
from gpuq.linux.byte_lock import ByteLock
from gpuq_workers.supervise.environment import Command

if TYPE_CHECKING:
    from gpuq_workers.supervise.confiner import AttemptConfinement, Confiner

ANSWER_S = 5


@dataclass(frozen=True)
class ShimPlan:
    """What the shim is told."""

    command: Command
    record: str
    facts: dict[str, object]  # for the first line of the record
    gpu_locks: list[tuple[str, list[int]]]
    rules: StopRules


class Launcher:
    """Keeps the warm process that shims are forked from: a fork takes 1 ms, a fresh Python 40.

    While its worker has runs it also keeps one shim forked, for the next.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._spare: socket.socket | None = None
        self.confiner: Confiner | None = None
        if settings.uses_cgroups() and offer.has_writable_cgroups():
            from gpuq_workers.supervise import confiner  # a worker that can't use it is spared its memory

            self.confiner = confiner.Confiner()
        self._start()

    @property
    def pid(self) -> int:
        """The pid of the warm process."""
        return self._process.pid

    def confine(self, attempt: LocalAttempt) -> "AttemptConfinement | None":
        if self.confiner is None:
            return None
        with self._mutex:
            self._restart_if_dead()  # its scope may have gone with it
            return self.confiner.confine(attempt)

    def keep_spare(self) -> None:
        with self._mutex, contextlib.suppress(OSError):  # a launch will find out what is wrong
            self._spare = self._spare or self._fork()

    def drop_spare(self) -> None:
        with self._mutex:
            if self._spare:
                self._spare.close()
                self._spare = None

    def launch(self, attempt: LocalAttempt, command: Command, record: int, log: int, locks: list[ByteLock]) -> None:
        """Hands a shim its plan, and waits until it has started the command, died or taken too long."""
        plan = ShimPlan(
            command,
            str(attempt.record.path),
            {"run": attempt.lease.run, "devices": attempt.lease.gpu_keys, "copy": attempt.lease_copy()},
            [(lock.path, lock.offsets) for lock in locks],
            attempt.stop_rules,
        )
        process, descriptors = self._process, [record, log, *(lock.descriptor for lock in locks)]
        try:
            with self._mutex:
                channel, self._spare = self._spare, None
                channel, process = channel or self._fork(), self._process
            with channel:
                socket.send_fds(channel, [b"."], descriptors)
                channel.sendall(codec.public_json(plan).encode())
                channel.shutdown(socket.SHUT_WR)
                channel.recv(1)
        except ConnectionError:
            pass
        except TimeoutError:
            process.kill()  # with it go the requests that it has not read, and their hold on their records
            process.wait()

    def _fork(self) -> socket.socket:
        """Asks for a shim, and returns the channel to it."""
        self._restart_if_dead()
        ours, theirs = socket.socketpair()
        ours.settimeout(ANSWER_S)
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(ours)
            socket.send_fds(self._requests, [b"."], [theirs.fileno()])
            on_failure.pop_all()
        return ours

    def _restart_if_dead(self) -> None:
        if self._process.poll() is not None:
            self._requests.close()
            self._start()

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._requests.settimeout(ANSWER_S)
        with theirs:
            spawn = functools.partial(_spawn, theirs.fileno())
            self._process = self.confiner.start_shims_process(spawn) if self.confiner else spawn([])


def _spawn(requests: int, prefix: list[str]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*prefix, sys.executable, "-P", "-X", "utf8", "-m", "gpuq_workers.shim", str(requests)],
        pass_fds=[requests],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
