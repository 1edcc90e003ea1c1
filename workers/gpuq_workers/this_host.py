"""The host as its worker registers it."""

from pathlib import Path

from gpuq.base import settings
from gpuq.linux import offer
from gpuq.model import Host, StoredGpu
from gpuq.views import Enforcement
from gpuq_workers.supervise.launcher import Launcher


def this_host(gpu: StoredGpu, launcher: Launcher) -> Host:
    confiner = launcher.confiner
    devices = Enforcement.WATCHED if gpu.hardware.uuid else Enforcement.NONE
    # Runs are under the limits of the shims' scope, which include the worker's own.
    membership = Path(f"/proc/{launcher.pid}/cgroup") if confiner and confiner.parent else offer.MEMBERSHIP
    return Host(
        settings.host(),
        offer.cores(membership=membership),
        offer.memory_mib(membership=membership),
        memory_confinement=Enforcement.CGROUP if confiner and confiner.parent else Enforcement.WATCHED,
        device_confinement=Enforcement.CGROUP if confiner and confiner.can_single_out(gpu.hardware) else devices,
        preempt_after_s=settings.preempt_after_seconds(),
    )
