"""The bodies of the requests that stage and change runs, from the client's arguments."""

import os
import time
from dataclasses import replace
from typing import Any

from gpuq.base import process_limits, settings
from gpuq.errors import InvalidRequest
from gpuq.source import with_source
from gpuq.wire.body import Body
from gpuq.wire.notices import default_urls
from gpuq.wire.requests import CHANGEABLE, MAX_RUNS, RunSpec, SweepSpec


def run_body(*command: Any, **options: Any) -> RunSpec:
    return _with_submitter(RunSpec(*command, **options))


def sweep_body(*command: Any, **options: Any) -> RunSpec | dict[str, Any]:
    spec = SweepSpec(*command, **options)
    if spec.after_each and not spec.extend and "priority" not in options:  # it then follows from the parents'
        return {name: value for name, value in vars(_with_submitter(spec)).items() if name != "priority"}
    if not spec.extend:
        return _with_submitter(spec)
    return given_fields({"command": spec.command, **options} if command else options)


def given_fields(options: dict[str, Any]) -> dict[str, Any]:
    """Only the fields that were given: for a rerun or an extension, those of earlier runs apply for the rest."""
    spec = _as_json(SweepSpec(**options))
    fields = {name: getattr(spec, name) for name in options}
    return fields | {"cwd": os.path.abspath(spec.cwd)} if spec.cwd else fields


def set_fields(options: dict[str, Any]) -> dict[str, Any]:
    unset = options.pop("unset", None)
    for name in options.keys() - {*CHANGEABLE, "max_parallel", "params", "env", "current_code"}:
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    fields = given_fields({name: value for name, value in options.items() if value is not None})
    return fields | {"unset": [unset] if isinstance(unset, str) else list(unset)} if unset else fields


def _with_submitter(spec: RunSpec) -> RunSpec:
    """Adds what only the submitter knows: their name, directory, environment, limits and code."""
    spec = _as_json(spec)
    spec = replace(spec, owner=spec.owner or settings.user())
    if spec.notify is None and not spec.attach:
        spec = replace(spec, notify=default_urls())
    if spec.env_templates is None:  # placeholders don't apply in what is inherited
        spec = replace(spec, env_templates=list(spec.env))
    if not spec.inherit_env:
        # A Slurm job's env is complete already: --export has said what goes into it.
        spec = replace(spec, env=spec.env if spec.slurm else {**os.environ, **spec.env}, inherit_env=False)
        spec = replace(spec, umask=process_limits.umask() if spec.umask is None else spec.umask)
        spec = replace(spec, limits=process_limits.soft_limits() | spec.limits)
    if not spec.inherit_env or spec.snapshot or spec.cwd:
        try:
            spec = replace(spec, cwd=os.path.abspath(spec.cwd or "."))
        except FileNotFoundError:
            raise InvalidRequest("the current directory no longer exists") from None
    spec.check()
    return with_source(spec)


def _pinned_begin(begin: object) -> str | None:
    """The begin time with this machine's time zone, since the service may be in another."""
    if begin is None:
        return None
    from gpuq.base import moments

    return moments.pinned(str(begin), time.time())


def _as_json(spec: RunSpec) -> RunSpec:
    if isinstance(spec.command, str):
        raise InvalidRequest("command must be a list of words; for a line of shell, pass [line] and shell=True")
    spec = replace(spec, begin=_pinned_begin(spec.begin))
    spec = replace(spec, **{name: _plain(name, value) for name, value in vars(spec).items()})
    if not all(isinstance(text, str) for text in [*spec.command, *spec.env, *spec.env.values()]):
        raise InvalidRequest("the words of command, and the names and values of env, must be text")
    if isinstance(spec, SweepSpec) and isinstance(spec.sweep_file, str) and "\n" not in spec.sweep_file:
        from gpuq.sweeps.text_files import read_path

        spec = replace(spec, sweep_file=read_path(spec.sweep_file))
    return spec


def _plain(name: str, value: Any) -> Any:
    """An argument as JSON has it: paths as text, and ranges and tuples as lists."""
    if name.startswith("after") and name != "after_each" and isinstance(value, int | str):
        return [value]
    if value is None or isinstance(value, str | int | float | Body):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict):
        return {key: _plain(f"{name}.{key}", item) for key, item in value.items()}
    if isinstance(value, list | tuple) or (isinstance(value, range) and not value[MAX_RUNS:]):
        return [_plain(f"an item of {name}", item) for item in value]
    raise InvalidRequest(f"{name} must be text, a number, a list or a short range, not {type(value).__name__}")
