"""The text of a file that describes a sweep."""

from typing import BinaryIO

from gpuq.errors import InvalidRequest

MAX_FILE_BYTES = 32 * 2**20
_ADVICE = "save it as UTF-8 text, and a workbook as CSV"


def read(file: BinaryIO) -> str:
    return decode(file.read(MAX_FILE_BYTES + 1))


def decode(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise InvalidRequest("it is larger than 32 MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"it is not UTF-8 (byte {error.start:,}): {_ADVICE}") from None
    if "\0" in text:
        raise InvalidRequest(f"it holds a NUL byte: {_ADVICE}")
    return text


def read_path(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return read(file)
    except OSError as error:
        raise InvalidRequest(f"{path} can't be read: {error.strerror}") from None
    except InvalidRequest as error:
        raise InvalidRequest(f"{path}: {error}") from None
