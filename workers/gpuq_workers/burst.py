"""When a worker with `--burst` may exit: no work is left, and its logs have been handed over."""

import contextlib
import logging
import time

from gpuq.attempt.metrics.leftovers import leftovers
from gpuq.base.settings import Home
from gpuq.errors import Unavailable
from gpuq.model import Board, Shape, StoredGpu
from gpuq.scheduling.eligibility import can_be_served, may_serve, on_suitable_hosts
from gpuq.store import Store
from gpuq.store.messages import bus
from gpuq_workers.supervise.supervisor import Supervisor

log = logging.getLogger(__name__)

CHECK_S = 0.1
# A service that is cut off seems to be up for many minutes. Once another has the logs, it gets this long to ask.
STRAGGLER_S = 10


def _may_start(shape: Shape, own: list[StoredGpu], working: list[StoredGpu], board: Board) -> bool:
    is_own = any(may_serve(gpu, shape) for gpu in on_suitable_hosts(shape, own, board.hosts))
    return is_own and can_be_served(shape, working)


class Burst:
    def __init__(self, store: Store, home: Home, key: str, supervisor: Supervisor) -> None:
        self._store, self._home, self._key, self._supervisor = store, home, key, supervisor
        self._needed_at = time.monotonic()

    def note_log_request(self) -> None:
        self._needed_at = time.monotonic()

    def wait_until_done(self) -> None:
        has_said = False
        while True:
            time.sleep(CHECK_S)
            deliveries = self._supervisor.deliveries
            with contextlib.suppress(Unavailable):
                is_busy = self._supervisor.supervisions or leftovers(self._store, self._home)
                if is_busy or self._has_work(self._store.board.read()):
                    self._needed_at = time.monotonic()
                elif self._has_logs_to_hand_over():
                    if not has_said:
                        log.info("no work is left: waiting for a gpuq service to take the logs")
                    has_said = True
                elif self._supervisor.close(deliveries):
                    return

    def _has_work(self, board: Board) -> bool:
        """Whether any run may still come here. Those that wait for others or for their time count."""
        key = self._key
        working = [gpu for gpu in board.gpus if gpu.is_working]
        own = [gpu for gpu in working if gpu.key == key]
        buckets = [bucket for lane in board.lanes for bucket in lane.buckets]
        has_dependants = board.staged > sum(bucket.size for bucket in buckets)
        return (
            any(key == lease.worker or key in lease.gpu_keys for lease in board.leases)
            or any(_may_start(each.shape, own, working, board) for each in buckets)
            or bool(board.chores or board.deferred or (has_dependants and board.leases))
        )

    def _has_logs_to_hand_over(self) -> bool:
        """Whether no service has some log yet, or other services are still taking theirs."""
        outbox = self._store.outbox
        owed = {
            home: {each for each in outbox.pending_logs(home) if each.worker == self._key} for home in outbox.homes()
        }
        if owed and set.intersection(*owed.values()):
            return True
        return time.monotonic() - self._needed_at < STRAGGLER_S and any(
            pending_logs and self._store.bus.is_heard(bus.service_topic(home)) for home, pending_logs in owed.items()
        )
