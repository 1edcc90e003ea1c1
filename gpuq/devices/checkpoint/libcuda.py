"""libcuda.so.1 through ctypes. Any call may hang, so only short processes of their own load it."""

import ctypes
import enum

LIBRARY = "libcuda.so.1"
# Of cuda.h's CUresult.
OUT_OF_MEMORY, OPERATING_SYSTEM, NOT_READY = 2, 304, 600


class ProcessState(enum.Enum):
    """cuda.h's CUprocessState."""

    RUNNING = 0
    LOCKED = 1
    CHECKPOINTED = 2
    FAILED = 3


class CudaError(Exception):
    """A call that failed. It has no code if the driver gave no answer."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Libcuda:
    """The driver's library, initialised. That alone takes no GPU memory."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY)
        except OSError:
            raise CudaError(f"the driver's {LIBRARY} can't be loaded") from None
        if not hasattr(self._library, "cuCheckpointProcessLock"):
            raise CudaError("the NVIDIA driver is too old: freezing needs version 570 or later")
        self.call("cuInit", 0)

    def call(self, function: str, *arguments: object) -> None:
        """Raises CudaError unless the function succeeds."""
        if code := getattr(self._library, function)(*arguments):
            name = ctypes.c_char_p()
            self._library.cuGetErrorName(code, ctypes.byref(name))
            raise CudaError(f"{function} failed with {name.value.decode() if name.value else code}", code)

    def state(self, pid: int) -> ProcessState:
        state = ctypes.c_int()
        self.call("cuCheckpointProcessGetState", pid, ctypes.byref(state))
        return ProcessState(state.value)

    def change_state(self, action: str, pid: int, timeout_ms: int = 0) -> None:
        """Calls Lock, Checkpoint, Restore or Unlock. Each takes 64 zeroed bytes, and Lock's begin with a time-out."""
        self.call(f"cuCheckpointProcess{action}", pid, (ctypes.c_uint64 * 8)(timeout_ms))


class Context:
    """This process's context on the first visible GPU."""

    def __init__(self, cuda: Libcuda) -> None:
        self._cuda, self._device, handle = cuda, ctypes.c_int(), ctypes.c_void_p()
        cuda.call("cuDeviceGet", ctypes.byref(self._device), 0)
        cuda.call("cuDevicePrimaryCtxRetain", ctypes.byref(handle), self._device)
        cuda.call("cuCtxSetCurrent", handle)

    def allocate(self, size: int) -> int:
        """Returns the address of so many bytes of GPU memory."""
        address = ctypes.c_uint64()
        self._cuda.call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        return address.value

    def allocate_managed(self, size: int) -> int:
        address, attach_global = ctypes.c_uint64(), 1
        self._cuda.call("cuMemAllocManaged", ctypes.byref(address), ctypes.c_size_t(size), attach_global)
        return address.value

    def write(self, address: int, data: bytes) -> None:
        self._cuda.call("cuMemcpyHtoD_v2", ctypes.c_uint64(address), data, ctypes.c_size_t(len(data)))

    def read(self, address: int, size: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        self._cuda.call("cuMemcpyDtoH_v2", buffer, ctypes.c_uint64(address), ctypes.c_size_t(size))
        return buffer.raw

    def release(self) -> None:
        self._cuda.call("cuDevicePrimaryCtxRelease_v2", self._device)
