"""Reports from a run's output: its lines, and the progress bars that are drawn among them."""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuq.logs.bars import Bar, find_bar
from gpuq.metrics import names
from gpuq.metrics.names import Split
from gpuq.metrics.reading import json_lines, records
from gpuq.metrics.reading.output import printed
from gpuq.metrics.reading.output.passes import Passes
from gpuq.metrics.reading.output.printed_tables import PrintedTable
from gpuq.metrics.reports import Place, Report, Source

# A heading, a table's header and its rule may stand above a line with numbers.
LINES_ABOVE = 4
MAX_LINE_ABOVE = 300
MAX_METERS = 100
# Weights & Biases rounds its summary to five decimals, which leaves too little of a smaller number.
SMALLEST_SUMMARY = 0.001

_ESCAPE = re.compile(rb"\x1b\[[0-?]{0,64}[ -/]?[@-~]")
_VALUE = rb"[ \t]*+['\"\[]?[-+]?(?:\.?\d|nan|inf|tensor\(|array\(|np\.|tf\.)"
# A line with none of these has nothing to read. Each begins with fixed text, which makes the search fast.
_TRIGGERS = {
    b":": rb"(?<!\d:(?=\d))" + _VALUE,
    b"=": _VALUE,
    b"|": _VALUE,
    b".": rb"(?<=[\d \t].)(?<!:\d\d.)\d",
    b"{": b"",
    b"-": rb"(?<=\de-)\d",  # 1e-5
    b"p": rb"(?:och|isode|date|(?<=step))",  # epoch, episode, update and step, by their rarest letter
    b"f": rb"(?:old|(?<=inf))\b",  # fold and inf
    b"nan": rb"\b",
    b"iter": b"",
    b"batch": b"",
}
_SECTION = re.compile(r"\| (\w+/) +\| +\|\s*")  # of Stable-Baselines3's table
_PRINTED = Place(Source.LOG, "")
_DRAWN = Place(Source.BAR, "", is_running=True)


@functools.lru_cache(maxsize=4)
def _triggers(wanted: str | None) -> list[tuple[bytes, re.Pattern[bytes]]]:
    last_word = re.split("[ _]", wanted or "")[-1].encode(errors="replace").lower()
    signs = [*_TRIGGERS.items(), *([(last_word, b"")] if last_word else [])]
    return [(start, re.compile(re.escape(start) + rest + rb"[^\n]*+\n?")) for start, rest in signs]


def _ends_of_lines_to_read(data: bytes, wanted: str | None) -> list[int]:
    """Where each line ends that may hold a metric. Most of a chatty log is never looked at line by line."""
    lowered = data.lower()
    if not any(digit in data for digit in b"0123456789") and b"nan" not in lowered and b"inf" not in lowered:
        return []
    present = (sign for start, sign in _triggers(wanted) if start[:1] in lowered)
    return sorted({match.end() for sign in present for match in sign.finditer(lowered)})


def _last_lines(data: bytes, start: int, end: int) -> list[str]:
    start = max(start, end - LINES_ABOVE * (MAX_LINE_ABOVE + 1) - 1)
    lines = data[start:end].decode(errors="replace").split("\n")[:-1][-LINES_ABOVE:]
    return [line.rstrip("\r").rpartition("\r")[2] if len(line) <= MAX_LINE_ABOVE else "" for line in lines]


@dataclass
class LogReader:
    """Reads a log. It remembers the lines above, since many scripts print "Epoch 3" on a line of its own."""

    epoch: float | None = None
    step: float | None = None
    folds: dict[str, str] = field(default_factory=dict)
    heading: str = ""
    under_heading: list[str] = field(default_factory=list)  # the metrics that have come since
    section: str = ""
    above: list[str] = field(default_factory=list)  # the latest lines that were passed over
    are_meters: dict[str, bool] = field(default_factory=dict)  # by the shape of a line
    table: PrintedTable = field(default_factory=PrintedTable)
    passes: Passes = field(default_factory=Passes)
    written_at: float | None = None  # when the block that is being read was written, at the latest

    @property
    def _fold(self) -> str | None:
        return " ".join(f"{name} {number}" for name, number in self.folds.items()) if self.folds else None

    def read(self, data: bytes, wanted: str | None, written_at: float | None = None) -> list[Report]:
        self.written_at = written_at
        if b"\x1b" in data:
            data = _ESCAPE.sub(b"", data)
        reports: list[Report] = []
        done = 0
        for end in _ends_of_lines_to_read(data, wanted):
            start = data.rfind(b"\n", 0, end - 1) + 1
            if self.above or start > done:
                for text in [*self.above, *_last_lines(data, done, start)][-LINES_ABOVE:]:
                    reports += self._read_above(text)
                self.above = []
            self._read_line(data[start:end].decode(errors="replace"), wanted, reports)
            done = end
        self.above = [*self.above, *_last_lines(data, done, len(data))][-LINES_ABOVE:]
        return reports

    def _read_line(self, line: str, wanted: str | None, reports: list[Report]) -> None:
        text = ""
        for draw in line.rstrip("\r\n").split("\r"):
            bar, text = find_bar(draw) if " [" in draw else (None, draw)
            if bar and bar.is_cut:
                text = draw
            elif bar:
                reports += self._read_bar(bar, wanted)
        if text and line.endswith("\n"):  # what a later draw overwrites is no report
            reports += self._read_text(text, wanted)

    def _read_above(self, text: str) -> Iterator[Report]:
        """Reads a line that has no metric of its own, for a position, a heading or a table's header."""
        if section := _SECTION.fullmatch(text):
            self.section = section[1]
        elif text and not self.table.read_header(text):
            yield from self._follow(printed.read(text, Source.LOG, None))

    def _read_text(self, text: str, wanted: str | None) -> Iterator[Report]:
        if text.startswith("wandb:"):
            yield from _summary(text.removeprefix("wandb:"), wanted)
            return
        if text.startswith('{"') and (fields := json_lines.fields_in(text)) is not None:
            yield from self._read_record(fields, wanted)
            return
        if self.table.has_splits_as_columns and (fields := self.table.read_row(text)):
            yield from self._read_record(fields, wanted)
            return
        is_in_section = self.section and text.startswith("|  ")
        line = printed.read(f"| {self.section}{text[1:].lstrip()}" if is_in_section else text, Source.LOG, wanted)
        if not line.report.values:
            if self.table.columns and (fields := self.table.read_row(text)):
                yield from self._read_record(fields, wanted)
                return
            if len(line.numbers) < 2 or line.shape.total is None:
                self.table.read_header(text)
        yield from self._follow(line)
        if not line.report.values:
            return
        report = self._placed(line.report, has_split=line.shape.has_split, looks_back=line.shape.looks_back)
        if line.shape.done is not None and self._is_meter(line):
            yield from self._read_meter(line, report)
        else:
            yield report

    def _is_meter(self, line: printed.Line) -> bool:
        """Whether its numbers in brackets are running averages, which begin near the values, and no deviations."""
        pairs = [pair for pair in zip(line.report.values, line.averages, strict=True) if pair[1] is not None]
        if not pairs:
            return False
        origin = line.report.places[0].origin
        if origin not in self.are_meters and len(self.are_meters) < MAX_METERS:
            self.are_meters[origin] = not all(3 * abs(average or 0) < abs(value) for value, average in pairs)
        return self.are_meters.get(origin, True)

    def _read_meter(self, line: printed.Line, report: Report) -> Iterator[Report]:
        shape = line.shape
        done = float(line.numbers[shape.done or 0])
        total = math.inf if shape.total is None else float(line.numbers[shape.total])
        places = [place._replace(is_running=True) for place in line.report.places]
        at = Report((), (), report.epoch, None, report.fold, self.written_at)
        for place, value, average in zip(places, report.values, line.averages, strict=True):
            shown = value if average is None else average
            yield from self.passes.show(place, shown, at, done, None, is_full=done >= total - 1)
        if done >= total:
            yield from self.passes.close(places)
        self._note_heading(places[0].split)  # the pass's result may follow, with no label

    def _read_record(self, fields: records.Fields, wanted: str | None) -> Iterator[Report]:
        report = records.report_of(fields, _PRINTED, wanted)
        if report.fold:
            words = report.fold.split()
            self.folds |= dict(zip(words[::2], words[1::2], strict=True))
        yield from self._move_to(report.epoch, report.step)
        yield self._placed(report, has_split=any(each.split or names.split_of(each.name) for each in report.places))

    def _read_bar(self, bar: Bar, wanted: str | None) -> Iterator[Report]:
        """Reads one draw. A bar of an epoch or an evaluation reports once a pass, and any other as it changes."""
        line = printed.read(f"{bar.description} | {bar.postfix}", Source.BAR, wanted)
        drawn = line.report
        yield from self._follow(line)
        if not drawn.values and "  " in bar.description and not self.table.read_header(bar.description):
            fields = self.table.read_row(bar.description) if self.table.columns else None
            drawn = records.report_of(fields or {}, _DRAWN, wanted)
            yield from self._move_to(drawn.epoch, None)
        at = Report((), (), self.epoch, None, self._fold, self.written_at)
        has_training_values = any(names.split_of(each.name) in (None, Split.TRAIN) for each in drawn.places)
        has_training_values |= "v_num=" in bar.postfix
        for each, value in zip(drawn.places, drawn.values, strict=True):
            split = each.split or ("" if bar.description else self.heading)
            place = each._replace(origin=f"{each.origin} /{bar.total}", split=split)
            is_evaluation = names.split_of(place.split) not in (None, Split.TRAIN)
            # An epoch's bar may be set back to 0 before it gets the next epoch's number.
            done = bar.done if is_evaluation or drawn.epoch is None else None
            yield from self.passes.show(place, value, at, done or 0, bar.elapsed_s, is_full=bar.is_full)
            # Lightning's bar shows the latest evaluation beside the training's numbers, however often there is one.
            is_result = has_training_values and names.split_of(place.name) not in (None, Split.TRAIN)
            is_of_whole_run = drawn.epoch is None and (bool(bar.description) or self.epoch is None)
            if not is_evaluation and (is_of_whole_run or is_result):
                yield from self.passes.report_change(place, bar.done if drawn.epoch is None else None)
        if drawn.places and bar.description:
            self._note_heading(drawn.places[0].split)

    def _follow(self, line: printed.Line) -> Iterator[Report]:
        """Takes note of the line's position, and of its heading."""
        shape = line.shape
        if not shape.looks_back:
            for name, index in shape.folds:
                if line.numbers[index].isdecimal():
                    self.folds[name] = line.numbers[index][:20]
            if shape.epoch is not None or shape.step is not None:
                yield from self._move_to(line.report.epoch, line.report.step)
        if shape.heading:
            self.heading, self.under_heading = shape.heading, []

    def _move_to(self, epoch: float | None, step: float | None) -> Iterator[Report]:
        is_new_epoch = epoch is not None and epoch != self.epoch
        if is_new_epoch or (step is not None and step != self.step and names.split_of(self.heading) is not Split.TRAIN):
            self.heading = ""
        if epoch is not None:
            self.epoch, self.step = epoch, step
        elif step is not None:
            self.step = step
        if is_new_epoch and self.passes.shown:
            yield from self.passes.close_before(self.epoch, self._fold)

    def _note_heading(self, split: str) -> None:
        self.heading, self.under_heading = split if names.split_of(split) is not Split.TRAIN else "", []

    def _placed(self, report: Report, *, has_split: bool, looks_back: bool = False) -> Report:
        """The report with the position and the heading that it stands under."""
        places = report.places
        if self.heading:
            is_evaluation = names.split_of(self.heading) is not Split.TRAIN
            again = is_evaluation and any(place.name in self.under_heading for place in places)
            if has_split or again or len(self.under_heading) > 100:  # what follows an evaluation may have no heading
                self.heading = ""
            else:
                self.under_heading = list(dict.fromkeys([*self.under_heading, *(place.name for place in places)]))
                places = [place._replace(heading=self.heading) for place in places]
        if looks_back and (report.epoch is not None or report.step is not None):
            return Report(places, report.values, report.epoch, report.step, self._fold, report.time)
        return Report(places, report.values, self.epoch, self.step, self._fold, report.time)


def _summary(text: str, wanted: str | None) -> Iterator[Report]:
    report = printed.read(text, Source.SUMMARY, wanted).report
    if len(report.values) == 1 and len(text.split()) <= 4 and not abs(report.values[0]) < SMALLEST_SUMMARY:
        yield Report(report.places, report.values)
