"""A small file system that a test can fill."""

import contextlib
import os
import shutil
import subprocess


class CannotMount(Exception):
    """That needs root."""


class SmallDisk:
    def __init__(self, path, mib):
        self.path, self._filler = path, path / ".filler"
        path.mkdir(parents=True, exist_ok=True)
        options = f"size={mib}m,mode=755"
        mount = subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", path], capture_output=True, text=True)
        if mount.returncode:
            raise CannotMount(f"a small file system can't be mounted here: {mount.stderr.strip()}")

    def fill(self, leave_bytes=0):
        """Takes the room that there is now. Call it again to take what has been freed since."""
        with self._filler.open("ab") as filler, contextlib.suppress(OSError):  # another writer may be quicker
            if (room := shutil.disk_usage(self.path).free - leave_bytes) > 0:
                os.posix_fallocate(filler.fileno(), filler.tell(), room)

    def make_room(self):
        self._filler.unlink(missing_ok=True)

    def close(self):
        subprocess.run(["umount", "--lazy", self.path], check=True)
