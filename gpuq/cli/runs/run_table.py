"""Runs as a table."""

import functools
import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from gpuq.base.text import printable
from gpuq.base.units import show_number, show_seconds
from gpuq.cli.common import STATE_COLOURS, about_in, summary
from gpuq.cli.output.table import Cell, Note, Row, clip, render
from gpuq.metrics.results.rows import shown_state
from gpuq.views import Overview, ReasonCode, Run, State, SweepCounts

MAX_NOTE = 300
MAX_METRIC_TITLE = 16
_RANKS = {State.RUNNING: 1, State.STAGED: 2, State.HELD: 3}


def overview_lines(overview: Overview) -> list[str]:
    total = sum(overview.counts.values())
    if not total:
        return ["No runs. Stage one with `gpuq submit -- python train.py`."]
    lines = [*run_lines(overview.runs, overview.sweeps), ""] if overview.runs else []
    for sweep in overview.sweeps:
        end = f"; it should end {about_in(sweep.expected_end_at)}" if sweep.expected_end_at else ""
        if end or sum(run.sweep == sweep.id for run in overview.runs) < sum(sweep.counts.values()):
            own = [run for run in overview.runs if run.sweep == sweep.id]
            lines.append(f"sweep {sweep.id}: {totals(sweep.counts, sweep.stopped_early, own)}{end}")
    hidden = total - len(overview.runs)
    return [
        *lines,
        totals(overview.counts, overview.stopped_early, overview.runs)
        + (f" ({hidden:,} not shown: --all lists them)" if hidden > 0 else ""),
    ]


def totals(counts: dict[str, int], stopped_early: int, listed: list[Run]) -> str:
    """The counts in words, with those of the listed runs that are frozen told apart from the running ones."""
    frozen = sum(run.frozen_at is not None for run in listed)
    return summary({**counts, "frozen": frozen, "running": max(0, counts.get("running", 0) - frozen)}, stopped_early)


def run_lines(runs: list[Run], sweeps: Iterable[SweepCounts] = ()) -> list[str]:
    """The table: ended runs, then running ones, then those that wait, in the order in which they will start."""
    has_hosts = len({run.host for run in runs if run.host}) > 1
    has_owners = len({run.owner for run in runs}) > 1 or any(run.redacted for run in runs)
    differing = _differing_params(runs) | {sweep.id: sweep.varying for sweep in sweeps if sweep.varying}
    metrics = {run.objective_metric for run in runs if run.objective_metric}
    ordered, of_lines = sorted(runs, key=_order), _sweeps_of_several_lines(runs)
    rows: list[Row] = []
    for run, following in zip(ordered, [*ordered[1:], None], strict=True):
        rows.append(
            [
                str(run.id),
                (run.owner or "") if has_owners else "",
                _state_cell(shown_state(run)),
                (run.host or "") if has_hosts else "",
                ",".join(run.gpus),
                "" if run.elapsed_s is None else show_seconds(run.elapsed_s),
                _progress(run),
                str(run.sweep or ""),
                _objective(run, is_named=len(metrics) > 1),
                _title(run, [] if run.sweep in of_lines else differing.get(run.sweep, [])),
            ]
        )
        rows += _notes_after(run, following)
    metric = clip(printable(min(metrics)), MAX_METRIC_TITLE) if len(metrics) == 1 else "METRIC"
    header = ["ID", "USER", "STATE", "HOST", "GPU", "TIME", "PROGRESS", "SWEEP", metric, "RUN"]
    return render(header, rows, right=("ID", "TIME", "SWEEP", metric), flexible="RUN")


@functools.cache
def _state_cell(word: str) -> Cell:
    return Cell(word, STATE_COLOURS.get(word))


def _objective(run: Run, *, is_named: bool) -> str:
    if run.objective_metric is None:
        return ""
    value = show_number(run.objective) + (" (diverged)" if run.diverged and shown_state(run) != "diverged" else "")
    return f"{clip(run.objective_metric, MAX_METRIC_TITLE)} {value}" if is_named else value


def _order(run: Run) -> tuple[int, int, int]:
    rank = _RANKS.get(run.state, 0)
    return rank, -run.priority if rank > 1 else 0, run.id


def _differing_params(runs: list[Run]) -> dict[int | None, list[str]]:
    values: dict[int | None, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run in runs:
        for name, value in run.params.items():
            values[run.sweep][name].add(value)
    return {
        sweep: [name for name, seen in params.items() if len(seen) > 1] or list(params)
        for sweep, params in values.items()
    }


def _sweeps_of_several_lines(runs: list[Run]) -> set[int | None]:
    """The sweeps that have several shell lines, so that parameters alone don't tell their runs apart."""
    points = Counter((run.sweep, str(run.params)) for run in runs if run.command[0] == "sh" and not run.name)
    return {sweep for (sweep, _), number in points.items() if number > 1}


def _title(run: Run, names: list[str]) -> str:
    params = " ".join(f"{name}={run.params[name]}" for name in names if name in run.params)
    if run.name or params:
        return f"{run.name or ''} {params}".strip()
    if run.command[:2] == ["sh", "-c"] and len(run.command) == 3:
        return run.command[2]
    return shlex.join([os.path.basename(run.command[0]), *run.command[1:]])


def _progress(run: Run) -> str:
    if run.expected_start_at:
        return f"starts {about_in(run.expected_start_at)}"
    if run.progress is None or run.state is State.COMPLETED:
        return ""
    return f"{run.progress:.0%}" + ("" if run.time_left_s is None else f" {show_seconds(run.time_left_s)} left")


def _notes_after(run: Run, following: Run | None) -> list[Note]:
    """The notes under a run's row. Neighbours that wait for the same thing have one, after the last of them."""
    if following is None:
        return _notes(run)
    if following.state is not run.state or run.ended_at:
        return _notes(run, but_for=following.metric_warnings)
    if run.reason == following.reason and run.warnings == following.warnings:
        return []
    said_next = _notes(following)
    return [note for note in _notes(run) if note not in said_next]


def _notes(run: Run, but_for: Collection[str] = ()) -> list[Note]:
    is_plain = run.reason_code in (ReasonCode.COMPLETED, ReasonCode.CANCELLED, ReasonCode.STOPPED_EARLY)
    notes = [Note(clip(printable(run.reason), MAX_NOTE))] if run.reason and not is_plain else []
    return notes + [
        Note(f"warning: {each}", "yellow") for each in run.warnings if each != run.reason and each not in but_for
    ]
