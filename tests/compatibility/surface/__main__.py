"""Writes released.txt from the release: `python -m tests.compatibility.surface`."""

import contextlib
import tempfile
from pathlib import Path

from tests.compatibility.release import Installation, unpack_release
from tests.compatibility.surface import RELEASED, facts_of
from tests.support.machine import Machine, build_stand_in
from tests.support.queue import Queue

with tempfile.TemporaryDirectory(prefix="gpuq-surface-") as name:
    directory = Path(name)
    release = Installation(directory / "venv", unpack_release(directory / "release"))
    machine = Machine(directory / "machine", build_stand_in(directory))
    with contextlib.closing(Queue(directory, machine, release.python)) as queue:
        RELEASED.write_text("".join(f"{fact}\n" for fact in sorted(facts_of(queue))))
