"""From a request's fields to the options that are stored, and back."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpuq.base import codec, settings
from gpuq.base.text import id_ranges
from gpuq.model import Dependency, RunOptions, StoredRun, StoredSource, WarningSignal
from gpuq.wire import stopping
from gpuq.wire.requests import RunSpec, Source, SweepSpec


def options_of(spec: RunSpec) -> RunOptions:
    """A field that has the same name in both is copied. These are the ones that need reading first."""
    copied = {name: value for name, value in vars(spec).items() if name in RunOptions.__dataclass_fields__}
    copied |= {
        "on": spec.allowed_gpus,
        "after_sweep": spec.parent_sweeps,
        "metrics_from": spec.metrics_globs,
        "env_templates": spec.env_templates or (),
        "retry_on": spec.retried_failures,
        "source": None,
    }
    stop_signal, before_s = (None, None) if spec.signal is None else stopping.read_signal(spec.signal)
    return replace(
        codec.load(RunOptions, json.loads(codec.public_json(copied))),
        vram_mib=spec.vram_mib,
        vram_is_auto=spec.vram_is_auto,
        mem_mib=spec.mem_mib,
        stop_signal=stop_signal,
        warning_signal=WarningSignal(stop_signal, before_s) if stop_signal and before_s else None,
        time_s=spec.time_s,
        grace_s=spec.grace_s,
        parents=by_range({run: Dependency(kind) for run, kind in spec.parents.items()}),
        source=stored_source(spec.source),
        owner=spec.owner or settings.user(),
    )


def fields_of(options: RunOptions) -> dict[str, Any]:
    """The fields of a request for more runs like these. They wait for nothing, and their code is left open."""
    same = {name: value for name, value in vars(options).items() if name in SweepSpec.__dataclass_fields__}
    fields = {name: list(value) if isinstance(value, tuple) else value for name, value in same.items()}
    before_s = options.warning_signal.before_s if options.warning_signal else None
    return fields | {
        "vram": "auto" if options.vram_is_auto else options.vram_mib,
        "mem": options.mem_mib,
        "time": options.time_s,
        "grace": options.grace_s,
        "signal": stopping.spell_signal(options.stop_signal, before_s) if options.stop_signal else None,
        "after_sweep": [],
        "source": None,
    }


def request_of(run: StoredRun, variables: Iterable[str]) -> dict[str, Any]:
    """The fields that it was submitted with, as `set` has left them. What may be a secret is left out."""
    submission, options = run.submission, run.submission.options
    fields = {name: value for name, value in fields_of(options).items() if name not in ("source", "attach")}
    for name, kind in (
        ("after", Dependency.SUCCESS),
        ("after_any", Dependency.ANY),
        ("after_failure", Dependency.FAILURE),
    ):
        fields[name] = [ids for ids, each in options.parents.items() if each is kind]
    return fields | {
        "command": [run.row.line] if run.row.line else options.command,
        "shell": options.shell or run.row.line is not None,
        "params": run.row.params,
        "env": dict.fromkeys(variables),
        "priority": run.priority,
        "after_sweep": list(options.after_sweep),
        "max_parallel": submission.max_parallel,
        "max_failures": submission.max_failures,
        "seed": submission.search.seed if submission.search else None,
        "search": submission.search and ("tpe" if submission.search.is_tpe else "random"),
        "notify": options.notify and re.sub(r"(?s)(\w+://)(?:[^/?#]*@)?([^/?#]*).*", r"\1\2/…", options.notify),
    }


def stored_source(source: Source | None) -> StoredSource | None:
    return None if source is None else codec.load(StoredSource, vars(source))


def by_range(parents: dict[int, Dependency]) -> dict[str, Dependency]:
    return {ids: kind for kind in Dependency for ids in id_ranges(run for run in parents if parents[run] is kind)}
