"""A compact page of runs. A run without a `state` is like the one before it, except in the fields that it has."""

from typing import Any

from gpuq.base import codec
from gpuq.views import Run


def unpack(entries: list[dict[str, Any]]) -> list[Run]:
    runs: list[Run] = []
    for entry in entries:
        runs.append(codec.load(Run, entry) if "state" in entry else _from_previous(runs[-1], entry))
    return runs


def _from_previous(before: Run, entry: dict[str, Any]) -> Run:
    """A run that is like the one before it, and has had no attempt. The two share no list or dictionary."""
    own = codec.load_fields(Run, entry) if entry["slurm"] else entry
    lists = {"warnings": before.warnings.copy(), "admin_actions": before.admin_actions.copy()}
    return codec.replace(before, **own, **lists, gpus=[], attempts=[], metrics={})
