"""The files of `--params` and `--commands`, as people and spreadsheets save them."""

import csv
import io
import itertools
import json
import re
from collections import Counter
from typing import Any, NamedTuple

from gpuq.errors import InvalidRequest
from gpuq.sweeps import file_kinds, table_extras
from gpuq.sweeps.placeholders import NAME
from gpuq.sweeps.table_extras import Line
from gpuq.sweeps.values import NUMBER
from gpuq.wire.requests import MAX_RUNS, Value

_SEPARATORS = ",\t;|"
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+([eE][-+]?\d+)?")
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?")  # what pandas calls an index column that it has read back


class Table(NamedTuple):
    rows: list[dict[str, Value]]
    remarks: list[str]


def read_commands(text: str) -> list[str]:
    """Reads a shell line for each run. Empty lines and comments are none, and a backslash continues a line."""
    commands, pending = {}, ""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not pending and line.lstrip().startswith("#"):
            continue
        if (len(line) - len(line.rstrip("\n").rstrip("\\")) - 1) % 2 and line.endswith("\\\n"):
            pending += line[:-2]
            continue
        if command := (pending + line).strip():
            commands[number] = command
            _check_count(len(commands))
        pending = ""
    if pending:
        raise InvalidRequest("its last line ends in a backslash")
    if not commands:
        raise InvalidRequest("it holds no commands")
    file_kinds.refuse_as_commands(text, commands)
    return list(commands.values())


def read_table(text: str) -> Table:
    if text.lstrip().startswith(("[", "{")):
        return Table(read_json(text), [])
    file_kinds.refuse_as_table(text)
    table = _delimited(text)
    if not table.rows:
        raise InvalidRequest("it holds no rows: it needs a header with the parameters' names, then a line for each run")
    return table


def _check_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InvalidRequest(f"it has more than {MAX_RUNS:,} runs, the most that one submit takes")


class _Number(str):
    """A JSON number as it was typed."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _check_unique([name for name, _ in pairs])
    return dict(pairs)


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_spelled(item)}" for name, item in value.items()) + "}"
    return str(value) if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def read_json(text: str) -> list[dict[str, Value]]:
    """Reads rows from an array of objects, or from objects one after another."""
    decoder = json.JSONDecoder(
        parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=_object
    )
    items: list[Any] = []
    position, space = 0, re.compile(r"\S")
    try:
        while found := space.search(text, position):
            value, position = decoder.raw_decode(text, found.start())
            items += value if isinstance(value, list) else [value]
            _check_count(len(items))
        if not items:
            raise InvalidRequest("it holds no rows")
        if not any(isinstance(item, dict) for item in items):
            raise InvalidRequest('row 1 is no object like {"lr": 0.1}: for a list of values, write -p NAME=VALUES')
        for number, item in enumerate(items, 1):
            if not isinstance(item, dict) or not item:
                raise InvalidRequest(f'row {number} is not an object like {{"lr": 0.1, "seed": 1}}')
        if len(items) == 1 and "method" in items[0] and isinstance(items[0].get("parameters"), dict):
            raise InvalidRequest("it seems to be a sweep of Weights & Biases: use --sweep-file")
        is_one_object = len(items) == 1 and not text.lstrip().startswith("[")
        if is_one_object and any(isinstance(value, list) for value in items[0].values()):
            raise InvalidRequest("it is one object with lists in it: write an array of rows, or use -p for a grid")
        return [
            {name: str(value) if isinstance(value, str) else _spelled(value) for name, value in item.items()}
            for item in items
        ]
    except json.JSONDecodeError as error:
        raise InvalidRequest(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise InvalidRequest("its JSON is nested too deeply") from None


def _lines(text: str, separator: str, most: int) -> list[Line]:
    """The lines that hold something, with their numbers."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    lines: list[Line] = []
    try:
        for cells in reader:
            cells = ["" if _UNNAMED.fullmatch(cell) else cell.strip() for cell in cells]
            if any(cells) and not cells[0].startswith("```"):  # a fence, as around a table that was copied
                lines.append(Line(reader.line_num, cells))
            if len(lines) >= most:
                break
    except csv.Error as error:
        raise InvalidRequest(f"line {reader.line_num}: {error}") from None
    return lines


def _filled(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if cell]


def _is_header(cells: list[str]) -> bool:
    return all(NAME.fullmatch(cell) and not re.fullmatch(r"[\d.+\-/eE]*\d", cell) for cell in cells if cell)


def _find_header(text: str) -> tuple[str, int]:
    """The separator, and the header's position: the first line of two or more names, else of one."""
    samples = {separator: _lines(text, separator, 20) for separator in _SEPARATORS}
    for separator, lines in samples.items():
        if lines and _is_indexed_column(lines):
            return separator, 0
    found = []
    for separator, lines in samples.items():
        for position, (number, cells) in enumerate(lines):
            if len(_filled(cells)) > 1 and not cells[0].startswith("#"):
                if _is_header(cells):
                    found.append((number, separator, position))
                    break
                # Above the header there may be a title, but nothing as wide as the table.
                if len(cells) >= len(lines[-1][1]):
                    break
    if found:
        return min(found)[1:]
    for separator, lines in samples.items():
        for position, (_, cells) in enumerate(lines):
            if len(_filled(cells)) > 1 and not cells[0].startswith("#"):
                break
            if _is_header(cells):
                return separator, position
    if not samples[","]:
        return ",", 0
    number, cells = max((lines[0] for lines in samples.values() if lines), key=lambda line: len(line[1]))
    culprit = next((cell for cell in cells if not _is_header([cell])), cells[0])
    if NUMBER.fullmatch(culprit):
        raise InvalidRequest(
            f"it seems to be a list of values with no header: line {number} has {culprit[:40]!r}. Put the "
            "parameters' names in a line above, or write -p NAME=VALUES"
        )
    raise InvalidRequest(
        f"it has no header that can be used: line {number} has {culprit[:40]!r}. Name each column with letters, "
        "digits and _ . - /"
    )


def _is_indexed_column(lines: list[Line]) -> bool:
    """Whether the table is one named column with an index before it."""
    header, *body = (line.cells for line in lines)
    return len(header) == 2 and not header[0] and _is_header(header) and all(len(c) == 2 and c[0] for c in body)


def _check_unique(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InvalidRequest(f"it names {name[:40]!r} twice")


def _delimited(text: str) -> Table:
    separator, position = _find_header(text)
    lines = _lines(text, separator, MAX_RUNS + position + 10)[position:]
    if not lines:
        return Table([], [])
    (header_number, header), *body = lines
    columns = _filled(header)
    names = [header[column] for column in columns]
    _check_unique(names)
    body = [line for line in body if not (line.cells[0].startswith("# ") and len(_filled(line.cells)) < len(columns))]
    index_width = table_extras.index_width(header, body)
    for line in body:
        _check_line(line, header, index_width, separator)

    remarks = []
    if index_width and not all(line.cells[0].isdecimal() for line in body):
        remarks.append("the first column has no name, and is passed over as an index")
    runs, passed_over = table_extras.without_extra_rows(
        [Line(number, cells[: columns[-1] + 1]) for number, cells in body], index_width
    )
    runs = [Line(number, [cells[column] for column in columns]) for number, cells in runs]
    _check_count(len(runs))
    remarks += [*passed_over, *itertools.islice(table_extras.stray_words(names, runs), 3)]
    if len(names) == 1 and table_extras.seems_a_value(names[0], runs):
        remarks.append(
            f"{names[0]!r} on line {header_number} is taken for the name: if it is a value, put a name above it"
        )
    return Table([dict(zip(names, line.cells, strict=True)) for line in runs], remarks)


def _check_line(line: Line, header: list[str], index_width: int, separator: str) -> None:
    number, cells = line
    columns = _filled(header)
    if stray := set(_filled(cells)).difference(columns, range(index_width)):
        raise InvalidRequest(
            f"line {number} has {cells[min(stray)][:40]!r} in column {min(stray) + 1}, which has no name"
        )
    if len(cells) <= columns[-1]:
        raise InvalidRequest(f"line {number} has {len(cells)} of the header's {columns[-1] + 1} columns")
    if cells == header:
        raise InvalidRequest(f"line {number} repeats the header")
    if separator == ";" and (cell := next(filter(_DECIMAL_COMMA.fullmatch, cells), None)):
        raise InvalidRequest(
            f"line {number} has {cell!r}, which may be a number with a decimal comma: write "
            f"{cell.replace(',', '.')}, or save the file with commas or tabs to pass it as it is"
        )
