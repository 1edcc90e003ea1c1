"""What a notice says: its events, with the runs as they are when it is sent."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gpuq.base import settings
from gpuq.model import StoredRun
from gpuq.model.notices import Event, EventKind
from gpuq.notices import messages
from gpuq.notices.messages import Message
from gpuq.store.scope import Scope
from gpuq.views import Run, State
from gpuq_api.context import Context
from gpuq_api.queries.reports import rank_results, read_results

MAX_EXAMPLES = 5  # the runs that a message describes, of one kind of event
MAX_PARTS = 10
_OF_A_SWEEP = (EventKind.SWEEP_ENDED, EventKind.SWEEP_HELD)


@dataclass(frozen=True)
class Contents:
    run: StoredRun  # one that it tells of. A command runs in its directory and environment
    message: Message
    event: dict[str, object]  # for a program, whose notices have one kind of event each


def read(service: Context, events: Sequence[Event]) -> Contents | None:
    """Returns None if the runs have all been removed."""
    groups = iter(_grouped(events))
    parts = list(itertools.islice(filter(None, (_read_group(service, each) for each in groups)), MAX_PARTS))
    if not parts:
        return None
    return Contents(
        parts[0].run, messages.combined([part.message for part in parts], len(list(groups))), parts[0].event
    )


def _grouped(events: Iterable[Event]) -> list[list[Event]]:
    """The events of each kind and sweep, the most pressing first. Of each run, only the latest of a kind is kept."""
    latest = {(event.kind, event.first): event for event in events}
    groups: dict[tuple[int, int], list[Event]] = defaultdict(list)
    for event in latest.values():
        if event.kind is not EventKind.RUN_FAILED or (EventKind.RUN_ENDED, event.first) not in latest:
            which = event.first if event.kind in _OF_A_SWEEP else event.sweep or 0
            groups[list(EventKind).index(event.kind), which].append(event)
    return [sorted(groups[key], key=lambda event: event.first) for key in sorted(groups)]


def _read_group(service: Context, events: list[Event]) -> Contents | None:
    runs, kind = service.store.runs, events[0].kind
    scope = Scope.of_spans((event.first, event.last) for event in events)
    failed_first = [*runs.first_ids(scope.only(State.FAILED), MAX_EXAMPLES), *runs.first_ids(scope, MAX_EXAMPLES)]
    stored = list(runs.read(list(dict.fromkeys(failed_first))[:MAX_EXAMPLES]))
    if not stored:
        return None
    presenter = service.run_presenter()
    examples = list(map(presenter.listed_run, stored))
    fields: dict[str, object]
    if kind in _OF_A_SWEEP:
        counts = runs.counts(scope)
        message = _of_sweep(service, events[0], counts, [run for run in examples if run.state is State.FAILED])
        fields = {"sweep": {"id": events[0].sweep, "counts": counts}}
    elif kind is EventKind.RUN_ENDED and len(events) == 1:
        message, fields = messages.run_ended(examples[0]), {"run": presenter.run(stored[0])}
    else:
        message = _of_runs(events, examples, presenter.board.now)
        fields = {"run_ids": [event.first for event in events], "runs": examples}
    return Contents(stored[0], message, _for_programs(kind, message) | fields)


def _of_sweep(service: Context, event: Event, counts: dict[str, int], failed: list[Run]) -> Message:
    assert event.sweep
    if event.kind is EventKind.SWEEP_HELD:
        return messages.sweep_held(event.sweep, event.failures or 0, counts, failed)
    results, _ = read_results(service.store, service.store.staging.stages.scope_with_reruns(event.sweep))
    best_id = rank_results(service.store, results).best_run
    best = next(iter(service.runs([best_id])), None) if best_id else None
    stopped = service.store.runs.count_stopped_early(Scope(((event.first, event.last),)))
    return messages.sweep_ended(event.sweep, counts, best, failed, stopped)


def _of_runs(events: list[Event], examples: list[Run], now: float) -> Message:
    match events[0].kind:
        case EventKind.RUN_QUIET:
            return messages.runs_quiet(events, examples, now)
        case EventKind.RUN_HELD:
            return messages.runs_held(events, examples)
        case EventKind.RUN_FAILED:
            return messages.runs_failed(events, examples)
    return messages.runs_ended(events, examples)


def _for_programs(kind: EventKind, message: Message) -> dict[str, object]:
    """A chat's own webhook shows only `text`, so that names the next command where something needs doing."""
    has_ended = kind in (EventKind.RUN_ENDED, EventKind.SWEEP_ENDED)
    return {
        "event": kind,
        "text": message.title if has_ended else f"{message.title}. Next: {message.commands[0]}",
        "message": f"{message.title}\n\n{message.body(settings.host(), is_for_chat=True)}",
        "next": message.commands,
    }
