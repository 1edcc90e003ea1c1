"""The files that `gpuq submit` reads a sweep from."""

import contextlib
from collections.abc import Iterator
from typing import Any, BinaryIO

from gpuq.errors import InvalidRequest
from gpuq.sweeps import tables, text_files


def read(
    rows: BinaryIO | None, commands: BinaryIO | None, sweep_file: BinaryIO | None
) -> tuple[dict[str, Any], list[str]]:
    """Reads the files into fields of a SweepSpec, and returns those with remarks on them."""
    fields: dict[str, Any] = {}
    remarks: list[str] = []
    if rows:
        with _errors_named_after(rows):
            is_json = rows.name.lower().endswith((".json", ".jsonl"))
            text = text_files.read(rows)
            table = tables.Table(tables.read_json(text), []) if is_json else tables.read_table(text)
        fields["rows"] = table.rows
        remarks = [f"{rows.name}: {remark}" for remark in table.remarks]
    if commands:
        with _errors_named_after(commands):
            fields["commands"] = tables.read_commands(text_files.read(commands))
    if sweep_file:
        with _errors_named_after(sweep_file):
            fields["sweep_file"] = text_files.read(sweep_file) + "\n"  # the client takes a single line for a path
    return fields, remarks


@contextlib.contextmanager
def _errors_named_after(file: BinaryIO) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"{file.name}: {error}") from None
