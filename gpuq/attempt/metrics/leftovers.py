"""Reading on where an attempt ended before all of its metrics were read and saved."""

import os
import threading
from pathlib import Path

from gpuq.attempt.metrics.reader import MetricsReader, notes_directory, unwritten_notes, write_note
from gpuq.attempt.owner import Owner
from gpuq.base import files
from gpuq.base.settings import Home
from gpuq.store import Store

MAX_READERS = 20

_mutex = threading.Lock()
# By note: its lock, and the reader that goes on at the next turn where it left off.
_readers: dict[Path, tuple[int, MetricsReader]] = {}


def leftovers(store: Store, home: Home) -> list[Path]:
    """A note for each run whose attempt ended before all of its metrics were read."""
    return sorted({*notes_directory(home).glob(f"{store.id}-*"), *unwritten_notes})


def read_leftovers(store: Store, home: Home) -> None:
    """Takes a turn at each noted run. Workers and the service all try, and a note goes once its run is read."""
    with _mutex:
        for note in list(unwritten_notes):
            write_note(note)
        for note in sorted({*notes_directory(home).glob(f"{store.id}-*"), *_readers}):
            run_id = note.name.partition("-")[2]
            if run_id.isdecimal() and (note in _readers or len(_readers) < MAX_READERS):
                _take_turn(store, home, note, int(run_id))


def _take_turn(store: Store, home: Home, note: Path, run_id: int) -> None:
    lock, reader = _readers.pop(note, None) or (files.try_lock(note), None)
    if lock is None:
        return
    try:
        run = next(store.runs.read([run_id]), None)
        if run and run.lease:  # its end is about to be recorded, or its next attempt reads on
            return
        if run and run.attempts:
            if reader is None or reader.attempt != len(run.attempts):
                if not (owner := Owner.named(home, run.shape.owner)).is_known:  # their directory server may be down
                    return
                reader = MetricsReader(store, home, owner, run, None, None)
            if not reader.read_on():
                _readers[note] = lock, reader
                return
        note.unlink(missing_ok=True)
    finally:
        if note not in _readers:
            os.close(lock)
