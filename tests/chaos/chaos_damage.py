"""Damage to the files that gpuq reads back."""

import contextlib
import os
from pathlib import Path

import psutil

WAYS = ("deleted", "emptied", "cut short", "made a directory")


def damage(path, way):
    """Returns False if the file is not there. A socket has no content, so a plain file takes its place."""
    try:
        if way == "deleted":
            path.unlink()
        elif way == "made a directory":
            path.unlink()
            path.mkdir()
        elif path.is_socket():
            path.unlink()
            path.touch()
        else:
            os.truncate(path, 0 if way == "emptied" else path.stat().st_size // 2)
    except (FileNotFoundError, FileExistsError, IsADirectoryError, PermissionError):
        return False
    return True


def remove_directory(path):
    """What an operator would do on being told that it is in the way."""
    with contextlib.suppress(OSError):
        path.rmdir()


def shared_files(queue, kind):
    """The files of the whole queue, and not of one run."""
    if kind == "socket":
        return sorted([*queue.home.glob("*.sock"), *(queue.shared.glob("*.sock") if queue.members else ())])
    cards = Path(queue.env["GPUQ_LOCK_DIR"]).glob("gpuq-*.lock")
    return sorted(
        [*queue.home.glob("*.lock"), *queue.home.glob("workers/*.lock"), *queue.home.glob("redis/lock"), *cards]
    )


def file_of_run(queue, kind, process):
    """The log, record or snapshot's manifest of the attempt that a process belongs to. None if it has ended."""
    try:
        environment, directory = process.environ(), Path(process.cwd())
    except psutil.Error:
        return None
    if "GPUQ_ATTEMPT" not in environment:
        return None
    match kind:
        case "log":
            found = queue.home.glob(f"logs/*/{environment['GPUQ_RUN_ID']}.{environment['GPUQ_ATTEMPT']}.log")
        case "record":
            found = [Path(environment["GPUQ_ATTEMPT_RECORD"])]
        case "manifest":
            found = [parent / "manifest.json" for parent in directory.parents if parent.parent.name == "trees"]
    return next(iter(found), None)
