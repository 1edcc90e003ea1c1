"""A private MPS daemon for one GPU. Standard library only, because the shim uses it."""

import contextlib
import os
import subprocess
from typing import TYPE_CHECKING

from gpuq.base.waiting import wait_until
from gpuq.devices.cuda_variables import MASK
from gpuq.errors import GpuqError

if TYPE_CHECKING:
    from gpuq.model import Lease, StoredGpu
    from gpuq.views import GpuProcess

CONTROL = "nvidia-cuda-mps-control"
SERVER = "nvidia-cuda-mps"  # the first 15 characters of its name, which is all that Linux keeps
PIPES = "CUDA_MPS_PIPE_DIRECTORY"
DEFAULT_PIPES = "/tmp/nvidia-mps"
ANSWER_S = 10
POLL_S = 0.1


def _environment(directory: str) -> dict[str, str]:
    return {**os.environ, PIPES: directory, "CUDA_MPS_LOG_DIRECTORY": directory}


def _ask(directory: str, command: str) -> str | None:
    """The daemon's answer, or None if there is no daemon."""
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            [CONTROL],
            input=f"{command}\n",
            env=_environment(directory),
            capture_output=True,
            text=True,
            timeout=ANSWER_S,
            check=True,
        ).stdout
    return None


def _servers(directory: str) -> list[str]:
    return list(filter(str.isdecimal, (_ask(directory, "get_server_list") or "").split()))


def is_server(process: "GpuProcess") -> bool:
    return (process.command or "").startswith(SERVER)


def is_up(directory: str) -> bool:
    return _ask(directory, "get_server_list") is not None


def start(directory: str, uuid: str, *, is_for_all_users: bool = False) -> None:
    """Starts the daemon, unless an earlier worker left the daemon up for its runs."""
    if is_up(directory):
        return
    os.makedirs(directory, 0o755 if is_for_all_users else 0o700, exist_ok=True)
    try:
        subprocess.run(
            [CONTROL, "-d"],
            env={**_environment(directory), MASK: uuid},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            timeout=ANSWER_S,
            check=True,
        )
    except FileNotFoundError:
        raise GpuqError(f"--mps needs {CONTROL}, which comes with the NVIDIA driver and is not on PATH") from None
    except subprocess.SubprocessError:
        raise GpuqError(f"the MPS daemon did not start: see {directory}/control.log") from None


def stop(directory: str) -> None:
    if os.path.isdir(directory):
        _ask(directory, "quit")


def stop_servers(directory: str) -> None:
    """Makes the daemon let go of its GPU, which an idle server keeps. The next client gets a new server."""
    for server in _servers(directory):
        _ask(directory, f"shutdown_server {server}")
    wait_until(lambda: not _servers(directory), ANSWER_S, POLL_S)


def directory_for(lease: "Lease", gpus: "tuple[StoredGpu, ...]") -> str | None:
    """The directory of the daemon that an attempt is to connect to, if any.

    In Exclusive_Process mode the server may have the GPU, so there even a run that shares nothing uses it.
    So does a packed run that starts alone, or its neighbours would be measured as they take turns with it.
    """
    if len(gpus) == 1 and (not lease.exclusive or lease.shape.is_packed or gpus[0].condition.is_exclusive_process):
        return gpus[0].worker.mps_directory
    return None


def client_environment(directory: str, limit_mib: int | None) -> dict[str, str]:
    """The variables that connect a run to the daemon. The limit is for each of its processes."""
    limit = {"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": f"0={limit_mib}M"} if limit_mib else {}
    return {PIPES: directory, **limit}


def end_clients(directory: str | None, pids: set[int]) -> None:
    """Ends these clients' work on the GPU. Killing one with work in flight can hang all the others."""
    if not directory or not pids:
        return
    for server in _servers(directory):
        for client in (_ask(directory, f"get_client_list {server}") or "").split():
            if client.isdecimal() and int(client) in pids:
                _ask(directory, f"terminate_client {server} {client}")
