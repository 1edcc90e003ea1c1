"""Runs, and listings of them."""

from dataclasses import dataclass, field
from typing import Any

from gpuq.views.codes import Cause, State


@dataclass(frozen=True)
class Attempt:
    """One try of a run."""

    attempt: int
    host: str
    gpus: list[str]
    started_at: str
    ended_at: str | None
    exit_code: int | None
    signal: int | None
    reason: str | None
    cause: Cause | None
    evidence: str | None
    peak_memory_mib: int | None
    mean_utilization: float | None
    peak_host_memory_mib: int | None = None
    frozen_s: float = 0  # of the time between its start and its end


@dataclass(frozen=True)
class SlurmDetails:
    """The details of a run that came from sbatch, srun or salloc. Only a batch job has files."""

    array_job_id: int | None
    array_task_id: int | None
    array_limit: int | None
    tasks: int
    cpus: int
    output: str | None
    error: str | None
    requeue: bool
    comment: str | None = None


@dataclass(frozen=True)
class AdminAction:
    """What an admin of a shared queue has done to somebody else's run."""

    action: str
    by: str
    at: str


@dataclass(frozen=True)
class RunChange:
    """What `gpuq set` has changed: an option, `params.NAME`, `code`, or `env`, whose `new` names the variables."""

    at: str
    field: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class Run:
    """A command and what has become of it. The fields of an attempt are those of its current or last one."""

    id: int
    name: str | None
    owner: str | None
    command: list[str]
    cwd: str | None
    state: State
    reason: str | None
    exit_code: int | None
    signal: int | None
    attempt: int
    host: str | None
    gpus: list[str]
    gpus_requested: int
    priority: int
    time_limit_s: float | None
    sweep: int | None
    params: dict[str, str]
    progress: float | None
    time_left_s: float | None
    elapsed_s: float | None
    peak_memory_mib: int | None
    mean_utilization: float | None
    git_commit: str | None
    git_dirty: bool | None
    snapshot: bool
    warnings: list[str]
    submitted_at: str
    started_at: str | None
    ended_at: str | None
    attempts: list[Attempt]
    slurm: SlurmDetails | None = None
    reason_code: str | None = None
    dir: str | None = None
    metrics: dict[str, float | None] = field(default_factory=dict)  # None is a value that is not finite
    minimize: str | None = None
    maximize: str | None = None
    objective: float | None = None  # its best value of that metric, or its last
    rank_by: str = "best"
    objective_metric: str | None = None  # the one of its `metrics` that the ranking metric means
    diverged: bool = False  # the last value of that is not finite
    metrics_at_best: dict[str, float | None] = field(default_factory=dict)  # at the step of its best value
    metric_warnings: list[str] = field(default_factory=list)  # those of its `warnings` that are about its metrics
    code: str | None = None  # a short id of the code that it ran, equal for equal code
    replaces: int | None = None  # the run that it is a rerun of
    parent: int | None = None  # the run that --after-each has staged it for
    cpus: int | None = None
    mem_mib: int | None = None
    peak_host_memory_mib: int | None = None
    preemptible: bool = False
    freezable: bool = False
    frozen_at: str | None = None  # while it is frozen
    frozen_mib: int | None = None  # the host memory that is booked for that, besides `mem_mib`
    retries: int = 0
    begin_at: str | None = None
    expected_start_at: str | None = None  # an estimate
    expected_end_at: str | None = None  # likewise
    steps_per_s: float | None = None  # of late, without pauses
    packing: str | None = None  # what `per_gpu` auto has found, or why it has measured nothing
    quiet_since: str | None = None  # of a running run that has gone quiet
    admin_actions: list[AdminAction] = field(default_factory=list)
    changes: list[RunChange] = field(default_factory=list)  # the latest, oldest first
    redacted: bool = False  # it is somebody else's, so its details are left out
    request: dict[str, Any] | None = None  # the fields of its submit. Only a run that is asked for by its id has them


@dataclass(frozen=True)
class SweepCounts:
    """How many of a sweep's runs are in each state."""

    id: int
    counts: dict[str, int]
    varying: list[str]  # the parameters that differ among its runs
    stopped_early: int = 0  # of those that are cancelled
    expected_end_at: str | None = None  # an estimate


@dataclass(frozen=True)
class Overview:
    """Running, next and latest runs, with the totals of what the listing leaves out."""

    runs: list[Run]
    counts: dict[str, int]
    sweeps: list[SweepCounts]
    workers: int
    stopped_early: int = 0  # of those that are cancelled
