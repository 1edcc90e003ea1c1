"""Keeping the result of a host's test of freezing, so that it is made once for each driver and kernel."""

import contextlib
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from gpuq.base import codec, files, settings
from gpuq.base.settings import Home
from gpuq.devices import nvml
from gpuq.devices.checkpoint.proof import Proof, prove
from gpuq.devices.nvml import NvmlDevice
from gpuq.linux.privileges import Account


@dataclass(frozen=True)
class _Kept:
    system: str
    proof: Proof


class HostProof:
    """For a host that has a driver."""

    def __init__(self, home: Home) -> None:
        self._path: Path = home.path / f"freezing-{settings.host().replace('/', '-')}.json"
        self._system = f"driver {nvml.driver_version()}, Linux {os.uname().release}"

    def known(self) -> Proof | None:
        with contextlib.suppress(ValueError, TypeError, AttributeError):
            kept = codec.loads(_Kept, files.read_if_usable(self._path))
            return kept.proof if kept.system == self._system else None
        return None

    @property
    def is_proved(self) -> bool:
        return (proof := self.known()) is not None and proof.why_not is None

    def test(self, gpu: NvmlDevice, account: Account | None = None, beside: Collection[int] = ()) -> Proof:
        """Tests a GPU on which the caller lets no run start, and keeps the result. `beside` is as for `prove`."""
        proof = prove(gpu, account, beside)
        if not proof.is_postponed:
            with contextlib.suppress(OSError):  # it is tested again
                files.write_private(self._path, codec.dumps(_Kept(self._system, proof)))
        return proof
