"""What runs have come to."""

from dataclasses import dataclass, field

from gpuq.views.codes import Cause
from gpuq.views.packing import SweepPacking
from gpuq.views.runs import Run


@dataclass(frozen=True)
class FailureGroup:
    """Runs that failed alike, the log line that shows it for the first, and the command that reruns them."""

    cause: Cause
    title: str
    run_ids: list[int]
    evidence: str | None
    rerun: str


@dataclass(frozen=True)
class Report:
    """Outcomes, GPU-hours, and failures by cause."""

    counts: dict[str, int]
    gpu_hours: float
    failed_gpu_hours: float
    failures: list[FailureGroup]
    stopped_early: int = 0
    saved_gpu_hours: float = 0  # an estimate: what those runs would have gone on to take, at their own pace
    best_run: int | None = None
    metric: str | None = None  # by which that is the best
    objective: float | None = None
    packing: list[SweepPacking] = field(default_factory=list)


@dataclass(frozen=True)
class SweepSummary:
    """How far a sweep has got, and its best run so far."""

    id: int
    name: str | None
    counts: dict[str, int]
    stopped_early: int
    gpu_hours: float
    best_run: int | None
    metric: str | None
    objective: float | None
    expected_end_at: str | None = None  # an estimate
    owner: str | None = None
    best_run_flaw: str | None = None  # "failed" or "diverged", if no sound run has a value
    per_gpu: int | None = None  # these three are as in `SweepPacking`
    packing_gain: float | None = None
    packing: str | None = None


@dataclass(frozen=True)
class Spread:
    """A metric over several runs. One run has no `std`, and neither is known if a value is not finite."""

    mean: float | None
    std: float | None


@dataclass(frozen=True)
class RunGroup:
    """Runs of one version of the code that differ only in one parameter."""

    params: dict[str, str]
    run_ids: list[int]  # those that count: for each value the latest that has completed, unless it has diverged
    metrics: dict[str, Spread]
    objective: Spread | None
    n: int = 0
    code: str | None = None
    left_out: list[int] = field(default_factory=list)
    fewer: dict[str, int] = field(default_factory=dict)  # for each metric that not all `n` runs have, how many do


@dataclass(frozen=True)
class Comparison:
    """Runs, best first, and with `over` their groups too."""

    runs: list[Run]
    groups: list[RunGroup] | None
    ranked_by: str | None
    highest_first: bool
    metric: str | None = None  # the ranking metric, whatever they are sorted by
    rank_by: str | None = None
    objectives: list[float | None] = field(default_factory=list)  # of each of `runs`, by that metric
    best_run: int | None = None
    candidates: list[str] = field(default_factory=list)  # to choose from, if it can't be told which curve is meant


@dataclass(frozen=True)
class Usage:
    """What one person has used in some period, removed runs included, and what they hold and wait for now."""

    user: str
    gpu_hours: float
    runs: int
    gpus_held: float
    waiting: int
    idle_gpu_hours: float | None = None  # of `gpu_hours`, those in which a run was seen not to use its GPU


@dataclass(frozen=True)
class Share:
    """What one person of a shared queue holds now, and their place among those who wait for a GPU."""

    user: str
    turn: int | None  # 1 is next. None if they wait for no GPU, or a limit holds all of their runs
    is_at_limit: bool  # some run of theirs waits for one of their limits
    gpus_held: float
    gpus: list[str]  # as reasons name them
    max_gpus: int | None
    weight: float
    expected_start_at: str | None = None  # of the first of their waiting runs to start


@dataclass(frozen=True)
class RunCurve:
    """One metric of one run. A value that is not finite is None."""

    run: int
    steps: list[float]
    values: list[float | None]


@dataclass(frozen=True)
class Pruned:
    """The runs that `prune` has removed or cleared, or would."""

    run_ids: list[int]
    log_bytes: int
