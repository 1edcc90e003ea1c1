"""The answers to staging, changing, paging and waiting."""

from dataclasses import dataclass, field

from gpuq.views.codes import State
from gpuq.views.runs import Run


@dataclass(frozen=True)
class RunPage:
    """A page of runs. `next` is the cursor of the following page."""

    runs: list[Run]
    next: str | None


@dataclass(frozen=True)
class Sweep:
    """A sweep, as it was just staged."""

    id: int
    run_ids: list[int]
    counts: dict[str, int]
    reason: str | None  # why its first run waits
    warnings: list[str]
    seed: int | None = None  # of a search
    skipped: list[int] = field(default_factory=list)  # the earlier runs for which `skip_done` left out new ones


@dataclass(frozen=True)
class Tally:
    """How many of the selected runs are in each state, and which runs those are."""

    counts: dict[str, int]
    runs: list[str]
    stuck: bool = False  # those that are staged all wait for held runs
    stopped_early: int = 0  # of those that are cancelled
    ended: list[int] = field(default_factory=list)  # of a wait for `any`: the first 1,000 that have ended

    @property
    def is_settled(self) -> bool:
        return self.stuck or bool(self.ended) or not (self.counts[State.STAGED] or self.counts[State.RUNNING])

    @property
    def all_completed(self) -> bool:
        """Whether every run has completed or was stopped early."""
        return self.counts[State.COMPLETED] + self.stopped_early == sum(self.counts.values())


@dataclass(frozen=True)
class Changes:
    """The runs that an action changed or staged, and those whose state did not allow it."""

    run_ids: list[int]
    skipped: list[int]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RerunPreview(Changes):
    """What a rerun would stage. It has no `run_ids`."""

    commands: list[str] = field(default_factory=list)
