"""Checking a prepared request against the queue, and staging it."""

import contextlib
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from gpuq.base import codec, moments
from gpuq.errors import Forbidden, InvalidRequest
from gpuq.model import Row, RunOptions, StoredRun, StoredSearch, Submission
from gpuq.reasons import run_words, wait_words
from gpuq.scheduling.waits import why_it_cannot_start
from gpuq.slurm.translation import with_job
from gpuq.source import has_source, source_of, state, with_source
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.store.staging import Batch, Key, Staged, blob_name, digest
from gpuq.sweeps import template, totals, tpe
from gpuq.sweeps.prepare import Prepared
from gpuq.views import ReasonCode
from gpuq.wire.options import options_of, stored_source
from gpuq.wire.requests import RunSpec, SweepSpec
from gpuq_api.context import Context
from gpuq_api.notices.checks import check_urls
from gpuq_api.recovery import through_a_restart
from gpuq_api.shared import admission
from gpuq_api.submit.borrowing import on_lenders_gpus
from gpuq_api.submit.duplicates import find_duplicates

READ_CODE_S = 50


@dataclass(frozen=True)
class Intake:
    """A request that has been checked. Its batch has no rows if `skip_done` has left out all."""

    batch: Batch
    remarks: list[str] = field(default_factory=list)
    duplicates: list[int] = field(default_factory=list)


class Total:
    """Applies the limits of one submit to the sum of a request's batches."""

    def __init__(self) -> None:
        self._runs = self._size = 0
        self._blobs: dict[str, str] = {}

    def add(self, taken: Intake) -> Intake:
        """Counts a batch in, and returns it sharing its blobs with the earlier ones, to save memory."""
        batch = taken.batch
        self._runs, self._size = self._runs + len(batch.rows), self._size + totals.rows_size(batch.rows)
        totals.check_rows(self._runs, self._size)
        return replace(taken, batch=replace(batch, blobs=[self._blobs.setdefault(each, each) for each in batch.blobs]))


def take_in(service: Context, prepared: Prepared, key: Key | None = None) -> Intake:
    """Checks a request and makes its batch, but stages nothing. Its own runs under `key` are no duplicates."""
    store, member = service.store, service.caller.member
    spec, rows, duplicates = _with_caller_and_source(service, prepared.spec), prepared.rows, list[int]()
    if spec.skip_done:
        own = through_a_restart(lambda: store.staging.recall(key)) if key else None
        earlier = Scope(owner=member).between(1, own.first - 1) if own else Scope(owner=member)
        found = through_a_restart(lambda: find_duplicates(store, replace(prepared, spec=spec), earlier))
        rows = rows if own else [row for position, row in enumerate(rows) if position not in found]
        duplicates = sorted(set(found.values()))
    environment = codec.dumps(dict(sorted(spec.env.items())))
    archive = spec.source.archive if spec.source and spec.snapshot else None
    script = spec.slurm.script if spec.slurm else None
    options = with_job(options_of(spec), spec.slurm) if spec.slurm else options_of(spec)
    options = admission.within_limits(on_lenders_gpus(service, options), service.limits_of(member))
    check_urls(service, options.notify)
    remarks = [*prepared.remarks, *_stopping_warnings(options)]
    if spec.begin is not None:
        now = through_a_restart(store.connection.now)
        options = replace(options, begin_at=moments.read(spec.begin, now))
        remarks += about_begin(spec.begin, now)
    makes_run_dir = spec.run_dir is not None or template.names_run_dir(spec, rows, spec.env)
    submission = Submission(
        replace(options, makes_run_dir=makes_run_dir, named_env=() if spec.slurm else prepared.named_env),
        env_blob=blob_name(environment, member),
        archive_blob=blob_name(archive, member) if archive else None,
        script_blob=blob_name(script, member) if script else None,
        member=member,
        varying=varying(prepared.rows),
    )
    if spec.slurm:
        _refuse_the_impossible(store, submission)
    batch = Batch(
        submission, rows, [blob for blob in (environment, archive, script) if blob], spec.priority, hold=spec.hold
    )
    taken = Intake(_as_sweep(batch, spec, prepared) if isinstance(spec, SweepSpec) else batch, remarks, duplicates)
    check_room(service, [(taken.batch, key)])
    return taken


def batch_like(service: Context, run: StoredRun, rows: list[Row]) -> Batch:
    """A batch with a run's options and code, that waits for nothing. It is its owner's, whoever asks."""
    store, limits = service.store, service.limits_of(run.submission.member)
    before = admission.cut_to_limits(run, limits).submission
    options = replace(before.options, parents={}, after_sweep=(), after_stages=(), begin_at=None)
    options = admission.within_limits(options, limits)
    if options.cwd and not options.snapshot:  # it runs the code as it is now, so that is the state to record
        source = None
        with contextlib.suppress(OSError):
            source = service.owner(before.member).calling(state.inspect, READ_CODE_S)(Path(options.cwd))
        options = replace(options, source=stored_source(source))
    blobs = [store.staging.blob(name) for name in (before.env_blob, before.script_blob) if name]
    if before.archive_blob:
        blobs.append(store.staging.archive(run))
    return Batch(replace(before, options=options, varying=varying(rows)), rows, blobs, run.priority)


def check_room(service: Context, batches: list[tuple[Batch, Key | None]]) -> None:
    """On a shared queue, refuses batches unless their owners have room for all. A staged one needs none."""
    if service.members is None:
        return
    by_member: dict[str, list[Batch]] = defaultdict(list)
    for batch, key in batches:
        if batch.rows and not (key and through_a_restart(partial(service.store.staging.recall, key))):
            by_member[str(batch.submission.member)].append(batch)
    for member, own in by_member.items():
        through_a_restart(partial(service.members.room.check, member, service.limits_of(member), own))


def key_of(spec: RunSpec, text: str | None) -> Key:
    """The idempotency key, with a digest of the request. Defaults are left out, so a new option changes no digest."""
    if not text:
        return Key.unique()
    defaults = vars(type(spec)())
    fields = {name: value for name, value in vars(spec).items() if value != defaults[name]}
    return Key(text, digest(json.dumps(fields, default=vars, sort_keys=True)))


def stage(service: Context, batch: Batch, key: Key) -> Staged:
    """Stores a batch. If Redis dies before it answers, this asks again under the same key."""
    store, member = service.store, batch.submission.member
    with service.members.room.locks[member] if service.members and member else contextlib.nullcontext():
        check_room(service, [(batch, key)])
        staged = through_a_restart(lambda: store.staging.stage(batch, key, service.limits_of(member).max_waiting))
        through_a_restart(store.actions.finish_chores)
    return staged


def varying(rows: list[Row]) -> tuple[str, ...]:
    first = rows[0].params if rows else {}
    return tuple(name for name, value in first.items() if any(row.params.get(name) != value for row in rows))


def about_begin(text: str, now: float) -> list[str]:
    at = moments.read(text, now)
    return [run_words.past_begin_time(at, now)] if at < now else moments.how_it_was_read(text, now)


def _with_caller_and_source(service: Context, spec: RunSpec) -> RunSpec:
    """Adds the state of the code. On a shared queue, also makes the caller the owner, and their home the default."""
    caller = service.caller
    if caller.account is None:
        return with_source(spec)
    if not caller.may_submit:
        raise Forbidden("root is no member of this queue: submit as yourself, or add root to `members` in its policy")
    owner, source = service.owner(caller.member), spec.source
    # gpuq's client, which never inherits, has looked already.
    if not has_source(spec) and (spec.snapshot or spec.inherit_env is not False):
        try:
            source = owner.calling(source_of, READ_CODE_S)(spec)
        except OSError as error:
            raise InvalidRequest(f"the code in {spec.cwd} can't be read: {error}") from None
    with owner.acting():
        home = caller.account.home if os.path.isdir(caller.account.home) else "/"
    return replace(spec, owner=caller.name, source=source, cwd=spec.cwd or home)


def _stopping_warnings(options: RunOptions) -> Iterator[str]:
    if options.retry_on and not options.retries:
        yield "--retry-on chooses the failures that --retries applies to, and there is none: add --retries N"
    if options.notify_on and not (options.notify or options.notify_cmd):
        yield "--notify-on chooses what is told, and nobody is: add --notify URL or --notify-cmd COMMAND"
    if options.stop_signal and options.warning_signal and not options.time_s:
        yield "--signal with @ is sent ahead of the time limit, and there is none: add --time"


def _as_sweep(batch: Batch, spec: SweepSpec, prepared: Prepared) -> Batch:
    search = None
    if prepared.space and prepared.seed is not None:
        search = StoredSearch(prepared.space, prepared.seed, is_tpe=spec.search == "tpe")
    if search and search.is_tpe:  # the rows that were prepared only stood in, for the checks
        tpe.require_optuna()
        batch = replace(batch, rows=[Row(is_undrawn=True)] * len(batch.rows))
    submission = replace(
        batch.submission, is_sweep=True, search=search, max_parallel=spec.max_parallel, max_failures=spec.max_failures
    )
    return replace(batch, submission=submission, extends=spec.extend)


def _refuse_the_impossible(store: Store, submission: Submission) -> None:
    """Refuses a job that no GPU can serve, as Slurm does. A script often names another cluster's GPUs."""
    board = through_a_restart(store.board.read)
    wait = why_it_cannot_start(submission.shape(), board)
    if wait and wait.code is ReasonCode.NO_SUCH_DEVICE:
        advice = "Change the request, or overrule it on the command line, as with --gpus=1"
        if wait.shape.needs_host:
            advice += ", --mem=8G or -c 2"
        raise InvalidRequest(f"{wait_words.wait(wait, board)}. {advice}")
