"""`gpuq down`: stopping gpuq's own processes, and telling what is left."""

import contextlib
import functools
import itertools
import os

import click

from gpuq.attempt import record
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.text import count, id_ranges, some
from gpuq.base.waiting import within
from gpuq.cli.admin.processes import local_home, shared_option, wake_suspended
from gpuq.cli.common import json_option, print_json, remark
from gpuq.client import Client
from gpuq.daemons import control, held_port, systemd
from gpuq.errors import GpuqError
from gpuq.linux import procs

CANCEL_S = 60
WAIT_S, QUIET_WAITS = 1, 5


@click.command()
@click.option("--cancel", is_flag=True, help="Also cancel the runs that are running on this host.")
@shared_option
@json_option
def down(cancel: bool, is_shared: bool, as_json: bool) -> None:
    """Stop the workers, the service and the private Redis.

    Running commands go on, and are adopted after the next `gpuq up`. Waiting runs stay staged.

    \b
      gpuq down
    """
    from gpuq.devices import mps

    home = local_home(is_shared=is_shared)
    if not home.path.is_dir():
        remark("gpuq is not up")
        if as_json:
            print_json({"was_up": False, "still_running": []})
        return
    if (holder := control.service_pid_file(home).holder()) and not holder.is_here:
        raise GpuqError(f"{home.path} is in use on {holder.host}: run `gpuq down` there")
    service = control.read_service_info(home)
    stopped: list[str] = []
    steps = [functools.partial(_stop_workers, home, stopped)]
    if cancel:
        steps.append(functools.partial(_cancel_running, home))
    steps += [functools.partial(_stop_service, home, stopped), functools.partial(_stop_redis, home, stopped)]
    failures = []
    for step in steps:  # one that fails does not keep the rest up
        try:
            step()
        except GpuqError as error:
            failures.append(str(error))

    if stopped:
        remark(f"stopped {' and '.join(stopped)}")
    elif not failures:
        remark("gpuq is not up")
    _mention_slurm_jobs(home)
    if running := _running_here(home):
        remark(f"still running, to be adopted after `gpuq up`: run {some(id_ranges(running))}")
    else:
        for directory in (settings.shared_directory() if service and service.is_shared else home.sockets).glob("mps-*"):
            mps.stop(str(directory))
    if failures:
        raise GpuqError("; ".join(failures))
    home.remove_sockets()
    if as_json:
        print_json({"was_up": bool(stopped), "still_running": running})


def _mention_slurm_jobs(home: Home) -> None:
    from gpuq.slurm.cluster import layout, ledger

    if ids := [job.id for job in ledger.load(layout.Layout(home)).jobs if job.id and not job.is_over]:
        remark(f"Slurm job {some(ids)} of `gpuq cluster` is left: `gpuq cluster stop --cancel` ends it")


def _stop_workers(home: Home, stopped: list[str]) -> None:
    workers = control.worker_processes(home)
    control.stop(workers)
    systemd.stop_units(home, with_service=False)
    if workers:
        stopped.append(count(len(workers), "worker"))


def _cancel_running(home: Home) -> None:
    from gpuq.attempt.freezing.last_thaws import LastThaws

    running = _running_here(home)
    if not running:
        return
    home.create()
    wake_suspended(home)
    control.ensure_service(home)
    client, names = Client(), f"run {some(id_ranges(running))}"
    try:
        within(CANCEL_S, lambda: client.cancel(running))
    except TimeoutError:
        raise GpuqError(f"the service did not answer, so {names} may not have been cancelled") from None
    thaws = LastThaws(home)  # no worker is left to thaw a frozen run
    for waits in itertools.count(1):
        thaws.step(record.paths(home))
        with contextlib.suppress(TimeoutError):
            client.wait(running, timeout=WAIT_S)
            return
        if waits == QUIET_WAITS:
            remark(f"waiting for the processes of {names} to end, which may take their --grace")


def _stop_service(home: Home, stopped: list[str]) -> None:
    if control.stop_service(home):
        stopped.insert(0, "the service")
    systemd.stop_units(home, with_service=True)
    held_port.stop_keeper(home)


def _stop_redis(home: Home, stopped: list[str]) -> None:
    from gpuq.redis_server.server import PrivateServer
    from gpuq.store.connection import Connection

    server = PrivateServer(home)
    was_running = server.stop(Connection(server.url))
    for warning in server.warnings:
        remark(f"warning: {warning}")
    if was_running and not stopped:
        stopped.append("Redis")


def _running_here(home: Home) -> list[int]:
    runs = _runs_without_a_record(home)
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        runs |= {each.run for path, each in record.read_all(home) if each.run and record.is_active(path, each)}
    return sorted(runs)


def _runs_without_a_record(home: Home) -> set[int]:
    """Finds running runs whose record has been deleted. Their processes still name it in their environment."""
    runs = set()
    for entry in procs.table():
        path = procs.variable(entry.process.pid, record.MARKER) or ""
        if os.path.dirname(path) == str(home.attempts) and not os.path.isfile(path):
            run = procs.variable(entry.process.pid, "GPUQ_RUN_ID") or ""
            if run.isdecimal():
                runs.add(int(run))
    return runs
