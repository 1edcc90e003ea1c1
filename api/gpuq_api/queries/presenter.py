"""Stored runs and GPUs as users see them, with reasons that are true at the moment of asking."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from gpuq.base import settings
from gpuq.base.text import MAX_SHOWN_COMMAND, shown_params
from gpuq.model import Lease, Outcome, Phase, Reading, Shape, Stop, StoredAttempt, StoredGpu, StoredRun, Waiting
from gpuq.model.reading import is_mps_server
from gpuq.reasons import metric_warnings, wording
from gpuq.scheduling import waits
from gpuq.scheduling.placement import Plan, place
from gpuq.slurm.runtime.job import details_of
from gpuq.source.version import version_of
from gpuq.store import Store
from gpuq.sweeps.run_directory import identity_of
from gpuq.sweeps.template import name_of, shown_command_of
from gpuq.views import AdminAction, Attempt, Gpu, GpuState, ReasonCode, Run, State
from gpuq.wire.requests import MAX_COMMAND_BYTES
from gpuq_api.http.caller import Caller
from gpuq_api.hub import Hub
from gpuq_api.queries.estimates import Estimates
from gpuq_api.shared import redaction

_NO_OUTCOME = Outcome()
_STOPPING = {
    Stop.CANCEL: ReasonCode.CANCELLING,
    Stop.EARLY: ReasonCode.CANCELLING,
    Stop.REQUEUE: ReasonCode.REQUEUEING,
    Stop.PREEMPT: ReasonCode.PREEMPTING,
}


@dataclass(frozen=True)
class Why:
    code: str | None = None
    words: str | None = None


@functools.lru_cache(maxsize=64)
def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def optional_timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)


def size_of(run: dict[str, Any]) -> int:
    """About how many characters these fields of a run have, beyond the usual."""
    texts = [run.get("cwd") or "", run["dir"] or "", *run["command"], *run["params"].values(), *run.get("metrics", ())]
    texts += run.get("metrics_at_best", ())
    return len("".join(texts)) + 500 * len(run.get("attempts", ()))


class Presenter:
    def __init__(self, store: Store, hub: Hub, caller: Caller) -> None:
        self.caller = caller
        self.board = board = store.board.read()
        self._hub, self._estimates = hub, Estimates(store, hub, board)
        self._gpus = {gpu.key: gpu for gpu in board.gpus}
        self._leases = {lease.id: lease for lease in board.leases}
        self._waits: dict[Shape, Why] = {}
        self.hopeless = functools.cache(self._hopeless_warnings)

    @functools.cached_property
    def _plan(self) -> Plan:
        return place(self.board)

    @functools.cached_property
    def _starting(self) -> set[int]:
        return {grant.run for grant in self._plan.grants}

    def listed_run(self, run: StoredRun) -> Run:
        return self.run(run, MAX_SHOWN_COMMAND)

    def compact_runs(self, runs: Iterable[StoredRun]) -> Iterator[dict[str, Any]]:
        """As `wire.listing` reads them. Most runs of a waiting sweep are like the one before."""
        before = None
        for run in runs:
            is_like = before is not None and _are_alike(run, before)
            yield self._own_fields(run, None, MAX_SHOWN_COMMAND) if is_like else vars(self.listed_run(run))
            before = run

    def run(self, run: StoredRun, most: int = 2 * MAX_COMMAND_BYTES) -> Run:
        """Its command and its parameters are each cut after `most` characters."""
        whole = self._run(run, most)
        return whole if self.caller.may_see(run.submission.member) else redaction.redacted(whole)

    def _run(self, run: StoredRun, most: int) -> Run:
        options = run.submission.options
        source, is_waiting = options.source, run.state in (State.STAGED, State.HELD)
        # A run that waits for another attempt shows nothing of the last one, outside `attempts`.
        last = run.attempts[-1] if run.attempts and not is_waiting else None
        outcome = (last and last.outcome) or _NO_OUTCOME
        lease = self._leases.get(run.lease or 0)
        activity = self._hub.activity(lease.worker, run.id, lease.attempt) if lease else None
        metrics, score, code = run.metrics, run.score, version_of(run)
        about_metrics = metric_warnings.warnings_of(run)
        return Run(
            **self._own_fields(run, last.host if last else None, most),
            owner=options.owner,
            cwd=options.cwd or (last.cwd if last else None),
            state=run.state,
            exit_code=outcome.exit_code,
            signal=outcome.signal,
            attempt=len(run.attempts),
            host=last.host if last else None,
            gpus=list(last.gpus) if last else [],
            gpus_requested=options.gpus,
            priority=run.priority,
            time_limit_s=options.time_s,
            sweep=run.sweep,
            progress=activity.progress if activity else outcome.progress,
            time_left_s=activity.time_left_s if activity else None,
            elapsed_s=round(max(0, (last.ended_at or self.board.now) - last.started_at), 3) if last else None,
            peak_memory_mib=lease.peak_mib if lease else outcome.peak_memory_mib,
            mean_utilization=outcome.mean_utilization,
            code=code.id,
            git_commit=code.commit,
            git_dirty=code.dirty,
            snapshot=options.snapshot,
            warnings=[
                *(source.warnings if source else ()),
                *run.warnings,
                *(self.hopeless(run.shape) if is_waiting else ()),
                *about_metrics,
            ],
            submitted_at=timestamp(run.submitted_at),
            started_at=timestamp(last.started_at) if last else None,
            ended_at=optional_timestamp(run.ended_at),
            attempts=[_attempt(number, attempt) for number, attempt in enumerate(run.attempts, 1)],
            metrics=metrics.latest if metrics else {},
            minimize=options.minimize,
            maximize=options.maximize,
            objective=score.best if score else None,
            rank_by=options.rank_by,
            objective_metric=score.metric if score else None,
            diverged=bool(score and score.diverged),
            metrics_at_best=metrics.at_best if metrics and score else {},
            metric_warnings=about_metrics,
            cpus=options.cpus,
            mem_mib=options.mem_mib,
            peak_host_memory_mib=(activity or outcome).peak_host_memory_mib,
            preemptible=options.preemptible,
            retries=options.retries,
            begin_at=optional_timestamp(options.begin_at),
            admin_actions=[AdminAction(each.action, each.by, timestamp(each.at)) for each in run.interventions],
        )

    def _own_fields(self, run: StoredRun, host: str | None, most: int) -> dict[str, Any]:
        """Those that follow from a run's id and row."""
        lease, slurm = self._leases.get(run.lease or 0), details_of(run, host)
        if self.caller.may_see(run.submission.member):
            options, identity, why = run.submission.options, identity_of(run), self._why(run, lease)
            details = {
                "name": name_of(options, run.row, identity),
                "command": shown_command_of(options, run.row, identity, most),
                "params": shown_params(run.row.params, most),
                "dir": identity.dir,
                "replaces": run.row.replaces,
                "slurm": slurm,
            }
        else:
            details, why = redaction.own_fields(run, slurm), self._why_for_others(run, lease)
        start, end = self._estimates.of_run(run, lease)
        return {
            "id": run.id,
            **details,
            "reason": why.words,
            "reason_code": why.code,
            "expected_start_at": optional_timestamp(start),
            "expected_end_at": optional_timestamp(end),
        }

    def end_of_sweep(self, sweep: int, counts: dict[str, int]) -> str | None:
        return optional_timestamp(self._estimates.end_of_sweep(sweep, counts))

    def gpus(self) -> list[Gpu]:
        self._hub.await_readings([gpu.key for gpu in self.board.gpus if gpu.online])
        return list(map(self.gpu, self.board.gpus))

    def gpu(self, gpu: StoredGpu) -> Gpu:
        hardware = gpu.hardware
        reading = (gpu.online and self._hub.reading(gpu.key)) or Reading(gpu.key)
        runs = sorted(self._runs_by_gpu.get(gpu.key, ()))
        state, why = self._gpu_state(gpu, has_runs=bool(runs))
        if why.code is None and hardware.uuid is None:
            why = Why(ReasonCode.UNVERIFIED, wording.UNVERIFIED)
        processes = reading.processes
        has_mps = any(each.mps or is_mps_server(each) for each in processes or ())
        return Gpu(
            host=gpu.host,
            index=hardware.index,
            uuid=hardware.uuid,
            name=hardware.name,
            verified=hardware.uuid is not None,
            state=state,
            reason=why.words,
            reason_code=why.code,
            worker_pid=gpu.worker.pid if gpu.online else None,
            runs=runs,
            memory_total_mib=hardware.memory_total_mib,
            memory_used_mib=reading.memory_used_mib,
            utilization=reading.utilization,
            temperature_c=reading.temperature_c,
            power_w=reading.power_w,
            compute_mode=reading.compute_mode,
            mps=None if processes is None else bool(has_mps or gpu.worker.mps_directory),
            warnings=[*reading.warnings, *([] if hardware.uuid else [wording.UNVERIFIED])],
            processes=None if processes is None else list(processes),
            paused=gpu.health.pause is not None,
        )

    @functools.cached_property
    def _runs_by_gpu(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for lease in self.board.leases:
            for key in lease.gpu_keys:
                found.setdefault(key, []).append(lease.run)
        return found

    def _gpu_state(self, gpu: StoredGpu, *, has_runs: bool) -> tuple[GpuState, Why]:
        condition, pause = gpu.condition, gpu.health.pause
        if not gpu.online:
            return GpuState.OFFLINE, Why(
                ReasonCode.UNREACHABLE if gpu.silent else ReasonCode.NO_WORKER, wording.offline(gpu)
            )
        if gpu.error:
            return GpuState.ERROR, Why(
                ReasonCode.HOST_ERROR if condition.host_error else ReasonCode.GPU_ERROR, gpu.error
            )
        if pause:
            words = wording.paused(gpu, self.board, is_for_admin=self.caller.is_admin)
            return GpuState.PAUSED, Why(ReasonCode.DEVICE_ERRORS if pause.strikes else ReasonCode.PAUSED, words)
        if has_runs and condition.foreign:
            return GpuState.BUSY, Why(ReasonCode.FOREIGN, f"also {wording.outsiders(condition.foreign)}")
        if has_runs:
            return GpuState.BUSY, Why()
        if condition.taken:
            return GpuState.FOREIGN, Why(ReasonCode.OTHER_QUEUE, wording.other_queue(condition.taken))
        if condition.foreign:
            return GpuState.FOREIGN, Why(ReasonCode.FOREIGN, wording.outsiders(condition.foreign))
        if condition.unexplained_under:
            return GpuState.BUSY, Why(ReasonCode.UNCONFIRMED, wording.UNCONFIRMED)
        reservation = self._plan.loads[gpu.key].reservation
        if reservation and reservation.is_wide:
            return GpuState.FREE, Why(ReasonCode.RESERVED, wording.reserved(reservation.waiting.run))
        return GpuState.FREE, Why()

    def _hopeless_warnings(self, shape: Shape) -> tuple[str, ...]:
        """Also for a run that waits for something else first, or is held: it would never start."""
        if not any(gpu.online for gpu in self.board.gpus):
            return () if self._hub.expects_slurm_jobs() else (wording.NO_WORKER,)
        wait = waits.hopeless(shape, self.board)
        if wait:
            return (wording.wait(wait, self.board),)
        return () if any(gpu.is_working for gpu in self.board.gpus) else tuple(wording.pauses(self.board))

    def _why_for_others(self, run: StoredRun, lease: Lease | None) -> Why:
        """How an attempt ended is told in words of its log, or by its metrics. Why a run waits is not."""
        if run.state is State.STAGED:
            return self._why_staged(run)
        why = self._why(run, lease)
        return why if run.state is State.RUNNING else Why(why.code)

    def _why(self, run: StoredRun, lease: Lease | None) -> Why:
        if run.state is State.RUNNING:
            return self._why_running(lease) if lease else Why()
        if run.state is State.STAGED:
            why = self._why_staged(run)
            return replace(why, words=wording.after_earlier_attempt(run, why.words or "")) if run.attempts else why
        if run.state in (State.HELD, State.CANCELLED) and run.reason:
            return Why(run.reason.code, wording.stored(run.reason, run) + wording.by_admin(run))
        outcome = (run.attempts[-1].outcome if run.attempts else None) or _NO_OUTCOME
        kept_words = run.reason.text if run.reason else None
        return Why(outcome.cause or ReasonCode.COMPLETED, kept_words or wording.last_attempt(run))

    def _why_staged(self, run: StoredRun) -> Why:
        if run.parents or run.parent_sweeps:
            return Why(ReasonCode.DEPENDENCY, wording.dependency(run))
        if (begin_at := run.submission.options.begin_at or 0) > self.board.now:
            return Why(ReasonCode.BEGIN_TIME, wording.begin_time(begin_at, self.board.now))
        return self._why_waiting(run)

    def _why_waiting(self, run: StoredRun) -> Why:
        """What stops one run of a shape stops all, so it is worked out once."""
        is_starting = run.id in self._starting
        if is_starting or (why := self._waits.get(run.shape)) is None:
            wait = waits.explain(self._plan, run.shape, Waiting(run.id, run.priority, run.shape.owner))
            why = Why(wait.code, wording.wait(wait, self.board))
            if wait.code is ReasonCode.NO_WORKER and self._hub.expects_slurm_jobs():
                why = Why(ReasonCode.WAITING_FOR_ALLOCATION, wording.NO_ALLOCATION)
            if not is_starting:
                self._waits[run.shape] = why
        return why

    def _why_running(self, lease: Lease) -> Why:
        worker = self._gpus.get(lease.worker)
        code = _STOPPING.get(lease.stop) if lease.stop else None
        if code is None and not (worker and worker.online):
            is_stopped_here = worker and not worker.silent and lease.host == settings.host()
            code = ReasonCode.NO_WORKER if is_stopped_here else ReasonCode.UNREACHABLE
        if code is None and lease.phase is Phase.RETURNING:
            code = ReasonCode.RETURNING_FILES
        return Why(code, wording.running(lease, worker, settings.host())) if code else Why()


def _are_alike(run: StoredRun, other: StoredRun) -> bool:
    return (
        run.siblings == other.siblings
        and run.submission is other.submission
        and run.shape is other.shape
        and (run.state, run.priority, run.ended_at) == (other.state, other.priority, other.ended_at)
        and run.interventions == other.interventions
        and not (run.attempts or run.warnings or run.metrics or other.attempts or other.warnings or other.metrics)
    )


def _attempt(number: int, attempt: StoredAttempt) -> Attempt:
    outcome = attempt.outcome or _NO_OUTCOME
    return Attempt(
        attempt=number,
        host=attempt.host,
        gpus=list(attempt.gpus),
        started_at=timestamp(attempt.started_at),
        ended_at=optional_timestamp(attempt.ended_at),
        exit_code=outcome.exit_code,
        signal=outcome.signal,
        reason=wording.outcome(outcome, attempt.host) if attempt.outcome else None,
        cause=outcome.cause,
        evidence=outcome.evidence,
        peak_memory_mib=outcome.peak_memory_mib,
        mean_utilization=outcome.mean_utilization,
        peak_host_memory_mib=outcome.peak_host_memory_mib,
    )
