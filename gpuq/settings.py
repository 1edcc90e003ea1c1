"""The GPUQ_* variables, and the layout of the state directory."""

import functools
import os
import pwd
import re
import stat
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gpuq import units
from gpuq.errors import GpuqError, InvalidRequest

T = TypeVar("T")

DEFAULT_PORT = 7463
SECRETS = ("GPUQ_TOKEN", "GPUQ_REDIS_URL")
# The kernel takes 107 bytes for a socket's path; this leaves room for the longest name below it.
_SOCKET_DIRECTORY_BYTES = 75


def _read(name: str, default: T, parse: Callable[[str], T]) -> T:
    text = os.environ.get(name)
    try:
        return parse(text) if text else default
    except (ValueError, InvalidRequest) as error:
        raise InvalidRequest(f"{name} is not valid: {error}") from None


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ValueError(f"{text!r} is not a port between 0 and 65535")
    return int(text)


def host() -> str:
    return os.environ.get("GPUQ_HOST") or os.uname().nodename


def user(uid: int | None = None) -> str:
    uid = os.getuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def port() -> int | None:
    return _read("GPUQ_PORT", None, _port)


def url() -> str | None:
    return os.environ.get("GPUQ_URL") or None


def token() -> str | None:
    return os.environ.get("GPUQ_TOKEN", "").strip() or None


def redis_url() -> str | None:
    return os.environ.get("GPUQ_REDIS_URL") or None


def redis_server() -> str | None:
    return os.environ.get("GPUQ_REDIS_SERVER") or None


def lock_directory() -> Path:
    """Not TMPDIR: every user of the machine has to arrive at the same place."""
    return Path(os.environ.get("GPUQ_LOCK_DIR") or "/tmp")


def foreign_mib() -> int:
    return _read("GPUQ_FOREIGN_MEMORY", 1024, units.mebibytes)


def steady_seconds() -> float:
    return _read("GPUQ_STEADY_AFTER", 20.0, units.seconds)


def unused_seconds() -> float:
    return _read("GPUQ_UNUSED_AFTER", 600.0, units.seconds)


def without_password(address: str) -> str:
    address = re.sub(r"(?<=://)([^:/@]*):.*@", lambda match: f"{match[1]}@" if match[1] else "", address)
    return re.sub(r"(?<=[?&])\w*password=[^&]*&?", "", address).rstrip("?&")


class Home:
    """The state directory of one queue on one host."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.token = path / "token"
        self.service_info = path / "service.json"
        self.service_log = path / "service.log"
        self.redis = path / "redis"
        self.workers = path / "workers"
        self.attempts = path / "attempts"
        self.trees = path / "trees"
        self.logs = path / "logs"

    @classmethod
    def from_environment(cls) -> "Home":
        if named := os.environ.get("GPUQ_HOME"):
            return cls(Path(named).expanduser().resolve())
        state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        # A batch job of gpuq's own has SLURM_* variables too, and belongs to the queue that runs it.
        allocation = None if "GPUQ_SLURM_JOB" in os.environ else os.environ.get("SLURM_JOB_ID")
        return cls((state / "gpuq" / (f"{host()}-job{allocation}" if allocation else host())).resolve())

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            for directory in (self.workers, self.attempts):
                directory.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise GpuqError(
                f"can't use {self.path} as the state directory: {error.strerror}. Set GPUQ_HOME to another"
            ) from None

    @functools.cached_property
    def id(self) -> str:
        """Tells this directory from those of other hosts, whatever their paths."""
        link = self.path / "id"
        if not link.is_symlink():
            try:
                link.symlink_to(os.urandom(8).hex())
            except FileExistsError:
                return os.readlink(link)
        return os.readlink(link)

    @functools.cached_property
    def sockets(self) -> Path:
        """The state directory itself, unless its path is too long for a socket."""
        if len(bytes(self.path)) <= _SOCKET_DIRECTORY_BYTES:
            return self.path
        import hashlib

        short = Path(f"/tmp/gpuq-{os.getuid()}-{hashlib.sha256(bytes(self.path)).hexdigest()[:16]}")
        short.mkdir(0o700, exist_ok=True)
        found = short.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise GpuqError(f"{short} is not your private directory: remove it, or use a shorter GPUQ_HOME")
        return short

    def remove_sockets(self) -> None:
        """Once nothing is up: the short directory goes too, if there is one and it is empty then."""
        self.service_socket.unlink(missing_ok=True)
        if self.sockets != self.path and not any(self.sockets.iterdir()):
            self.sockets.rmdir()

    @property
    def service_socket(self) -> Path:
        return self.sockets / "service.sock"

    def mps(self, index: str) -> Path:
        return self.sockets / f"mps-{index}"

    def log(self, store_id: str, run: int, attempt: int) -> Path:
        return self.logs / store_id / f"{run}.{attempt}.log"
