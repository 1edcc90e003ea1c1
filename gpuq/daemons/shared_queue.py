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
    """The file that announces the queue. It stays while that is down, or members' runs would go to private queues."""
    return settings.shared_directory() / "queue.json"


def note_of(home: Home) -> str:
    return json.dumps({"home": str(home.path), "members": str(home.members)})


def exists() -> bool:
    return os.path.lexists(note_path()) or os.path.lexists(settings.shared_directory() / "service.sock")


def is_chosen() -> bool:
    """Whether commands go to the shared queue: there is one, and no variable names another."""
    return not settings.url() and not os.environ.get("GPUQ_HOME") and exists()


def state_directory() -> Home:
    return Home(_path_in_note("home"))


def own_directory() -> Home:
    """The directory in which the caller's batch jobs have their files."""
    return Home(_path_in_note("members") / str(os.getuid()))


def peer_uid(connection: socket.socket) -> int:
    """The user at the other end of a Unix socket, as the kernel tells it."""
    _, uid, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return int(uid)


def peer_pid(connection: socket.socket) -> int:
    """The process at the other end of a Unix socket. It is 0 in a pid namespace that can't be seen from here."""
    pid, _, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    return int(pid)


def _path_in_note(name: str) -> Path:
    try:
        with open(os.open(note_path(), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
            if os.fstat(file.fileno()).st_uid != 0:
                raise GpuqError(f"{note_path()} is not root's, so it is not a shared queue's")
            return Path(json.load(file)[name])
    except (OSError, ValueError, KeyError):
        raise GpuqError(f"{note_path()} is missing or damaged: `gpuq up --shared` makes it again") from None
