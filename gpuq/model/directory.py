"""The proof that gpuq has made a run's directory."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MadeDirectory:
    """Tells a directory that gpuq made from another that has since taken its place."""

    host: str
    inode: int
    born_ns: int | None = None  # None on a file system that does not tell
