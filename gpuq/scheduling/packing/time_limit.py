"""Whether a run has reached its time limit only because of its neighbours."""

from gpuq.model import Lease, Outcome

# A smaller share of the time limit may only seem to have been lost.
LEAST_LOSS = 0.05
# An estimate of its time alone may be so much too long.
TOLERANCE = 1.15


def is_slow_alone(limit_s: float, lost_s: float | None, share_done: float | None) -> bool | None:
    """Whether it would have reached the limit on a GPU of its own too. None if that is not known."""
    if lost_s is None:
        return None
    return lost_s < LEAST_LOSS * limit_s or limit_s - lost_s > TOLERANCE * limit_s * (share_done or 1)


def was_held_up(lease: Lease, outcome: Outcome) -> bool:
    """Under `--per-gpu auto` it was gpuq that chose to share, so a run has the benefit of the doubt."""
    if outcome.is_slow_alone is None:
        return lease.shape.is_packed
    return not outcome.is_slow_alone
