"""Noticing a run that is longer than its Slurm jobs, and that starts from the beginning in each."""

from collections.abc import Sequence

from gpuq.model import Outcome
from gpuq.model.attempt import Reach

# So many whole jobs show that a run gets no further. One that shows no progress is trusted for longer.
JOBS_TO_TELL, JOBS_ON_TRUST = 3, 20
# Lengths of attempts, or points that they reached, count as the same if the least is this share of the most.
ALIKE = 0.9


def jobs_without_progress(outcomes: Sequence[Outcome]) -> int | None:
    """How many whole jobs have got a run no further, if it is to be held after the last of these attempts.

    An attempt that was cut off sooner than the others says nothing. Each release grants as many jobs again.
    """
    cut_off = [each for each in outcomes if each.cut_off_by_job]
    longest_s = max((each.duration_s or 0 for each in cut_off[-JOBS_ON_TRUST:]), default=0)
    whole = [each for each in cut_off if each.duration_s and each.duration_s >= ALIKE * longest_s]
    if not whole or whole[-1] is not outcomes[-1]:
        return None
    latest = [each.reached or Reach() for each in whole[-JOBS_TO_TELL:]]
    counters = list(zip(*((each.share, each.epoch, each.step) for each in latest), strict=True))
    if any(list(values) == sorted(values) and values[0] < values[-1] for values in counters):
        return None
    is_same_point = any(map(any, counters)) and all(min(values) >= ALIKE * max(values) for values in counters)
    jobs = JOBS_TO_TELL if is_same_point else JOBS_ON_TRUST
    return jobs if len(whole) % jobs == 0 else None
