"""The RQ side of a worker: delivery, registration, heartbeats and shutdown.

RQ's registries never decide a run's state, so a failure to keep them must not get in a run's way.
"""

import contextlib
import logging
import threading
import time
from concurrent.futures import Future
from types import FrameType
from typing import Any

import redis
from rq.exceptions import DeserializationError, StopRequested
from rq.job import Job
from rq.queue import Queue
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty
from rq.utils import now
from rq.worker import BaseWorker, WorkerStatus

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.retrying import RETRY_S
from gpuq.store.connection import connect
from gpuq.store.jobs import FUNCTION, NO_TIMEOUT, queue_name
from gpuq_workers.job import HAND_OVER_S, current_supervision
from gpuq_workers.supervise.supervisor import Supervisor

log = logging.getLogger(__name__)

HEARTBEAT_S = 30
# With any of these, RQ would call or send something that the job names, or run it a second time.
_FORBIDDEN_FIELDS = (
    "success_callback_name",
    "failure_callback_name",
    "stopped_callback_name",
    "webhooks",
    "retries_left",
    "repeats_left",
)


class GpuWorker(BaseWorker):
    """Performs each job on a thread, since a shared GPU has several at once."""

    death_penalty_class = TimerDeathPenalty
    max_connection_wait_time = RETRY_S

    def __init__(self, url: str, gpu_key: str, name: str, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._is_leaving = False
        self._beat_at = 0.0
        self._mutex = threading.RLock()
        while True:
            with contextlib.suppress(redis.RedisError):
                super().__init__(queue_name(gpu_key), name, connection=connect(url), serializer=JSONSerializer)
                break
            time.sleep(RETRY_S)
        # RQ would report each failed attempt and each try to reconnect, which gpuq's own log has.
        logging.getLogger("rq").disabled = self.log.disabled = logging.getLogger("rq.job").disabled = True
        threading.Thread(target=self._keep_heartbeats, name="heartbeats", daemon=True).start()

    def work_until_stopped(self) -> None:
        """Runs RQ's loop, and enters it again when it has given up on a failure of Redis."""
        with contextlib.suppress(StopRequested):
            while not self._is_leaving:
                with contextlib.suppress(redis.RedisError):
                    self.connection.delete(self.key)  # RQ refuses to register a name that it has already
                    self.work()
                if not self._is_leaving:
                    time.sleep(RETRY_S)

    def forget(self, name: str) -> None:
        """Strikes a killed predecessor from `rq info`, where it would linger for eight minutes."""
        with contextlib.suppress(redis.RedisError):
            if ghost := BaseWorker.find_by_key(self.redis_worker_namespace_prefix + name, self.connection):
                ghost.queues = self.queues
                ghost.register_death()

    def execute_job(self, job: Job, queue: Queue) -> None:
        if not _is_an_attempt(job):
            log.warning("dropped the RQ job %r, which is not one of gpuq's", job.id)
            queue.intermediate_queue.remove(job.id)
            self.connection.delete(job.key)
            return
        lease_id, supervision = job.args[0], Future[LocalAttempt | None]()
        try:
            threading.Thread(target=self._perform, args=(job, queue, supervision), daemon=True).start()
            threading.Thread(target=self._supervise, args=(lease_id, supervision), daemon=True).start()
        except RuntimeError as error:
            supervision.set_result(None)
            self._supervisor.refuse(lease_id, f"its worker can start no thread: {error}")

    def _supervise(self, lease_id: int, supervision: Future[LocalAttempt | None]) -> None:
        try:
            supervision.set_result(self._supervisor.supervise(lease_id))
        except Exception as error:
            log.exception("supervising lease %d failed, and will be tried again", lease_id)
            supervision.set_exception(error)

    def _perform(self, job: Job, queue: Queue, supervision: Future[LocalAttempt | None]) -> None:
        current_supervision.set(supervision)
        time.sleep(HAND_OVER_S)
        with contextlib.suppress(redis.RedisError):
            with self._mutex:
                execution = self.prepare_execution(job)
            self.perform_job(job, queue, execution)
        for ended in [each for each in list(self.executions.values()) if each.job_id == job.id]:
            self.executions.pop(ended.id, None)
        with contextlib.suppress(redis.RedisError):
            self.set_state(WorkerStatus.IDLE)

    def _keep_heartbeats(self) -> None:
        while True:
            time.sleep(HEARTBEAT_S)
            with self._mutex, contextlib.suppress(redis.RedisError):
                if self.birth_date and not self.connection.hexists(self.key, "birth"):  # it expired in an outage
                    self.connection.delete(self.key)
                    self.register_birth()  # type: ignore[no-untyped-call]
                    super().set_state(self.get_state())
                for execution in list(self.executions.values()):
                    self.maintain_heartbeats(execution.job, execution)

    def set_state(self, state: str, pipeline: Any = None) -> None:
        """Stays busy while any job runs. RQ's loop would say idle whenever it listens."""
        with self._mutex:
            if state == WorkerStatus.IDLE and self.executions:
                state = WorkerStatus.BUSY
            if state != self.get_state():
                super().set_state(state, pipeline)

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Beats twice a minute at most. RQ's loop would beat three times for each job, with three synced writes."""
        if pipeline is not None or time.monotonic() - self._beat_at > HEARTBEAT_S:
            self._beat_at = time.monotonic()
            super().heartbeat(None, pipeline)

    def run_maintenance_tasks(self) -> None:
        """Only drops what has expired. RQ would also fail abandoned jobs, and run their callbacks."""
        self.last_cleaned_at = now()  # type: ignore[assignment]
        self.queues[0].finished_job_registry.cleanup()
        self.queues[0].failed_job_registry.cleanup()

    def subscribe(self) -> None:
        """Takes no commands over RQ's channel: those would kill and not cancel."""

    def check_for_suspension(self, burst: bool) -> None:
        """Ignores `rq suspend`, which would leave leases undelivered: `gpuq pause` is the way to stop a GPU."""

    def request_stop(self, signum: int, frame: FrameType | None) -> None:
        """Leaves at once, busy or not: the next worker adopts the runs."""
        if not self._is_leaving:
            self._is_leaving = True
            raise StopRequested

    def teardown(self) -> None:
        """Waits a second at most. The connection's time-out is minutes long, for its blocking dequeue."""
        thread = threading.Thread(target=self._say_goodbye, daemon=True)
        thread.start()
        thread.join(1)

    def _say_goodbye(self) -> None:
        with contextlib.suppress(redis.RedisError):
            if self._is_leaving:
                self.register_death()  # type: ignore[no-untyped-call]


def _is_an_attempt(job: Job) -> bool:
    with contextlib.suppress(DeserializationError):
        is_ours = job.func_name == FUNCTION and job.instance is None and job.timeout == NO_TIMEOUT
        has_a_lease = len(job.args) == 1 and isinstance(job.args[0], int) and not job.kwargs
        return is_ours and has_a_lease and not any(map(job.to_dict().get, _FORBIDDEN_FIELDS))
    return False
