"""Touching a run's files as its owner. On a private queue that is gpuq's own user, and nothing changes."""

import contextlib
import functools
import os
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import ParamSpec, TypeVar

from gpuq.base import codec
from gpuq.base.settings import Home
from gpuq.linux import privileges
from gpuq.linux.privileges import Account
from gpuq.metrics import paths

P = ParamSpec("P")
R = TypeVar("R")


class Owner:
    def __init__(self, home: Home, account: Account | None = None) -> None:
        self._state, self.account = home, account

    @classmethod
    def named(cls, home: Home, member: str | None) -> "Owner":
        """The owner of that name. A member whom this host does not know gets the rights of nobody."""
        return cls(home, None if member is None else privileges.account_of(member) or privileges.NOBODY)

    @property
    def is_known(self) -> bool:
        return self.account is not privileges.NOBODY

    @functools.cached_property
    def home(self) -> Home:
        """Where gpuq keeps what their runs write to: snapshots, batch jobs' files and GPUQ_METRICS."""
        return Home(self._state.members / str(self.account.uid)) if self.account else self._state

    def create_home(self) -> None:
        """Makes a member's directory. Only root can add to or rename in its parent, so the path leads nowhere else."""
        if self.account:
            self._state.create_members_directory()
            self.home.path.mkdir(0o700, exist_ok=True)
            os.chown(self.home.path, self.account.uid, self.account.gid, follow_symlinks=False)

    def metrics_file(self, store_id: str, run_id: int) -> Path:
        """What GPUQ_METRICS names."""
        if self.account:
            return self.home.path / f"{store_id}-{run_id}.jsonl"
        return paths.metrics_file(self.home, store_id, run_id)

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """Gives this thread the owner's rights, for brief work on files that uses no store and starts no process."""
        with privileges.acting_as(self.account) if self.account else contextlib.nullcontext():
            yield

    def calling(self, function: Callable[P, R], timeout_s: float) -> Callable[P, R]:
        """The function, to be run in a process of the owner's. Its result must be one that `codec` can carry."""
        if (account := self.account) is None:
            return function
        from gpuq.attempt import owner_process  # a private queue is spared its memory

        def call(*arguments: P.args, **options: P.kwargs) -> R:
            result = owner_process.call(account, functools.partial(function, *arguments, **options), timeout_s)
            return typing.cast(R, codec.load(typing.get_type_hints(function)["return"], result))

        return call
