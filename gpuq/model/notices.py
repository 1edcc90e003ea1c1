"""What gpuq tells a run's owner of, and where it is sent."""

import enum
from dataclasses import dataclass

from gpuq.model.quiet import Quiet
from gpuq.views import State


class EventKind(enum.StrEnum):
    """In the order in which a message tells of them. The word after the dot is that of `--notify-on`."""

    SWEEP_HELD = "sweep.held"
    RUN_HELD = "run.held"
    RUN_QUIET = "run.quiet"
    SWEEP_ENDED = "sweep.ended"
    RUN_ENDED = "run.ended"
    RUN_FAILED = "run.failed"


class Channel(enum.StrEnum):
    WEBHOOK = "webhook"
    COMMAND = "command"
    APPRISE = "apprise"


@dataclass(frozen=True)
class Event:
    """Something that has happened to the runs from `first` to `last`: one run, or one submit of a sweep."""

    kind: EventKind
    first: int
    last: int
    sweep: int | None = None
    state: State | None = None  # of a run that has ended
    failures: int | None = None  # that have held a sweep
    quiet: Quiet | None = None


@dataclass(frozen=True)
class Target:
    """One person's URL or command."""

    id: str
    member: str | None


@dataclass(frozen=True, repr=False)  # its address may hold a password
class Notice:
    """The events that one message tells a target of."""

    target: str
    topic: str
    channel: Channel
    address: str
    events: tuple[Event, ...]
    last_event: int  # the number of the latest of them
    tries: int  # with this one
