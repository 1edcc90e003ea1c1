"""`gpuq logs`."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

import click

from gpuq.base.text import id_ranges, printable
from gpuq.cli.common import has_colour, remark
from gpuq.cli.output import table
from gpuq.cli.selection import Chosen, selects_runs
from gpuq.client import Client
from gpuq.errors import GpuqError, NotFound
from gpuq.logs.drawing import RunLogDecoder
from gpuq.views import Run, State

CLEAR_LINE = "\r\x1b[K"
LOOK_FOR_RUNS_S = 1
_STARTED = [state for state in State if state not in (State.STAGED, State.HELD)]


@click.command()
@selects_runs(required=True)
@click.option("--follow", "-f", is_flag=True, help="Go on until the runs have ended.")
@click.option("--lines", "-n", type=click.IntRange(0, 10**9), metavar="N", help="Only the last N lines of each.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Only this attempt. Default: all, in order.")
@click.option("--raw", is_flag=True, help="Byte for byte, with every update of a progress bar.")
def logs(chosen: Chosen, follow: bool, lines: int | None, attempt: int | None, raw: bool) -> None:
    """Print the output of a run, or of several.

    \b
      gpuq logs 7 -f
      gpuq logs --sweep 3 -n 5
    """
    ids, client = chosen.get("runs", []), Client()
    is_one = len(ids) == 1 and ids[0].isdecimal() and not any(value for key, value in chosen.items() if key != "runs")
    if not is_one and (raw or attempt):
        raise click.UsageError("--raw and --attempt are for one run")
    with contextlib.suppress(KeyboardInterrupt):
        if is_one:
            _print_one(client, int(ids[0]), follow=follow, tail=lines, attempt=attempt, raw=raw)
        elif follow:
            _follow_several(client, chosen, lines)
        else:
            _print_several(client, chosen, lines)


def _write(text: str) -> None:
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def _decoded_log(
    client: Client, run_id: int, *, follow: bool, tail: int | None, attempt: int | None = None
) -> Iterator[tuple[str, str]]:
    """Yields the finished lines, with a divider between attempts, and the unfinished line."""
    decoder, is_empty = RunLogDecoder(clip=tail is not None, colour=has_colour()), True
    try:
        for piece in client.log_pieces(run_id, follow=follow, tail=tail, attempt=attempt):
            is_empty = False
            yield decoder.feed(piece.data, piece.attempt), decoder.open_line
    except KeyboardInterrupt:
        yield decoder.finish(), ""
        raise
    if not is_empty:
        yield decoder.finish(), ""


def _print_one(client: Client, run_id: int, *, follow: bool, tail: int | None, attempt: int | None, raw: bool) -> None:
    is_empty = True
    if follow and not (run := client.run(run_id)).attempts and not run.state.has_ended:
        remark(f"run {run_id} has not started: {run.reason}")
    if raw:
        for data in client.logs(run_id, follow=follow, tail=tail, attempt=attempt):
            is_empty = False
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    else:
        for text, open_line in _decoded_log(client, run_id, follow=follow, tail=tail, attempt=attempt):
            is_empty = False
            if follow and sys.stdout.isatty():  # the unfinished line is shown too, and drawn over by what follows
                text = CLEAR_LINE + text + table.clip(click.unstyle(open_line), table.terminal_width() - 1)
            _write(text)
    if is_empty and tail != 0:
        run = client.run(run_id)
        if not run.attempts or run.state == "failed":
            remark(f"run {run_id} has written nothing ({run.state}: {run.reason})")


def _runs_with_readable_logs(client: Client, chosen: Chosen) -> list[Run]:
    runs = list(client.runs(**chosen))
    if hidden := sum(run.redacted for run in runs):
        remark(f"the logs of other people's runs are left out ({hidden:,} of them)")
    return [run for run in runs if not run.redacted]


def _print_several(client: Client, chosen: Chosen, tail: int | None) -> None:
    started = [run for run in _runs_with_readable_logs(client, chosen) if run.attempts]
    if not started:
        remark("no run that matches has started")
    for number, run in enumerate(started):
        title = " ".join([f"run {run.id}", *map("=".join, run.params.items()), f"({run.state})"])
        _write(("\n" if number else "") + f"==> {printable(title)} <==\n")
        try:
            for text, _ in _decoded_log(client, run.id, follow=False, tail=tail):
                _write(text)
        except NotFound as error:
            remark(str(error))


def _follow_several(client: Client, chosen: Chosen, tail: int | None) -> None:
    """Follows each run from when it is seen to have started. A line begins with its run's id."""
    mutex, followers, failures = threading.Lock(), list[threading.Thread](), list[Exception]()

    def follow(run_id: int) -> None:
        is_midline = False
        try:
            for text, _ in _decoded_log(client, run_id, follow=True, tail=tail):
                if text:
                    lines = text.removesuffix("\n").replace("\n", f"\n{run_id}| ")
                    with mutex:
                        _write(f"{run_id}| {'…' if is_midline else ''}{lines}\n")
                    is_midline = not text.endswith("\n")
        except NotFound as error:
            remark(str(error))
        except (GpuqError, OSError) as error:
            failures.append(error)

    unseen = {run.id for run in _runs_with_readable_logs(client, chosen)}
    while unseen or any(each.is_alive() for each in followers):
        is_last_look = bool(unseen) and _are_settled(client, unseen)
        for run in client.runs(id_ranges(unseen), state=_STARTED) if unseen else ():
            unseen.discard(run.id)
            if run.state.has_ended:
                follow(run.id)
            else:
                followers.append(threading.Thread(target=follow, args=[run.id], daemon=True))
                followers[-1].start()
        if failures:
            raise failures[0]
        if is_last_look:
            unseen.clear()
        time.sleep(LOOK_FOR_RUNS_S if unseen else 0.1)


def _are_settled(client: Client, ids: set[int]) -> bool:
    """Whether none of them will start unless somebody releases it."""
    with contextlib.suppress(TimeoutError):
        return client.wait(id_ranges(ids), timeout=0).is_settled
    return False
