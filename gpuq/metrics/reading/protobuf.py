"""Protocol Buffers' wire format, as far as scalars need it. The library would cost each worker 7 MB."""

from collections.abc import Iterator

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields each field's number and its bytes. Raises ValueError if the message is malformed."""
    position = 0
    while position < len(data):
        key, start = _varint(data, position)
        number, kind = divmod(key, 8)
        if kind == _VARINT:
            _, position = _varint(data, start)
        elif kind == _DELIMITED:
            size, start = _varint(data, start)
            position = start + size
        elif kind in _FIXED_SIZES:
            position = start + _FIXED_SIZES[kind]
        else:
            raise ValueError(f"unknown wire type {kind}")
        if position > len(data):
            raise ValueError("a field runs past the end of its message")
        yield number, data[start:position]


def integer(data: bytes) -> int:
    """An int64 field's value. One that is left out is 0."""
    value = _varint(data, 0)[0] if data else 0
    return value - 2**64 if value >= 2**63 else value


def _varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    raise ValueError("a number has no end")
