"""The little of a run's metrics that is kept with it. None stands for a value that is not finite."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Score:
    """A run by its ranking metric."""

    name: str
    maximize: bool = False
    best: float | None = None
    reports: int = 0


@dataclass(frozen=True)
class MetricSummary:
    latest: dict[str, float | None] = field(default_factory=dict)
    score: Score | None = None
    is_behind: bool = False  # its attempt has ended, and not all that it wrote has been read yet


@dataclass(frozen=True)
class Standing:
    """A setting at a rung of early stopping. These are losses: lower is better, whatever the metric's direction."""

    loss: float | None = None  # at the rung; None if it has diverged
    latest: float | None = None  # as far as it has run
    earlier: tuple[float, ...] = ()  # one and two windows before the rung, where known


@dataclass(frozen=True)
class Decision:
    stop: bool
    rung: int
    rank: int  # 1 is the best, and equals share a rank
    compared: int  # settings, with its own
    value: float | None = None  # the setting's objective so far; None if it has diverged
    threshold: float | None = None  # the worst finite value that ranks high enough to go on
    metric: str | None = None  # as the sweep was ranked at the time
    rank_by: str = "best"
    seeds: int = 1  # the runs that `value` is the mean of
    is_shared: bool = False  # with other seeds of the setting
    folds: int = 0  # that were finished, and that `value` is the mean of
    # Where the runs were compared, if their counts of reports differed there.
    epoch: float | None = None
    step: float | None = None
