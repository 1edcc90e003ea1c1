"""The code that a run was submitted with: noticing that it has changed, or freezing it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from gpuq.wire.requests import RunSpec, Source

S = TypeVar("S", bound=RunSpec)


def with_source(spec: S) -> S:
    """Fills in `source` from the run's directory, unless the submitter has."""
    return spec if has_source(spec) else replace(spec, source=source_of(spec))


def has_source(spec: RunSpec) -> bool:
    """Whether there is nothing left to fill in."""
    return spec.cwd is None or bool(spec.source and (spec.source.archive or not spec.snapshot))


def source_of(spec: RunSpec) -> Source | None:
    # Imported late, so that commands that submit nothing don't pay for them.
    if spec.snapshot:
        from gpuq.source.snapshot import freeze

        return freeze(spec, {"PATH": os.environ.get("PATH", os.defpath), **spec.env})
    from gpuq.source.state import inspect

    return inspect(Path(spec.cwd or ""))
