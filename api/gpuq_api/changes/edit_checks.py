"""The checks of a submit, applied to a run as `gpuq set` would leave it."""

import functools
from collections.abc import Set
from dataclasses import replace
from typing import Any

from gpuq.errors import Forbidden, InvalidRequest
from gpuq.model import Board, Row, RunOptions, Shape, StoredRun, Submission
from gpuq.reasons import wait_words
from gpuq.scheduling.waits import why_it_cannot_start
from gpuq.slurm.translation import job_of
from gpuq.sweeps.prepare import prepare_like
from gpuq.views import ReasonCode
from gpuq.wire.options import fields_of
from gpuq.wire.requests import RunSpec, SweepSpec
from gpuq_api.context import Context
from gpuq_api.http.caller import Caller
from gpuq_api.shared import admission

# These say when and where a run runs. Any other could decide what runs under its owner's account.
_ADMINS_MAY_SET = {
    *("priority", "begin", "time", "retries"),
    *("gpus", "on", "gpu_type", "host", "per_gpu", "vram", "cpus", "mem"),
}


def check_rights(caller: Caller, run: StoredRun, names: Set[str]) -> None:
    if run.submission.member != caller.member and (private := names - _ADMINS_MAY_SET):
        raise Forbidden(f"run {run.id} belongs to {run.submission.member}: nobody else may change its {min(private)}")


def check_options(options: RunOptions, row: Row) -> None:
    """Applies the rules across options, such as that a run with no GPU has no --vram."""
    _checked_request(options, row, {})


def check_commands(options: RunOptions, rows: list[Row], env: dict[str, str], templates: list[str]) -> tuple[str, ...]:
    """Refuses runs that could not start with these rows and variables.

    Returns those of the variables in `templates` that have placeholders.
    """
    spec = _checked_request(options, rows[0], {"env": env, "env_templates": templates})
    drawn = [row for row in rows if not row.is_undrawn]
    return tuple(prepare_like(spec, drawn or rows[:1], None, None).spec.env_templates or ())


def _checked_request(options: RunOptions, row: Row, more: dict[str, Any]) -> SweepSpec:
    # A time limit may be cut to less than the signal's lead. The run then gets no warning.
    fields: dict[str, Any] = fields_of(options) | {"slurm": job_of(options), "signal": None} | more
    of_one_run = {name: value for name, value in fields.items() if name in RunSpec.__dataclass_fields__}
    replace(RunSpec(**of_one_run), command=options.command or [row.line or ""]).check()
    return SweepSpec(**fields)


class Room:
    """Refuses a size that the owner may not have, or that no host has."""

    def __init__(self, service: Context) -> None:
        self._service = service
        self._check_hosts = functools.cache(self._refuse_the_impossible)

    def check(self, run: StoredRun, after: Submission, changed_shape: dict[str, Any]) -> None:
        if changed_shape.keys() & {"gpus", "preemptible"}:
            admission.check_gpus(after.options, self._service.limits_of(after.member))
        # The nodes that `gpuq cluster` is yet to get may be of any size.
        if changed_shape.keys() - {"preemptible"} and not self._service.hub.expects_slurm_jobs():
            self._check_hosts(replace(run.shape, **changed_shape, avoid=()))

    def _refuse_the_impossible(self, shape: Shape) -> None:
        wait = why_it_cannot_start(shape, self._board)
        if wait and wait.code is ReasonCode.NO_SUCH_DEVICE:
            raise InvalidRequest(wait_words.wait(wait, self._board))

    @functools.cached_property
    def _board(self) -> Board:
        return self._service.store.board.read()
