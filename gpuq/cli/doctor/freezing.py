"""Whether this host can freeze GPU processes. The test is made anew, on a GPU that nobody uses."""

import contextlib
import os
from collections.abc import Iterator

from gpuq.attempt.freezing.host_proof import HostProof
from gpuq.attempt.gpu_lock import GpuLock
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.devices.checkpoint.proof import Proof
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError

CHECK = "freezing"


def check_freezing(inventory: Inventory) -> Iterator[Finding]:
    if settings.url():
        return
    proof = _test(inventory) if inventory.physical else Proof("this machine has no NVIDIA GPU to test")
    if proof.why_not is None:
        yield Finding(CHECK, Level.OK, "a test process was frozen and thawed, and found its GPU memory whole")
    else:
        remedy = "Run `gpuq doctor` again while a GPU is idle" if proof.is_postponed else None
        yield Finding(CHECK, Level.NOTE, f"only runs with no GPU process can be frozen: {proof.why_not}", remedy)


def _test(inventory: Inventory) -> Proof:
    """Takes the GPU's lock as another queue would, so that no run starts on it meanwhile."""
    host, proof = HostProof(Home.from_environment()), Proof("no GPU is free for the test", is_postponed=True)
    for gpu in inventory.visible:
        with contextlib.suppress(GpuqError):  # a lock that can't be used
            if gpu.uuid and not gpu.problem and (lock := GpuLock(gpu.uuid, os.urandom(4).hex()).acquire()):
                with contextlib.closing(lock):
                    proof = host.test(gpu)
                if not proof.is_postponed:
                    return proof
    return host.known() or proof
