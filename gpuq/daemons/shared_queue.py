"""Finding this machine's shared queue, and deciding whether a client is to use it."""

import json
import os
import socket
import struct
from pathlib import Path

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import GpuqError, InvalidRequest

DEFAULT_HOME = "/var/lib/gpuq"
_MAX_SOCKET_BYTES = 107
_CREDENTIALS = struct.Struct("iII")


def socket_path() -> Path:
    path = settings.shared_directory() / "service.sock"
    if len(bytes(path)) > _MAX_SOCKET_BYTES:
        raise InvalidRequest("GPUQ_SHARED_DIR is too long for the path of a socket: choose a shorter one")
    return path


def note_path() -> Path:
    """It stays while the queue is down, or members' runs would go to private queues meanwhile."""
    return settings.shared_directory() / "queue.json"


def note_of(home: Home) -> str:
    return json.dumps({"home": str(home.path), "members": str(home.members)})


def exists() -> bool:
    return os.path.lexists(note_path()) or os.path.lexists(settings.shared_directory() / "service.sock")


def is_chosen() -> bool:
    return not settings.url() and not os.environ.get("GPUQ_HOME") and exists()


def state_directory() -> Home:
    return Home(_noted("home"))


def own_directory() -> Home:
    """The caller's, where their batch jobs have their files."""
    return Home(_noted("members") / str(os.getuid()))


def peer_uid(connection: socket.socket) -> int:
    """The kernel's word for who is at the other end of a Unix socket."""
    _, uid, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return int(uid)


def peer_pid(connection: socket.socket) -> int:
    """Likewise, which process it is. It is 0 for one in a pid namespace that can't be seen from here."""
    pid, _, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return int(pid)


def _noted(name: str) -> Path:
    try:
        with open(os.open(note_path(), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            if os.fstat(file.fileno()).st_uid != 0:
                raise GpuqError(f"{note_path()} is not root's, so it is not a shared queue's")
            return Path(json.load(file)[name])
    except (OSError, ValueError, KeyError):
        raise GpuqError(f"{note_path()} is missing or damaged: `gpuq up --shared` makes it again") from None
