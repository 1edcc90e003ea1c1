"""The stand-in for libcuda.so.1 on a scripted machine. cuda_stand_in.c lists its faults."""

import subprocess
import sys
from pathlib import Path

TRAIN = [sys.executable, str(Path(__file__).with_name("cuda_train.py"))]


def build_cuda_stand_in(directory, *, is_old=False):
    source, library = Path(__file__).with_name("cuda_stand_in.c"), directory / ("old.so" if is_old else "cuda.so")
    flags = ["-DOLD_DRIVER"] if is_old else []
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", *flags, "-o", library, source, "-ldl"], check=True)
    return library


class Cuda:
    """Gives a machine the library. That changes `machine.env`, so it comes before any process is started."""

    def __init__(self, machine, library):
        self.directory, self._link = machine.directory / "cuda", machine.directory / "libcuda.so.1"
        self.directory.mkdir()
        self.use(library)
        machine.env["LD_LIBRARY_PATH"] += f":{machine.directory}"

    def use(self, library):
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(library)

    def set(self, **faults):
        """A fault of 0 is over."""
        for name, value in faults.items():
            (self.directory / ".draft").write_text(str(value))
            (self.directory / ".draft").replace(self.directory / name)

    def calls(self):
        """The calls that have reached a process, but for those that only ask for its state."""
        path = self.directory / "calls"
        return [call for call in path.read_text().split() if call != "GetState"] if path.exists() else []


def is_whole(log):
    """Whether a training has printed each step once, and then found its weights right."""
    *steps, last = log.splitlines()
    return last == "whole" and steps == [f"step {number + 1}" for number in range(len(steps))]
