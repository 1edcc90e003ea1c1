"""The signs that a running attempt hangs."""

import enum
from dataclasses import dataclass


class QuietKind(enum.StrEnum):
    SILENT = "silent"
    GPU_UNUSED = "gpu_unused"


@dataclass(frozen=True)
class Quiet:
    """The mark on the lease of an attempt that has gone quiet."""

    kind: QuietKind
    since: float
    max_idle_s: float | None = None  # set once its owner has been warned of this limit
    warned_after_s: float | None = None  # how long it had not used its GPUs by then


@dataclass(frozen=True)
class Silence:
    """How long an attempt has had no output, metric or change in its directory, as its worker has seen it."""

    current_s: float
    longest_s: float | None = None  # of those that have ended. None if its worker has seen no sign of life
