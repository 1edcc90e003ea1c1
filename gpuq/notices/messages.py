"""The words of notices. A title and the commands to type hold only gpuq's own words, and never a run's text."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuq.base.text import count, id_ranges, printable, shown_text, some
from gpuq.base.units import show_number, show_seconds
from gpuq.model.notices import Event
from gpuq.model.quiet import Quiet, QuietKind
from gpuq.notices.chat_text import defused
from gpuq.views import Run, State

MAX_LABEL = 80
MAX_REASON = 200
MAX_RANGES = 5


@dataclass(frozen=True)
class Message:
    headline: str
    details: Sequence[str] = ()
    commands: Sequence[str] = ()  # what to type next

    @property
    def title(self) -> str:
        return f"gpuq: {self.headline}"

    def body(self, host: str, *, is_for_chat: bool) -> str:
        details = [defused(printable(line)) if is_for_chat else printable(line) for line in self.details]
        commands = [f"Next, on {printable(host)}:", *(f"  {each}" for each in self.commands)] if self.commands else []
        return "\n\n".join("\n".join(lines) for lines in (details, commands) if lines)


def run_ended(run: Run) -> Message:
    commands = [f"gpuq show {run.id}"]
    if run.state is State.FAILED:
        commands = [f"gpuq logs {run.id}", f"gpuq rerun {run.id}"]
    return Message(f"run {run.id} {run.state}", [_ended_line(run)], commands)


def runs_ended(events: Sequence[Event], examples: Sequence[Run]) -> Message:
    """Of several runs that belong to no sweep."""
    failed = [event.first for event in events if event.state is State.FAILED]
    commands = ["gpuq ls", *([f"gpuq logs {failed[0]}"] if failed else [])]
    states = _summary(Counter(str(event.state) for event in events))
    details = [*map(_ended_line, examples), *_others(len(events), examples)]
    return Message(f"{len(events):,} runs ended: {states}", details, commands)


def runs_failed(events: Sequence[Event], examples: Sequence[Run]) -> Message:
    sweep = events[0].sweep
    overview = "gpuq ls --state failed" if sweep is None else f"gpuq report --sweep {sweep}"
    details = [*map(_ended_line, examples), *_others(len(events), examples)]
    return Message(f"{_subject(events)} failed", details, [f"gpuq logs {examples[0].id}", overview])


def runs_held(events: Sequence[Event], examples: Sequence[Run]) -> Message:
    details = [*(_line(run, run.reason or run.state) for run in examples), *_others(len(events), examples)]
    commands = [f"gpuq show {examples[0].id}", f"gpuq release {_ids(events)}"]
    return Message(f"{_subject(events)} {'is' if len(events) == 1 else 'are'} held", details, commands)


def runs_quiet(events: Sequence[Event], examples: Sequence[Run], now: float) -> Message:
    """A run may have woken up or ended since its event, which its line then says."""
    marks = {event.first: event.quiet for event in events if event.quiet}
    details = [*(_quiet_line(run, marks[run.id], now) for run in examples), *_others(len(events), examples)]
    first = examples[0].id
    return Message(f"{_subject(events)} went quiet", details, [f"gpuq logs {first}", f"gpuq cancel {first}"])


def sweep_ended(
    sweep: int, counts: Mapping[str, int], best: Run | None, failed: Sequence[Run], stopped_early: int = 0
) -> Message:
    details = [f"The best is {_ended_line(best)}"] if best else []
    details += [*map(_ended_line, failed), *_others(counts[State.FAILED], failed, " that failed")]
    commands = [f"gpuq compare --sweep {sweep}"] if counts[State.COMPLETED] else []
    commands.append(f"gpuq report --sweep {sweep}")
    if counts[State.FAILED]:
        commands.append(f"gpuq rerun --sweep {sweep} --state failed")
    shown = {**counts, State.CANCELLED: counts[State.CANCELLED] - stopped_early, "stopped early": stopped_early}
    return Message(f"sweep {sweep} ended: {_summary(shown)}", details, commands)


def sweep_held(sweep: int, failures: int, counts: Mapping[str, int], failed: Sequence[Run]) -> Message:
    details = [f"Now: {_summary(counts)}", *map(_ended_line, failed)]
    commands = [f"gpuq report --sweep {sweep}", f"gpuq release --sweep {sweep}", f"gpuq cancel --sweep {sweep}"]
    return Message(f"sweep {sweep} held itself after {count(failures, 'failure')}", details, commands)


def combined(parts: Sequence[Message], left_out: int) -> Message:
    """One message for several. `left_out` counts those that it has no room for."""
    if len(parts) == 1 and not left_out:
        return parts[0]
    details = [line for part in parts for line in (f"{part.headline}", *(f"  {each}" for each in part.details))]
    commands = [command for part in parts for command in part.commands]
    if left_out:
        details.append(f"and {count(left_out, 'more notice')}")
        commands.append("gpuq ls")
    others = len(parts) - 1 + left_out
    rest = parts[1].headline if others == 1 and len(parts) == 2 else f"and {count(others, 'more notice')}"
    return Message(f"{parts[0].headline}; {rest}", details, list(dict.fromkeys(commands)))


def _subject(events: Sequence[Event]) -> str:
    runs = f"run {events[0].first}" if len(events) == 1 else f"{len(events):,} runs"
    return runs if events[0].sweep is None else f"{runs} of sweep {events[0].sweep}"


def _ids(events: Sequence[Event]) -> str:
    return " ".join(id_ranges(event.first for event in events)[:MAX_RANGES])


def _summary(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number} {state}" for state, number in counts.items() if number)


def _others(total: int, examples: Sequence[Run], which: str = "") -> list[str]:
    return [f"and {total - len(examples):,} more{which}"] if total > len(examples) else []


def _ended_line(run: Run) -> str:
    took = "" if run.elapsed_s is None else f" after {show_seconds(run.elapsed_s)}"
    if run.state is not State.COMPLETED:
        return _line(run, f"{run.state}{took}: {run.reason}")
    result = f", {run.objective_metric} {show_number(run.objective)}" if run.objective_metric else ""
    return _line(run, f"completed{took}{result}{', diverged' if run.diverged else ''}")


def _quiet_line(run: Run, quiet: Quiet, now: float) -> str:
    if run.quiet_since:
        return _line(run, run.reason or "quiet")
    sign = "was silent" if quiet.kind is QuietKind.SILENT else "did not use its GPU"
    since = "is active again" if run.state is State.RUNNING and not run.reason else run.reason or run.state
    return _line(run, f"{sign} from {show_seconds(max(0, now - quiet.since))} ago. Now: {since}")


def _line(run: Run, words: str) -> str:
    params = some((f"{name}={value}" for name, value in run.params.items()), separator=" ")
    command = shlex.join([os.path.basename(run.command[0]), *run.command[1:]])
    label = f"{run.name or ''} {params}".strip() or command
    return f"run {run.id} ({shown_text(label, MAX_LABEL)}): {shown_text(words, MAX_REASON)}"
