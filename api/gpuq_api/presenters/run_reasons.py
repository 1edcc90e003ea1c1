"""Why a run is in its state, at the moment of the request."""

import functools
from dataclasses import dataclass, replace

from gpuq.base import settings
from gpuq.model import Board, Lease, Phase, Shape, Stop, StoredRun, Waiting
from gpuq.reasons import gpu_words, packing_words, quiet_words, run_words, wait_words
from gpuq.scheduling import waits
from gpuq.scheduling.placement import Plan, place
from gpuq.views import ReasonCode, State
from gpuq_api.hub import Hub

_STOPPING = {
    Stop.CANCEL: ReasonCode.CANCELLING,
    Stop.EARLY: ReasonCode.CANCELLING,
    Stop.IDLE: ReasonCode.CANCELLING,
    Stop.REQUEUE: ReasonCode.REQUEUEING,
    Stop.PREEMPT: ReasonCode.PREEMPTING,
}


@dataclass(frozen=True)
class Why:
    code: str | None = None
    words: str | None = None


class RunReasons:
    def __init__(self, board: Board, hub: Hub) -> None:
        self._board, self._hub = board, hub
        self._gpus = {gpu.key: gpu for gpu in board.gpus}
        self._why_by_shape: dict[Shape, Why] = {}
        self.never_start_warnings = functools.cache(self._never_start_warnings)

    def of_run(self, run: StoredRun, lease: Lease | None) -> Why:
        if run.state is State.RUNNING:
            return self._why_running(lease) if lease else Why()
        if run.state is State.STAGED:
            why = self._why_staged(run)
            return replace(why, words=run_words.after_earlier_attempt(run, why.words or "")) if run.attempts else why
        if run.state in (State.HELD, State.CANCELLED) and run.reason:
            return Why(run.reason.code, run_words.stored(run.reason, run) + run_words.by_admin(run))
        outcome = run.attempts[-1].outcome if run.attempts else None
        kept_words = run.reason.text if run.reason else None
        return Why((outcome and outcome.cause) or ReasonCode.COMPLETED, kept_words or run_words.last_attempt(run))

    def of_others_run(self, run: StoredRun, lease: Lease | None) -> Why:
        """As `of_run`, without the words of how an attempt ended, which come from its log or its metrics."""
        if run.state is State.STAGED:
            return self._why_staged(run)
        why = self.of_run(run, lease)
        return why if run.state is State.RUNNING else Why(why.code)

    def _why_staged(self, run: StoredRun) -> Why:
        if run.parents or run.parent_sweeps:
            return Why(ReasonCode.DEPENDENCY, run_words.dependency(run))
        if (begin_at := run.submission.options.begin_at or 0) > self._board.now:
            return Why(ReasonCode.BEGIN_TIME, run_words.begin_time(begin_at, self._board.now))
        return self._why_waiting(run)

    def _why_waiting(self, run: StoredRun) -> Why:
        """Explains the wait once for each shape, since what stops one run of a shape stops all."""
        is_starting = run.id in self._starting_runs
        if is_starting or (why := self._why_by_shape.get(run.shape)) is None:
            wait = waits.explain(self._plan, run.shape, Waiting(run.id, run.priority, run.shape.owner))
            why = Why(wait.code, wait_words.wait(wait, self._board))
            if wait.code is ReasonCode.NO_WORKER and self._hub.expects_slurm_jobs():
                why = Why(ReasonCode.WAITING_FOR_ALLOCATION, wait_words.NO_ALLOCATION)
            if not is_starting:
                self._why_by_shape[run.shape] = why
        return why

    def _why_running(self, lease: Lease) -> Why:
        worker = self._gpus.get(lease.worker)
        code = _STOPPING.get(lease.stop) if lease.stop else None
        if code is None and lease.phase is Phase.FROZEN:
            code = ReasonCode.FROZEN
        if code is None and not (worker and worker.online):
            is_stopped_here = worker and not worker.silent and lease.host == settings.host()
            code = ReasonCode.NO_WORKER if is_stopped_here else ReasonCode.UNREACHABLE
        if code is None and lease.phase is Phase.RETURNING:
            code = ReasonCode.RETURNING_FILES
        if code is None and lease.phase in (Phase.FREEZING, Phase.THAWING):
            code = ReasonCode(lease.phase)
        activity = self._hub.activity(lease.worker, lease.run, lease.attempt)
        if code is None and activity and activity.is_paused:
            return Why(ReasonCode.BACKED_OFF, packing_words.PAUSED)
        if code is None and lease.quiet:
            words = quiet_words.quiet(lease.quiet, self._board.now, is_freezable=lease.shape.freezable)
            return Why(ReasonCode.QUIET, words)
        return Why(code, run_words.running(lease, worker, settings.host())) if code else Why()

    def _never_start_warnings(self, shape: Shape) -> tuple[str, ...]:
        """Warns if no run of this shape could start, even once it is released and its parents have ended."""
        if not any(gpu.online for gpu in self._board.gpus):
            return () if self._hub.expects_slurm_jobs() else (wait_words.NO_WORKER,)
        if wait := waits.why_it_cannot_start(shape, self._board):
            return (wait_words.wait(wait, self._board),)
        return () if any(gpu.is_working for gpu in self._board.gpus) else tuple(gpu_words.pauses(self._board))

    @functools.cached_property
    def _plan(self) -> Plan:
        return place(self._board)

    @functools.cached_property
    def _starting_runs(self) -> set[int]:
        return {grant.run for grant in self._plan.grants}
