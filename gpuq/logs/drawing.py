"""A run's whole log as text. `gpuq logs` and the dashboard both draw it with this."""

import copy

from gpuq.logs.text import LogDecoder


class RunLogDecoder:
    """As `LogDecoder`, for several attempts. A line divides them, and none draws over what the last one left."""

    def __init__(self, *, clip: bool = False, colour: bool = False) -> None:
        self._clip, self._colour = clip, colour
        self._decoder = LogDecoder(clip=clip, colour=colour)
        self._attempt: int | None = None

    @property
    def open_line(self) -> str:
        return self._decoder.open_line

    def feed(self, data: bytes, attempt: int) -> str:
        """Returns the lines that are finished."""
        divider = "" if self._attempt in (None, attempt) else f"{self.finish()}--- attempt {attempt} ---\n"
        self._attempt = attempt
        return divider + self._decoder.feed(data)

    def open_rows(self) -> str:
        """Returns what `finish` would, and goes on."""
        return copy.deepcopy(self._decoder).finish()

    def finish(self) -> str:
        """Returns the rows that were kept back. What is fed next begins on a new line."""
        text, self._decoder = self._decoder.finish(), LogDecoder(clip=self._clip, colour=self._colour)
        return text
