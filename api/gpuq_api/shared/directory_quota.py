"""Enforces `max_directory` on each member's directory on this host."""

import logging
import subprocess
from pathlib import Path

from gpuq.attempt.owner import Owner
from gpuq.base import settings
from gpuq.base.settings import Home
from gpuq.base.units import show_mib
from gpuq.linux import privileges
from gpuq.model import Board, Lease
from gpuq.store import Store
from gpuq.store.actions import Action

log = logging.getLogger(__name__)

MEASURE_EVERY_S = 5
MEASURE_S = 60
# Of the limit: what a running run may still add to a directory that is past it.
LEEWAY = 0.01


class DirectoryQuota:
    """Past the limit, a member's submits are refused, their runs wait, and a run that goes on adding is cancelled."""

    def __init__(self, store: Store, home: Home) -> None:
        self._store, self._home = store, home
        self.refusals: dict[str, str] = {}  # by member
        self._bytes_when_full: dict[int, int] = {}  # by lease: its own files, when the directory was first seen full

    def enforce(self) -> None:
        board, host, refusals = self._store.board.read(), settings.host(), {}
        full_leases: set[int] = set()
        for name, person in board.people.items():
            limit_mib, owner = board.policy.limits_of(name).max_directory_mib, Owner.named(self._home, name)
            if limit_mib is not None and owner.is_known and _exceeds(owner.home.path, limit_mib):
                refusals[name] = (
                    f"the files of {name} in {owner.home.path} on {host} are past their limit of "
                    f"{show_mib(limit_mib)} (max_directory)"
                )
                for lease in _leases_here(board, name):
                    full_leases.add(lease.id)
                    self._cancel_if_growing(owner, lease, limit_mib, refusals[name])
            if (name in refusals) != (host in person.full_directory_on):
                self._store.people.set_directory_full(name, host, is_full=name in refusals)
        self.refusals = refusals
        self._bytes_when_full = {lease: size for lease, size in self._bytes_when_full.items() if lease in full_leases}

    def _cancel_if_growing(self, owner: Owner, lease: Lease, limit_mib: int, why: str) -> None:
        assert lease.claim
        tree = owner.home.trees / Path(lease.claim.record).name
        size = _disk_bytes(tree, owner.metrics_file(self._store.id, lease.run))
        if size is None or size - self._bytes_when_full.setdefault(lease.id, size) > LEEWAY * limit_mib * 2**20:
            log.info("cancelling run %d: %s", lease.run, why)
            self._store.runs.warn(lease.run, f"it was cancelled for adding more while {why}: write to its --run-dir")
            self._store.actions.apply(Action.CANCEL, [lease.run], None)


def _leases_here(board: Board, name: str) -> list[Lease]:
    own = (lease for lease in board.leases if lease.shape.owner == name and lease.host == settings.host())
    return [lease for lease in own if lease.claim and not lease.stop]


def _exceeds(directory: Path, limit_mib: int) -> bool:
    """Whether the directory is over the limit, or has more files than can be counted in time."""
    size = _disk_bytes(directory) if directory.is_dir() else 0
    return size is None or size > limit_mib * 2**20


def _disk_bytes(*paths: Path) -> int | None:
    """Returns what the files take on their disk, or None if counting takes too long.

    `du` runs as root, so that a member can hide nothing from it. It opens no file, and follows no link below a path.
    """
    try:
        result = subprocess.run(
            ["du", "-skxc", "--", *paths],
            env={"PATH": privileges.PLAIN_PATH},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # files come and go as it counts
            timeout=MEASURE_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return None
    total_kib, _ = result.stdout.splitlines()[-1].split()
    return int(total_kib) * 1024
