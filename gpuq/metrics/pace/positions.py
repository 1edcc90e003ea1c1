"""Where a run's counters stand: those of its curves, its bars, and lines such as "epoch 3/20"."""

import re
from collections.abc import Iterable

from gpuq.logs.bars import find_bar
from gpuq.metrics import names
from gpuq.metrics.curves.trace import Trace
from gpuq.metrics.names import Split
from gpuq.metrics.pace.meter import Position

TAIL_BYTES = 4096
MAX_DRAWS = 12
MAX_ORIGINS = 8
MAX_STEP = 2**53

_COUNTED = re.compile(
    r"\b(?P<unit>epoch|step|iter(?:ation)?|update|episode)[ :=\[]{0,8}"
    r"(?P<done>\d{1,12}) ?(?:/|of) ?(?P<total>\d{1,12})\b",
    re.IGNORECASE,
)
_START_UP = re.compile(
    r"download|fetch|load|\bmap\b|filter|tokeniz|extract|process|prepar|generating|scan|cach|compil|sanity",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[\d.]+")


def of_curves(traces: Iterable[Trace]) -> dict[str, Position]:
    """The step and the number of reports of each line or file. All the metrics of one count alike."""
    positions: dict[str, Position] = {}
    origins: set[str] = set()
    for trace in traces:
        place = trace.place
        origin = f"{place.source.name} {place.origin}"
        if origin in origins or not trace.stretches or (place.counts_batches and _is_held_out(place.split)):
            continue
        origins.add(origin)
        last = trace.stretches[-1].points[-1]
        positions[f"reports of {origin}"] = Position(sum(each.points[-1].number for each in trace.stretches))
        if last.step is not None and 0 <= last.step < MAX_STEP:
            positions[f"steps of {origin}"] = Position(int(last.step), lap=f"{len(trace.stretches)} {last.epoch}")
        if len(origins) == MAX_ORIGINS:
            break
    return positions


def last_epoch_and_step(traces: Iterable[Trace], tail: str) -> tuple[float, float]:
    """The highest that any curve ends with, or that the last lines of the log count. 0 if there is none."""
    points = [trace.stretches[-1].points[-1] for trace in traces if trace.stretches]
    epochs = [point.epoch for point in points if point.epoch and 0 < point.epoch < MAX_STEP]
    steps = [point.step for point in points if point.step and 0 < point.step < MAX_STEP]
    for name, position in of_output(tail).items():
        if not name.startswith("bar"):
            (epochs if name.startswith("epoch") else steps).append(position.done)
    return max(epochs, default=0), max(steps, default=0)


def of_output(tail: str) -> dict[str, Position]:
    """From the last lines of a log."""
    positions: dict[str, Position] = {}
    epoch = ""
    for draw in [each for each in re.split(r"[\r\n]", tail) if "/" in each or " of " in each][-MAX_DRAWS:]:
        bar, _ = find_bar(draw)
        label = bar.description if bar else draw
        if bar and (_START_UP.search(label) or _is_held_out(label)):
            continue
        for found in _COUNTED.finditer(label):
            unit = found["unit"].lower()
            epoch = found["done"] if unit == "epoch" else epoch
            if unit == "epoch" or not _is_held_out(label[: found.start()]):
                positions[f"{unit}s of {found['total']}"] = Position(int(found["done"]), int(found["total"]), epoch)
        if bar and bar.done is not None:
            total = int(bar.total) if bar.total.isdecimal() else None
            lap = "".join(_NUMBER.findall(label)[:1])
            positions[f"bar of {total}"] = Position(bar.done, total, lap, bar.elapsed_s)
    return positions


def _is_held_out(label: str) -> bool:
    """By its first words: a training's line or bar may go on to show the latest validation loss."""
    return names.split_of(" ".join(_NUMBER.split(label.replace("\x1b[A", ""))[:1])[:40]) not in (None, Split.TRAIN)
