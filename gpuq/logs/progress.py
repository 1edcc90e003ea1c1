"""Progress and time left, from the end of a run's output."""

from pathlib import Path

from gpuq.logs.bars import find_bar
from gpuq.logs.reader import read_end

TAIL_BYTES = 8192
_CURSOR_UP = "\x1b[A"  # how tqdm ends a nested bar


def read(path: Path) -> tuple[float | None, float | None]:
    """The share that is done and the seconds left, by the latest outer bar that has a total."""
    for draw in reversed(read_end(path, TAIL_BYTES).splitlines()):
        bar, rest = find_bar(draw.decode(errors="replace"))
        if bar and bar.percent is not None and _CURSOR_UP not in rest:
            total = int(bar.total) if bar.total.isdecimal() else 0
            return min(1.0, bar.done / total if total and bar.done is not None else bar.percent / 100), bar.left_s
    return None, None
