"""Whether PyTorch, pinned as a run would be, sees the GPU that gpuq means."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from gpuq.base import codec
from gpuq.cli.doctor.devices import names, working
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.devices.cuda_variables import MASK, ORDER, pinning
from gpuq.devices.inventory import Inventory
from gpuq.devices.nvml import NvmlDevice

ANSWER_S = 90
AT_ONCE = 4

_MARK = "gpuq-probe:"
_IS_INSTALLED = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)"
# The interpreter may be old and need not have gpuq. Nothing here allocates on the card, which may be busy.
_PROBE = f"""
import json, torch
seen = dict(version=str(torch.__version__), cuda=torch.version.cuda)
if torch.cuda.is_available():
    card = torch.cuda.get_device_properties(0)
    seen.update(count=torch.cuda.device_count(), name=card.name, uuid=str(getattr(card, "uuid", "")))
print({_MARK!r} + json.dumps(seen))
"""


@dataclass(frozen=True)
class Probe:
    """What PyTorch saw, when it was pinned to one device."""

    version: str = ""
    cuda: str | None = None
    count: int = 0
    name: str = ""
    uuid: str = ""
    failure: str | None = None


def check_pytorch(inventory: Inventory, named: str | None) -> Iterator[Finding]:
    found = [shutil.which(name) for name in ([named] if named else ["python", "python3", sys.executable])]
    candidates = dict.fromkeys(os.path.abspath(path) for path in found if path)
    python = next((path for path in candidates if _run_python(path, _IS_INSTALLED, "")[0]), None)
    if python is None:
        yield Finding(
            "pytorch",
            Level.ERROR if named else Level.NOTE,
            f"{named} is not a Python with PyTorch"
            if named
            else "PyTorch is not installed, so pinning was not checked",
            "Name the interpreter that your runs use: `gpuq doctor --python PATH`",
        )
        return
    devices = working(inventory)
    if not devices:
        yield Finding("pytorch", Level.NOTE, "PyTorch is installed, but there is no visible GPU to pin it to")
        return
    with ThreadPoolExecutor(AT_ONCE) as pool:
        probes = list(pool.map(lambda device: _probe(python, inventory.hardware(device).pin), devices))
    alike: dict[tuple[Level, str, str | None], list[NvmlDevice]] = {}
    for device, seen in zip(devices, probes, strict=True):
        alike.setdefault(_judge(inventory, device, seen), []).append(device)
    for (level, summary, remedy), group in alike.items():
        yield Finding("pytorch", level, f"pinned to {names(group)}, {summary} ({python})", remedy)


def _run_python(python: str, program: str, pin: str) -> tuple[bool, str]:
    """Runs a program pinned to a device. Returns whether it succeeded, with its output or else its last error."""
    environment = {**os.environ, **pinning(pin)}
    try:
        process = subprocess.Popen(
            [python, "-c", program],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
        output, errors = process.communicate(timeout=ANSWER_S)
    except OSError as error:
        return False, str(error)
    except subprocess.TimeoutExpired:
        process.kill()  # and no waiting: a process that hangs in the driver can't die
        return False, f"no answer in {ANSWER_S} s"
    if process.returncode:
        return False, errors.strip().rpartition("\n")[2][:300] or f"exit status {process.returncode}"
    return True, output


def _probe(python: str, pin: str) -> Probe:
    succeeded, text = _run_python(python, _PROBE, pin)
    if not succeeded or _MARK not in text:
        return Probe(failure=text[:300] or "no answer")
    return codec.loads(Probe, text.rpartition(_MARK)[2].partition("\n")[0])


def _judge(inventory: Inventory, device: NvmlDevice, seen: Probe) -> tuple[Level, str, str | None]:
    torch = f"PyTorch {seen.version}"
    if seen.failure:
        return Level.ERROR, f"PyTorch fails: {seen.failure}", "Try `import torch` there, and reinstall it if it fails"
    if not seen.cuda:
        return Level.ERROR, f"{torch} sees no GPU, because it was built without CUDA", "Install a CUDA build of it"
    if not seen.count:
        remedy = (
            f"Upgrade the driver, or install a build for a CUDA older than {seen.cuda}: `nvidia-smi` shows the limit"
        )
        return Level.ERROR, f"{torch} says that CUDA is not available", remedy
    remedy = f"Look for something that sets {MASK} or {ORDER} as Python starts, such as a sitecustomize.py"
    if seen.count > 1:
        return Level.ERROR, f"{torch} sees {seen.count} devices and not one", remedy
    # For a MIG instance, CUDA gives its own UUID or its card's, depending on the version.
    parents = [_uuid_digits(card.uuid) for card in inventory.physical or [] if device in (card.instances or ())]
    if _uuid_digits(seen.uuid) == _uuid_digits(device.uuid):
        return Level.OK, f"{torch} sees that device and no other", None
    if _uuid_digits(seen.uuid) in parents or (not seen.uuid and seen.name == device.name):
        return Level.NOTE, f"{torch} sees one device of the right kind, but does not tell which", None
    return Level.ERROR, f"{torch} sees another card: {seen.name} {seen.uuid}".rstrip(), remedy


def _uuid_digits(uuid: str | None) -> str:
    return (uuid or "").lower().removeprefix("gpu-").removeprefix("mig-")
