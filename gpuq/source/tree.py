"""The directory in which one attempt of a snapshot runs.

Frozen files are real files in it, and everything else of the user's directory is a link. What the run
writes through a link is in the user's directory at once; the rest is moved there when the attempt ends.
"""

import contextlib
import json
import os
import shutil
import stat
import time
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from gpuq.base import files
from gpuq.base.text import count, some
from gpuq.model import StoredSource
from gpuq.source import worktree
from gpuq.source.archive import DamagedTree, members
from gpuq.source.delivery import Transfer, deliver
from gpuq.source.state import MAX_FILE_BYTES

__all__ = ["DamagedTree", "HandBack", "Tree"]

_BYTECODE = "__pycache__"
_FULL_DISK_BYTES = 256 * 1024
# Two checkpoints of one model differ in size by far less than this.
_CUT_BELOW_SHARE = 0.9


@dataclass(frozen=True)
class HandBack:
    """What became of the files that a run wrote."""

    warnings: list[str] = field(default_factory=list)
    failure: str | None = None  # why they did not arrive, where they are, and what to do


class Tree:
    def __init__(self, directory: Path, source: StoredSource) -> None:
        self._directory = directory
        self._original = Path(source.root)
        # The root's neighbours are linked too, so that ../data and ../results lead where they used to.
        self._top = directory / "tree"
        self.root = self._top / self._original.name
        self._manifest = directory / "manifest.json"
        # Tells a tree that was never finished, which holds nothing of the run's, from one that has lost its manifest.
        self._unfinished = directory / "unfinished"
        # Tells a directory that has gone, as with its disk, from one that this host never had.
        self._had_original = directory / "had-original"
        self._commit = source.commit

    def translate(self, path: str) -> str:
        """Where a path of the user's directory is in the tree."""
        resolved = Path(os.path.realpath(path))
        is_inside = path.startswith("/") and resolved.is_relative_to(self._original)
        return str(self.root / resolved.relative_to(self._original)) if is_inside else path

    def build(self, archive: str, cwd: str) -> None:
        """Lays the tree out anew. Raises DamagedTree for a bad archive, and OSError for the host's trouble."""
        self.remove()
        try:
            self.root.mkdir(parents=True)
            self._unfinished.touch()
            frozen = self._unpack(archive)
            Path(self.translate(cwd)).mkdir(parents=True, exist_ok=True)
            directories = [Path(name) for name, _, _ in os.walk(self._top)]
            if self._commit and os.path.exists(self._original / ".git"):
                worktree.detach(self.root, self._original, self._commit)
            for directory in directories:
                self._link_unfrozen(directory)
            if self._original.is_dir():
                self._had_original.touch()
            self._unfinished.unlink()  # first, so that the manifest's sync makes this last too
            files.write_private(self._manifest, json.dumps(frozen))
        except BaseException:
            self.remove()
            raise

    def hand_back(
        self, run_id: int, *, was_built: bool = False, has_completed: bool = True, age_s: float = 0
    ) -> HandBack:
        """Moves what the run wrote to the user's directory, and removes the tree. What can't be moved stays in it.

        `age_s` is how long ago the command started. Raises DamagedTree, and leaves the tree as it is, if there is no
        telling what the run wrote.
        """
        if os.path.exists(self._unfinished) or not (was_built or os.path.lexists(self._directory)):
            self.remove()
            return HandBack()
        frozen = self._read_manifest()
        try:
            written = self._written(frozen)
        except OSError as error:
            return HandBack(failure=f"what it wrote could not be listed ({error}): look for it in {self.root}")
        if written and not os.path.isdir(self._original):
            if os.path.exists(self._had_original):
                return self._keep_in_tree(written, "the directory is gone")
            return HandBack([f"{self._original} does not exist on its host, so what it wrote is in {self.root} there"])
        try:
            renamed = self._deliver(written, frozen, run_id, has_completed, age_s)
        except OSError as error:
            return self._keep_in_tree(written, error.strerror or str(error))
        self.remove()
        if not renamed:
            return HandBack()
        names = some(map(str, renamed), 3)
        return HandBack([f"files that it wrote could not safely replace yours, so they are kept as {names}"])

    def remove(self) -> None:
        """Removes the tree. It is moved aside first, so that what a crash leaves is not taken for a damaged tree."""
        aside = self._directory.with_name(f"{self._directory.name}.removed")
        shutil.rmtree(aside, ignore_errors=True)
        with contextlib.suppress(OSError):
            self._directory.unlink()  # if a file has taken its place
        with contextlib.suppress(OSError):
            self._directory.rename(aside)
        shutil.rmtree(aside, ignore_errors=True)
        with contextlib.suppress(OSError):
            self._unfinished.touch()  # if it could not be moved

    def _unpack(self, archive: str) -> dict[str, int]:
        """Writes the frozen files, and returns each one's checksum."""
        frozen = {}
        for member, data in members(archive):
            path = self.root / member.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            path.chmod(member.mode & 0o777 | 0o400)
            os.utime(path, (member.mtime, member.mtime))
            frozen[str(path.relative_to(self._top))] = zlib.crc32(data)
        return frozen

    def _read_manifest(self) -> dict[str, int]:
        if not os.path.isdir(self.root):
            raise DamagedTree(f"its snapshot's directory {self.root} is gone, with what it wrote there")
        try:
            if not stat.S_ISREG(self._manifest.stat().st_mode):
                problem = "is not a file"
            elif isinstance(frozen := json.loads(self._manifest.read_bytes()), dict):
                return frozen
            else:
                problem = "is not a list of files"
        except FileNotFoundError:
            problem = "is gone"
        except OSError as error:
            problem = f"can't be read ({error.strerror})"
        except ValueError:
            problem = "is empty or cut short"
        raise DamagedTree(f"its snapshot's manifest {self._manifest} {problem}, so what it wrote stays in {self.root}")

    def _users_path(self, path: Path) -> Path:
        return self._original.parent / path.relative_to(self._top)

    def _link_unfrozen(self, directory: Path) -> None:
        users_path = self._users_path(directory)
        if os.access(users_path, os.R_OK) and users_path.is_dir():
            for name in set(os.listdir(users_path)) - {_BYTECODE, *os.listdir(directory)}:
                (directory / name).symlink_to(users_path / name)

    def _written(self, frozen: dict[str, int]) -> list[Path]:
        written = []
        for name, subdirectories, names in os.walk(self._top, onerror=_raise):
            directory = Path(name)
            subdirectories[:] = [each for each in subdirectories if not self._is_scratch(directory / each)]
            if not subdirectories and not names and directory != self.root:
                written.append(directory)
            for path in (directory / each for each in [*subdirectories, *names]):
                if path.is_symlink():
                    if path.readlink() != self._users_path(path):
                        written.append(path)
                elif path.is_file() and not _is_as_frozen(path, frozen.get(str(path.relative_to(self._top)))):
                    written.append(path)
        return written

    def _is_scratch(self, directory: Path) -> bool:
        is_worktree = directory == self.root / ".git" and (directory / "commondir").exists()
        return is_worktree or directory.name == _BYTECODE

    def _deliver(
        self, written: list[Path], frozen: dict[str, int], run_id: int, has_completed: bool, age_s: float
    ) -> list[Path]:
        """Copies what the run wrote to the user's directory. Returns the names that files took instead of their own."""
        empty_directories = {path for path in written if not path.is_symlink() and path.is_dir()}
        sources = {self._users_path(path): path for path in written if path not in empty_directories}
        transfers = [self._transfer(path, sources) for path in sources.values()]
        transfers.sort(key=lambda transfer: not transfer.must_copy)  # a backup is in place before its file is replaced
        # As by `mv out out.old`, which only renames the link: the run meant to keep what is in there.
        moved_aside = {path.readlink() for path in sources.values() if path.is_symlink()}
        moved_aside -= {self._original, *self._original.parents}
        # The clock may have stepped back since, which makes a later change look earlier.
        started_at = min(self._manifest.stat().st_mtime, time.time() - age_s)
        is_disk_full = shutil.disk_usage(self._directory).free < _FULL_DISK_BYTES
        least_share = 1 if is_disk_full else 0 if has_completed else _CUT_BELOW_SHARE

        def may_replace(transfer: Transfer) -> bool:
            """Whether the user's file is one that the run saw, and chose to overwrite with a whole one."""
            source, target = transfer.source, transfer.target
            if transfer.link is not None:
                return target.is_symlink()
            if not target.is_file() or not moved_aside.isdisjoint(target.parents):
                return False
            if source.stat().st_size < least_share * target.stat().st_size:
                return False
            if (checksum := frozen.get(str(sources[target].relative_to(self._top)))) is not None:
                return _is_as_frozen(target, checksum) and not _is_remnant(source, target)
            # Unlike the time of its last write, this also changes when another file is renamed to it.
            return max(target.stat().st_ctime, target.lstat().st_ctime) < started_at

        for directory in empty_directories:
            self._users_path(directory).mkdir(parents=True, exist_ok=True)
        return deliver(transfers, may_replace, self._directory.name, f"run{run_id}")

    def _transfer(self, path: Path, sources: dict[Path, Path]) -> Transfer:
        target = self._users_path(path)
        if not path.is_symlink():
            return Transfer(path, target)
        # As after `mv best.pt old.pt`, which only renames the link, and a new best.pt.
        if path.readlink() in sources and path.is_file():
            return Transfer(path.readlink(), target, must_copy=True)
        link = os.readlink(path).replace(str(self._top), str(self._original.parent).rstrip("/"), 1)
        return Transfer(path, target, link)

    def _keep_in_tree(self, written: list[Path], why: str) -> HandBack:
        """Leaves only what the run wrote in the tree, so that its owner can move all of that and no old code."""
        wanted = {each for path in written for each in (path, *path.parents)}
        for name, subdirectories, names in os.walk(self._top):
            for path in {Path(name, each) for each in [*subdirectories, *names]} - wanted - {self.root}:
                with contextlib.suppress(OSError):
                    if path.is_symlink() or not path.is_dir():
                        path.unlink()
                    else:
                        shutil.rmtree(path)
        is_inside = all(path.is_relative_to(self.root) for path in written)
        kept, place = (self.root, self._original) if is_inside else (self._top, self._original.parent)
        return HandBack(
            failure=f"what it wrote could not be moved to {place} ({why}). "
            f"It is kept on its host, as {count(len(written), 'file')} in {kept}: mend that, and move them yourself"
        )


def _is_as_frozen(path: Path, checksum: int | None) -> bool:
    return checksum is not None and path.stat().st_size <= MAX_FILE_BYTES and zlib.crc32(path.read_bytes()) == checksum


def _is_remnant(copy: Path, original: Path) -> bool:
    """Whether the copy is the original emptied, cut short or ending in zeros, as a power cut leaves a new file."""
    if copy.stat().st_size > original.stat().st_size:
        return False
    return original.read_bytes().startswith(copy.read_bytes().rstrip(b"\0"))


def _raise(error: OSError) -> None:
    """Has `os.walk` fail at a directory that can't be listed, which may hold results."""
    raise error
