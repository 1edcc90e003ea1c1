"""The append-only files of the private Redis server: a base, the increments since, and a manifest that lists them."""

import mmap
import os
import re
from pathlib import Path

from gpuq.base import files

_BLOCK = 2**16
# Files of the type `h` are history, about to be deleted.
_MANIFEST_LINE = re.compile(r"^file (\S+) seq \d+ type [bi]\b.*\n", re.MULTILINE)


class DataFiles:
    def __init__(self, server_directory: Path) -> None:
        self.directory = server_directory / "appendonlydir"
        self.manifest = self.directory / "appendonly.aof.manifest"
        self._size_note = server_directory / "size-at-stop"

    def size(self) -> int | None:
        """Their bytes together. None if a server that started now would not find them all."""
        try:
            listed = self._listed()
            if self._is_manifest_whole() and all(path.is_file() and os.access(path, os.R_OK) for path in listed):
                return sum(map(files.size_of, listed))
        except PermissionError:
            return None
        return None

    def has_had_runs(self) -> bool:
        """Whether a run was ever stored, told without a server: the counter of runs is written with the first."""
        for path in filter(files.size_of, self._listed()):
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
                if content.find(b"\r\ngpuq:last_run\r\n") >= 0:
                    return True
        return False

    def make_accessible(self) -> None:
        """Puts right what keeps a server from its files, as far as that changes no data."""
        files.repair_directory(self.directory.parent)
        files.repair_directory(self.directory)
        for path in list(self.directory.glob("appendonly.aof.*")):
            if path.suffix in (".aof", ".rdb", ".manifest"):
                files.repair_file(path)

    def repair(self) -> list[str]:
        """Repairs what it can before a server starts, and returns a warning for each thing that was found."""
        self.make_accessible()
        found = [self._rebuild_manifest(), self._compare_with_note(), self._trim_zeros()]
        return [warning for warning in found if warning]

    def note_size(self) -> None:
        """Notes the size once the server has stopped. Redis can't tell a file that was cut between two writes."""
        if (size := self.size()) is not None:
            files.write_private(self._size_note, f"{size}\n")

    def _listed(self) -> list[Path]:
        return [self.directory / name for name in _MANIFEST_LINE.findall(files.read_if_usable(self.manifest))]

    def _numbered(self, kind: str) -> list[Path]:
        """The files of a kind, `base` or `incr`, oldest first."""
        found = (path for path in self.directory.glob(f"appendonly.aof.*.{kind}.[ar][od][fb]") if path.is_file())
        return sorted((path for path in found if path.name.split(".")[2].isdecimal()), key=_number)

    def _is_manifest_whole(self) -> bool:
        """Whether it lists the newest increment. Redis would start without one that is not listed, and say nothing."""
        numbers = [_number(path) for path in self._listed() if ".incr." in path.name]
        if not numbers:
            return False
        return not any(_number(path) > max(numbers) and files.size_of(path) for path in self._numbered("incr"))

    def _rebuild_manifest(self) -> str | None:
        """Lists the files anew if there is one base. Redis deletes an old base only after its increments."""
        bases, increments = self._numbered("base"), self._numbered("incr")
        if self._is_manifest_whole() or len(bases) != 1 or not increments:
            return None
        lines = [f"file {bases[0].name} seq {_number(bases[0])} type b\n"]
        lines += [f"file {path.name} seq {_number(path)} type i\n" for path in increments]
        files.write_private(self.manifest, "".join(lines))
        return "the list of Redis's data files was damaged, and has been made anew from the files"

    def _compare_with_note(self) -> str | None:
        note, size = files.read_if_usable(self._size_note).strip(), self.size()
        files.remove(self._size_note)
        if note.isdecimal() and size is not None and size < int(note):
            return f"Redis's data is {int(note) - size:,} bytes shorter than when it stopped: the last changes are lost"
        return None

    def _trim_zeros(self) -> str | None:
        """Cuts off the zeros that a power cut can leave in place of a write, which was never acknowledged."""
        increments = self._numbered("incr")
        if not increments:
            return None
        newest = increments[-1]
        size = end = files.size_of(newest)
        while end:
            start = max(0, end - _BLOCK)
            end = start + len(files.read_from(newest, start, end - start).rstrip(b"\0"))
            if end > start:
                break
        if end == size:
            return None
        os.truncate(newest, end)
        return f"Redis's data file ended in {size - end:,} zero bytes, as after a power cut: they were cut off"


def _number(path: Path) -> int:
    return int(path.name.split(".")[2])
