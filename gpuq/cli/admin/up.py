"""`gpuq up`: starting what is missing, and checking that all of it answers."""

import os
import time
from dataclasses import replace

import click

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.text import count
from gpuq.cli.admin.lingering import outlast_logout
from gpuq.cli.admin.processes import SHARED, local_home, mps_option, shared_option, wake_suspended
from gpuq.cli.common import json_option, print_json, remark, say, split_commas
from gpuq.cli.timeout import within
from gpuq.client import Client
from gpuq.daemons import control, shared_queue
from gpuq.daemons.launch import Daemon, Launch
from gpuq.daemons.pid_file import PidFile
from gpuq.errors import Conflict, GpuqError, Unavailable
from gpuq.views import GpuState

POLL_S = 0.2
# On a loaded machine, a service that has just started is slow to give its first answer.
FIRST_ANSWER_S = 90


@click.command()
@click.option("--gpus", multiple=True, metavar="0,1,2", help="Only these. Default: every usable GPU.")
@mps_option
@shared_option
@json_option
def up(gpus: tuple[str, ...], mps: bool, is_shared: bool, as_json: bool) -> None:
    """Start the service and a worker for each GPU.

    It starts only what is missing or too old for this version's store, and returns when all of them answer.

    \b
      gpuq up
      gpuq up --gpus 0,2
      sudo gpuq up --shared
    """
    from gpuq.cli.admin import upgrade
    from gpuq.devices.inventory import Inventory

    if gpus and not split_commas(gpus):
        raise click.BadParameter("it is empty", param_hint="--gpus")
    if not is_shared and os.geteuid() != 0 and shared_queue.is_chosen():
        _tell(
            f"this machine's shared queue is up at {Client().status().url}. `gpuq --private up` starts your own",
            as_json,
        )
        return
    is_shared = is_shared or shared_queue.is_chosen()
    home = local_home(is_shared=is_shared)
    settings.check()
    if is_shared:
        from gpuq.cli.admin.shared_checks import check_installation

        os.chdir("/")
        check_installation(home)
    inventory = Inventory.read()
    devices = [inventory.choose(name) for name in split_commas(gpus)] if gpus else inventory.usable()
    for device in [] if gpus else inventory.visible:
        if device.problem:
            remark(f"warning: GPU {device.index} gets no worker: {device.problem}")
    home.create()
    if "SLURM_JOB_ID" in os.environ:
        from gpuq.slurm.cluster import sweeper, this_job

        this_job.note_end()
        sweeper.await_earlier_job(home)
    control.check_same_store(home)
    outlast_logout()
    successors = upgrade.stop_outdated(home)
    wake_suspended(home)
    patience_s = control.ANSWER_S if control.service_pid_file(home).is_ready() else FIRST_ANSWER_S
    service = control.ensure_service(home, _shared_service(home) if is_shared else successors.service)
    if is_shared and not service.is_shared:
        raise Conflict(f"{home.path} is a private queue's: give the shared one a GPUQ_HOME of its own")

    workers = dict(successors.workers)
    for device in devices:
        if mps or device.index not in workers:
            pid_file = control.worker_pid_file(home, device.uuid or device.index)
            workers[device.index] = control.worker_daemon(home, pid_file, device.index, with_mps=mps)
    _start_workers(home, workers)
    upgrade.check_none_outdated(home)
    _wait_until_all_answer(home, {index: worker.pid_file for index, worker in workers.items()}, patience_s)
    words = f"gpuq is up at {service.url}, with {count(len(workers), 'worker')}: GPU {', '.join(workers)}"
    _tell(f"{words}\nit is shared: members just run `gpuq submit`" if service.is_shared else words, as_json)
    if service.is_shared and (error := Client().status().policy_error):
        remark(f"warning: {error}. The last good policy stays in force")
    if inventory.physical is None:
        remark("warning: the devices are unverified: this machine has no NVIDIA driver, so runs are pinned by index")


def _tell(words: str, as_json: bool) -> None:
    if as_json:
        print_json(Client().status())
    else:
        say(words)


def _shared_service(home: Home) -> Daemon:
    return replace(control.service_daemon(home), arguments=["serve", SHARED])


def _start_workers(home: Home, workers: dict[str, Daemon]) -> None:
    def keep_service_up() -> None:
        """Were the service and Redis to die now, a worker would wait for them in vain."""
        if not control.service_pid_file(home).holder():
            control.ensure_service(home)

    launches = {index: Launch(home, worker) for index, worker in workers.items() if not worker.pid_file.is_ready()}
    failures = []
    for index, launch in launches.items():
        try:
            launch.wait_until_ready(keep_service_up)
        except GpuqError as error:
            failures.append(f"the worker for GPU {index} did not start: {error}")
    if failures:
        raise GpuqError("; ".join(failures))


def _wait_until_all_answer(home: Home, workers: dict[str, PidFile], patience_s: float) -> None:
    """A process that hangs still holds its pid file, so only an answer shows that it is up."""
    deadline = time.monotonic() + control.ANSWER_S
    while True:
        try:
            within(patience_s, lambda: _check_answers(workers))
            return
        except TimeoutError:
            raise control.service_is_silent(home) from None
        except Unavailable:
            if time.monotonic() > deadline:
                raise
        time.sleep(POLL_S)


def _check_answers(workers: dict[str, PidFile]) -> None:
    client = Client()
    if not (status := client.status()).ok:
        raise Unavailable("; ".join(status.warnings))
    online = {(gpu.host, gpu.worker_pid) for gpu in client.gpus() if gpu.state is not GpuState.OFFLINE}
    for index, pid_file in workers.items():
        if (holder := pid_file.holder()) is None:
            raise Unavailable(f"the worker for GPU {index} has stopped: run `gpuq up` again")
        if (holder.host, holder.pid) not in online:
            raise Unavailable(
                f"the worker for GPU {index} (pid {holder.pid}) does not answer: `gpuq down` ends it, "
                "and leaves its runs going for the next"
            )
