"""Why a command failed, from the end of its log."""

import re
from pathlib import Path

from gpuq import files
from gpuq.logs.text import lines_of
from gpuq.views import Cause

TAIL_BYTES = 32 * 1024
# Without a traceback, a message further up than this is taken to be one that the program survived.
LAST_LINES = 30
MAX_EVIDENCE = 300

_SIGNS = {
    Cause.OUT_OF_MEMORY: re.compile(
        r"(?:CUDA|HIP|cuda runtime)\b.{0,40}out of memory|torch\.(?:cuda\.)?OutOfMemoryError|CUDA_ERROR_OUT_OF_MEMORY"
        r"|cudaErrorMemoryAllocation|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED|OOM when allocating"
        r"|RESOURCE_EXHAUSTED: Out of memory|cupy\.cuda\.memory\.OutOfMemoryError",
        re.IGNORECASE,
    ),
    Cause.INVALID_DEVICE: re.compile(r"invalid device ordinal|CUDA_ERROR_INVALID_DEVICE\b|cudaErrorInvalidDevice\b"),
    Cause.DEVICE_ERROR: re.compile(
        r"uncorrectable (?:ECC|NVLink) error|ECC_?UNCORRECTABLE|CUDA driver initiali[sz]ation failed"
        r"|CUDA error: (?:initiali[sz]ation error|unknown error|system not yet initiali[sz]ed)|CUDA unknown error"
        r"|busy or unavailable|DEVICES?_?UNAVAILABLE|no CUDA-capable device is detected|CUDA_ERROR_NO_DEVICE"
        r"|No CUDA GPUs are available|failed call to cuInit|GPU has fallen off the bus|GPU is lost",
        re.IGNORECASE,
    ),
}
_EXCEPTION = re.compile(
    r"(?:\[rank\d+\]: ?)?((?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt|Exit|Fault|Timeout)(?::.*)?)"
)
_LAUNCHER = "ChildFailedError"  # torchrun's own traceback, which follows that of the rank that failed


def diagnose(path: Path) -> tuple[Cause | None, str | None]:
    """The cause, if the log shows one, and the line that is the evidence, or else the last line."""
    lines = [line.strip()[:2000] for line in lines_of(files.read_from(path, -TAIL_BYTES, TAIL_BYTES)) if line.strip()]
    start, exception = max(0, len(lines) - LAST_LINES), None
    earliest = 0 if any(_LAUNCHER in line for line in lines) else start
    for number in range(len(lines) - 1, earliest - 1, -1):
        if (match := _EXCEPTION.fullmatch(lines[number])) and _LAUNCHER not in lines[number]:
            start, exception = number, match[1]
            break
    for line in lines[start:]:
        for cause, sign in _SIGNS.items():
            if sign.search(line):
                return cause, line[:MAX_EVIDENCE]
    if exception:
        return Cause.EXCEPTION, exception[:MAX_EVIDENCE]
    return None, lines[-1][:MAX_EVIDENCE] if lines else None
