"""All of the checks, in order. One that fails does not keep the others from running."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gpuq.base import settings
from gpuq.cli.admin.processes import local_home
from gpuq.cli.doctor import confinement, devices, disk, freezing, installation, logout, pytorch, sharing
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.daemons import shared_queue
from gpuq.devices.inventory import Inventory
from gpuq.errors import InvalidRequest


@dataclass(frozen=True)
class Examination:
    ok: bool
    physical_gpus: int | None
    mig_instances: int | None
    visible_devices: int | None
    findings: list[Finding]


def examine(python: str | None, on_finding: Callable[[Finding], None]) -> Examination:
    findings: list[Finding] = []

    def add(found: Iterable[Finding]) -> None:
        for finding in found:
            findings.append(finding)
            on_finding(finding)

    inventory, driver = devices.check_driver()
    add([driver])
    add(devices.check_devices(inventory))
    add(devices.check_mask(inventory))
    add(sharing.check_sharing(inventory))
    try:
        settings.check()
    except InvalidRequest as error:
        add([Finding("settings", Level.ERROR, str(error), "Change or unset it. Until then the queue is not checked")])
    else:
        add(_check_queue(inventory))
    add(pytorch.check_pytorch(inventory, python))
    is_ok = all(finding.level is not Level.ERROR for finding in findings)
    if inventory.physical is None:
        return Examination(is_ok, None, None, None, findings)
    instances = sum(len(card.instances or ()) for card in inventory.physical)
    return Examination(is_ok, len(inventory.physical), instances, len(inventory.visible), findings)


def _check_queue(inventory: Inventory) -> Iterator[Finding]:
    """Checks the queue, and its disk and processes, which on a shared queue only root can look at."""
    if shared_queue.is_chosen() and os.geteuid() != 0:
        yield from installation.check_queue(inventory)
        return
    if shared_queue.is_chosen():
        local_home()
    yield from disk.check_disk()
    yield from installation.check_queue(inventory)
    yield from logout.check_logout()
    yield from confinement.check_confinement(inventory)
    yield from freezing.check_freezing(inventory)
