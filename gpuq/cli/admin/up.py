"""`gpuq up`: starting what is missing, and checking that all of it answers."""

import os
import time

import click

from gpuq import __version__
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.text import count
from gpuq.base.waiting import within
from gpuq.cli.admin.lingering import enable_lingering_if_needed
from gpuq.cli.admin.processes import chosen_gpus, gpus_option, local_home, mps_option, shared_option, wake_suspended
from gpuq.cli.common import json_option, print_json, remark, say
from gpuq.client import Client
from gpuq.daemons import control, shared_queue
from gpuq.daemons.launch import Daemon, Launch
from gpuq.errors import Conflict, GpuqError, Unavailable
from gpuq.views import GpuState

POLL_S = 0.2
# On a loaded machine, a service that has just started is slow to give its first answer.
FIRST_ANSWER_S = 90


@click.command()
@gpus_option
@mps_option
@shared_option
@json_option
def up(gpus: tuple[str, ...], mps: bool, is_shared: bool, as_json: bool) -> None:
    """Start the service and a worker for each GPU.

    It starts only what is missing, and returns when all of them answer.

    \b
      gpuq up
      gpuq up --gpus 0,2
      sudo gpuq up --shared
    """
    from gpuq.devices.inventory import Inventory

    if not is_shared and os.geteuid() != 0 and shared_queue.is_chosen():
        _report(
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
    devices = chosen_gpus(inventory, gpus)
    for device in [] if gpus else inventory.visible:
        if device.problem:
            remark(f"warning: GPU {device.index} gets no worker: {device.problem}")
    home.create()
    if "SLURM_JOB_ID" in os.environ:
        from gpuq.slurm.cluster import sweeper, this_job

        this_job.note_end()
        sweeper.await_earlier_job(home)
    control.check_same_store(home)
    enable_lingering_if_needed()
    wake_suspended(home)
    was_up = control.service_pid_file(home).is_ready()
    service = control.ensure_service(home, is_shared=is_shared)
    if was_up:
        _check_version(home)
    if is_shared and not service.is_shared:
        raise Conflict(f"{home.path} is a private queue's: give the shared one a GPUQ_HOME of its own")

    workers = {each.index: control.worker_daemon(home, each.uuid, each.index, with_mps=mps) for each in devices}
    _start_workers(home, workers)
    _wait_until_all_answer(home, workers, control.ANSWER_S if was_up else FIRST_ANSWER_S)
    words = f"gpuq is up at {service.url}, with {count(len(workers), 'worker')}: GPU {', '.join(workers)}"
    _report(f"{words}\nit is shared: members just run `gpuq submit`" if service.is_shared else words, as_json)
    if service.is_shared and (error := Client().status().policy_error):
        remark(f"warning: {error}. The last good policy stays in force")
    if inventory.physical is None:
        remark("warning: the devices are unverified: this machine has no NVIDIA driver, so runs are pinned by index")


def _report(words: str, as_json: bool) -> None:
    if as_json:
        print_json(Client().status())
    else:
        say(words)


def _check_version(home: Home) -> None:
    """Refuses to add workers to a service of another version. They might upgrade the store under it."""
    try:
        running = within(control.ANSWER_S, lambda: Client().status()).version
    except TimeoutError:
        raise control.silent_service_error(home) from None
    if running != __version__:
        raise Conflict(
            f"gpuq {running} is still up, and this is gpuq {__version__}: run `gpuq down`, then `gpuq up`. "
            "Running commands go on"
        )


def _start_workers(home: Home, workers: dict[str, Daemon]) -> None:
    def keep_service_up() -> None:
        """Starts the service again if it has died. Were Redis gone too, a worker would wait for them in vain."""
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


def _wait_until_all_answer(home: Home, workers: dict[str, Daemon], timeout_s: float) -> None:
    """Waits until the service answers and shows each worker online. A process that hangs still holds its pid file."""
    deadline = time.monotonic() + control.ANSWER_S
    while True:
        try:
            within(timeout_s, lambda: _check_answers(workers))
            return
        except TimeoutError:
            raise control.silent_service_error(home) from None
        except Unavailable:
            if time.monotonic() > deadline:
                raise
        time.sleep(POLL_S)


def _check_answers(workers: dict[str, Daemon]) -> None:
    client = Client()
    if not (status := client.status()).ok:
        raise Unavailable("; ".join(status.warnings))
    online = {(gpu.host, gpu.worker_pid) for gpu in client.gpus() if gpu.state is not GpuState.OFFLINE}
    for index, worker in workers.items():
        if (holder := worker.pid_file.holder()) is None:
            raise Unavailable(f"the worker for GPU {index} has stopped: run `gpuq up` again")
        if (holder.host, holder.pid) not in online:
            raise Unavailable(
                f"the worker for GPU {index} (pid {holder.pid}) does not answer: `gpuq down` ends it, "
                "and leaves its runs going for the next"
            )
