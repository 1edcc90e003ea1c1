"""Finding tqdm's bars in a run's output."""

import re
from typing import NamedTuple

# "Epoch 3:  45%|████▌     | 45/100 [00:12<00:15,  3.60it/s, loss=0.31]", or with no total "45it [00:12, 3.60it/s]"
_TIMES = re.compile(
    r" \[\d+:[\d:]+(?:<[\d:?]+\]|(?:<[\d:?]+)?, [^,\]/]{1,40}/[^,\]]{1,40}(?:, (?P<postfix>[^\]]{0,4000}+))?\])"
)
_COUNTER = re.compile(r"(?<![\w.])(?P<done>\d{1,15})(?:/(?P<total>\d{1,15}|\?)|[a-z]+)$")
_METER = re.compile(r"(?:\d{1,3}%)?\|[ #\d█-▏]*(?:\||(?=,))(?=[^|]*$)")


class Bar(NamedTuple):
    description: str
    postfix: str
    done: int | None
    total: str
    is_full: bool


def find_bar(draw: str) -> tuple[Bar | None, str]:
    """The bar that the text begins with, if any, and the rest, which something else has printed."""
    times = _TIMES.search(draw)
    if not times:
        return None, draw
    head = draw[: times.start()][-1000:]
    counter = _COUNTER.search(head)
    description = _METER.sub("", head[: counter.start()] if counter else head).rstrip(" :")
    done, total = (int(counter["done"]), counter["total"] or "") if counter else (None, "")
    return Bar(description, times["postfix"] or "", done, total, "100%|" in head), draw[times.end() :]
