"""The service and the workers of a state directory: finding, starting and stopping them."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

from gpuq.base import codec, files, settings
from gpuq.base.settings import Home
from gpuq.base.text import some
from gpuq.daemons.launch import ERROR_PREFIX, POLL_S, START_S, Daemon, Launch
from gpuq.daemons.pid_file import PidFile
from gpuq.errors import Conflict, GpuqError, Unavailable
from gpuq.linux import lock_holders, signals
from gpuq.linux.procs import Process

ANSWER_S = 20


@dataclass(frozen=True)
class ServiceInfo:
    """What `service.json` tells of the service that is up, or was last."""

    url: str
    redis_url: str
    is_private: bool
    warnings: tuple[str, ...] = ()
    is_shared: bool = False


def service_pid_file(home: Home) -> PidFile:
    return PidFile(home.path / "service.lock")


def worker_pid_file(home: Home, uuid_or_index: str) -> PidFile:
    return PidFile(home.workers / f"{uuid_or_index.replace('/', '-')}.lock")


def worker_processes(home: Home) -> list[Process]:
    """Finds this host's workers, whatever has become of their pid files."""
    holders = (PidFile(path).holder() for path in home.workers.glob("*.lock"))
    named = [holder.process for holder in holders if holder and holder.is_here]
    found = {*named, *lock_holders.in_directory(home.workers).values()}
    return sorted(process for process in found if process.pid)


def service_arguments(*, is_shared: bool) -> list[str]:
    return ["serve", "--shared"] if is_shared else ["serve"]


def worker_daemon(home: Home, uuid: str | None, index: str, *, with_mps: bool) -> Daemon:
    arguments, pid_file = worker_arguments(index, with_mps=with_mps), worker_pid_file(home, uuid or index)
    return Daemon(f"gpu{index}", arguments, pid_file, home.worker_log(index))


def worker_arguments(index: str, *, with_mps: bool) -> list[str]:
    return ["worker", "--gpu", index, "--mps"] if with_mps else ["worker", "--gpu", index]


def read_service_info(home: Home) -> ServiceInfo | None:
    """Reads `service.json`. None if it is missing or damaged: a service that is up then writes it again."""
    try:
        return codec.loads(ServiceInfo, files.read_if_usable(home.service_info))
    except (ValueError, TypeError, AttributeError):
        return None


def ensure_service(home: Home, *, is_shared: bool = False) -> ServiceInfo:
    """Starts the service unless it is up. Of several commands started at once, one does and the others wait."""
    home.create()
    with _start_lock(home):
        info = _wait_for_service(home)
        if info is None:
            settings.check()
            arguments = service_arguments(is_shared=is_shared)
            Launch(home, Daemon("service", arguments, service_pid_file(home), home.service_log, "/")).wait_until_ready()
            info = _wait_for_service(home)
            if info is None:
                raise Unavailable(f"the service stopped just after it started: see {home.service_log}")
            for warning in info.warnings:
                print(f"{ERROR_PREFIX}warning: {warning}", file=sys.stderr)
    check_same_store(home)  # a unit has variables of its own
    return info


@contextlib.contextmanager
def _start_lock(home: Home) -> Iterator[None]:
    """Has commands start the service in turn. The pid file admits only one anyway, so the wait has a limit."""
    deadline = time.monotonic() + ANSWER_S
    while (lock := files.try_lock(home.path / "start.lock")) is None and time.monotonic() < deadline:
        time.sleep(POLL_S)
    try:
        yield
    finally:
        if lock is not None:
            os.close(lock)


def _wait_for_service(home: Home) -> ServiceInfo | None:
    """Waits for a service that is starting, stopping or putting its files back. None if there is no service."""
    pid_file = service_pid_file(home)
    deadline = time.monotonic() + START_S
    while holder := pid_file.holder():
        if holder.is_ready and _listens(home) and (info := read_service_info(home)):
            return info
        if not holder.is_here:
            raise Conflict(f"{home.path} is in use on {holder.host}: give this host a GPUQ_HOME of its own")
        if holder.is_ready:
            deadline = min(deadline, time.monotonic() + ANSWER_S)
        if time.monotonic() > deadline:
            raise silent_service_error(home)
        time.sleep(POLL_S)
    return None


def silent_service_error(home: Home) -> Unavailable:
    which = f" (pid {process.pid})" if (process := service_pid_file(home).process()) else ""
    return Unavailable(f"the service{which} does not answer: `gpuq down` ends it. Its log is {home.service_log}")


def _listens(home: Home) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)  # the backlog of a frozen service fills up
        return probe.connect_ex(str(home.service_socket)) == 0


def check_same_store(home: Home) -> None:
    """Raises Conflict if the running service uses another Redis than GPUQ_REDIS_URL names."""
    wanted = settings.redis_url()
    if wanted and (info := read_service_info(home)) and info.redis_url != wanted and service_pid_file(home).holder():
        raise Conflict(
            f"GPUQ_REDIS_URL is {settings.without_password(wanted)}, but the service of {home.path} uses "
            f"{settings.without_password(info.redis_url)}: run `gpuq down` first, or use another GPUQ_HOME"
        )


def stop_service(home: Home) -> bool:
    """Stops the service, and returns whether it was up."""
    process = service_pid_file(home).process()
    # One that has to be killed would leave its socket, and a waiting client would take that for a crash to undo.
    files.remove(home.service_socket)
    stop([process] if process else [])
    return process is not None


def stop(processes: list[Process]) -> None:
    if survivors := signals.stop(processes):
        raise GpuqError(
            f"pid {some(process.pid for process in survivors)} of gpuq did not end, even on KILL: it hangs in the "
            "kernel, as on a driver or a disk that does not answer, or it is another user's"
        )
