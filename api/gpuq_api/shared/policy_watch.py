"""Keeping the policy as its file says. The store has the one in force, for the scheduler and for other hosts.

A file that is gone, empty or wrong changes nothing: only a good one takes the last good policy's place.
"""

import contextlib
import logging
import threading
import time
from dataclasses import replace
from pathlib import Path

from gpuq.base import files, settings
from gpuq.errors import InvalidRequest, Unavailable
from gpuq.model import Policy
from gpuq.store import Store
from gpuq.sweeps import text_files
from gpuq_api.shared import policy_file

log = logging.getLogger(__name__)

# An editor empties or removes a file for a moment as it saves it, which is not worth a warning.
BLANK_FOR_S = 0.5


class PolicyWatch:
    def __init__(self, store: Store, path: Path) -> None:
        """Raises InvalidRequest if the file has a mistake and there is no earlier policy to keep."""
        self._store, self._path = store, path
        self._mutex = threading.Lock()
        stored = store.people.policy()
        self.policy = stored if stored and stored.host else policy_file.DEFAULT
        self.error: str | None = None
        self._file_policy: Policy | None = None
        self._is_stored = self.policy == stored
        self._blank_since: float | None = None
        self._content = self._read()
        self._apply_content(self._content)
        if self.error and not stored:
            raise InvalidRequest(self.error)
        self.synchronize()

    @property
    def warnings(self) -> list[str]:
        if self.error:
            return [f"{self.error}. The last good policy stays in force"]
        if self._file_policy and replace(self._file_policy, host=self.policy.host) != self.policy:
            return [f"the policy in force is that of {self.policy.host}, which was read later than {self._path}"]
        if self._file_policy and files.is_writable_by_others(self._path):
            return [f"somebody other than root can write to {self._path}, and so could make themselves an admin"]
        return []

    @property
    def origin(self) -> str | None:
        """Where the policy in force comes from, or None while there is no policy file."""
        host = self.policy.host
        return host and (str(self._path) if host == settings.host() else f"the file of {host}")

    def refresh(self) -> None:
        """Reads the file again. It is called before each request, so that a change applies to the very next."""
        with self._mutex:
            content = self._read()
            is_blank = content is None or (isinstance(content, bytes) and not content.strip())
            self._blank_since = (self._blank_since or time.monotonic()) if is_blank else None
            if content == self._content or time.monotonic() - (self._blank_since or 0) < BLANK_FOR_S:
                return
            self._content = content
            self._apply_content(content)
        with contextlib.suppress(Unavailable):
            self._publish()

    def synchronize(self) -> None:
        """Reads the file again, stores its policy, and adopts one that another host has stored since."""
        self.refresh()
        if self.error:  # a name that it lacked may have been given an account
            with self._mutex:
                self._apply_content(self._content)
        self._publish()
        seen, stored = self.policy, self._store.people.policy()
        with self._mutex:
            if self._is_stored and self.policy is seen and stored != seen:
                # The defaults, which are no host's, never take the place of a policy.
                if stored and stored.host and (stored.host != settings.host() or not self._file_policy):
                    self.policy = stored
                else:
                    self.policy = self._file_policy or seen
                self._is_stored = self.policy == stored

    def _publish(self) -> None:
        if not self._is_stored:
            policy = self.policy
            self._store.people.set_policy(policy)
            self._is_stored = policy is self.policy

    def _read(self) -> bytes | str | None:
        """Returns the file's content; or why it can't be read; or None if there is no such file."""
        try:
            if self._path.is_file():
                return files.read_from(self._path, 0, policy_file.MAX_BYTES + 1)
            return "it is not a file" if self._path.exists() or self._path.is_symlink() else None
        except OSError as error:
            return f"it can't be read: {error.strerror}"

    def _apply_content(self, content: bytes | str | None) -> None:
        if content is None:
            was_in_force = self.policy.host == settings.host()
            self._file_policy = None
            self._set_error(f"the policy file {self._path} is gone" if was_in_force else None)
        else:
            try:
                self._file_policy = _parsed(content)
            except InvalidRequest as mistake:
                self._set_error(f"the policy file {self._path} is refused: {mistake}")
                return
            self._set_error(None)
            self.policy, self._is_stored = self._file_policy, False
        if self.policy.members is None and not self.policy.admins and not self.error:
            log.info("no policy names members or admins: root is the admin, and all other users are members")

    def _set_error(self, error: str | None) -> None:
        if error and error != self.error:
            log.warning("warning: %s", error)
        self.error = error


def _parsed(content: bytes | str) -> Policy:
    if isinstance(content, str):
        raise InvalidRequest(content)
    if len(content) > policy_file.MAX_BYTES:
        raise InvalidRequest("it is larger than 64 KiB")
    text = text_files.decode(content)
    if not any(line.partition("#")[0].strip() for line in text.splitlines()):  # as a save that was cut short leaves it
        raise InvalidRequest("it is empty. For the defaults, write the one line [defaults]")
    return replace(policy_file.parse(text), host=settings.host())
