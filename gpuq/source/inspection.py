"""Looking into a snapshot: its files, and how they differ from others."""

import difflib
import io
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuq.errors import Conflict, NotFound
from gpuq.source import snapshot, state
from gpuq.source.archive import members

Files = dict[str, bytes]

_DRAFT = ".gpuq-checkout"


@dataclass(frozen=True)
class Snapshot:
    root: str
    commit: str | None
    archive: str  # a gzipped tar file in base64

    def files(self) -> Files:
        return {member.name: content for member, content in members(self.archive)}

    def files_now(self) -> Files:
        """What a snapshot of its directory would hold if it were taken now."""
        root = Path(self.root)
        if not root.is_dir():
            raise NotFound(f"{root}, which the snapshot is of, does not exist here: use `gpuq checkout`")
        paths = {name: root / name for name in snapshot.source_files(root)}
        return {
            name: path.read_bytes()
            for name, path in paths.items()
            if path.is_file() and path.stat().st_size <= state.MAX_FILE_BYTES
        }

    def write_to(self, directory: Path) -> list[str]:
        """Writes its files, and returns their names. They are hidden until all are whole."""
        found, draft = list(members(self.archive)), directory / _DRAFT
        if directory.exists() and (not directory.is_dir() or set(directory.iterdir()) - {draft}):
            raise Conflict(f"{directory} is not an empty directory: name a new one")
        shutil.rmtree(draft, ignore_errors=True)  # of a checkout that was killed
        draft.mkdir(parents=True)
        try:
            for member, content in found:
                path = draft / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(member.mode & 0o777 | 0o400)
            for path in list(draft.iterdir()):
                path.rename(directory / path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return [member.name for member, _ in found]


def diff(before: Files, after: Files) -> str:
    """A unified diff, as `patch -p1` reads it. Bytes that are not UTF-8 are surrogates."""
    changed = (name for name in sorted(before | after) if before.get(name) != after.get(name))
    return "".join(line for name in changed for line in _diff_of(name, before.get(name), after.get(name)))


def _diff_of(name: str, before: bytes | None, after: bytes | None) -> Iterator[str]:
    old, new = os.devnull if before is None else f"a/{name}", os.devnull if after is None else f"b/{name}"
    if b"\0" in (before or b"") + (after or b"") or not (before or after):
        yield f"Files {old} and {new} differ\n"
        return
    for line in difflib.unified_diff(_lines(before), _lines(after), old, new):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines(content: bytes | None) -> list[str]:
    return [os.fsdecode(line) for line in io.BytesIO(content or b"")]
