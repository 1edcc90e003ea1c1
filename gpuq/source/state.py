"""The state of a directory's files: their commit, and the content of each."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuq.errors import GpuqError
from gpuq.source import git
from gpuq.source.code import SCRIPTS, is_code, is_untracked_code, output_directory_of
from gpuq.wire.requests import Source

MAX_FILE_BYTES = 2**20
MAX_NOTED_FILES = 300
NOTED_DIGITS = 8
MAX_LISTED = 20_000  # entries of one directory
_MAX_FILES_OUTSIDE_GIT = 2000
_MAX_HASHED_BYTES = 64 * 2**20
_MAX_SAMPLED = 200  # entries in which a directory outside git has to show that it holds code

# For each file's name, the name that git would give its content: empty if it is gone.
Blobs = dict[str, str]


@dataclass(frozen=True)
class CodeState:
    root: Path
    blobs: Blobs
    uncommitted: Blobs
    commit: str | None = None
    is_repository: bool = False

    @property
    def is_dirty(self) -> bool | None:
        return bool(self.uncommitted) if self.is_repository else None


@dataclass(frozen=True)
class Fingerprint:
    """What `Source.digest` holds. With the commit, it is enough to name the files that change later."""

    code: str
    uncommitted: Blobs | None  # None if there were too many to note

    def dumps(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))

    @classmethod
    def loads(cls, text: str) -> "Fingerprint | None":
        """Reads a fingerprint. None for any other text, which a client may have sent."""
        try:
            fields = json.loads(text)
            uncommitted = fields["uncommitted"]
            return cls(fields["code"], None if uncommitted is None else {**uncommitted})
        except (ValueError, TypeError, KeyError, RecursionError):
            return None


def inspect(directory: Path) -> Source | None:
    """The state of a directory's code, for a submit. None if there is no code here, or git can't tell."""
    try:
        state = read(directory)
    except (GpuqError, OSError):
        return None
    if state is None:
        return None
    noted = abbreviated(only_code(state.uncommitted))
    fingerprint = Fingerprint(digest(only_code(state.blobs)), noted if len(noted) <= MAX_NOTED_FILES else None)
    return Source(str(state.root), fingerprint.dumps(), state.commit, state.is_dirty)


def read(directory: Path, wait_s: float = git.WAIT_S) -> CodeState | None:
    """Reads a directory's files. None if there is no code here. Raises GpuqError or OSError if it can't be read."""
    root = git.repository_of(directory)
    return _read_repository(root, wait_s) if root else _read_directory(directory)


def only_code(blobs: Blobs) -> Blobs:
    return {name: blob for name, blob in blobs.items() if is_code(name)}


def abbreviated(blobs: Blobs) -> Blobs:
    return {name: blob[-NOTED_DIGITS:] for name, blob in blobs.items()}


def digest(blobs: Blobs) -> str:
    """A digest of names and content alone, so committing what was submitted does not change it."""
    listing = "\0".join(f"{name}\0{blob}" for name, blob in sorted(blobs.items()) if blob)
    return hashlib.sha256(os.fsencode(listing)).hexdigest()[:32]


def _read_repository(root: Path, wait_s: float) -> CodeState:
    index, status = git.run(
        root,
        ["ls-files", "-z", "--stage"],
        ["status", "-z", "--porcelain=v2", "--branch", "--no-ahead-behind", "--no-renames", "--untracked-files=all"],
        wait_s=wait_s,
    )
    staged = {entry.partition("\t")[2]: entry.split(" ", 2)[1] for entry in git.entries(index)}
    commit, changed, untracked = None, [], []
    for entry in git.entries(status):
        if entry.startswith("# branch.oid ") and not entry.endswith("(initial)"):
            commit = entry.rpartition(" ")[2]
        elif entry[0] in "1u":
            changed.append(entry.split(" ", 8 if entry[0] == "1" else 10)[-1])
        elif entry[0] == "?" and is_untracked_code(entry[2:]):
            untracked.append(entry[2:])
    uncommitted = {name: _submodule_name(root / name, wait_s) or _blob(root / name) for name in changed}
    uncommitted |= _untracked_code(root, untracked, staged | uncommitted)
    return CodeState(root, staged | uncommitted, uncommitted, commit, is_repository=True)


def _untracked_code(root: Path, untracked: list[str], tracked: Blobs) -> Blobs:
    """The files that git does not track, without those that runs have written."""
    blobs = {name: _blob(root / name) for name in _without_outputs(untracked, tracked)}
    return _without_copies(blobs, tracked) if blobs else {}


def _without_copies(untracked: Blobs, tracked: Blobs) -> Blobs:
    """Leaves out what has the name and content of a file further up: runs save their scripts as a record."""
    depths: dict[tuple[str, str], int] = {}
    for name, blob in (tracked | untracked).items():
        key = os.path.basename(name), blob
        depths[key] = min(depths.get(key, len(name)), name.count("/"))
    copies = {name for name, blob in untracked.items() if name.count("/") > depths[os.path.basename(name), blob]}
    # An empty __init__.py is like every other, and a copy only among copies.
    of_copies = {os.path.dirname(name) for name in copies if untracked[name] != _blob_name(b"")}
    return {
        name: blob for name, blob in untracked.items() if not (name in copies and os.path.dirname(name) in of_copies)
    }


def _without_outputs(untracked: list[str], tracked: Iterable[str]) -> list[str]:
    """Leaves out directories that are named like outputs, unless they are packages or hold tracked scripts."""
    if not any(map(output_directory_of, untracked)):
        return untracked
    of_code = {None, *(output_directory_of(name) for name in tracked if name.endswith(SCRIPTS))}
    of_code |= {name.removesuffix("__init__.py") for name in untracked if name.endswith("/__init__.py")}
    return [name for name in untracked if output_directory_of(name) in of_code]


def _submodule_name(path: Path, wait_s: float) -> str | None:
    """A name for a submodule's content. git names only its commit, and so gives all edits within it the same name."""
    if path.is_symlink() or not os.path.exists(path / ".git"):
        return None
    inner = _read_repository(path, wait_s)
    return digest(only_code(inner.blobs)) if only_code(inner.uncommitted) else inner.commit


def _read_directory(directory: Path) -> CodeState | None:
    blobs = _untracked_code(directory, list(itertools.islice(_code_outside_git(directory), _MAX_FILES_OUTSIDE_GIT)), {})
    return CodeState(directory, blobs, blobs) if blobs else None


def _code_outside_git(root: Path, inside: str = "") -> Iterator[str]:
    """Outside git: the directory's own code, and that of the directories in it that hold code."""
    with os.scandir(root / inside) as listing:
        entries = sorted(itertools.islice(listing, MAX_LISTED), key=lambda entry: entry.name)
    for entry in entries:
        name = inside + entry.name
        if entry.is_dir(follow_symlinks=False):
            if not entry.name.startswith(".") and _holds_code(root, f"{name}/"):
                yield from _code_outside_git(root, f"{name}/")
        elif is_untracked_code(name):
            yield name


def _holds_code(root: Path, directory: str) -> bool:
    """Whether a directory is part of the code around it. Another repository or a Python environment is not."""
    if os.path.exists(f"{root}/{directory}__init__.py"):
        return True
    try:
        with os.scandir(root / directory) as listing:
            names = {entry.name for entry in itertools.islice(listing, _MAX_SAMPLED)}
    except OSError:
        return False
    if output_directory_of(directory) or names & {".git", "pyvenv.cfg", "conda-meta"}:
        return False
    return directory in ("src/", "conf/", "config/", "configs/") or any(
        is_untracked_code(directory + name) for name in names
    )


def _blob(path: Path) -> str:
    if not path.is_file():
        return ""
    found = path.stat()
    if found.st_size > (_MAX_HASHED_BYTES if path.suffix and is_code(path.name) else MAX_FILE_BYTES):
        return f"{found.st_size}:{found.st_mtime_ns}"
    return _blob_name(path.read_bytes())


def _blob_name(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
