"""Calling a function in a process of a member's.

Run as a module, this is a warm process that forks one for each call: a fork takes 2 ms, a fresh Python 250. It has
none of its parent's environment or memory, and reads no request itself, so a child learns nothing of anybody else's.
"""

import contextlib
import ctypes
import importlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from gpuq import errors
from gpuq.base import codec
from gpuq.errors import GpuqError
from gpuq.linux import privileges, procs
from gpuq.linux.privileges import Account

MAX_ANSWER_BYTES = 32 * 2**20
PR_SET_PDEATHSIG, PR_SET_DUMPABLE = 1, 4
# Nearly every start of a run needs it.
_PRELOADED = "gpuq.source.changes"
_OWN_STATUSES = (errors.NotFound.status, errors.Conflict.status, errors.InvalidRequest.status)


class _Forker:
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def fork(self) -> socket.socket:
        """Forks a child, and returns the channel to it."""
        ours, theirs = socket.socketpair()
        with self._mutex, theirs:
            if self._process is None or self._process.poll() is not None:
                self._start()
            socket.send_fds(self._requests, [b"."], [theirs.fileno()])
        return ours

    def _start(self) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-X", "utf8", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                start_new_session=True,
            )


_forker = _Forker()


def call(account: Account, function: Callable[[], object], timeout_s: float) -> Any:
    """Calls the function as that user, and returns its result as JSON has it.

    What goes wrong there is raised as a GpuqError, or as an OSError with no number: it is not the host's fault.
    """
    with _forker.fork() as channel:
        answer = _exchange(channel, pickle.dumps((account, function)), time.monotonic() + timeout_s)
    match answer:
        case {"result": result}:
            return result
        case {"error": str(words), "status": status}:
            raise errors.from_status(status if status in _OWN_STATUSES else GpuqError.status, words)
        case {"error": str(words)}:
            raise OSError(words)
    raise OSError(f"a process of {account.name} was ended, or took more than {timeout_s:g} s")


def _exchange(channel: socket.socket, request: bytes, deadline: float) -> object:
    """Sends a request, and returns the answer. The child's first line, written while it is root, says who it is."""
    received = bytearray()
    with contextlib.suppress(OSError):
        channel.settimeout(deadline - time.monotonic())
        channel.sendall(request)
        channel.shutdown(socket.SHUT_WR)
        while len(received) < MAX_ANSWER_BYTES and (piece := channel.recv(2**20)):
            received += piece
            channel.settimeout(max(0, deadline - time.monotonic()))
    child, _, answer = received.partition(b"\n")
    if child:
        procs.send([procs.Process(*json.loads(child))], signal.SIGKILL)
    with contextlib.suppress(ValueError):
        return json.loads(answer)
    return None


def _serve_one(descriptor: int) -> None:
    forker = os.getppid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # in place of the socket by which root asks
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rb") as request:
        account, function = pickle.load(request)
        channel.sendall(f"{json.dumps(procs.identify(os.getpid()))}\n".encode())
        try:
            privileges.become(account)
            prctl = ctypes.CDLL(None).prctl
            prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # its answer is trusted, so its user must not be able to trace it
            # Or the work of a worker that was killed would go on beside its successor's.
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
            if os.getppid() != forker:
                return
            os.environ.update(account.login_environment)
            os.umask(0o077)
            answer = {"result": function()}
        except GpuqError as error:
            answer = {"error": str(error), "status": error.status}
        except Exception as error:
            answer = {"error": str(error) or repr(error)}
        channel.sendall(codec.public_json(answer).encode())


def _serve(requests: socket.socket) -> None:
    importlib.import_module(_PRELOADED)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 1)[1]:
        if os.fork() == 0:
            try:
                _serve_one(*descriptors)
            finally:
                os._exit(0)
        os.close(*descriptors)


if __name__ == "__main__":
    _serve(socket.socket(fileno=0))
