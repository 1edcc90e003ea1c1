"""The disk of the state directory."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from gpuq.base.settings import Home
from gpuq.base.units import show_mib
from gpuq.cli.doctor.findings import Finding, Level

FULL_MIB, LOW_MIB = 16, 1024
NETWORK_FILESYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs")


def check_disk() -> Iterator[Finding]:
    home = Home.from_environment().path
    existing = next(path for path in (home, *home.parents) if os.path.exists(path))
    elsewhere = "set GPUQ_HOME to a directory on a local disk"
    if not existing.is_dir() or not os.access(existing, os.W_OK | os.X_OK):
        summary = f"the state directory {home} can't be written, because of {existing}"
        yield Finding("disk", Level.ERROR, summary, f"Make that a directory that you may write, or {elsewhere}")
        return
    disk = os.statvfs(existing)
    free_mib = disk.f_bavail * disk.f_frsize // 2**20
    summary = f"{show_mib(free_mib)} free for the store and logs in {home}"
    make_room = f"Make room (`gpuq prune --older-than 30d` deletes old runs with their logs), or {elsewhere}"
    if disk.f_files and not disk.f_favail:
        yield Finding("disk", Level.ERROR, f"the disk of {home} has no inodes left", make_room)
    elif free_mib < LOW_MIB:
        yield Finding("disk", Level.ERROR if free_mib < FULL_MIB else Level.WARNING, f"only {summary}", make_room)
    else:
        yield Finding("disk", Level.OK, summary)
    kind = _filesystem(existing)
    if kind in ("tmpfs", "ramfs"):
        summary = f"{home} is in memory ({kind}), so a reboot loses the queue"
        yield Finding("disk", Level.WARNING, summary, f"To keep it, {elsewhere}")
    elif kind.startswith(NETWORK_FILESYSTEMS):
        summary = f"{home} is on a network file system ({kind}), and every change of a run waits for a write to it"
        yield Finding("disk", Level.NOTE, summary, f"If gpuq is slow, {elsewhere}")


def _filesystem(path: Path) -> str:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.is_relative_to(mount.mountpoint)]
    # Of two mounts on one place, the later hides the earlier.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
