"""The end of a run's log as text, kept between a dashboard's requests so that each draws only what is new."""

import bisect
import secrets
import threading
from dataclasses import dataclass

from gpuq.logs.drawing import RunLogDecoder
from gpuq.logs.reader import BLOCK, Log

MAX_NEW_BYTES = 2**20
KEPT_CHARACTERS = 300_000
LEFT_OUT = "--- some output is left out here ---\n"


@dataclass(frozen=True)
class LogPart:
    lines: str  # finished ones
    open_rows: str  # they follow the lines, and replace the open rows of the part before
    continues: bool  # false if the lines replace all that the reader has
    is_cut: bool  # some output before or among these lines is left out
    cursor: str


class DrawnLog:
    """Any number of readers share one. A cursor names the drawing, and how many characters of it a reader has."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start_over()

    def part_after(self, cursor: str, log: Log) -> LogPart:
        with self._lock:
            self._catch_up(log)
            name, _, position = cursor.partition(".")
            end = self._dropped + len(self._text)
            continues = name == self._name and int(position) <= end
            start = int(position) if continues else 0
            lines = self._text[max(0, start - self._dropped) :]
            if continues and start < self._dropped:
                lines = LEFT_OUT + lines
            is_cut = start < self._dropped or self._has_skipped
            return LogPart(lines, self._decoder.open_rows(), continues, is_cut, f"{self._name}.{end}")

    def _start_over(self) -> None:
        self._name = secrets.token_hex(8)
        self._decoder = RunLogDecoder(clip=True)
        self._offset = 0
        self._starts: list[int] = []
        self._text = ""
        self._dropped = 0  # characters before `_text`
        self._has_skipped = False

    def _catch_up(self, log: Log) -> None:
        starts = log.starts
        if starts[: len(self._starts)] != self._starts:  # more of an earlier attempt has come from its host
            self._start_over()
        self._starts = starts
        if log.size - self._offset > MAX_NEW_BYTES:
            self._skip_to_line_after(log, log.size - MAX_NEW_BYTES)
        while self._offset < log.size:
            attempt = bisect.bisect_right(starts, self._offset)
            end = starts[attempt] if attempt < len(starts) else log.size
            if not (data := log.read(self._offset, min(BLOCK, end - self._offset))):
                break
            self._offset += len(data)
            self._text += self._decoder.feed(data, attempt)
        if (excess := len(self._text) - KEPT_CHARACTERS) > 0:
            cut = self._text.find("\n", excess) + 1
            self._text, self._dropped = self._text[cut:], self._dropped + cut

    def _skip_to_line_after(self, log: Log, offset: int) -> None:
        if self._offset:
            self._text += self._decoder.finish() + LEFT_OUT
        self._offset, self._has_skipped = offset + log.read(offset).find(b"\n") + 1, True
