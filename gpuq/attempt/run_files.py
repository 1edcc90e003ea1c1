"""The files of one attempt that its command can write to, and that gpuq therefore touches only as its owner."""

import contextlib
import os
from pathlib import Path

from gpuq.attempt.owner import Owner
from gpuq.attempt.watchdog import time_limit_path
from gpuq.errors import GpuqError
from gpuq.model import StoredSource
from gpuq.source.tree import DamagedTree, HandBack, Tree

BUILD_S = 120
HAND_BACK_S = 3600


class RunFiles:
    def __init__(self, owner: Owner, record: Path, snapshot: StoredSource | None) -> None:
        self._owner = owner
        self.tree = Tree(owner.home.trees / record.name, snapshot) if snapshot else None
        # A member's batch job can't read the record itself, and finds what it needs of it here.
        self.visible_record = owner.home.attempts / record.name if owner.account else record
        self.has_record_copy = False
        self._is_built = False

    def build_tree(self, archive: str, cwd: str) -> None:
        assert self.tree
        self._is_built = False
        self._owner.calling(self.tree.build, BUILD_S)(archive, cwd)
        self._is_built = True

    def hand_back(self, run_id: int, *, has_completed: bool, age_s: float) -> HandBack:
        """Moves what a snapshot's run wrote to its owner's directory. Raises DamagedTree."""
        if self.tree is None:
            return HandBack()
        hand_back = self._owner.calling(self.tree.hand_back, HAND_BACK_S)
        try:
            result = hand_back(run_id, was_built=self._is_built, has_completed=has_completed, age_s=age_s)
        except OSError as error:
            if self._owner.account is None:
                raise
            return HandBack(failure=f"what it wrote was not all moved back ({error}): look for it in {self.tree.root}")
        except GpuqError as error:
            raise DamagedTree(str(error)) from None
        self._is_built = False
        return result

    def remove_tree(self) -> None:
        self._is_built = False
        if self.tree:
            with contextlib.suppress(GpuqError, OSError):
                self._owner.calling(self.tree.remove, BUILD_S)()

    def create_record_copy(self) -> None:
        """Makes the empty file that the shim fills in for a member's batch job."""
        if self._owner.account:
            with self._owner.acting():
                self.visible_record.parent.mkdir(0o700, exist_ok=True)
                self.visible_record.touch()
            self.has_record_copy = True

    def copy_time_limit(self, time_s: float) -> None:
        with contextlib.suppress(OSError), self._owner.acting():
            if self._owner.account and self.visible_record.exists():
                path = time_limit_path(str(self.visible_record))
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600), "w") as file:
                    file.write(f"{time_s:<30}")

    def remove_record_copy(self) -> None:
        if self._owner.account:
            with contextlib.suppress(OSError), self._owner.acting():
                self.visible_record.unlink()
                os.unlink(time_limit_path(str(self.visible_record)))
