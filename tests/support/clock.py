"""A wall clock that a test can step, for the processes of one queue alone. Files' times keep to the real one."""

import struct
import subprocess
from pathlib import Path


class SteppingClock:
    def __init__(self, queue):
        """The queue's processes that start from now on have this clock, Redis among them."""
        library, self._file = queue.directory / "stepping_clock.so", queue.directory / "clock-offset"
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("stepping_clock.c")], check=True
        )
        self.offset_s = 0
        self._file.write_bytes(struct.pack("q", 0))
        queue.env |= {"LD_PRELOAD": str(library), "CLOCK_OFFSET_FILE": str(self._file)}

    def step(self, seconds):
        self.offset_s += seconds
        with self._file.open("r+b") as file:
            file.write(struct.pack("q", self.offset_s))
