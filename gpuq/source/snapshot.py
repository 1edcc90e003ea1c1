"""Freezing a directory's source at submit."""

import base64
import gzip
import io
import json
import os
import shutil
import stat
import tarfile
import urllib.parse
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from gpuq.base.settings import Home
from gpuq.base.text import count, some
from gpuq.errors import InvalidRequest
from gpuq.source import code, git, state
from gpuq.source.archive import MAX_BYTES
from gpuq.wire.requests import RUN_DIRS, RunSpec, Source

MAX_FILES = 20_000
MAX_ARCHIVE_BYTES = 16 * 2**20
_TOO_LARGE = "Put data and results in .gitignore: ignored files stay reachable without being copied"


def freeze(spec: RunSpec, environment: Mapping[str, str]) -> Source:
    """The source with its archive, and a warning for each thing that could not be frozen."""
    cwd = Path(spec.cwd or "").resolve()
    if not cwd.is_dir():
        raise InvalidRequest(f"{cwd} can't be frozen: it is not a directory")
    root = git.repository_of(cwd) or cwd
    archive, large = _pack(root, source_files(root))
    inside, outside = _editable_installs(spec, environment, root)
    outside += [path for path in environment.get("PYTHONPATH", "").split(":") if _is_elsewhere(path, root)]

    warnings = []
    if outside:
        warnings.append(f"the snapshot does not freeze editable installs or import paths elsewhere: {some(outside)}")
    if large:
        warnings.append(
            f"the snapshot leaves out {count(len(large), 'file')} over 1 MiB, read in place: {some(large, 3)}"
        )
    warnings += about_absolute_paths(spec.command, str(root))
    source = state.inspect(cwd) or Source(str(root), "")
    text = base64.b64encode(archive).decode()
    return replace(source, archive=text, import_paths=tuple(inside), warnings=tuple(warnings))


def about_absolute_paths(command: list[str], root: str) -> list[str]:
    absolute = [word for word in command if f"{root}/" in word and word.endswith(code.SOURCE)]
    return [f"an absolute path leads past the snapshot, so make it relative: {some(absolute, 3)}"] if absolute else []


def source_files(root: Path) -> Iterator[str]:
    """The names that a snapshot of the directory would have, if they are files of a size to freeze."""
    names, home = _tracked(root) if git.repository_of(root) else _walked(root), Home.from_environment().path
    return (name for name in names if not _is_in_state_directory(root / name, root, home))


def _is_in_state_directory(path: Path, root: Path, home: Path) -> bool:
    """Whether a path is in a state directory inside the project. That holds the token and the store."""
    return home.is_relative_to(root) and path.is_relative_to(home)


def _tracked(root: Path) -> Iterator[str]:
    (listing,) = git.run(root, ["ls-files", "-z", "--cached", "--others", "--exclude-standard"])
    for name in dict.fromkeys(name.rstrip("/") for name in git.entries(listing)):
        if not (root / name).is_symlink() and os.path.exists(root / name / ".git"):
            yield from (f"{name}/{inner}" for inner in _tracked(root / name))
        else:
            yield name


def _walked(root: Path) -> Iterator[str]:
    """Outside git nothing says what is data, so the names do."""
    seen = 0
    for directory, subdirectories, names in os.walk(root):
        if (seen := seen + len(names) + 1) > 25 * MAX_FILES:
            raise InvalidRequest(
                f"{root} has too many files to search for source. Make it a git repository. {_TOO_LARGE}"
            )
        if "pyvenv.cfg" in names or "conda-meta" in subdirectories or os.path.basename(directory) == RUN_DIRS:
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__pycache__")))
        yield from (
            os.path.relpath(f"{directory}/{name}", root) for name in sorted(names) if name.endswith(code.SOURCE)
        )


def _pack(root: Path, names: Iterator[str]) -> tuple[bytes, list[str]]:
    """The same files give the same bytes, so the store keeps one copy."""
    buffer, large, files, total = io.BytesIO(), [], 0, 0
    with (
        gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=3, mtime=0) as zipped,
        tarfile.open(fileobj=zipped, mode="w") as tar,
    ):
        for name in names:
            path = root / name
            # A link to a file is frozen as that file; a link to a directory stays a way to the live one.
            if not path.is_file():
                continue
            found = path.stat()
            if found.st_size > state.MAX_FILE_BYTES:
                large.append(name)
                continue
            try:
                content = path.read_bytes()
            except OSError as error:
                raise InvalidRequest(f"{path} can't be frozen: {error.strerror}") from None
            files, total = files + 1, total + len(content)
            if files > MAX_FILES or total > MAX_BYTES or buffer.tell() > MAX_ARCHIVE_BYTES:
                raise InvalidRequest(
                    f"the snapshot of {root} is over {MAX_FILES:,} files, 128 MiB, or 16 MiB compressed. {_TOO_LARGE}"
                )
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = (len(content), stat.S_IMODE(found.st_mode), int(found.st_mtime))
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue(), large


def _is_elsewhere(path: str, root: Path) -> bool:
    return path.startswith("/") and not Path(path).resolve().is_relative_to(root)


def _editable_installs(spec: RunSpec, environment: Mapping[str, str], root: Path) -> tuple[list[str], list[str]]:
    """Finds the editable installs of the run's Python: import paths within the root, and installs outside it."""
    program = spec.command[0] if spec.command and "/" in spec.command[0] and not spec.shell else "python3"
    found = (
        os.path.join(spec.cwd or "", program) if "/" in program else shutil.which(program, path=environment.get("PATH"))
    )
    inside, outside = [], []
    for note in (
        Path(found).parent.parent.glob("lib/python3*/site-packages/*.dist-info/direct_url.json") if found else ()
    ):
        name, project = note.parent.name.partition("-")[0], _editable_project(note)
        if name == "gpuq" or project is None:
            continue
        if project.is_relative_to(root):
            inside.append(os.path.relpath(project / "src" if (project / "src").is_dir() else project, root))
        else:
            outside.append(f"{name} ({project})")
    return sorted(set(inside)), sorted(set(outside))


def _editable_project(note: Path) -> Path | None:
    """The directory that an installer's note names, if the install is editable and the note can be read."""
    try:
        origin = json.loads(note.read_bytes())
        if not origin["dir_info"]["editable"]:
            return None
        return Path(urllib.parse.unquote(urllib.parse.urlsplit(origin["url"]).path, errors="surrogateescape")).resolve()
    except (OSError, ValueError, KeyError, TypeError):
        return None
