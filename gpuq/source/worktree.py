"""A snapshot's own `.git`, so that a run which asks git for its commit is told the snapshot's."""

import contextlib
import os
from pathlib import Path

from gpuq.errors import GpuqError
from gpuq.source import git

# git itself finds these through `commondir`. Libraries that read a repository, and submodules, look for them here.
_LINKED = ("objects", "refs", "config", "modules")


def detach(root: Path, original: Path, commit: str) -> None:
    """Makes `root` a work tree of the repository in `original`, with a HEAD and an index of its own.

    It is what `git worktree add --detach` makes, but leaves no note in the user's repository.
    """
    shared, own = _shared_directory(original), root / ".git"
    own.mkdir()
    (own / "HEAD").write_bytes(os.fsencode(f"{commit}\n"))
    (own / "commondir").write_bytes(os.fsencode(f"{shared}\n"))
    for name in _LINKED:
        (own / name).symlink_to(shared / name)
    # This host may lack the commit. HEAD names it all the same.
    with contextlib.suppress(GpuqError, OSError):
        git.run(root, ["--git-dir=.git", "read-tree", "HEAD"], wait_s=git.WORKER_WAIT_S)


def _shared_directory(original: Path) -> Path:
    """Where objects and refs are. In a submodule or a second work tree, `.git` only points there."""
    with contextlib.suppress(GpuqError, OSError):
        (directory,) = git.run(original, ["rev-parse", "--git-common-dir"], wait_s=git.WORKER_WAIT_S)
        return original / directory.removesuffix("\n")
    return original / ".git"
