"""The logs of a run's attempts, read as one, in bounded memory."""

from pathlib import Path

from gpuq import files

BLOCK = 256 * 1024
MAX_TAIL_BYTES = 16 * 2**20


class Log:
    def __init__(self, paths: list[Path]) -> None:
        self._parts = [(path, files.size_of(path)) for path in paths]
        self.size = sum(size for _, size in self._parts)

    def read(self, offset: int, most: int = BLOCK) -> bytes:
        data = b""
        for path, size in self._parts:
            if offset < size and len(data) < most:
                data += files.read_from(path, offset, min(size - offset, most - len(data)))
            offset = max(0, offset - size)
        return data

    def tail_offset(self, lines: int) -> int:
        """Where the last lines begin, looking back 16 MiB at most."""
        if not lines:
            return self.size
        floor = max(0, self.size - MAX_TAIL_BYTES)
        end = self.size - 1  # a newline in the last byte ends a line and begins none
        while end > floor:
            start = max(floor, end - BLOCK)
            block = self.read(start, end - start)
            position = len(block)
            while (position := block.rfind(b"\n", 0, position)) >= 0:
                lines -= 1
                if not lines:
                    return start + position + 1
            end = start
        return floor
