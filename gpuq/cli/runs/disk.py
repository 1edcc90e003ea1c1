"""`gpuq du` and `gpuq rm`: what runs take on disk, and deleting them."""

from collections import Counter

import click

from gpuq.base.text import count, id_ranges, printable, some
from gpuq.base.units import show_bytes
from gpuq.cli.common import json_option, print_json, remark, say, warn
from gpuq.cli.output import table
from gpuq.cli.runs.actions import report_changes
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.views import DiskUse, Removed, SweepDiskUse

_SIZES = ("LOGS", "SNAPSHOTS", "DIRS", "TOTAL")
_RUNNING = "a running run must be cancelled first, and have stopped"


@click.command()
@selects_runs(required=False)
@json_option
def du(chosen: Chosen, as_json: bool) -> None:
    """Show what runs take on disk, by sweep.

    \b
      gpuq du
      gpuq du --state failed
    """
    use = Client().du(**chosen)
    if as_json:
        print_json(use)
        return
    if not use.sweeps:
        remark("no runs match")
        return
    rows: list[table.Row] = [
        [str(each.sweep or "none"), f"{each.runs:,}", *_sizes(each), each.name or ""] for each in use.sweeps
    ]
    if len(rows) > 1:
        rows.append(["all", f"{sum(each.runs for each in use.sweeps):,}", *_sizes(use), ""])
    say("\n".join(table.render(["SWEEP", "RUNS", *_SIZES, "NAME"], rows, right=("RUNS", *_SIZES), flexible="NAME")))
    for host, runs in sum((Counter(each.elsewhere) for each in use.sweeps), Counter[str]()).items():
        remark(f"not counted: any directories of {count(runs, 'run')} on {host}, which {use.host} can't see")
    warn(use.warnings)


def _sizes(use: DiskUse | SweepDiskUse) -> list[str]:
    sizes = use.log_bytes, use.snapshot_bytes, use.dir_bytes
    return [show_bytes(size) for size in (*sizes, sum(sizes))]


@click.command()
@selects_runs(required=True)
@click.option("--keep-best", type=click.IntRange(1), metavar="N", help="Keep the N best, and all that have not ended.")
@click.option("--with-dirs", is_flag=True, help="Also delete the run directories that gpuq made.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@json_option
def rm(chosen: Chosen, keep_best: int | None, with_dirs: bool, dry_run: bool, as_json: bool) -> None:
    """Delete runs and their logs.

    \b
      gpuq rm --state failed
      gpuq rm --sweep 3 --keep-best 2 --with-dirs --dry-run
    """
    removed = Client().remove(**chosen, keep_best=keep_best, with_dirs=with_dirs, dry_run=dry_run)
    if not as_json:
        _list(removed)
    warn(removed.warnings)
    if removed.kept and not removed.run_ids:
        remark("there is nothing to remove")
    else:
        needs = "--keep-best removes only runs that have ended" if keep_best else _RUNNING
        report_changes(removed, "would remove" if dry_run else "removed", needs)
    if as_json:
        print_json(removed)


def _list(removed: Removed) -> None:
    """Says what goes and what stays."""
    remove, delete, keep = (
        ("would remove", "would delete", "would keep") if removed.dry_run else ("removed", "deleted", "kept")
    )
    lines = []
    if removed.kept:
        lines.append(f"{keep} {count(len(removed.kept), 'run')}, best first: {some(removed.kept, 20)}")
    if removed.run_ids and (removed.dry_run or removed.kept or removed.dirs):
        lines.append(f"{remove} {' '.join(id_ranges(removed.run_ids))}, with {show_bytes(removed.log_bytes)} of logs")
    for each in removed.dirs:
        size = "" if each.bytes is None else f" ({show_bytes(each.bytes)})"
        lines.append(f"{keep} {each.path}: {each.reason}" if each.reason else f"{delete} {each.path}{size}")
    if deleted := [each.bytes or 0 for each in removed.dirs if not each.reason]:
        lines.append(f"{delete} {show_bytes(sum(deleted))} in {len(deleted):,} of {len(removed.dirs):,} directories")
    if lines:
        say("\n".join(map(printable, lines)))
