"""What the service will make of a submit, worked out here: for `--dry-run`, and to warn before anything is staged."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace

from gpuq.base.text import count, printable
from gpuq.cli.common import print_json, remark
from gpuq.client import Client
from gpuq.errors import Forbidden
from gpuq.reasons import submit_warnings
from gpuq.sweeps import template
from gpuq.sweeps.inheritance import Parent
from gpuq.sweeps.prepare import Parents, Prepared, prepare, prepare_children
from gpuq.sweeps.remarks import hydra
from gpuq.sweeps.remarks.sample import Sample
from gpuq.views import Run
from gpuq.wire.requests import RunSpec, SweepSpec


def preview(spec: RunSpec) -> Prepared:
    """Prepares the runs as the service would, and adds the remarks for which the program's file has to be read."""
    env = spec.env if spec.inherit_env else {**os.environ, **spec.env}
    spec = replace(spec, cwd=os.path.abspath(spec.cwd or "."), env=env, env_templates=list(spec.env))
    spec.check()
    if isinstance(spec, SweepSpec) and spec.after_each:
        prepared = prepare_children(spec, _parents_in(spec.after_each))
    else:
        prepared = prepare(spec)
    if not submit_warnings.runs_hydra(prepared.spec):
        return prepared
    found = hydra.about_a_hydra_program(Sample.of(prepared.spec, prepared.rows))
    return replace(prepared, remarks=[*prepared.remarks, *found])


def print_commands(prepared: Prepared, *, as_json: bool) -> None:
    lines = (template.line_of(prepared.spec, row, prepared.spec.env) for row in prepared.rows)
    if as_json:
        print_json({"commands": list(lines), "seed": prepared.seed, "warnings": prepared.remarks})
    else:
        print_lines(lines)
    remark(f"{count(len(prepared.rows), 'run')} would be staged")
    if isinstance(prepared.spec, SweepSpec) and prepared.spec.search == "tpe":
        remark("these are examples: TPE draws each trial when it starts")
    if prepared.spec.skip_done:
        remark("--skip-done leaves out those that the queue has, which a dry run does not look up")


def print_lines(lines: Iterable[str]) -> None:
    for line in map(printable, lines) if sys.stdout.isatty() else lines:
        sys.stdout.buffer.write(f"{line}\n".encode(errors="surrogateescape"))
    sys.stdout.flush()


def _parents_in(sweep: int) -> Parents:
    runs = Client().runs(sweep=sweep, with_reruns=True)
    return Parents([_as_parent(run, sweep) for run in runs])


def _as_parent(run: Run, sweep: int) -> Parent:
    if run.redacted:
        raise Forbidden(f"sweep {sweep} belongs to {run.owner}: nobody else may add a stage to it")
    return Parent(run.id, run.params, run.dir, is_undrawn=not (run.params or run.attempts))
