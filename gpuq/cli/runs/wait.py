"""`gpuq wait` and `submit --wait`: waiting for runs, and exiting by how they ended."""

import sys
from datetime import UTC, datetime, timedelta

import click

from gpuq.base import units
from gpuq.base.text import id_ranges, some
from gpuq.cli.common import json_option, print_json, remark, say, summary
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.views import ReasonCode, State, Tally

TIMED_OUT = 124
RECENT = timedelta(days=7)
MAX_NAMED = 8
_NEEDS_HELP = (ReasonCode.NO_WORKER, ReasonCode.NO_SUCH_DEVICE)


@click.command()
@selects_runs(required=False)
@click.option("--timeout", metavar="TIME", help="Give up after this long, with exit status 124.")
@click.option("--any", "for_any", is_flag=True, help="Only until one has ended, and print the ids of those that have.")
@json_option
def wait(chosen: Chosen, timeout: str | None, for_any: bool, as_json: bool) -> None:
    """Wait for runs to end.

    Exits with 0 if all completed or were stopped early, and 1 if any ended otherwise or is held. With no RUNS, it
    waits for all that have not ended: on a shared queue, for yours.

    \b
      gpuq wait 7 9-12
      gpuq wait --sweep 3 --timeout 2h
      gpuq wait --any --sweep 3 --state staged,running
    """
    client, timeout_s = Client(), None if timeout is None else units.seconds(timeout)
    for run in client.overview(**chosen).runs:
        if run.state is State.STAGED and run.reason_code in _NEEDS_HELP and not run.redacted:
            remark(f"warning: run {run.id} waits: {run.reason}")
            break
    tally = _await(client, chosen, timeout_s, for_any=for_any, as_json=as_json)
    if as_json:
        print_json(tally)
    elif tally.ended:
        say("\n".join(map(str, tally.ended)))
    _exit_unless_completed(client, client.wait(tally.ended) if tally.ended else tally)
    if not chosen and not for_any:
        _remark_on_earlier_failures(client)


def wait_and_exit(client: Client, chosen: Chosen) -> None:
    _exit_unless_completed(client, _await(client, chosen, None))


def _await(
    client: Client, chosen: Chosen, timeout_s: float | None, *, for_any: bool = False, as_json: bool = False
) -> Tally:
    try:
        return client.wait(**chosen, timeout=timeout_s, any=for_any)
    except TimeoutError as error:
        remark(detail := f"timed out, with {error}")
        if as_json:
            print_json({"detail": detail, "code": "timed_out"})
        sys.exit(TIMED_OUT)
    except KeyboardInterrupt:
        remark("no longer waiting. The runs go on: `gpuq cancel` stops them")
        sys.exit(130)


def _exit_unless_completed(client: Client, tally: Tally) -> None:
    remark(summary(tally.counts, tally.stopped_early) if any(tally.counts.values()) else "there is no run to wait for")
    if tally.counts[State.COMPLETED]:
        remark_on_a_missing_metric(client, Chosen(runs=tally.runs))
    if not tally.all_completed:
        runs = client.overview(tally.runs, state=["failed", "cancelled", "held", "staged"]).runs
        for run in [run for run in runs if run.reason_code != ReasonCode.STOPPED_EARLY][:5]:
            remark(f"run {run.id} {run.state}: {run.reason or run.reason_code}")
        sys.exit(1)


def remark_on_a_missing_metric(client: Client, chosen: Chosen) -> None:
    for run in client.overview(**chosen | {"state": ["completed"]}).runs:
        if (run.minimize or run.maximize) and run.metric_warnings:
            remark(f"warning: run {run.id}: {run.metric_warnings[-1]}")
            return


def _remark_on_earlier_failures(client: Client) -> None:
    """Names the runs that failed before a wait with no selection began, and so are not in its exit status."""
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
