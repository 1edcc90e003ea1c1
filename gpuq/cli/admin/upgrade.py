"""Replacing a service or workers whose code knows only an older format of the store."""

import contextlib
from dataclasses import dataclass, replace

import psutil

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.text import count
from gpuq.cli.admin.processes import WAIT_FOR_STORE
from gpuq.cli.common import remark
from gpuq.daemons import control
from gpuq.daemons.launch import Daemon
from gpuq.daemons.pid_file import Holder, PidFile
from gpuq.errors import GpuqError
FORMAT = 2


@dataclass(frozen=True)
class Successors:
    """What is to be started in place of what was stopped."""

    service: Daemon | None
    workers: dict[str, Daemon]  # by the GPU's index


def _outdated_holder(pid_file: PidFile) -> Holder | None:
    holder = pid_file.holder()
    return holder if holder and holder.pid and holder.is_here and holder.store_format < FORMAT else None


def stop_outdated(home: Home) -> Successors:
    """Stops them as `gpuq down` does, so running commands go on."""
    old_workers = {file: holder for file in control.worker_pid_files(home) if (holder := _outdated_holder(file))}
    old_service = _outdated_holder(control.service_pid_file(home))
    workers = {
        holder.gpu: _like(holder, control.worker_daemon(home, file, holder.gpu, with_mps=False))
        for file, holder in old_workers.items()
    }
    service = _like(old_service, control.service_daemon(home)) if old_service else None
    if workers:
        control.stop([holder.process for holder in old_workers.values()])
        remark(f"replacing {count(len(workers), 'worker')} of an older gpuq. Running commands go on")
    if service:
        control.stop_service(home)
        from gpuq.redis_server.server import PrivateServer
        from gpuq.store.connection import Connection
        server = PrivateServer(home)
        server.stop(Connection(server.url))
        remark("replacing the service of an older gpuq")
    return Successors(service, workers)


def check_none_outdated(home: Home) -> None:
    if any(map(_outdated_holder, [control.service_pid_file(home), *control.worker_pid_files(home)])):
        raise GpuqError("an older gpuq has been started again, as by its systemd units: run `gpuq systemd --install`")


def _like(holder: Holder, daemon: Daemon) -> Daemon:
    """With the old process's options and settings, so that it serves the same queue at the same address."""
    with contextlib.suppress(psutil.Error, ValueError):
        process = psutil.Process(holder.pid)
        words = process.cmdline()
        arguments = [word for word in words[words.index(daemon.arguments[0]) :] if word != WAIT_FOR_STORE]
        variables = {name: value for name, value in process.environ().items() if name in settings.NAMES}
        return replace(daemon, arguments=arguments, default_variables=variables)
    return daemon
