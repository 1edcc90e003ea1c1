"""`gpuq show`: the facts of one run."""

import os
import shlex
from datetime import datetime

import click

from gpuq.base import units
from gpuq.base.text import count, some
from gpuq.cli.common import STATE_COLOURS, about_in, json_option, print_json, say
from gpuq.cli.output import table
from gpuq.client import Client
from gpuq.views import Attempt, Run, RunChange


@click.command()
@click.argument("run_id", metavar="ID", type=int)
@json_option
def show(run_id: int, as_json: bool) -> None:
    """Show one run, with its attempts.

    \b
      gpuq show 7
    """
    run = Client().run(run_id)
    if as_json:
        print_json(run)
        return
    state = "frozen" if run.frozen_at else run.state
    say(f"run {run.id}: {click.style(state, fg=STATE_COLOURS.get(state))}")
    for label, value in _facts(run):
        if value:
            first, *rest = table.wrap(value, " " * 12, table.terminal_width()) or [""]
            say("\n".join([f"  {label:<10}{first.lstrip()}", *rest]))


def _facts(run: Run) -> list[tuple[str, str | None]]:
    usage = [
        run.peak_memory_mib and f"{units.show_mib(run.peak_memory_mib)} at its peak",
        run.mean_utilization is not None and f"{run.mean_utilization:g}% mean utilization",
    ]
    of_host = [
        run.cpus and count(run.cpus, "core"),
        run.mem_mib and f"{units.show_mib(run.mem_mib)} of memory",
        run.peak_host_memory_mib and f"{units.show_mib(run.peak_host_memory_mib)} at its peak",
    ]
    expected = [
        run.expected_start_at and f"starts {about_in(run.expected_start_at)}",
        run.expected_end_at and f"ends {about_in(run.expected_end_at)}, at {_local_time(run.expected_end_at)}",
    ]
    code = [
        run.code,
        run.git_commit and f"commit {run.git_commit[:12]}",
        run.git_dirty and "with uncommitted changes",
        run.snapshot and "frozen",
    ]
    objective = f"{run.objective_metric} {units.show_number(run.objective)}{', and then diverged' * run.diverged}"
    left = "" if run.time_left_s is None else f", {units.show_seconds(run.time_left_s)} left"
    return [
        ("reason", run.reason),
        *(("warning", warning) for warning in run.warnings if warning != run.reason),
        ("name", run.name),
        ("command", shlex.join(run.command)),
        ("directory", run.cwd),
        ("own dir", run.dir if run.dir and os.path.isdir(run.dir) else None),
        ("output", run.slurm.output if run.slurm else None),
        ("errors", run.slurm.error if run.slurm and run.slurm.error != run.slurm.output else None),
        ("code", ", ".join(each for each in code if each)),
        ("sweep", None if run.sweep is None else " ".join([str(run.sweep), *map("=".join, run.params.items())])),
        ("parent", None if run.parent is None else f"run {run.parent}"),
        ("replaces", None if run.replaces is None else f"run {run.replaces}"),
        ("priority", str(run.priority) if run.priority else None),
        ("gives way", "to a more deserving run" if run.preemptible else None),
        ("freezable", "yes" if run.freezable else None),
        ("limit", units.show_seconds(run.time_limit_s) if run.time_limit_s else None),
        ("submitted", f"{_local_time(run.submitted_at)} by {run.owner}"),
        ("time", None if run.elapsed_s is None else units.show_seconds(run.elapsed_s)),
        ("progress", None if run.progress is None else f"{run.progress:.0%}{left}"),
        ("pace", f"{run.steps_per_s:g} steps a second" if run.steps_per_s else None),
        ("packing", run.packing),
        ("estimate", ", ".join(each for each in expected if each)),
        (run.rank_by, objective if run.objective_metric else None),
        ("metrics", some((f"{name} {units.show_number(value)}" for name, value in run.metrics.items()), 20)),
        ("GPU use", ", ".join(each for each in usage if each)),
        ("host use", ", ".join(each for each in of_host if each)),
        *(("changed", _change(each)) for each in run.changes),
        *((f"attempt {each.attempt}", _attempt(each)) for each in run.attempts),
        *(("admin", f"{each.action} by {each.by}, at {_local_time(each.at)}") for each in run.admin_actions),
        ("details", f"are for {run.owner} and the admins" if run.redacted else None),
    ]


def _change(change: RunChange) -> str:
    if change.field == "env":
        what = f"env {change.new}"
    else:
        what = f"{change.field.removeprefix('params.')} from {change.old or 'none'} to {change.new or 'none'}"
    return f"{what}, at {_local_time(change.at)}"


def _attempt(attempt: Attempt) -> str:
    where = f"GPU {','.join(attempt.gpus)}" if attempt.gpus else "no GPU"
    ending = f" to {_local_time(attempt.ended_at)}" if attempt.ended_at else ""
    reason = f": {attempt.reason}" if attempt.reason else ""
    return f"{where} on {attempt.host}, from {_local_time(attempt.started_at)}{ending}{reason}"


def _local_time(timestamp: str) -> str:
    return f"{datetime.fromisoformat(timestamp).astimezone():%Y-%m-%d %H:%M:%S}"
