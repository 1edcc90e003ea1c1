"""A Unix socket of the service, by which the commands of this host reach it."""

import contextlib
import os
import socket
from collections.abc import Callable
from pathlib import Path

from gpuq.base import files

BACKLOG = 2048


class LocalSocket:
    def __init__(self, path: Path, create_directory: Callable[[], object], *, is_for_all_users: bool = False) -> None:
        self.path, self._create_directory, self._is_for_all_users = path, create_directory, is_for_all_users
        self._is_withdrawn = False
        self._bind()

    def is_intact(self) -> bool:
        return self._is_withdrawn or (self._is_in_place() and os.access(self.path, os.W_OK))

    def restore(self) -> None:
        """Binds the socket again. That replaces `listener`, which its server then has to notice."""
        self._bind()
        if self._is_withdrawn:  # meanwhile, by the handler of a signal
            self.withdraw()

    def withdraw(self) -> None:
        """Deletes the socket's file for good."""
        self._is_withdrawn = True
        with contextlib.suppress(OSError):
            if self._is_in_place():
                self.path.unlink()

    def _is_in_place(self) -> bool:
        return self.path.exists() and os.path.samestat(self.path.stat(), self._file)

    def _bind(self) -> None:
        self._create_directory()
        files.remove(self.path)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.path))
        if self._is_for_all_users:
            self.path.chmod(0o666)
        listener.listen(BACKLOG)
        self.listener, self._file = listener, self.path.stat()
