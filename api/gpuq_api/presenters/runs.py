"""Runs as users see them. A new field is a line in `_unredacted_run`, and private until `redaction` names it."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from operator import attrgetter
from typing import Any

from gpuq.base.text import MAX_SHOWN_COMMAND, shown_params
from gpuq.model import Outcome, Phase, StoredAttempt, StoredRun
from gpuq.reasons import metric_warnings, outcome_words
from gpuq.slurm.runtime.job import details_of
from gpuq.source.version import version_of
from gpuq.store import Store
from gpuq.sweeps.run_directory import identity_of
from gpuq.sweeps.template import name_of, shown_command_of
from gpuq.views import AdminAction, Attempt, Run, RunChange, State
from gpuq.wire.requests import MAX_COMMAND_BYTES
from gpuq_api.http.caller import Caller
from gpuq_api.hub import Hub
from gpuq_api.presenters import redaction
from gpuq_api.presenters.run_reasons import RunReasons
from gpuq_api.presenters.timestamps import optional_timestamp, timestamp
from gpuq_api.queries.estimates import Estimates
from gpuq_api.queries.packing import PackingNotes

_NO_OUTCOME = Outcome()
# Every stored field, so that a new one is never left out of a compact listing.
_compared = attrgetter(*(each.name for each in fields(StoredRun) if each.name not in ("id", "row")))


def size_of(run: dict[str, Any]) -> int:
    """Estimates the characters in the fields of a run that can be large."""
    texts = [run.get("cwd") or "", run["dir"] or "", *run["command"], *run["params"].values(), *run.get("metrics", ())]
    texts += run.get("metrics_at_best", ())
    return len("".join(texts)) + 500 * len(run.get("attempts", ())) + 300 * len(run.get("changes", ()))


class RunPresenter:
    """Shows runs to one caller, as of the moment at which it was made."""

    def __init__(self, store: Store, hub: Hub, caller: Caller) -> None:
        self.caller = caller
        self.board = board = store.board.read()
        self._hub, self._estimates, self._reasons = hub, Estimates(store, hub, board), RunReasons(board, hub)
        self._packing = PackingNotes(store)
        self._leases = {lease.id: lease for lease in board.leases}

    def listed_run(self, run: StoredRun) -> Run:
        return self.run(run, MAX_SHOWN_COMMAND)

    def compact_runs(self, runs: Iterable[StoredRun]) -> Iterator[dict[str, Any]]:
        """Yields runs as `wire.listing` reads them: one that is like the one before has only its `_row_fields`."""
        before = None
        for run in runs:
            is_alike = before is not None and _are_alike(run, before)
            yield self._row_fields(run, None, MAX_SHOWN_COMMAND) if is_alike else vars(self.listed_run(run))
            before = run

    def run(self, run: StoredRun, max_characters: int = 2 * MAX_COMMAND_BYTES) -> Run:
        """Shows a run, with its command and its parameters each cut after `max_characters`."""
        whole = self._unredacted_run(run, max_characters)
        return whole if self.caller.may_see(run.submission.member) else redaction.redacted(whole)

    def _unredacted_run(self, run: StoredRun, max_characters: int) -> Run:
        options = run.submission.options
        source, is_waiting = options.source, run.state in (State.STAGED, State.HELD)
        # A run that waits for another attempt shows nothing of the last one, outside `attempts`.
        last = run.attempts[-1] if run.attempts and not is_waiting else None
        outcome = (last and last.outcome) or _NO_OUTCOME
        lease = self._leases.get(run.lease or 0)
        frozen = lease if lease and lease.phase is Phase.FROZEN else None
        activity = self._hub.activity(lease.worker, run.id, lease.attempt) if lease else None
        metrics, score, code = run.metrics, run.score, version_of(run)
        about_metrics = metric_warnings.warnings_of(run)
        now_or_last = activity or outcome
        shows_progress = bool(metrics and metrics.latest) or now_or_last.progress is not None
        return Run(
            **self._row_fields(run, last.host if last else None, max_characters),
            owner=options.owner,
            cwd=options.cwd or (last.cwd if last else None),
            state=run.state,
            exit_code=outcome.exit_code,
            signal=outcome.signal,
            attempt=len(run.attempts),
            host=last.host if last else None,
            gpus=list(last.gpus) if last and not frozen else [],
            gpus_requested=options.gpus,
            priority=run.priority,
            time_limit_s=options.time_s,
            sweep=run.sweep,
            progress=activity.progress if activity else outcome.progress,
            time_left_s=activity.time_left_s if activity else None,
            elapsed_s=round(last.active_s(self.board.now), 3) if last else None,
            peak_memory_mib=lease.peak_mib if lease else outcome.peak_memory_mib,
            mean_utilization=outcome.mean_utilization,
            code=code.id,
            git_commit=code.commit,
            git_dirty=code.dirty,
            snapshot=options.snapshot,
            warnings=[
                *(source.warnings if source else ()),
                *run.warnings,
                *(self._reasons.never_start_warnings(run.shape) if is_waiting else ()),
                *about_metrics,
            ],
            submitted_at=timestamp(run.submitted_at),
            started_at=timestamp(last.started_at) if last else None,
            ended_at=optional_timestamp(run.ended_at),
            attempts=[_attempt(number, attempt, self.board.now) for number, attempt in enumerate(run.attempts, 1)],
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
            freezable=options.freezable,
            frozen_at=timestamp(frozen.freezes[-1].frozen_at) if frozen else None,
            frozen_mib=frozen.freezing.host_mib if frozen and frozen.freezing else None,
            retries=options.retries,
            changes=[RunChange(timestamp(each.at), each.field, each.old, each.new) for each in run.history],
            begin_at=optional_timestamp(options.begin_at),
            steps_per_s=now_or_last.steps_per_s,
            packing=self._packing.of_run(run, now_or_last.steps_per_s, shows_progress=shows_progress),
            quiet_since=timestamp(lease.quiet.since) if lease and lease.quiet else None,
            admin_actions=[AdminAction(each.action, each.by, timestamp(each.at)) for each in run.interventions],
        )

    def _row_fields(self, run: StoredRun, host: str | None, max_characters: int) -> dict[str, Any]:
        """Returns the fields that follow from a run's id and row, and so differ within a waiting sweep."""
        lease, slurm = self._leases.get(run.lease or 0), details_of(run, host)
        if self.caller.may_see(run.submission.member):
            options, identity, why = run.submission.options, identity_of(run), self._reasons.of_run(run, lease)
            details = {
                "name": name_of(options, run.row, identity),
                "command": shown_command_of(options, run.row, identity, max_characters),
                "params": shown_params(run.row.params, max_characters),
                "dir": identity.dir,
                "replaces": run.row.replaces,
                "parent": run.row.parent,
                "slurm": slurm,
            }
        else:
            details, why = redaction.row_fields(run, slurm), self._reasons.of_others_run(run, lease)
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


def _are_alike(run: StoredRun, other: StoredRun) -> bool:
    """Whether two runs are shown alike but for their `_row_fields`."""
    return _compared(run) == _compared(other) and not (run.attempts or run.warnings or run.metrics)


def _attempt(number: int, attempt: StoredAttempt, now: float) -> Attempt:
    outcome = attempt.outcome or _NO_OUTCOME
    return Attempt(
        attempt=number,
        host=attempt.host,
        gpus=list(attempt.gpus),
        started_at=timestamp(attempt.started_at),
        ended_at=optional_timestamp(attempt.ended_at),
        exit_code=outcome.exit_code,
        signal=outcome.signal,
        reason=outcome_words.outcome(outcome, attempt.host) if attempt.outcome else None,
        cause=outcome.cause,
        evidence=outcome.evidence,
        peak_memory_mib=outcome.peak_memory_mib,
        mean_utilization=outcome.mean_utilization,
        peak_host_memory_mib=outcome.peak_host_memory_mib,
        frozen_s=round(max(0, (attempt.ended_at or now) - attempt.started_at - attempt.active_s(now)), 3),
    )
