"""The driver, the devices, and why their counts differ."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpuq.base.text import count, some
from gpuq.base.waiting import within
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.devices import nvml
from gpuq.devices.cuda_variables import MASK, ORDER, PCI_ORDER
from gpuq.devices.inventory import Inventory
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError

GPU_ERROR_REMEDY = (
    "Look for Xid errors in `dmesg`. A reset (`sudo nvidia-smi -r -i {index}`) or a reboot may bring it back. "
    "gpuq goes on with the other cards"
)


def names(devices: Iterable[NvmlDevice]) -> str:
    return f"GPU {some((device.index for device in devices), 16)}"


def working(inventory: Inventory) -> list[NvmlDevice]:
    """The visible devices that NVML can be asked about."""
    return [device for device in inventory.visible if device.uuid and not device.problem]


def check_driver() -> tuple[Inventory, Finding]:
    try:
        inventory = Inventory.read()
    except GpuqError as error:
        finding = Finding("driver", Level.ERROR, str(error), "Put that right: until then no worker can start")
        return Inventory(None, os.environ.get(MASK)), finding
    if inventory.physical is None:
        return inventory, Finding(
            "driver",
            Level.WARNING,
            "no NVIDIA driver: libnvidia-ml.so.1 was not found, so no GPU can be found or measured",
            "Install the driver. Start a container with `--gpus all`. A Slurm login node needs none for "
            "`gpuq cluster start`. To try gpuq without one, name unverified devices: `gpuq up --gpus 0,1`",
        )
    try:
        version = within(nvml.HANG_S, nvml.driver_version)
    except (TimeoutError, GpuqError):
        version = None
    return inventory, Finding("driver", Level.OK, f"NVIDIA driver {version or 'of unknown version'}")


def check_devices(inventory: Inventory) -> Iterator[Finding]:
    physical = inventory.physical
    if physical is None:
        return
    if not physical:
        remedy = "Check that `lspci` lists a card. In a container or a Slurm job, ask for one: `--gpus`"
        yield Finding("devices", Level.ERROR, "the driver works, but finds no GPU", remedy)
        return
    kinds = Counter(card.name for card in physical if card.name)
    models = f" ({', '.join(f'{number} x {name}' for name, number in kinds.items())})" if kinds else ""
    instances = sum(len(card.instances or ()) for card in physical)
    visible = inventory.visible
    totals = (
        f"{count(len(physical), 'physical GPU')}{models}, {count(instances, 'MIG instance')}, "
        f"{len(visible)} visible here{f': {names(visible)}' if visible else ''}"
    )
    if visible:
        yield Finding("devices", Level.OK, totals)
    else:
        yield Finding("devices", Level.ERROR, totals, "The findings below say what hides them")
    yield from _differences(inventory, physical)
    for card in physical:
        if card.problem and not card.is_forbidden:
            remedy = GPU_ERROR_REMEDY.format(index=card.index)
            yield Finding("devices", Level.ERROR, f"GPU {card.index} can't be used: {card.problem}", remedy)
    if len({device.name for device in working(inventory)}) > 1:
        yield _note("the GPUs are of several types, and a run may get any", "Choose one with `--gpu-type TEXT`")


def _differences(inventory: Inventory, physical: list[NvmlDevice]) -> Iterator[Finding]:
    for card in physical:
        if card.instances:
            profiles = some((each.name or "?").rpartition(" ")[2] for each in card.instances)
            yield _note(
                f"GPU {card.index} is in MIG mode, so it counts as its {count(len(card.instances), 'instance')} "
                f"({profiles}) and runs nothing itself. A process can use one instance"
            )
        elif card.instances is not None:
            yield Finding(
                "devices",
                Level.WARNING,
                f"GPU {card.index} is in MIG mode and has no instance, so nothing can run on it",
                f"Make some with `sudo nvidia-smi mig -i {card.index} -cgi PROFILE -C`, "
                f"or leave MIG mode with `sudo nvidia-smi -i {card.index} -mig 0`",
            )
    if forbidden := [card for card in physical if card.is_forbidden]:
        yield _note(
            f"this process may not open {names(forbidden)}, as outside a Slurm allocation or a container's devices",
            "If you need more, ask for a larger allocation",
        )
    allowed = replace(inventory, mask=None).visible
    if hidden := [device for device in allowed if device not in inventory.visible]:
        yield _note(f"{MASK} hides {len(hidden)} of the {len(allowed)} that this process may open: {names(hidden)}")
    if any(re.search(r"\bA16\b", card.name or "") for card in physical):
        yield _note(
            "an A16 board is four physical GPUs of 16 GB, and each is counted above as one. They don't split "
            "further: an allocation of three GPUs is three devices, not three boards with twelve",
            "For more runs at once, ask for more GPUs, or share each with `--per-gpu K`",
        )
    if (job := os.environ.get("SLURM_JOB_ID")) and (given := os.environ.get("SLURM_GPUS_ON_NODE", "")).isdecimal():
        yield _allocation(job, int(given), len(inventory.visible))


def _allocation(job: str, given: int, visible: int) -> Finding:
    summary = f"Slurm job {job} was given {count(given, 'GPU')} on this node"
    if visible <= given:
        return _note(f"{summary}, so a program can have cuda:0 to cuda:{given - 1} at most" if given > 1 else summary)
    remedy = f"Leave {MASK} as Slurm set it, or gpuq will use cards of other jobs"
    return Finding("devices", Level.WARNING, f"{summary}, but {visible} are visible", remedy)


def check_mask(inventory: Inventory) -> Iterator[Finding]:
    mask = inventory.mask
    if mask is None:
        yield Finding("mask", Level.OK, f"{MASK} is not set, so it hides nothing")
        return
    remedy = f"`unset {MASK}`, or set it to indices such as 0,1"
    if os.environ.get("SLURM_JOB_ID"):
        remedy = f"Remove the line that sets {MASK} from the job's script: Slurm sets it to the allocated GPUs"
    entries = [entry.strip() for entry in mask.split(",")]
    wrong = next((entry for entry in entries if not replace(inventory, mask=entry).visible), None)
    if not mask.strip():
        yield Finding("mask", Level.ERROR, f"{MASK} is empty, which hides every GPU", remedy)
    elif mask.strip().lower() == "all":
        summary = f"{MASK}=all hides every GPU: only NVIDIA_VISIBLE_DEVICES, for containers, knows `all`"
        yield Finding("mask", Level.ERROR, summary, remedy)
    elif wrong is None:
        yield Finding("mask", Level.OK, f"{MASK}={mask} allows {names(inventory.visible)}")
    elif inventory.physical is None:
        yield Finding("mask", Level.NOTE, f"{MASK}={mask} can't be checked without a driver that works")
    else:
        summary = f"in {MASK}={mask}, {wrong!r} names no device, so CUDA ignores it and all that follows"
        yield Finding("mask", Level.WARNING if inventory.visible else Level.ERROR, summary, remedy)
    is_mixed = len({card.name for card in inventory.physical or [] if card.name}) > 1
    if is_mixed and entries[0].isdecimal() and os.environ.get(ORDER) != PCI_ORDER:
        yield Finding(
            "mask",
            Level.WARNING,
            "CUDA numbers unlike cards fastest first, but gpuq and nvidia-smi by PCI address, "
            "so outside a run this mask may mean other cards",
            f"`export {ORDER}={PCI_ORDER}`",
        )


def _note(summary: str, remedy: str | None = None) -> Finding:
    return Finding("devices", Level.NOTE, summary, remedy)
