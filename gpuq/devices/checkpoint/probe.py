"""The tiny CUDA process on which a host proves freezing. It is run as a module, by `proof.py`."""

import atexit
import os

from gpuq.devices.checkpoint.child import serve
from gpuq.devices.checkpoint.libcuda import Context, Libcuda

SIZE = 4 * 2**20


class Probe:
    """Fills GPU memory with random bytes, and then does what it is asked."""

    def __init__(self, cuda: Libcuda) -> None:
        self._context, self._data = Context(cuda), os.urandom(SIZE)
        atexit.register(self._context.release)
        self._address = self._context.allocate(SIZE)
        self._context.write(self._address, self._data)

    def __call__(self, request: str) -> object:
        if request == "cuMemAllocManaged":
            return self._context.allocate_managed(SIZE)
        return self._context.read(self._address, SIZE) == self._data


if __name__ == "__main__":
    serve(Probe, is_traceable=True)
