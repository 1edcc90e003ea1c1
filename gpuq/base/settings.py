"""The GPUQ_* variables, and the layout of the state directory."""

import contextlib
import functools
import os
import pwd
import re
import stat
import urllib.parse
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from gpuq.base import files, units
from gpuq.base.text import printable
from gpuq.base.waiting import wait_until
from gpuq.errors import GpuqError, InvalidRequest

T = TypeVar("T")

DEFAULT_PORT = 7463
SECRETS = ("GPUQ_TOKEN", "GPUQ_REDIS_URL")
# The kernel takes 107 bytes for a socket's path; this leaves room for the longest name below it.
_SOCKET_DIRECTORY_BYTES = 75
_HOST_BYTES = 200
_TOKEN_BYTES = 4000
_TOKEN_REPAIR_S = 5


def _read(name: str, default: T, parse: Callable[[str], T]) -> T:
    text = os.environ.get(name)
    return _parsed(name, text, parse) if text else default


def _parsed(name: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except (ValueError, InvalidRequest) as error:
        raise InvalidRequest(f"{name} is not valid: {error}") from None


def _port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or int(text) > 65535:
        raise ValueError(f"{text[:40]!r} is not a port between 0 and 65535")
    return int(text)


def _cores(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,5}", text.strip()):
        raise ValueError(f"{text[:40]!r} is not a number of cores, such as 16")
    return int(text)


def _is_auto(text: str) -> bool:
    if text not in ("auto", "off"):
        raise ValueError(f"{text[:40]!r} is neither auto nor off")
    return text == "auto"


def _host(text: str) -> str:
    """Checks a host's name, which becomes a part of paths, units and keys."""
    if printable(text) != text:
        raise ValueError("it holds a control character, or a byte that is not UTF-8")
    if "/" in text or text.strip() != text or text in (".", "..") or len(text.encode()) > _HOST_BYTES:
        raise ValueError(f"write a name such as node5, with no slash and at most {_HOST_BYTES} bytes")
    return text


def _url(text: str) -> str:
    """Checks the service's URL. No message repeats it, since it may hold a password."""
    example = f"write it like http://host:{DEFAULT_PORT}"
    try:
        parts = urllib.parse.urlsplit(text)
        ascii_host = (parts.hostname or "").encode("idna")
    except ValueError:
        raise ValueError(example) from None
    has_odd_characters = " " in text or not text.isprintable() or not parts.path.isascii()
    if parts.scheme not in ("http", "https") or not ascii_host or has_odd_characters:
        raise ValueError(example)
    if parts.username is not None:
        raise ValueError("it can't hold a user or a password: the token goes in GPUQ_TOKEN")
    with contextlib.suppress(ValueError):
        if parts.port != 0:
            return text
    raise ValueError(f"its port must be between 1 and 65535: {example}")


def _token(text: str) -> str | None:
    token = text.strip()
    if not (token.isascii() and token.isprintable()) or len(token) > _TOKEN_BYTES:
        raise ValueError(f"it must be printable ASCII, of at most {_TOKEN_BYTES:,} characters")
    return token or None


def _absolute_path(text: str) -> Path:
    if not os.path.isabs(text):
        raise ValueError(f"{text!r} is not an absolute path, and gpuq's processes don't share a directory")
    return Path(text)


def _program(text: str) -> str:
    return str(_absolute_path(text)) if "/" in text else text


def _directory(text: str) -> Path:
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError:
        raise ValueError(f"{text!r} names the home of an unknown user, or a loop of links") from None


def host() -> str:
    return _read("GPUQ_HOST", os.uname().nodename, _host)


def user(uid: int | None = None) -> str:
    uid = os.getuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def port() -> int | None:
    return _read("GPUQ_PORT", None, _port)


def url() -> str | None:
    return _read("GPUQ_URL", None, _url)


def check_url(text: str) -> None:
    """Checks a URL that is given in place of GPUQ_URL."""
    _parsed("the URL given in place of GPUQ_URL", text, _url)


def token() -> str | None:
    return _read("GPUQ_TOKEN", None, _token)


def redis_url() -> str | None:
    return os.environ.get("GPUQ_REDIS_URL") or None


def redis_server() -> str | None:
    return _read("GPUQ_REDIS_SERVER", None, _program)


def lock_directory() -> Path:
    """Where the GPUs' locks are. It ignores TMPDIR, since all users must arrive at the same place."""
    return _read("GPUQ_LOCK_DIR", Path("/tmp"), _absolute_path)


def foreign_mib() -> int:
    return _read("GPUQ_FOREIGN_MEMORY", 1024, units.mebibytes)


def steady_seconds() -> float:
    return _read("GPUQ_STEADY_AFTER", 20.0, units.seconds)


def unused_seconds() -> float:
    return _read("GPUQ_UNUSED_AFTER", 600.0, units.seconds)


def quiet_seconds() -> float:
    return _read("GPUQ_QUIET_AFTER", 900.0, units.seconds)


def host_cpus() -> int | None:
    return _read("GPUQ_HOST_CPUS", None, _cores)


def host_memory_mib() -> int | None:
    return _read("GPUQ_HOST_MEMORY", None, units.mebibytes)


def preempt_after_seconds() -> float:
    return _read("GPUQ_PREEMPT_AFTER", 600.0, units.seconds)


def uses_cgroups() -> bool:
    return _read("GPUQ_CGROUPS", True, _is_auto)


def shared_directory() -> Path:
    return _read("GPUQ_SHARED_DIR", Path("/run/gpuq"), _absolute_path)


def policy_file() -> Path:
    return _read("GPUQ_POLICY", Path("/etc/gpuq/policy.toml"), _absolute_path)


def members_directory() -> Path | None:
    return _read("GPUQ_MEMBERS_DIR", None, _absolute_path)


def check() -> None:
    """Reads every setting, so that a wrong one is named before anything is started or stopped."""
    of_the_service = (host, port, url, token, redis_server, lock_directory, quiet_seconds)
    of_workers = (foreign_mib, steady_seconds, unused_seconds, host_cpus, host_memory_mib, preempt_after_seconds)
    for read in (*of_the_service, *of_workers, uses_cgroups, shared_directory, policy_file, members_directory):
        read()
    Home.from_environment()


def without_password(address: str) -> str:
    address = re.sub(r"(?<=://)([^:/@]*):.*@", lambda match: f"{match[1]}@" if match[1] else "", address)
    return re.sub(r"(?<=[?&])\w*password=[^&]*&?", "", address).rstrip("?&")


class Home:
    """The state directory of one queue on one host."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.id_link = path / "id"
        self.token = path / "token"
        self.service_info = path / "service.json"
        self.service_log = path / "service.log"
        self.redis = path / "redis"
        self.redis_lock = self.redis / "lock"
        self.workers = path / "workers"
        self.attempts = path / "attempts"
        self.trees = path / "trees"
        self.logs = path / "logs"

    @classmethod
    def from_environment(cls) -> "Home":
        if named := _read("GPUQ_HOME", None, _directory):
            return cls(named)
        state = _read("XDG_STATE_HOME", None, _directory) or _parsed("HOME", "~/.local/state", _directory)
        # A batch job of gpuq's own has SLURM_* variables too, and belongs to the queue that runs it.
        allocation = None if "GPUQ_SLURM_JOB" in os.environ else os.environ.get("SLURM_JOB_ID")
        return cls((state / "gpuq" / (f"{host()}-job{allocation}" if allocation else host())).resolve())

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            self.path.chmod(0o700)
            for directory in (self.workers, self.attempts):
                files.repair_directory(directory)
        except OSError as error:
            raise GpuqError(
                f"can't use {self.path} as the state directory: {error.strerror}. Set GPUQ_HOME to another"
            ) from None

    def read_token(self) -> str:
        """Reads the token. If the file is damaged, waits for the running service to write it again."""
        wait_until(lambda: files.read_if_usable(self.token).endswith("\n"), _TOKEN_REPAIR_S, 0.05)
        return files.read_if_usable(self.token).strip()

    @functools.cached_property
    def id(self) -> str:
        """A random name that tells this directory from those of other hosts, whatever their paths."""
        self.ensure_id(os.urandom(8).hex())
        return os.readlink(self.id_link)

    def ensure_id(self, if_missing: str) -> None:
        """Gives the directory an id if it has none. The id is a link's target, which is made whole or not at all."""
        if os.path.lexists(self.id_link) and not self.id_link.is_symlink():
            files.set_aside(self.id_link)
        with contextlib.suppress(FileExistsError):
            self.id_link.symlink_to(if_missing)

    @functools.cached_property
    def sockets(self) -> Path:
        """The directory of the Unix sockets: the state directory, unless its path is too long for them."""
        return self.create_socket_directory()

    def create_socket_directory(self) -> Path:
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
        """Removes the service's socket once nothing is up, and the short directory if that is then empty."""
        files.remove(self.service_socket)
        if self.sockets != self.path and not any(self.sockets.iterdir()):
            self.sockets.rmdir()

    @property
    def service_socket(self) -> Path:
        return self.sockets / "service.sock"

    @functools.cached_property
    def members(self) -> Path:
        """The parent of the members' directories on a shared queue: beside this one, if they can get there."""
        if named := members_directory():
            return named
        if all(parent.stat().st_mode & stat.S_IXOTH for parent in self.path.parents):
            return self.path.with_name(f"{self.path.name}-members")
        return shared_directory() / "members"

    def create_members_directory(self) -> None:
        files.create_roots_directory(self.members, 0o711)

    def worker_log(self, index: str) -> Path:
        return self.workers / f"gpu{index}.log"

    def mps(self, index: str) -> Path:
        return self.sockets / f"mps-{index}"

    def log(self, store_id: str, run: int, attempt: int) -> Path:
        return self.logs / store_id / f"{run}.{attempt}.log"
