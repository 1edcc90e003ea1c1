"""What runs take on disk, and what `rm` frees."""

from dataclasses import dataclass, field

from gpuq.views.replies import Changes


@dataclass(frozen=True)
class SweepDiskUse:
    """The bytes of one sweep's selected runs. With no `sweep`, those of the runs that are in none."""

    sweep: int | None
    name: str | None
    runs: int
    log_bytes: int
    snapshot_bytes: int
    dir_bytes: int
    elsewhere: dict[str, int]  # by host: how many of its runs ran there, and have no directory that this host can see


@dataclass(frozen=True)
class DiskUse:
    """The sweeps, largest first, and totals in which what several of them share counts once."""

    host: str  # on which the directories were measured
    sweeps: list[SweepDiskUse]
    log_bytes: int
    snapshot_bytes: int
    dir_bytes: int
    warnings: list[str]


@dataclass(frozen=True)
class DirectoryFate:
    """A removed run's directory. It was deleted, or in a dry run would be, unless it has a `reason` to stay."""

    run: int
    path: str
    bytes: int | None = None  # of one that is deleted
    reason: str | None = None
    host: str | None = None  # where it is, if the service can't see it


@dataclass(frozen=True)
class Removed(Changes):
    """The runs that `rm` has removed, or would."""

    kept: list[int] = field(default_factory=list)  # by `keep_best`: best first, then those that it could not rank
    log_bytes: int = 0
    dirs: list[DirectoryFate] = field(default_factory=list)
    dry_run: bool = False
