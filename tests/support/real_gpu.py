"""This machine's real cards, for the tests and the benchmark that need one."""

import os
import subprocess
import sys

from gpuq.base import settings
from gpuq.devices import nvml
from gpuq.devices.inventory import Inventory
from gpuq.errors import GpuqError

# PyTorch is no dependency of gpuq's, so it may well be in another environment.
PYTHON = os.environ.get("TORCH_PYTHON") or sys.executable
# Unlike a scripted card, a real one may be wanted by another queue of this machine.
SHARED_LOCKS = {"GPUQ_LOCK_DIR": str(settings.lock_directory())}


def idle_cards():
    """The whole cards that CUDA_VISIBLE_DEVICES allows and nobody computes on, or an error that says what lacks."""
    inventory = Inventory.read()
    if inventory.physical is None:
        raise GpuqError("this needs a real GPU, and this machine has no NVIDIA driver")
    whole = [card for card in inventory.usable() if ":" not in card.index]
    cards = [card for card in whole if not any(client.is_compute for client in nvml.sample(card).processes or ())]
    if not cards:
        raise GpuqError("this needs an idle GPU that is not in MIG mode, and this machine has none")
    probe = [PYTHON, "-c", "import sys, torch; sys.exit(not torch.cuda.is_available())"]
    if subprocess.run(probe, capture_output=True, check=False).returncode:
        raise GpuqError(f"{PYTHON} has no PyTorch that sees a GPU: install it, or set TORCH_PYTHON to another Python")
    return cards
