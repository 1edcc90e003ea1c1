"""Telling someone whose commands now go to a shared queue where their earlier runs are."""

import contextlib

from gpuq.base.settings import Home
from gpuq.base.waiting import within
from gpuq.cli.common import remark, summary
from gpuq.client import Client
from gpuq.daemons import control
from gpuq.errors import GpuqError
from gpuq.views import State

ANSWER_S = 3


def remark_on_private_runs(*, is_listing: bool) -> None:
    """Says so once, and beside each listing while the private queue is up with runs that have not ended."""
    home = Home.from_environment()
    told = home.path / "told-of-shared-queue"
    if told.exists() and not is_listing:
        return
    counts = _counts(home)
    if told.exists():
        is_due = counts is not None and any(counts[state] for state in State if not state.has_ended)
    else:
        is_due = _has_had_runs(home) if counts is None else any(counts.values())
    if is_due:
        runs = f"runs ({summary(counts)})" if counts else "runs"
        remark(
            f"note: this machine has a shared queue, which gpuq now uses. Your private queue and its {runs} are still "
            f"in {home.path}: `gpuq --private ls` lists them"
        )
    with contextlib.suppress(OSError):
        told.touch()


def _counts(home: Home) -> dict[str, int] | None:
    """The private queue's runs by state, or None if its service is down. None is started for this."""
    client = Client(private=True)
    with contextlib.suppress(GpuqError, OSError), client.waiting():
        return within(ANSWER_S, client.status).counts if control.service_pid_file(home).is_ready() else None
    return None


def _has_had_runs(home: Home) -> bool:
    from gpuq.redis_server.data_files import DataFiles

    with contextlib.suppress(OSError):
        return DataFiles(home.redis).has_had_runs()
    return False
