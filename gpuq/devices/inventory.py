"""The devices that this process may use: NVML's, narrowed by an inherited CUDA_VISIBLE_DEVICES."""

import os
import re
from dataclasses import dataclass

from gpuq.base import settings
from gpuq.devices import nvml
from gpuq.devices.cuda_variables import MASK
from gpuq.devices.nvml import NvmlDevice
from gpuq.errors import GpuqError
from gpuq.model import Hardware

_INDEX = re.compile(r"0|[1-9][0-9]{0,3}")


@dataclass(frozen=True)
class Inventory:
    physical: list[NvmlDevice] | None  # None on a machine with no driver
    mask: str | None

    @classmethod
    def read(cls) -> "Inventory":
        try:
            return cls(nvml.discover(), os.environ.get(MASK))
        except nvml.NoDriver:
            return cls(None, os.environ.get(MASK))

    @property
    def devices(self) -> list[NvmlDevice]:
        """What can run a process: a GPU in MIG mode counts as its instances."""
        return [device for gpu in self.physical or [] for device in _instances_or_itself(gpu)]

    @property
    def visible(self) -> list[NvmlDevice]:
        if self.mask is None:
            return [device for device in self.devices if not device.is_forbidden]
        chosen: dict[str, NvmlDevice] = {}
        for entry in self.mask.split(","):
            found = self._of_mask_entry(entry.strip())
            if found is None:
                break  # as CUDA does at an entry that is not valid
            chosen.update((device.index, device) for device in _instances_or_itself(found))
        return list(chosen.values())

    def usable(self) -> list[NvmlDevice]:
        """Every device that should get a worker, or an error that says why there is none."""
        self._check_allocation()
        if self.physical is None and self.mask is None:
            raise GpuqError(
                "this machine has no NVIDIA driver, so there are no GPUs to find. "
                "To run on unverified devices, name them: `gpuq up --gpus 0,1`"
            )
        self._check_mask()
        if usable := [device for device in self.visible if not device.problem]:
            return usable
        problems = "".join(f"; GPU {gpu.index}: {gpu.problem}" for gpu in self.devices if gpu.problem)
        raise GpuqError(f"the NVIDIA driver finds no usable GPU on {settings.host()}{problems}")

    def choose(self, name: str) -> NvmlDevice:
        """The device that an index, a UUID or its prefix, or `0:1` stands for."""
        self._check_allocation()
        name = name.strip()
        if self.physical is None and not _INDEX.fullmatch(name):
            raise GpuqError(f"GPU {name} can't be found without an NVIDIA driver: name it by an index, such as 0")
        found = NvmlDevice(name) if self.physical is None else self._by_name(name)
        if found is None:
            have = ", ".join(device.index for device in self.devices) or "none"
            raise GpuqError(f"GPU {name} not found on {settings.host()}: it has {have}")
        if found.problem:
            raise GpuqError(f"GPU {found.index} can't be used: {found.problem}")
        if found.instances is not None:
            instances = ", ".join(instance.index for instance in found.instances) or "it has none"
            raise GpuqError(f"GPU {found.index} is in MIG mode, so name one of its instances: {instances}")
        self._check_mask()
        if self.mask is not None and found not in self.visible:
            allowed = ", ".join(device.index for device in self.visible)
            raise GpuqError(f"GPU {found.index} is outside {MASK}={self.mask}, which allows {allowed}")
        return found

    def absence_of(self, known: Hardware) -> str | None:
        """Why a GPU that once had a worker can have none now. None if it can, or if that can't be told."""
        if self.physical is None or any(each.uuid == known.uuid and not each.problem for each in self.devices):
            return None
        index = known.index.partition(":")[0]
        gpu = next((each for each in self.physical if each.index == index), None)
        if known.uuid is None or (gpu and gpu.is_forbidden):
            return None
        if gpu and gpu.problem:
            return f"it can't be used: {gpu.problem}"
        if gpu and index != known.index:
            return "this MIG instance is gone"
        return "it has been split into MIG instances" if gpu and gpu.uuid == known.uuid else "NVML no longer lists it"

    def hardware(self, device: NvmlDevice, shown_index: str | None = None) -> Hardware:
        """What is stored of a GPU. One shown under another index is alone in a container, so it can join no other."""
        is_solo = ":" in device.index or shown_index is not None
        return Hardware(
            index=shown_index or device.index,
            pin=self._pin(device),
            uuid=device.uuid,
            name=device.name,
            memory_total_mib=device.memory_total_mib,
            solo=is_solo,
            links={} if is_solo or self.physical is None else nvml.distances(device, self.physical),
            memory_reserved_mib=device.memory_reserved_mib,
            memory_pool=device.memory_pool,
            minor=device.minor,
        )

    @property
    def _cuda_order(self) -> list[NvmlDevice]:
        """The GPUs as CUDA numbers them under CUDA_DEVICE_ORDER=PCI_BUS_ID."""
        return [gpu for gpu in self.physical or [] if not gpu.is_forbidden]

    def _pin(self, found: NvmlDevice) -> str:
        """Its entry in a mask: an index, which more programs understand, unless only the UUID is sure to mean it."""
        if self.physical is None:
            return found.index
        if found not in self._cuda_order:
            return str(found.uuid)
        position = self._cuda_order.index(found)
        return str(found.uuid) if any(gpu.problem for gpu in self._cuda_order[:position]) else str(position)

    def _by_name(self, name: str) -> NvmlDevice | None:
        everything = [*(self.physical or []), *(each for gpu in self.physical or [] for each in gpu.instances or ())]
        matches = [
            found
            for found in everything
            if name == found.index or (len(name) > 4 and (found.uuid or "").lower().startswith(name.lower()))
        ]
        return matches[0] if len(matches) == 1 else None

    def _of_mask_entry(self, entry: str) -> NvmlDevice | None:
        if not _INDEX.fullmatch(entry):
            return None if ":" in entry else self._by_name(entry)
        if self.physical is None:
            return NvmlDevice(entry)
        return self._cuda_order[int(entry)] if int(entry) < len(self._cuda_order) else None

    def _check_allocation(self) -> None:
        """Refuses GPUs that the Slurm job was not given. Where no cgroup hides them, it could open them."""
        if "SLURM_JOB_ID" not in os.environ:
            return
        from gpuq.linux import slurm_job

        if (job := slurm_job.job_id()) is None:
            return
        if not (granted := slurm_job.as_slurm_set(MASK)) or granted == "NoDevFiles":
            raise GpuqError(
                f"Slurm job {job} was given no GPU on {settings.host()} (it has no {MASK}), so gpuq takes none: "
                "ask sbatch for some, as with --gres=gpu:2"
            )
        allowed = Inventory(self.physical, granted).visible
        if self.mask is None or any(device not in allowed for device in self.visible):
            raise GpuqError(f"Slurm job {job} was given {MASK}={granted}, and has changed that: leave it as it is")

    def _check_mask(self) -> None:
        if self.mask is None or self.visible:
            return
        if not self.mask.strip():
            problem = f"{MASK} is empty, which hides every GPU"
        elif self.mask.strip().lower() == "all":
            problem = f"{MASK}=all hides every GPU: only NVIDIA_VISIBLE_DEVICES knows `all`"
        else:
            problem = f"{MASK}={self.mask} names no GPU of {settings.host()}"
        raise GpuqError(f"{problem}. Unset it, or set it to indices such as 0,1")


def _instances_or_itself(gpu: NvmlDevice) -> tuple[NvmlDevice, ...]:
    return (gpu,) if gpu.instances is None else gpu.instances
