"""Runs that had failed before a `gpuq wait` with no selection began, and so are not in its exit status."""

from datetime import UTC, datetime, timedelta

from gpuq.base.text import id_ranges, some
from gpuq.cli.common import remark
from gpuq.client import Client

RECENT = timedelta(days=7)
MAX_NAMED = 8


def remark_on_earlier_failures(client: Client) -> None:
    since = datetime.now(UTC) - RECENT
    failed = client.overview(state="failed", mine=client.is_shared()).runs
    ids = [run.id for run in failed if run.ended_at and datetime.fromisoformat(run.ended_at) > since]
    if not ids:
        return
    latest = id_ranges(ids)[-MAX_NAMED:]
    remark(
        f"{'runs' if len(ids) > 1 else 'run'} {some(latest)} had failed already, which this exit status does not "
        f"count: name the runs, as in `gpuq wait {' '.join(latest)}`, or use `gpuq submit --wait`"
    )
