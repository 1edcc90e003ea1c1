"""How processes share each GPU: its compute mode, and MPS as against time-slicing."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gpuq.base.settings import Home
from gpuq.base.text import count, some
from gpuq.base.waiting import within
from gpuq.cli.doctor.devices import GPU_ERROR_REMEDY, working
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.devices import mps, nvml
from gpuq.devices.inventory import Inventory
from gpuq.devices.mps import DEFAULT_PIPES, PIPES
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError


def check_sharing(inventory: Inventory) -> Iterator[Finding]:
    devices = working(inventory)
    with ThreadPoolExecutor(max(1, len(devices))) as pool:
        findings = [finding for found in pool.map(_check_gpu, devices) for finding in found]
    yield from sorted([*_check_daemons(), *findings], key=lambda finding: finding.check)


def _check_daemons() -> Iterator[Finding]:
    named = os.environ.get(PIPES)
    directories = [named or DEFAULT_PIPES]
    with contextlib.suppress(GpuqError, OSError):  # the check of the disk tells of that
        directories += map(str, sorted(Home.from_environment().sockets.glob("mps-*")))
    answering = [each for each in dict.fromkeys(directories) if os.path.isdir(each) and mps.is_up(each)]
    if named and named not in answering:
        yield Finding(
            "mps",
            Level.WARNING,
            f"{PIPES} is {named}, but no MPS daemon of this host answers there. "
            "Programs then run without MPS and don't say so. A daemon on another host does nothing",
            f"Unset {PIPES}, and let gpuq run a daemon for each card: `gpuq up --mps`",
        )
    if answering:
        yield Finding("mps", Level.OK, f"an MPS daemon answers in {some(answering)}")
    elif shutil.which(mps.CONTROL):
        yield Finding("mps", Level.OK, "no MPS daemon answers, so runs that share a GPU are time-sliced")
    else:
        summary = f"{mps.CONTROL} is not on PATH, so runs that share a GPU are time-sliced"
        yield Finding("mps", Level.NOTE, summary, "Only for `--mps`: install the driver's compute utilities")


def _check_gpu(device: NvmlDevice) -> list[Finding]:
    gpu, card = f"GPU {device.index}", device.index.partition(":")[0]
    try:
        sample = within(nvml.HANG_S, functools.partial(nvml.sample, device))
    except (TimeoutError, GpuqError) as error:
        summary = f"{gpu} can't be read: {str(error) or 'NVML does not answer'}"
        return [Finding("devices", Level.ERROR, summary, GPU_ERROR_REMEDY.format(index=card))]
    findings = []
    to_default = f"`sudo nvidia-smi -i {card} -c DEFAULT`"
    if sample.compute_mode == "prohibited":
        findings.append(Finding("devices", Level.ERROR, f"{gpu} is in the compute mode Prohibited", to_default))
    elif sample.compute_mode == "exclusive_process":
        summary = f"{gpu} is in the compute mode Exclusive Process, so a second process on it fails"
        findings.append(Finding("devices", Level.NOTE, summary, f"To share it, use `--mps`, or {to_default}"))
    if sample.processes is None:
        summary = f"NVML does not list the processes of {gpu}, so gpuq can't see who else is on it"
        findings.append(Finding("devices", Level.WARNING, summary, "Start all work on it through gpuq"))
    computing = [client for client in sample.processes or () if client.is_compute]
    if connected := [client.pid for client in computing if client.is_mps]:
        summary = f"MPS is in effect on {gpu}, with {count(len(connected), 'client')}: pid {some(connected)}"
        findings.append(Finding("mps", Level.OK, summary))
    elif len(computing) > 1:
        summary = f"{gpu} is time-sliced, without MPS, between pid {some(client.pid for client in computing)}"
        remedy = f"`gpuq gpus` shows whose they are. For MPS: `gpuq worker --gpu {device.index} --mps`"
        findings.append(Finding("mps", Level.NOTE, summary, remedy))
    return findings
