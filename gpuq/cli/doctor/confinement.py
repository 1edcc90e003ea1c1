"""How runs are kept to their memory and their GPUs on this host, and what would do so more strictly."""

import os
import subprocess
from collections.abc import Iterator

from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.waiting import within
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.cli.doctor.installation import ANSWER_S
from gpuq.client import Client
from gpuq.daemons import cgroup_parent, control
from gpuq.daemons.cgroup_parent import NoCgroups
from gpuq.devices import nodes
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError
from gpuq.linux import device_filter
from gpuq.views import Confinement, Enforcement

CHECK = "cgroups"
WATCHED = "runs have no cgroups, so gpuq watches their memory and stops one that stays over its --mem"
OPEN = "a run can reach GPUs that it was not given"
RESTART = "`gpuq down` and `gpuq up`"


def check_confinement(inventory: Inventory) -> Iterator[Finding]:
    """Reports the confinement that this host's workers have, or else that one started from here would get."""
    if settings.url():
        return
    obstacle, is_filter_permitted = _try_cgroups()
    has_nodes = any(nodes.exists(device.minor) for device in inventory.devices)
    has_cgroups, denies_devices = obstacle is None, is_filter_permitted and has_nodes
    if registered := _confinement_of_workers():
        has_cgroups, denies_devices = (each is Enforcement.CGROUP for each in (registered.memory, registered.devices))

    if not has_cgroups:
        if obstacle is None:
            yield Finding(CHECK, Level.NOTE, f"{WATCHED}. Workers started from here would have them", f"Run {RESTART}")
        else:
            remedy = obstacle.remedy and f"{obstacle.remedy}. Then run {RESTART}"
            yield Finding(CHECK, Level.NOTE, f"{WATCHED}: {obstacle}", remedy)
        return
    yield Finding(CHECK, Level.OK, "each run has a cgroup: its --mem is a hard limit, and a cancel ends all of it")
    if denies_devices:
        yield Finding(CHECK, Level.OK, "a run can't open the GPUs that it was not given")
    elif inventory.devices:
        yield _why_gpus_are_open(has_nodes, is_filter_permitted)


def _why_gpus_are_open(has_nodes: bool, is_filter_permitted: bool) -> Finding:
    if not has_nodes:
        return Finding(CHECK, Level.NOTE, f"{OPEN}: they have no /dev/nvidiaN to deny")
    if os.geteuid() != 0:
        return Finding(CHECK, Level.NOTE, f"{OPEN}, and gpuq only warns of it", "Only workers of root can deny them")
    if not is_filter_permitted:
        return Finding(CHECK, Level.NOTE, f"{OPEN}: no eBPF device filter can be attached here, as in a container")
    return Finding(CHECK, Level.NOTE, f"{OPEN}. Workers started from here would deny them", f"Run {RESTART}")


def _try_cgroups() -> tuple[NoCgroups | None, bool]:
    """Starts `cat` in a cgroup as a worker would. Returns what is in the way, and whether devices can be denied."""
    try:
        process, parent = cgroup_parent.start(
            lambda prefix: subprocess.Popen([*prefix, "cat"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL)
        )
    except NoCgroups as obstacle:
        return obstacle, False
    with process:
        return None, device_filter.is_permitted(parent)


def _confinement_of_workers() -> Confinement | None:
    if not control.worker_processes(Home.from_environment()):
        return None
    try:
        hosts = within(ANSWER_S, lambda: Client().hosts())
    except (GpuqError, OSError):
        return None
    return next((host.confinement for host in hosts if host.name == settings.host()), None)
