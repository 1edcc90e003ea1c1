"""Prepares the service of a shared queue, and checks what must hold before any member is let in."""

import os
import resource
import socket

from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.daemons import shared_queue
from gpuq.errors import Conflict, GpuqError, Unavailable, WrongStore
from gpuq.linux import privileges
from gpuq.store import Store
from gpuq.store.connection import Connection


def open_to_members(store: Store, home: Home) -> None:
    if os.geteuid() != 0:
        raise GpuqError("a shared queue runs each run as its owner, so only root can start its service")
    files.create_roots_directory(home.path, 0o700)
    if settings.redis_url() and _is_open_to_anybody(store.connection.url):
        raise GpuqError(
            "any user can reach the Redis of GPUQ_REDIS_URL, and could run commands as anybody: set a password"
        )
    _check_no_other(home)
    if not store.people.share():
        raise Conflict(
            "this store has had a private queue's runs, whose owners are only labels: "
            "give the shared queue a GPUQ_HOME, or a database in GPUQ_REDIS_URL, of its own"
        )
    os.chdir("/")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    create_shared_directory()
    home.create_members_directory()


def create_shared_directory() -> None:
    files.create_roots_directory(settings.shared_directory(), 0o755)


def _is_open_to_anybody(url: str) -> bool:
    try:
        without_password = Connection(settings.without_password(url))
        with privileges.acting_as(privileges.NOBODY):
            return without_password.can_read()
    except (Unavailable, WrongStore):
        return False


def _check_no_other(home: Home) -> None:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        is_served = probe.connect_ex(str(shared_queue.socket_path())) == 0 and shared_queue.peer_uid(probe) == 0
    if is_served and (other := shared_queue.state_directory()).path != home.path:
        raise Conflict(f"this machine has a shared queue already, with its state in {other.path}")
