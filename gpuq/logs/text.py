"""A log's bytes as text that is safe to print, with each progress bar in its last state."""

import codecs
import re

MAX_LINE = 64 * 1024
# tqdm shows no more than 20 bars at once.
MAX_ROWS = 24

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[ -/]?[0-~])")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(rf"{_ESCAPE.pattern}|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")
_REDRAW = re.compile(r"\r[^\r]")
_CURSOR_UP = re.compile(r"\x1b\[1?A")
_CURSOR_UP_BEGINNINGS = ("\x1b", "\x1b[", "\x1b[1")


def clean(line: str, *, colour: bool = False) -> str:
    """What a terminal would be left showing of one line."""
    line = line.rstrip("\r").rpartition("\r")[2]
    return _CONTROL.sub(lambda match: match[0] if colour and _COLOUR.fullmatch(match[0]) else "", line)


def lines_of(data: bytes) -> list[str]:
    decoder = LogDecoder(clip=True)
    return (decoder.feed(data) + decoder.finish()).split("\n")[:-1]


def _redraws(text: str) -> int:
    """How often the text goes back to the start of its line to draw there, as a progress bar does."""
    return len(_REDRAW.findall(text))


def _last_draw(text: str) -> str:
    drawn = text.rstrip("\r")
    last = drawn[max(0, drawn.rfind("\r")) :]
    return f"{last}\r" if text.endswith("\r") else last


class LogDecoder:
    """Turns a log into text, piece by piece, in bounded memory.

    A nested bar is drawn by moving down some rows and up again. So a row that holds a bar is kept back until what
    follows shows that the cursor won't return to it. An overlong line is passed on as it comes or, with `clip`, cut
    down to its end.
    """

    def __init__(self, *, clip: bool = False, colour: bool = False) -> None:
        self._clip, self._colour = clip, colour
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._rows = [""]
        self._cursor = 0
        self._open = ""  # what has been written since the cursor came to its row
        self._is_midline = False
        self._ready: list[str] = []

    @property
    def open_line(self) -> str:
        """The unfinished line, or else the first row that is kept back."""
        return self._shown(self._open) or next(filter(None, self._rows), "")

    def feed(self, data: bytes) -> str:
        *lines, rest = (self._open + self._decoder.decode(data)).split("\n")
        for line in lines:
            if line.isprintable() and len(self._rows) == 1:  # nearly every line, so it is worth a short cut
                self._ready.append(f"{self._shown(line)}\n")
                self._rows[0] = ""
            else:
                self._end_line(self._follow_moves_up(line))
            self._is_midline = False
        undecided = next(filter(rest.endswith, _CURSOR_UP_BEGINNINGS), "")
        rest = self._follow_moves_up(rest.removesuffix(undecided))
        if _redraws(rest) > 1:
            self._release_rows_above()
        rest = _last_draw(rest)
        if len(rest) > MAX_LINE and not self._clip:
            self._release_rows_above()
            self._ready.append(self._shown(rest))
            rest, self._rows[0], self._is_midline = "", "", True
        self._open = rest[-MAX_LINE - 2 :] + undecided
        return self._take_ready()

    def finish(self) -> str:
        self._draw(self._open + self._decoder.decode(b"", final=True))
        self._release_rows_above()
        current, *below = self._rows
        if current.strip() or self._is_midline:
            self._ready.append(f"{current}\n")
        self._ready += [f"{row}\n" for row in below if row.strip()]
        return self._take_ready()

    def _follow_moves_up(self, text: str) -> str:
        """Draws all that comes before the text's last move up, and returns the rest."""
        *drawn, rest = _CURSOR_UP.split(text)
        for each in drawn:
            self._draw(each)
            if self._cursor:
                self._cursor -= 1
            elif len(self._rows) < MAX_ROWS:  # the row above has been passed on, so a new one stands in for it
                self._rows.insert(0, "")
        return rest

    def _end_line(self, text: str) -> None:
        self._draw(text)
        if text.strip("\r"):
            self._release_rows_above()
            may_return = _redraws(text) > 0
        else:
            may_return = len(self._rows) > 1
        self._cursor += 1
        if self._cursor == len(self._rows):
            self._rows.append("")
        if not may_return or self._cursor >= MAX_ROWS:
            self._release_rows_above()

    def _draw(self, text: str) -> None:
        if _redraws(text) > 1:  # a nested bar is drawn only once before the cursor goes up again
            self._release_rows_above()
        if text.strip("\r"):
            self._rows[self._cursor] = self._shown(text)

    def _release_rows_above(self) -> None:
        self._ready += [f"{row}\n" for row in self._rows[: self._cursor]]
        del self._rows[: self._cursor]
        self._cursor = 0

    def _take_ready(self) -> str:
        text, self._ready = "".join(self._ready), []
        return text

    def _shown(self, line: str) -> str:
        if not line.isprintable():
            line = clean(line, colour=self._colour)
        return f"…{line[-MAX_LINE:]}" if self._clip and len(line) > MAX_LINE else line
