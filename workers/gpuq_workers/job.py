"""The one function that a gpuq worker runs as an RQ job."""

import contextvars
import time

from gpuq.reasons import wording
from gpuq_workers.supervise.supervisor import Supervisor

# RQ's registries wait this long, so that the next run has the interpreter and Redis to itself as it starts.
HAND_OVER_S = 0.03

current_supervisor = contextvars.ContextVar[Supervisor]("supervisor")


class AttemptFailed(Exception):
    """Puts the job in RQ's failed registry. The run's own state has been stored by then."""


def supervise_attempt(lease_id: int) -> str:
    attempt = current_supervisor.get().supervise(lease_id)
    time.sleep(HAND_OVER_S)
    if attempt is None or attempt.outcome is None:
        return "withdrawn"
    words = wording.outcome(attempt.outcome, attempt.lease.host)
    if attempt.outcome.cause and not attempt.lease.stop:
        raise AttemptFailed(words.encode(errors="backslashreplace").decode())
    return words
