"""The threads on which a worker reads metrics, away from its dispatch and its monitor."""

import contextlib
import time

from gpuq.attempt.metrics.leftovers import read_leftovers
from gpuq.attempt.metrics.rung_waits import RungWaits
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.errors import Unavailable
from gpuq.metrics.pace.follower import look_interval_s
from gpuq.store import Store
from gpuq_workers.supervise.supervisor import Supervisor

INTERVAL_S = 1.0
# A run that is to be stopped wastes what it does until the next look.
EARLY_STOP_INTERVAL_S = 0.2
# So a flood of output has a tenth of a core for its reading while its command runs, and the rest afterwards.
BEHIND_INTERVAL_S = 0.2


def follow_running(supervisor: Supervisor) -> None:
    rung_waits = RungWaits(supervisor.tools.store)
    while True:
        started = [each.attempt for each in list(supervisor.supervisions.values()) if each.attempt and each.has_started]
        interval_s = EARLY_STOP_INTERVAL_S if any(attempt.options.early_stop for attempt in started) else INTERVAL_S
        if any(attempt.lease.shape.is_measured for attempt in started):
            interval_s = min(interval_s, look_interval_s(settings.steady_seconds()))
        with contextlib.suppress(Unavailable):
            have_caught_up = [attempt.poll_metrics() for attempt in started]
            rung_waits.tend([each.lease.id for each in started if each.options.early_stop and each.options.freezable])
            if not all(have_caught_up):
                interval_s = BEHIND_INTERVAL_S
        if supervisor.tools.early_stopping_began.wait(interval_s):
            supervisor.tools.early_stopping_began.clear()


def follow_leftovers(store: Store, home: Home) -> None:
    while True:
        time.sleep(INTERVAL_S)
        with contextlib.suppress(Unavailable, OSError):
            read_leftovers(store, home)
