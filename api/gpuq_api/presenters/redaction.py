"""What a member sees of another's run. Fields are let through by name, so a new one is private until it is named."""

import os
from dataclasses import replace
from typing import Any

from gpuq.base.text import shown_name
from gpuq.model import Row, RunOptions, StoredRun
from gpuq.sweeps.template import RunIdentity, is_shell, name_of
from gpuq.views import Attempt, Run, SlurmDetails

_PUBLIC_RUN_FIELDS = (
    *("id", "name", "owner", "state", "reason", "reason_code", "attempt", "priority", "sweep", "preemptible"),
    *("host", "gpus", "gpus_requested", "cpus", "mem_mib", "peak_memory_mib", "mean_utilization", "admin_actions"),
    *("submitted_at", "started_at", "ended_at", "elapsed_s", "time_limit_s", "time_left_s", "begin_at"),
    *("expected_start_at", "expected_end_at", "quiet_since", "freezable", "frozen_at", "frozen_mib"),
    *("command", "slurm"),  # as `row_fields` has left them
)
_PUBLIC_ATTEMPT_FIELDS = (
    "attempt",
    "host",
    "gpus",
    "started_at",
    "ended_at",
    "frozen_s",
    "cause",
    "peak_memory_mib",
    "mean_utilization",
)


def program_of(options: RunOptions, row: Row) -> str:
    """Returns only the program's name of a command. A line may begin with a secret, as in `KEY=... python`."""
    if is_shell(options, row.line):
        return "sh"
    program = options.command[0]
    # With either, it may be a whole command line that was given as one word.
    return "?" if "=" in program or len(program.split()) > 1 else shown_name(os.path.basename(program))


def row_fields(run: StoredRun, slurm: SlurmDetails | None) -> dict[str, Any]:
    """Returns what others see in place of the fields that follow from a run's command and parameters."""
    options = run.submission.options
    return {
        "name": name_of(options, run.row, RunIdentity(run.id, run.sweep)),
        "command": [program_of(options, run.row)],
        "params": {},
        "dir": None,
        "slurm": slurm and replace(slurm, output=None, error=None),
    }


def redacted(run: Run) -> Run:
    fields: dict[str, Any] = dict.fromkeys(("cwd", "exit_code", "signal", "progress", "git_commit", "git_dirty"))
    fields |= {name: getattr(run, name) for name in _PUBLIC_RUN_FIELDS}
    attempts = list(map(_redacted_attempt, run.attempts))
    return Run(**fields, params={}, snapshot=False, warnings=[], attempts=attempts, redacted=True)


def _redacted_attempt(attempt: Attempt) -> Attempt:
    shown = {name: getattr(attempt, name) for name in _PUBLIC_ATTEMPT_FIELDS}
    return Attempt(**shown, exit_code=None, signal=None, reason=None, evidence=None)
