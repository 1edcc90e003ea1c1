"""Why a command failed, from the end of its log."""

import re
from dataclasses import dataclass
from pathlib import Path

from gpuq.logs.reader import read_end
from gpuq.logs.text import lines_of
from gpuq.logs.tracebacks import Kind, LogEnd
from gpuq.views import Cause

# The tracebacks of eight ranks and their launcher's summary fit in this.
TAIL_BYTES = 256 * 1024
MAX_EVIDENCE = 300


@dataclass(frozen=True)
class _Sign:
    cause: Cause
    pattern: str
    needs_gpu: bool = False  # a run that was given none can say the same
    also_after_fork: bool = False  # CUDA says the same in the child of a process that has used it


_SIGNS = [
    _Sign(Cause.OUT_OF_MEMORY, r"(?i)\b(?:CUDA|HIP)\b.{0,40}out of memory"),
    _Sign(Cause.OUT_OF_MEMORY, r"(?:torch|torch\.cuda|cupy\.cuda\.memory)\.OutOfMemoryError"),
    _Sign(Cause.OUT_OF_MEMORY, r"CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CU[A-Z]+_STATUS_ALLOC_FAILED"),
    # PyTorch asks NVML who has the memory, to word its own error, and on MIG it is not allowed to.
    _Sign(Cause.OUT_OF_MEMORY, r"NVML_SUCCESS == r INTERNAL ASSERT FAILED.*CUDACachingAllocator"),
    # TensorFlow and JAX
    _Sign(Cause.OUT_OF_MEMORY, r"OOM when allocating(?!.*device:CPU)|Dst tensor is not initialized", needs_gpu=True),
    _Sign(
        Cause.OUT_OF_MEMORY,
        r"(?i)resource.?exhausted.{0,200}(?:out of memory|failed to allocate)|^failed to allocate memory$"
        r"|^out of memory while trying to allocate",
        needs_gpu=True,
    ),
    # vLLM, and accelerate's search for a batch size
    _Sign(Cause.OUT_OF_MEMORY, r"No available memory for the cache blocks|less than desired GPU memory utilization"),
    _Sign(Cause.OUT_OF_MEMORY, r"No executable batch size found", needs_gpu=True),
    _Sign(Cause.INVALID_DEVICE, r"invalid device ordinal|CUDA_ERROR_INVALID_DEVICE\b|cudaErrorInvalidDevice\b"),
    # A plain "initialization error" is not among these: nearly always it is a fork, which may leave no other trace.
    _Sign(
        Cause.DEVICE_ERROR,
        r"uncorrectable (?:ECC error encountered|NVLink error detected)"
        r"|CUDA-capable device(?:s are|\(s\) is/are) busy or unavailable"
        r"|CUDA error: (?:unknown error|system not yet initialized)|Error 802: system not yet initialized"
        r"|CUDA unknown error"
        r"|CUDA_ERROR_(?:ECC_UNCORRECTABLE|NVLINK_UNCORRECTABLE|DEVICE_UNAVAILABLE|SYSTEM_NOT_READY|UNKNOWN)\b"
        r"|cudaError(?:ECCUncorrectable|NvlinkUncorrectable|DevicesUnavailable|SystemNotReady|Unknown)\b",
        needs_gpu=True,
    ),
    _Sign(
        Cause.DEVICE_ERROR,
        r"CUDA driver initialization failed|No CUDA GPUs are available|no CUDA-capable device is detected"
        r"|CUDA_ERROR_NO_DEVICE|cudaErrorNoDevice",
        needs_gpu=True,
        also_after_fork=True,
    ),
]
_FORK = re.compile(r"DataLoader worker|Process Fork\w+-\d|Process Process-\d|RemoteTraceback|forked subprocess")


def diagnose(path: Path, *, has_gpu: bool = True) -> tuple[Cause | None, str | None]:
    """The cause, if the log shows one, and the line that is the evidence, or else the last line."""
    lines = [line for line in lines_of(read_end(path, TAIL_BYTES)) if line.strip()]
    if not lines:
        return None, None
    log_end = LogEnd(lines)
    error = log_end.first_error()
    if error and error.kind is not Kind.RELAYED and not error.headline.startswith("Error"):
        suspects = [line for each in error.chain() for line in each.message]
    else:  # a program that is not Python, or one that caught the error, says it in a line of its own
        suspects = log_end.last_output()
    has_forked = any(map(_FORK.search, lines))
    signs = [sign for sign in _SIGNS if (has_gpu or not sign.needs_gpu) and not (has_forked and sign.also_after_fork)]
    for line in suspects:
        for sign in signs:
            if re.search(sign.pattern, line):
                return sign.cause, line[:MAX_EVIDENCE]
    if error:
        return Cause.EXCEPTION, error.headline[:MAX_EVIDENCE]
    return None, lines[-1].strip()[:MAX_EVIDENCE]
