"""Running a worker or the service in the foreground, and what `up` and `down` share with that."""

import logging
import os
import time
from typing import TYPE_CHECKING

import click

from gpuq.base import settings
from gpuq.base.imports import without_garbage_collection
from gpuq.base.settings import Home
from gpuq.cli.common import remark, split_commas
from gpuq.daemons import control, shared_queue
from gpuq.errors import Forbidden, Unavailable
from gpuq.linux import lock_holders, signals

if TYPE_CHECKING:
    from gpuq.devices.inventory import Inventory
    from gpuq.devices.nvml import NvmlDevice

log = logging.getLogger(__name__)

WAIT_FOR_STORE = "--wait-for-store"
RETRY_S = 5

gpus_option = click.option("--gpus", multiple=True, metavar="0,1,2", help="Only these. Default: every usable GPU.")
mps_option = click.option("--mps", is_flag=True, help="Run a private MPS daemon, and connect shared runs to it.")
shared_option = click.option(
    "--shared", "is_shared", is_flag=True, help="As root: the machine's queue, for all its users."
)
# For systemd's units: they give up on a failure that recurs, and a Redis that is away is no reason to.
_wait_option = click.option(WAIT_FOR_STORE, is_flag=True, hidden=True)


def chosen_gpus(inventory: "Inventory", gpus: tuple[str, ...]) -> list["NvmlDevice"]:
    """The GPUs that `--gpus` names, or without it all that are usable."""
    if gpus and not split_commas(gpus):
        raise click.BadParameter("it is empty", param_hint="--gpus")
    return [inventory.choose(name) for name in split_commas(gpus)] if gpus else inventory.usable()


def local_home(*, is_shared: bool = False) -> Home:
    """The state directory, for a command about this machine's own processes. The commands that follow use it too."""
    if os.environ.pop("GPUQ_URL", None):
        remark("GPUQ_URL is ignored: this command is about this machine's own processes")
    if is_shared or shared_queue.is_chosen():
        command = click.get_current_context().info_name
        if os.geteuid() != 0:
            raise Forbidden(f"only root may do this to the shared queue: for your own, run `gpuq --private {command}`")
        if not os.environ.get("GPUQ_HOME"):
            is_noted = os.path.lexists(shared_queue.note_path())
            os.environ["GPUQ_HOME"] = (
                str(shared_queue.state_directory().path) if is_noted else shared_queue.DEFAULT_HOME
            )
    return Home.from_environment()


def wake_suspended(home: Home) -> None:
    """Lets those of gpuq's processes go on that a signal has suspended, and says so."""
    processes = [(process, "a worker") for process in control.worker_processes(home)]
    if service := control.service_pid_file(home).process():
        processes.append((service, "the service"))
    if redis := lock_holders.of_file(home.redis_lock):
        processes.append((redis, "Redis"))
    for process, name in processes:
        if signals.wake(process):
            remark(f"{name} (pid {process.pid}) was suspended, and has been told to go on")


def _set_up_process(wait_for_store: bool, *, is_shared: bool = False) -> None:
    if is_shared or shared_queue.is_chosen():
        local_home(is_shared=True)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.raiseExceptions = False  # as when the disk is full
    settings.check()
    if wait_for_store and (url := settings.redis_url()):
        _wait_for_store(url)


def _wait_for_store(url: str) -> None:
    from gpuq.store.connection import Connection

    connection, last_error = Connection(url), ""
    while True:
        try:
            connection.server_info()
            return
        except Unavailable as error:
            if str(error) != last_error:
                log.warning("waiting: %s", error)
            last_error = str(error)
        time.sleep(RETRY_S)


@click.command()
@click.option("--gpu", required=True, metavar="G", help="nvidia-smi's index, a UUID, or 0:1 for a MIG instance.")
@click.option("--burst", is_flag=True, help="Exit when no work is left.")
@mps_option
@click.option(
    "--as-index", type=click.IntRange(0), metavar="N", help="In a container with one GPU: its index on the host."
)
@_wait_option
def worker(gpu: str, burst: bool, mps: bool, as_index: int | None, wait_for_store: bool) -> None:
    """Run the worker of one GPU in the foreground.

    Stopping it leaves its runs going, and the next worker adopts them. As a container's main process, it first
    gives them their signal and grace, and they are staged again.

    \b
      gpuq worker --gpu 0
    """
    with without_garbage_collection():
        from gpuq_workers.main import run_worker

    _set_up_process(wait_for_store)
    run_worker(gpu, burst=burst, with_mps=mps, shown_index=None if as_index is None else str(as_index))


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, metavar="H", help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="P", help="Default: GPUQ_PORT, 7463, or a free one.")
@shared_option
@_wait_option
def serve(host: str, port: int | None, is_shared: bool, wait_for_store: bool) -> None:
    """Run the service in the foreground.

    \b
      gpuq serve --port 8000
    """
    with without_garbage_collection():
        from gpuq_api import server

    _set_up_process(wait_for_store, is_shared=is_shared)
    server.serve(host, port, makes_shared=is_shared)
