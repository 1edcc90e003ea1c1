"""What a lease keeps of a freeze, from the request for it to the end of its thaw."""

import enum
from dataclasses import dataclass

# gpuq itself does not ask again for so long after a refusal: a try may stall the run for seconds.
REFUSAL_LASTS_S = 300


class FreezeCause(enum.StrEnum):
    ASKED = "asked"  # by its owner or an admin
    LENT = "lent"  # to `gpuq shell --borrow`
    # These are only for a run that is freezable.
    GAVE_WAY = "gave_way"
    IDLE = "idle"
    RUNG = "rung"


@dataclass(frozen=True)
class Setback:
    """A freeze or a thaw that was not made."""

    at: float
    why: str

    def is_within(self, seconds: float, now: float) -> bool:
        return 0 <= now - self.at < seconds  # the clock may have been set back


@dataclass(frozen=True)
class Freezing:
    cause: FreezeCause
    for_run: int | None = None  # that gets its GPUs
    is_held: bool = False  # it stays frozen until `gpuq thaw`
    gpu_mib: int = 0  # the GPU memory that it has moved
    host_mib: int = 0  # booked of its host, besides what it has declared
    not_thawed: Setback | None = None  # the last try
    skips_thaw: bool = False  # it is to end where it is, by `gpuq abandon`
