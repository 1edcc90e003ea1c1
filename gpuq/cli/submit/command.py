"""`gpuq submit`."""

import sys
from dataclasses import replace
from typing import Any

import click

from gpuq.base import codec
from gpuq.base.text import count, id_ranges, some
from gpuq.cli.common import json_option, remark, say_staged, warn
from gpuq.cli.selection import Chosen
from gpuq.cli.submit.flags import SectionedCommand, request_fields, submit_flags, wait_option
from gpuq.client import Client
from gpuq.reasons import submit_warnings
from gpuq.views import State
from gpuq.wire.requests import RunSpec, SweepSpec


@click.command(cls=SectionedCommand, context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
@submit_flags()
@wait_option
@click.option("--dry-run", is_flag=True, help="Print the commands and stage nothing.")
@json_option
def submit(wait: bool, dry_run: bool, as_json: bool, **options: Any) -> None:
    """Stage a command, or a sweep of them.

    It runs with exactly these arguments, and your environment and directory. VALUES is a,b,c or range[1:17],
    linspace[0:1:5] or logspace[-4:-1:4]; with --trials also uniform[0:1], loguniform[1e-5:1e-2] or randint[1:8].
    {NAME} in the command is replaced, as are {NAME:03d}, {NAME:flag} for a switch and {NAME:words} for a list;
    otherwise --NAME VALUE is appended. {gpuq.dir} is a directory of the run's own.

    \b
      gpuq submit -- python train.py --lr 0.1
      gpuq submit -p lr=0.1,0.01 -p 'seed=range[3]' -- python train.py
      gpuq submit --trials 20 -p 'lr=loguniform[1e-5:1e-2]' -- python train.py
      gpuq submit -p 'lr=logspace[-5:-1:9]' --minimize val_loss --early-stop 50 -- python train.py
      gpuq submit --vram auto --params runs.csv -- python train.py
      gpuq submit --after-each 3 -- python eval.py --checkpoint {gpuq.parent.dir}/best.pt
      gpuq submit --after 7 --shell -- 'python eval.py > scores.txt'
    """
    fields, warnings = request_fields(options)
    if not fields.keys() & {"command", "commands", "sweep_file", "extend"}:
        raise click.UsageError("name a command: gpuq submit -- python train.py")
    if "current_code" in fields and "extend" not in fields:
        raise click.UsageError("--current-code is for --extend: a new submit runs the current code anyway")
    spec, seed = _spec_of(fields), None
    if "extend" in fields:
        if dry_run:
            raise click.UsageError("--dry-run can't show what --extend adds: use --hold, and look with `gpuq ls`")
    elif dry_run or "sweep_file" in fields or (isinstance(spec, SweepSpec) and submit_warnings.runs_hydra(spec)):
        from gpuq.cli.submit import preview

        prepared = preview.preview(spec)
        spec, seed = replace(spec, command=prepared.spec.command), prepared.seed
        warnings += prepared.remarks
        if isinstance(prepared.spec, SweepSpec) and prepared.spec.search == "tpe":
            seed, fields["search"] = None, "tpe"
        if dry_run:
            preview.print_commands(prepared, as_json=as_json)
            _remark_on_seed(fields, seed)
    warnings = list(dict.fromkeys([*warnings, *submit_warnings.about(spec)]))
    warn(warnings)
    if dry_run:
        return
    client = Client()
    if isinstance(spec, SweepSpec):
        ids = _stage_sweep(client, fields, seed, warnings, as_json=as_json)
    else:
        ids = _stage_run(client, fields, as_json=as_json)
    if wait:
        wait_for(client, ids)


def _stage_sweep(
    client: Client, fields: dict[str, Any], seed: int | None, warned: list[str], *, as_json: bool
) -> list[int]:
    """Stages it, and returns its runs with the earlier ones that stand for those left out."""
    sweep = client.sweep(**(fields if seed is None else {"seed": seed, **fields}))
    if sweep.skipped:
        remark(f"left out, as done or under way: {count(len(sweep.skipped), 'run')} ({some(id_ranges(sweep.skipped))})")
    if as_json:
        say_staged(codec.public_json(sweep, indent=2), sweep.run_ids)
    elif sweep.run_ids:
        print_ids(sweep.run_ids, sweep.id)
        _remark_on_seed(fields, sweep.seed)
    warn([warning for warning in sweep.warnings if warning not in warned])
    return [*sweep.skipped, *sweep.run_ids]


def _stage_run(client: Client, fields: dict[str, Any], *, as_json: bool) -> list[int]:
    run = client.submit(**fields)
    if as_json:
        say_staged(codec.public_json({"run_ids": [run.id], **vars(run)}, indent=2), [run.id])
    elif fields.get("skip_done") and sys.stdout.isatty():
        say_staged(f"run {run.id} is {run.state}", [run.id])
    else:
        print_ids([run.id])
    warn(run.warnings)
    if run.state is State.CANCELLED:
        warn([f"it is cancelled: {run.reason}"])
    if sys.stdout.isatty() and not run.warnings and run.state in (State.RUNNING, State.STAGED):
        remark(run.reason or f"it is running on {'GPU ' + ','.join(run.gpus) if run.gpus else run.host}")
    return [run.id]


def wait_for(client: Client, ids: list[int]) -> None:
    from gpuq.cli.runs.wait import wait_and_exit

    wait_and_exit(client, Chosen(runs=id_ranges(ids)))


def _spec_of(fields: dict[str, Any]) -> RunSpec:
    if fields.keys() & {"params", "rows", "commands", "sweep_file", "extend", "after_each"}:
        return SweepSpec(**fields)
    if "seed" in fields and "trials" not in fields:
        raise click.UsageError("--seed is for a search, with --trials. Your program's own options go after its name")
    for name in fields:
        if name == "params_as" or name not in RunSpec.__dataclass_fields__:
            raise click.UsageError(f"--{name.replace('_', '-')} is for a sweep: add -p, --params or --commands")
    return RunSpec(**fields)


def _remark_on_seed(fields: dict[str, Any], seed: int | None) -> None:
    """Names the seed that draws the same trials again. None does for TPE, or for an extension."""
    if seed is not None and not fields.keys() & {"seed", "extend"} and fields.get("search") != "tpe":
        remark(f"--seed {seed} draws these trials again")


def print_ids(ids: list[int], sweep: int | None = None) -> None:
    which = f"{'runs' if len(ids) > 1 else 'run'} {some(id_ranges(ids))}"
    sentence = f"staged {which}" if sweep is None else f"staged sweep {sweep}: {count(len(ids), 'run')} ({which})"
    if sys.stdout.isatty():
        say_staged(sentence, ids)
        return
    say_staged("\n".join(map(str, ids)), ids)
    if sweep is not None:
        remark(sentence)
