"""What every reader yields: values, each with the place in the script that reported it."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

TABLE_SUFFIXES = (".csv", ".tsv")


class Source(enum.IntEnum):
    """Where a value was read. The later ones are the more exact. The numbers are stored."""

    SUMMARY = 0  # an afterword, such as Weights & Biases prints at the end
    BAR = 1
    LOG = 2
    CSV = 3
    EVENTS = 4
    METRICS_FILE = 5


def source_of_file(name: str, *, is_matched: bool) -> Source | None:
    """What a file of that name holds, if anything. `is_matched`: a glob of `--metrics-from` names it."""
    if "tfevents" in name:
        return Source.EVENTS
    if is_matched and name.endswith((".jsonl", ".ndjson")):
        return Source.METRICS_FILE
    return Source.CSV if name.endswith(TABLE_SUFFIXES) or (is_matched and name.endswith((".log", ".txt"))) else None


class Place(NamedTuple):
    """One place in a script that reports a number. Values from different places are never read into one curve."""

    source: Source
    name: str  # as it is written, with its spaces
    origin: str = ""  # a file's path or a line's shape, with the numbers taken out
    labels: tuple[str, ...] = ()  # the words around it
    split: str = ""  # the label that says train, val or test, as it is written
    heading: str = ""  # likewise, from a line above it
    is_running: bool = False  # a bar or a meter shows it, so it may not cover a whole pass
    is_shared: bool = False  # its file is outside the run's directory, where other runs may write too
    counts_batches: bool = False  # its line has a counter such as 200/400


class Report(NamedTuple):
    """Values that a run gave together, and how far it had come, if it said so."""

    places: Sequence[Place]
    values: Sequence[float]
    epoch: float | None = None
    step: float | None = None
    fold: str | None = None  # such as "fold 2" or "seed 1"
    time: float | None = None  # in seconds since 1970, if the source says when it was reported


class Purge(NamedTuple):
    """An event file takes back the points of its folder from this step on."""

    origin: str
    step: int


class Hyperparameters(NamedTuple):
    """An event file announces the run's metrics. What it has said of them so far were placeholders."""

    origin: str


Reading = Report | Purge | Hyperparameters


class Provenance(NamedTuple):
    """The file that a report was read from."""

    attempt: int
    file: int
    rewrites: int = 0
    writers: int = 0  # the same for the files that the processes of one training write side by side
    spans_attempts: bool = False  # the file may also hold earlier attempts' reports, which nobody has read yet
