"""A compact page of runs. A run without a `state` is like the one before it, except in the fields that it has."""

from typing import Any

from gpuq.base import codec
from gpuq.views import Run


def unpack(entries: list[dict[str, Any]]) -> list[Run]:
    runs: list[Run] = []
    for entry in entries:
        runs.append(codec.load(Run, entry) if "state" in entry else _like(runs[-1], entry))
    return runs


def _like(before: Run, entry: dict[str, Any]) -> Run:
    """Such runs have had no attempt. No two share a list or a dictionary."""
    own = codec.load_fields(Run, entry) if entry["slurm"] else entry
    lists = {"warnings": before.warnings.copy(), "admin_actions": before.admin_actions.copy()}
    return codec.replace(before, **own, **lists, gpus=[], attempts=[], metrics={})
