"""The one function that a gpuq worker runs as an RQ job."""

import contextvars
import time
from concurrent.futures import Future

from gpuq.attempt.local import LocalAttempt
from gpuq.reasons import outcome_words

# RQ's registries wait this long at a job's start and end, so that a hand-over has the interpreter and Redis to itself.
HAND_OVER_S = 0.03

# The worker begins to supervise as it takes the job, ahead of RQ's own two synced writes.
current_supervision = contextvars.ContextVar[Future[LocalAttempt | None]]("supervision")


class AttemptFailed(Exception):
    """Puts the job in RQ's failed registry. The run's own state has been stored by then."""


def supervise_attempt(lease_id: int) -> str:
    """Lasts as long as the lease's attempt, and returns how that ended."""
    attempt = current_supervision.get().result()
    time.sleep(HAND_OVER_S)
    if attempt is None or attempt.outcome is None:
        return "withdrawn"
    words = outcome_words.outcome(attempt.outcome, attempt.lease.host)
    if attempt.outcome.cause and not attempt.lease.stop:
        raise AttemptFailed(words.encode(errors="backslashreplace").decode())
    return words
