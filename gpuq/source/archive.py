"""Reading a snapshot's archive back."""

import base64
import io
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tarfile import TarInfo

from gpuq.errors import GpuqError

MAX_BYTES = 128 * 2**20


class DamagedTree(GpuqError):
    """A snapshot, or the directory that was laid out from it, is not as gpuq wrote it."""


def members(archive: str) -> Iterator[tuple["TarInfo", bytes]]:
    """Yields each file of an archive with its content. Raises DamagedTree if the archive is damaged."""
    import gzip  # a worker that never meets a snapshot is spared their memory
    import tarfile

    if not archive:
        raise DamagedTree("its snapshot is missing from the store")
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(archive))) as unzipped:
            with tarfile.open(fileobj=unzipped, mode="r:") as tar:
                for member in tar:
                    content = tar.extractfile(member) if member.isfile() else None
                    if content is None or member.name.startswith("/") or ".." in member.name.split("/"):
                        raise ValueError(f"{member.name} is not a plain file within the snapshot")
                    if member.offset_data + member.size > 2 * MAX_BYTES:  # with room for the headers
                        raise ValueError("it is larger than a snapshot may be")
                    yield member, content.read()
            unzipped.seek(0, io.SEEK_END)  # gzip compares its checksum only there
    except (ValueError, EOFError, tarfile.TarError, gzip.BadGzipFile, zlib.error) as error:
        raise DamagedTree(f"its snapshot is damaged: {error}") from None
