"""`gpuq du`: the bytes of logs, snapshots and run directories, by sweep."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from gpuq.attempt import directories
from gpuq.attempt.directories import Measured, RunDirectory
from gpuq.base import files, settings
from gpuq.base.text import id_ranges, shown_name, some
from gpuq.model import StoredRun
from gpuq.views import DiskUse, State, SweepDiskUse
from gpuq.wire.selection import Selection
from gpuq_api.context import Context
from gpuq_api.disk.stored_runs import MEASURE_S, directory_of, ended_log_bytes
from gpuq_api.queries.selection import own_scope_of

# For a member's process, beyond the time in which it is to measure.
SPARE_S = 10


@dataclass
class _Group:
    name: str | None
    runs: int = 0
    log_bytes: int = 0
    snapshots: set[str] = field(default_factory=set)
    directories: list[RunDirectory] = field(default_factory=list)


def disk_use(service: Context, selection: Selection) -> DiskUse:
    store, here = service.store, settings.host()
    groups: dict[int | None, _Group] = {}
    by_member = defaultdict[str | None, list[RunDirectory]](list)
    for run in store.runs.read(store.runs.ids(own_scope_of(service, selection))):
        name = run.submission.options.name
        group = groups.setdefault(run.sweep, _Group(shown_name(name) if name and run.sweep else None))
        group.runs += 1
        group.log_bytes += _log_bytes(service, run)
        if run.submission.archive_blob and not run.is_snapshot_pruned:
            group.snapshots.add(run.submission.archive_blob)
        if directory := directory_of(run):
            group.directories.append(directory)
            by_member[run.submission.member].append(directory)
    snapshots = store.runs.blob_sizes({name for group in groups.values() for name in group.snapshots})
    measured = _measure(service, by_member)

    def row(sweep: int | None, group: _Group) -> SweepDiskUse:
        unseen = Counter(each.host for each in group.directories if each.host != here and not measured[each.run])
        sizes = (
            sum(map(snapshots.__getitem__, group.snapshots)),
            _total(measured[each.run] for each in group.directories),
        )
        return SweepDiskUse(sweep, group.name, group.runs, group.log_bytes, *sizes, dict(unseen))

    rows = [row(sweep, group) for sweep, group in groups.items()]
    rows.sort(key=lambda each: -(each.log_bytes + each.snapshot_bytes + each.dir_bytes))
    partial = id_ranges(run_id for run_id, each in measured.items() if each and not each.is_whole)
    warning = f"these runs' directories take more, as a part could not be read within {MEASURE_S} s: {some(partial)}"
    totals = sum(each.log_bytes for each in rows), sum(snapshots.values()), _total(measured.values())
    return DiskUse(here, rows, *totals, [warning] if partial else [])


def _log_bytes(service: Context, run: StoredRun) -> int:
    under_way = service.home.log(service.store.id, run.id, len(run.attempts)) if run.state is State.RUNNING else None
    return ended_log_bytes(run) + (files.size_of(under_way) if under_way else 0)


def _measure(service: Context, by_member: dict[str | None, list[RunDirectory]]) -> dict[int, Measured | None]:
    """Measures each person's directories with their own rights."""
    measured: dict[int, Measured | None] = {}
    deadline = time.monotonic() + MEASURE_S
    for member, wanted in by_member.items():
        left_s = max(0, deadline - time.monotonic())
        try:
            sizes = service.owner(member).calling(directories.measure, left_s + SPARE_S)(
                wanted, settings.host(), left_s
            )
        except OSError:  # as on a disk that hangs
            sizes = [Measured(each.path, 0, is_whole=False) for each in wanted]
        measured.update(zip((each.run for each in wanted), sizes, strict=True))
    return measured


def _total(measured: Iterable[Measured | None]) -> int:
    """Adds up directories. One that is there twice, or is in another, counts once."""
    total, outer = 0, None
    for path, size in sorted({os.path.join(each.path, ""): each.bytes for each in measured if each}.items()):
        if outer is None or not path.startswith(outer):
            total, outer = total + size, path
    return total
