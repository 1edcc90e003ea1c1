"""The summary of a run's metrics that is stored with the run. None stands for a value that is not finite."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Ranking:
    """What a run is ranked by."""

    name: str  # as it was typed
    maximize: bool = False
    by_last: bool = False

    @property
    def rank_by(self) -> str:
        return "last" if self.by_last else "best"


@dataclass(frozen=True)
class Score:
    """How a run did by its ranking metric."""

    name: str
    maximize: bool = False
    best: float | None = None  # its objective, which with `by_last` is its last value
    reports: int = 0
    by_last: bool = False
    curve: str | None = None  # the curve that the name means, if that is called otherwise
    candidates: tuple[str, ...] = ()  # the curves that the name could mean, if several do
    diverged: bool = False
    is_held_out: bool = False  # the curve is of a validation or test split
    folds: int = 1  # of which `best` is the mean
    are_folds_inferred: bool = False

    @property
    def ranking(self) -> Ranking:
        return Ranking(self.name, self.maximize, self.by_last)

    @property
    def metric(self) -> str | None:
        """The name of the curve that it is ranked by. None if there is none, or it can't be told which."""
        return (self.curve or self.name) if self.reports else None


@dataclass(frozen=True)
class MetricSummary:
    """What listings need of a run's curves."""

    latest: dict[str, float | None] = field(default_factory=dict)
    score: Score | None = None
    is_behind: bool = False  # its attempt has ended, and not all that it wrote has been read yet
    at_best: dict[str, float | None] = field(default_factory=dict)  # at the step of the ranking metric's best value
    left_out: tuple[str, ...] = ()  # a sentence for each limit that has dropped something


@dataclass(frozen=True)
class Standing:
    """A setting at a rung of early stopping. These are losses: lower is better, whatever the metric's direction."""

    loss: float | None = None  # at the rung; None if it has diverged
    latest: float | None = None  # as far as it has run
    earlier: tuple[float, ...] = ()  # one and two windows before the rung, where known


@dataclass(frozen=True)
class Decision:
    """Whether early stopping ends a setting at a rung, and the facts behind that."""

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
