"""Parsing tqdm's progress bars."""

import functools
import re
from typing import NamedTuple

# "Epoch 3:  45%|████▌     | 45/100 [00:12<00:15,  3.60it/s, loss=0.31]", or with no total "45it [00:12, 3.60it/s]"
_CLOCK = r"\d{1,6}(?::\d\d){1,2}"
_TIMES = re.compile(
    rf" \[(?P<elapsed>{_CLOCK})(?:<(?:(?P<left>{_CLOCK})|[\d:?]+)|(?=, [^,\]/]{{1,40}}/))"
    r"(?P<end>(?:, [^,\]/]{1,40}/[^,\]]{1,40}(?:, (?P<postfix>[^\]]{0,4000}+))?)?\])?"
)
_COUNTER = re.compile(r"(?<![\w.])(?P<done>\d{1,15})(?:/(?P<total>\d{1,15}|\?)|[a-z]+)$")
_PERCENT = re.compile(r"(\d\d?\d?)%\|")
_METER = re.compile(r"(?:\d{1,3}%)?\|[ #\d█-▏]*(?:\||(?=,))(?=[^|]*$)")


class Bar(NamedTuple):
    """One draw of a bar."""

    head: str  # the description, the meter and the counter
    description: str
    postfix: str
    done: int | None
    total: str  # empty or "?" if it is not known
    elapsed_s: int
    left: str | None  # as it is written
    is_full: bool
    is_cut: bool  # the terminal's width has cut off its end

    @property
    def percent(self) -> int | None:
        return int(found[1]) if (found := _PERCENT.search(self.head)) else None

    @property
    def left_s(self) -> int | None:
        return _seconds(self.left) if self.left else None


def find_bar(draw: str) -> tuple[Bar | None, str]:
    """The bar that the text begins with, if any, and the rest, which something else has printed."""
    times = _TIMES.search(draw)
    if not times:
        return None, draw
    head = draw[: times.start()][-1000:]
    counter = _COUNTER.search(head)
    description = _METER.sub("", head[: counter.start()] if counter else head).rstrip(" :")
    done, total = (int(counter["done"]), counter["total"] or "") if counter else (None, "")
    elapsed, left, end, postfix = times.groups()
    bar = Bar(head, description, postfix or "", done, total, _seconds(elapsed), left, "100%|" in head, not end)
    return bar, draw[times.end() :]


@functools.lru_cache(maxsize=16)
def _seconds(clock: str) -> int:
    """Reads MM:SS or H:MM:SS."""
    *hours, minutes, seconds = map(int, clock.split(":"))
    return 3600 * sum(hours) + 60 * minutes + seconds
