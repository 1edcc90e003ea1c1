"""Reports from JSON objects, one to a line."""

import json
from collections.abc import Iterator
from typing import Any

from gpuq.metrics import names
from gpuq.metrics.reading import records
from gpuq.metrics.reports import Place, Report

MAX_DEPTH = 4

_DECODER = json.JSONDecoder(parse_int=float, strict=False)


def read(data: bytes, where: Place) -> Iterator[Report]:
    for line in data.decode(errors="replace").replace("\ufeff", "").split("\n"):
        if fields := fields_in(line):
            yield records.report_of(fields, where)


def fields_in(line: str) -> records.Fields | None:
    """A JSON object's fields, with nested keys joined by slashes. None if the line is no object."""
    try:
        decoded = _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    return dict(_flatten(decoded, "", MAX_DEPTH)) if isinstance(decoded, dict) else None


def _flatten(fields: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, float | str]]:
    for key, value in fields.items():
        name = (prefix + key.strip())[: names.MAX_NAME]
        if not name:
            continue
        if isinstance(value, float):
            yield name, value
        elif isinstance(value, str):
            yield name, names.number_or_text(value)
        elif isinstance(value, dict) and depth > 1:
            yield from _flatten(value, f"{name}/", depth - 1)
