"""From a request's fields to the options that are stored, and back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gpuq.base import codec, settings
from gpuq.base.text import id_ranges
from gpuq.model import Dependency, RunOptions, StoredRun, StoredSource, WarningSignal
from gpuq.options.declaration import declarations
from gpuq.wire import notices, stopping
from gpuq.wire.requests import RunSpec, Source, SweepSpec, read_options


def options_of(spec: RunSpec) -> RunOptions:
    """The options to store for a request."""
    stored = stored_fields(vars(spec) | {"source": None, "env_templates": spec.env_templates or ()})
    return replace(
        codec.load(RunOptions, json.loads(codec.public_json(stored))),
        parents=by_range({run: Dependency(kind) for run, kind in spec.parents().items()}),
        source=stored_source(spec.source),
        owner=spec.owner or settings.user(),
    )


def stored_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of RunOptions for these fields of a request. Some are stored as two."""
    stored = {name: value for name, value in read_options(given).items() if name in RunOptions.__dataclass_fields__}
    if given.get("vram") is not None:
        stored["vram_is_auto"] = stored["vram_mib"] is None
    if given.get("per_gpu") is not None:
        stored["is_packed"] = stored["per_gpu"] is None
    if given.get("signal") is not None:
        number, before_s = stopping.read_signal(given["signal"])
        stored |= {"stop_signal": number, "warning_signal": WarningSignal(number, before_s) if before_s else None}
    return stored


def fields_of(options: RunOptions) -> dict[str, Any]:
    """The fields of a request for more runs like these. They wait for nothing, and their code is left open."""
    stored = {name: list(value) if isinstance(value, tuple) else value for name, value in vars(options).items()}
    names = {name: declared.stored_as or name for name, declared in declarations(SweepSpec).items()}
    before_s = options.warning_signal.before_s if options.warning_signal else None
    return {name: stored[stored_as] for name, stored_as in names.items() if stored_as in stored} | {
        "per_gpu": "auto" if options.is_packed else options.per_gpu,
        "vram": "auto" if options.vram_is_auto else options.vram_mib,
        "signal": stopping.spell_signal(options.stop_signal, before_s) if options.stop_signal else None,
        "after_sweep": [],
        "source": None,
        "borrow": None,
    }


def request_of(run: StoredRun, variables: Iterable[str]) -> dict[str, Any]:
    """The fields that a run was submitted with, as `set` has left them. What may be a secret is left out."""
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
        "notify": notices.shown_urls(options.notify),
        "notify_cmd": notices.shown_command(options.notify_cmd),
    }


def stored_source(source: Source | None) -> StoredSource | None:
    return None if source is None else codec.load(StoredSource, vars(source))


def by_range(parents: dict[int, Dependency]) -> dict[str, Dependency]:
    return {ids: kind for kind in Dependency for ids in id_ranges(run for run in parents if parents[run] is kind)}
