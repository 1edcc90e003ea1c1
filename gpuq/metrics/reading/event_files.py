"""Reports from TensorBoard's event files.

A record is its length, the length's checksum, an `Event` message, and the message's checksum.
"""

import functools
import re
import struct
from collections.abc import Iterator

from gpuq.metrics import names
from gpuq.metrics.reading import protobuf
from gpuq.metrics.reports import Hyperparameters, Place, Purge, Reading, Report

# A larger record is an image or a graph, and is stepped over unread.
MAX_RECORD = 256 * 1024

_HEADER = struct.Struct("<QI")
_CHECKSUM = struct.Struct("<I")
_SMALL_LENGTH = re.compile(rb"(?!\0\0)..\0{6}", re.DOTALL)

# Field numbers, from TensorBoard's event.proto, summary.proto and tensor.proto
_EVENT_TIME, _EVENT_STEP, _EVENT_SUMMARY, _EVENT_SESSION = 1, 2, 5, 7
_SESSION_STATUS, _STATUS_START = 1, 1
_SUMMARY_VALUE = 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR = 1, 2, 8
_TENSOR_TYPE, _TENSOR_SHAPE, _TENSOR_CONTENT = 1, 2, 4
# For DT_FLOAT and DT_DOUBLE: the layout, and the field that holds the number if `tensor_content` does not.
_TENSOR_TYPES = {1: ("<f", 5), 2: ("<d", 6)}

# Keras gives the same tags to training and validation, in folders of these names.
_SPLITS = frozenset({"train", "validation", "val", "valid", "eval", "test"})
# Lightning writes this placeholder whether or not the script has such a metric.
_PLACEHOLDER = ("hp_metric", -1.0)
_HYPERPARAMETERS = b"_hparams_/experiment"


def read(data: bytes, available: int, where: Place, folder: str) -> tuple[list[Reading], int]:
    """The reports, and how many bytes are done with. The file has `available` bytes from where `data` begins."""
    reports: list[Reading] = []
    position = 0
    while position + _HEADER.size <= len(data):
        size, checksum = _HEADER.unpack_from(data, position)
        if checksum != _checksum(data[position : position + 8]):
            position = _next_header(data, position)
            continue
        start = position + _HEADER.size
        end = start + size + _CHECKSUM.size
        if end > (available if size > MAX_RECORD else len(data)):
            break
        if size <= MAX_RECORD:
            message = data[start : start + size]
            if _CHECKSUM.unpack_from(data, start + size)[0] != _checksum(message):
                position = _next_header(data, position)
                continue
            if report := _reading(message, where, folder):
                reports.append(report)
        position = end
    return reports, position


def _checksum(data: bytes) -> int:
    import google_crc32c  # a megabyte, which only a worker that meets an event file needs

    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _next_header(data: bytes, damaged: int) -> int:
    """Where a record may begin after a damaged one."""
    match = _SMALL_LENGTH.search(data, damaged + 1)
    return match.start() if match else max(damaged + 1, len(data) - 7)


def _reading(message: bytes, where: Place, folder: str) -> Reading | None:
    try:
        event = dict(protobuf.fields(message))
        step, summary = protobuf.integer(event.get(_EVENT_STEP, b"")), event.get(_EVENT_SUMMARY, b"")
        if _EVENT_SESSION in event:  # what SummaryWriter writes for its purge_step
            status = dict(protobuf.fields(event[_EVENT_SESSION])).get(_SESSION_STATUS, b"")
            return Purge(where.origin, step) if protobuf.integer(status) == _STATUS_START else None
        if _HYPERPARAMETERS in summary:
            return Hyperparameters(where.origin)
        places, values, epoch = [], [], None
        for tag, value in _scalars(summary):
            if tag == "epoch":
                epoch = names.position(value)
            elif tag and not names.is_position(tag) and (tag, value) != _PLACEHOLDER:
                places.append(_place(tag, where, folder))
                values.append(value)
        time = names.timestamp(struct.unpack("<d", event[_EVENT_TIME])[0]) if _EVENT_TIME in event else None
        return Report(places, values, epoch, step, None, time) if values or epoch is not None else None
    except (ValueError, struct.error):
        return None


def _scalars(summary: bytes) -> Iterator[tuple[str, float]]:
    for number, data in protobuf.fields(summary):
        if number != _SUMMARY_VALUE:
            continue
        value = dict(protobuf.fields(data))
        tag = value.get(_VALUE_TAG, b"").decode(errors="replace")
        if _VALUE_SIMPLE in value:
            yield tag, struct.unpack("<f", value[_VALUE_SIMPLE])[0]
        elif _VALUE_TENSOR in value and (scalar := _tensor_scalar(value[_VALUE_TENSOR])) is not None:
            yield tag, scalar


def _tensor_scalar(data: bytes) -> float | None:
    tensor = dict(protobuf.fields(data))
    kind = protobuf.integer(tensor.get(_TENSOR_TYPE, b""))
    if kind not in _TENSOR_TYPES or tensor.get(_TENSOR_SHAPE):
        return None
    layout, field = _TENSOR_TYPES[kind]
    content = tensor.get(_TENSOR_CONTENT) or tensor.get(field, b"")
    return struct.unpack(layout, content)[0] if len(content) == struct.calcsize(layout) else None


@functools.lru_cache(maxsize=512)
def _place(tag: str, where: Place, folder: str) -> Place:
    """The place of a tag. Where the folder is part of what the script calls a curve, it joins the name."""
    *_, key = folder.split("/")
    group = f"{tag.replace('/', '_')}_"
    if key in _SPLITS and not tag.startswith(key) and not folder.endswith(f"/{tag}/{key}"):
        tag = f"{key}/{tag}"
    elif key.startswith(group):  # PyTorch's add_scalars
        tag = f"{tag}/{key.removeprefix(group)}"
    elif folder.endswith(f"/{tag}/{key}"):  # tensorboardX's
        tag = f"{tag}/{key}"
    return where._replace(name=names.safe_name(tag))
