"""The service's TCP port, with a secret that lasts for as long as gpuq has held that port without a break.

The secret is only in the memory of the processes that hold the port: the service and `port_keeper`.
"""

import os
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.daemons import port_keeper, shared_queue
from gpuq.errors import GpuqError
from gpuq.linux import procs, signals
from gpuq.linux.procs import Process

ANSWER_S = 10
_SECRET_BYTES = 32


@dataclass(frozen=True)
class _Keeper:
    process: Process
    connection: socket.socket  # while it is open, the keeper leaves the port's requests alone


class HeldPort:
    """The port and its secret. As a `KeptFile`, it replaces a keeper that has died or lost its socket."""

    def __init__(self, home: Home, listener: socket.socket, secret: bytes | None = None) -> None:
        self.path = _keeper_socket(home)
        self.listener, self.secret = listener, secret or os.urandom(_SECRET_BYTES)
        self._home = home
        self._keeper: _Keeper | None = None
        self._mutex, self._is_released = threading.Lock(), False

    @classmethod
    def from_keeper(cls, home: Home) -> "HeldPort | None":
        """The port of a service that has crashed, if its keeper still holds it."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(ANSWER_S)
        try:
            connection.connect(str(_keeper_socket(home)))
            secret, (descriptor,), _, _ = socket.recv_fds(connection, port_keeper.MAX_SECRET_BYTES, 1)
        except (OSError, ValueError):
            connection.close()
            stop_keeper(home)
            return None
        os.set_inheritable(descriptor, False)
        port = cls(home, socket.socket(fileno=descriptor), secret)
        port._keeper = _Keeper(procs.identify(shared_queue.peer_pid(connection)), connection)
        return port

    def is_intact(self) -> bool:
        keeper = self._keeper
        return self._is_released or (keeper is not None and procs.is_alive(keeper.process) and self.path.is_socket())

    def restore(self) -> None:
        with self._mutex:
            if not self._is_released:
                self._stop_keeper()
                self._start_keeper()

    def release(self) -> None:
        """Frees the port, which signs every browser out."""
        with self._mutex:
            self._is_released = True
            self._stop_keeper()
            self.listener.close()

    def _start_keeper(self) -> None:
        self._home.create_socket_directory()
        files.remove(self.path)
        connection, theirs = socket.socketpair()
        with theirs:
            child = subprocess.Popen(
                [sys.executable, "-I", "-S", port_keeper.__file__, str(self.path), str(self.listener.fileno())],
                pass_fds=[self.listener.fileno()],
                cwd="/",
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._keeper = _Keeper(procs.identify(child.pid), connection)
        threading.Thread(target=child.wait, daemon=True).start()
        connection.settimeout(ANSWER_S)
        connection.sendall(self.secret)
        if not connection.recv(1):
            raise GpuqError("the process that keeps the service's port ended as it started")

    def _stop_keeper(self) -> None:
        """Ends its own keeper and no other: the state directory may be a new queue's by now."""
        if keeper := self._keeper:
            signals.stop([keeper.process])
            keeper.connection.close()
            self._keeper = None


def stop_keeper(home: Home) -> None:
    """Ends the keeper of this state directory's port, if there is one."""
    path = _keeper_socket(home)
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        pid = shared_queue.peer_pid(probe) if probe.connect_ex(str(path)) == 0 else 0
    signals.stop([procs.identify(pid)] if pid else [])
    files.remove(path)


def _keeper_socket(home: Home) -> Path:
    return home.sockets / "port.sock"
