"""Whether sharing a GPU has cost a run its result, so that it is tried again alone."""

from gpuq.model import Lease, Outcome
from gpuq.views import Cause

# A smaller share of the time limit may only seem to have been lost.
LEAST_LOSS = 0.05
# An estimate of its time alone may be so much too long.
TOLERANCE = 1.15


def is_slow_alone(limit_s: float, lost_s: float | None, share_done: float | None) -> bool | None:
    """Whether it would have reached its time limit on a GPU of its own too. None if that is not known."""
    if lost_s is None:
        return None
    return lost_s < LEAST_LOSS * limit_s or limit_s - lost_s > TOLERANCE * limit_s * (share_done or 1)


def has_failed_by_sharing(lease: Lease, outcome: Outcome) -> bool:
    """Whether its neighbours may be the cause. Under `--per-gpu auto`, gpuq chose them, so a doubt favours the run."""
    if not lease.shared:
        return False
    if outcome.cause is Cause.TIME_LIMIT:
        return lease.shape.is_packed if outcome.is_slow_alone is None else not outcome.is_slow_alone
    if outcome.cause is Cause.OUT_OF_HOST_MEMORY:
        return lease.shape.is_packed and outcome.mem_limit_mib is None
    return outcome.cause is Cause.OUT_OF_MEMORY
