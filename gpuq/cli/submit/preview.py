"""What the service will make of a submit, worked out here: for `--dry-run`, and to warn before anything is staged."""

import os
import shlex
import sys
from dataclasses import replace

from gpuq.base.text import count, printable
from gpuq.cli.common import print_json, remark
from gpuq.model import Row
from gpuq.reasons import submit_warnings
from gpuq.sweeps import template
from gpuq.sweeps.prepare import Prepared, prepare
from gpuq.sweeps.remarks import hydra
from gpuq.sweeps.remarks.sample import Sample
from gpuq.wire.requests import RunSpec, SweepSpec


def preview(spec: RunSpec) -> Prepared:
    """Prepares the runs as the service would, and adds the remarks for which the program's file has to be read."""
    env = spec.env if spec.inherit_env else {**os.environ, **spec.env}
    spec = replace(spec, cwd=os.path.abspath(spec.cwd or "."), env=env, env_templates=list(spec.env))
    spec.check()
    prepared = prepare(spec)
    if not submit_warnings.runs_hydra(prepared.spec):
        return prepared
    found = hydra.about_a_hydra_program(Sample.of(prepared.spec, prepared.rows))
    return replace(prepared, remarks=[*prepared.remarks, *found])


def print_commands(prepared: Prepared, *, as_json: bool) -> None:
    lines = (_line(prepared.spec, row) for row in prepared.rows)
    if as_json:
        print_json({"commands": list(lines), "seed": prepared.seed, "warnings": prepared.remarks})
    else:
        for line in map(printable, lines) if sys.stdout.isatty() else lines:
            sys.stdout.buffer.write(f"{line}\n".encode(errors="surrogateescape"))
        sys.stdout.flush()
    remark(f"{count(len(prepared.rows), 'run')} would be staged")
    if isinstance(prepared.spec, SweepSpec) and prepared.spec.search == "tpe":
        remark("these are examples: TPE draws each trial when it starts")
    if prepared.spec.skip_done:
        remark("--skip-done leaves out those that the queue has, which a dry run does not look up")


def _line(spec: RunSpec, row: Row) -> str:
    """A run's command as one would type it, with the variables that are its own."""
    argv = template.command_of(spec, row)
    env = template.env_of(spec, row, template.env_templates_of(spec, spec.env))
    variables = [f"{name}={shlex.quote(value)}" for name, value in env.items()]
    if not template.is_shell(spec, row.line):
        return " ".join([*variables, shlex.join(argv)])
    return f"export {' '.join(variables)}; {argv[2]}" if variables else argv[2]
