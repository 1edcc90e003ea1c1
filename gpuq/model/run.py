"""Runs, and what the runs of one submission have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gpuq.model.attempt import StoredAttempt
from gpuq.model.directory import MadeDirectory
from gpuq.model.edits import FieldChange, Overlay
from gpuq.model.metrics import Decision, MetricSummary, Score
from gpuq.model.options import RunOptions
from gpuq.model.people import Intervention
from gpuq.model.search import StoredSearch
from gpuq.views import ReasonCode, State


@dataclass(frozen=True)
class Shape:
    """What a run needs. Placement sees an option if there is a field of its name here."""

    gpus: int = 1
    on: tuple[str, ...] = ()
    gpu_type: str | None = None
    host: str | None = None
    per_gpu: int | None = None
    vram_mib: int | None = None
    auto: bool = False
    is_packed: bool = False  # --per-gpu auto, which sets `auto` too unless there is a `vram_mib`
    alone: bool = False  # it ran out of memory or time while sharing
    avoid: tuple[str, ...] = ()  # keys of the GPUs that failed it
    span_s: float | None = None  # time limit and grace together
    group: str | None = None  # set where the runs of a sweep share a limit or a memory estimate
    max_parallel: int | None = None
    cpus: int | None = None
    mem_mib: int | None = None
    grace_s: float = 0
    preemptible: bool = False
    freezable: bool = False
    borrow: int | None = None  # the run whose GPUs it borrows
    owner: str | None = None  # None on a private queue

    @classmethod
    def fields_from(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that it takes from these fields of RunOptions. Their `owner` is only a label."""
        renamed = {"auto" if name == "vram_is_auto" else name: value for name, value in options.items()}
        return {name: renamed[name] for name in cls.__dataclass_fields__ if name in renamed and name != "owner"}

    @property
    def time_s(self) -> float | None:
        return None if self.span_s is None else self.span_s - self.grace_s

    @property
    def is_measured(self) -> bool:
        """Whether a measurement decides how many runs share its GPU."""
        return self.auto or self.is_packed

    @property
    def needs_host(self) -> bool:
        """Whether it declares any cores or memory."""
        return bool(self.cpus or self.mem_mib)

    @property
    def lane(self) -> "Shape":
        """The least that a run of its lane asks for. Runs of one lane differ only in time limit and sizes."""
        sizes: dict[str, Any] = {name: 1 for name in ("vram_mib", "cpus", "mem_mib") if getattr(self, name)}
        ignores_cap = self.preemptible and self.owner is not None
        return replace(self, span_s=None, grace_s=0, preemptible=ignores_cap, freezable=False, **sizes)


@dataclass(frozen=True)
class Reason:
    """Why a run is held or was cancelled. Other reasons follow from its attempts, or from the board."""

    code: ReasonCode
    at_submit: bool = False
    while_running: bool = False
    parent: int | None = None
    parent_state: State | None = None
    failures: int | None = None  # of its sweep
    decision: Decision | None = None  # that stopped it early
    text: str | None = None  # format 1 kept the sentence, and not the facts behind it


@dataclass(frozen=True)
class Row:
    """What sets one run of a sweep apart."""

    params: dict[str, str] = field(default_factory=dict)
    line: str | None = None
    is_undrawn: bool | None = None  # true of a trial whose parameters are drawn when it starts
    replaces: int | None = None  # the run that it is a rerun of
    dir_params: dict[str, str] | None = None  # the values that name its directory, where `gpuq set` gave it others
    parent: int | None = None  # of a child: the run that --after-each has staged it for
    parent_dir: str | None = None
    inherited: list[str] | None = None  # those of its `params` that are its parent's


@dataclass(frozen=True)
class Submission:
    """What the runs of one submit have in common. Environment, snapshot and script are blobs, stored by hash."""

    options: RunOptions
    env_blob: str
    archive_blob: str | None = None
    script_blob: str | None = None  # runs in place of the command's first word
    is_sweep: bool = False
    varying: tuple[str, ...] = ()  # the parameters that differ among its runs
    max_parallel: int | None = None
    max_failures: int | None = None
    search: StoredSearch | None = None
    member: str | None = None  # on a shared queue: the user that its runs run as

    def overlaid(self, overlay: Overlay) -> "Submission":
        given = {name: value for name, value in vars(overlay).items() if value is not None}
        of_options = {name: given.pop(name) for name in given.keys() & vars(self.options)}
        return replace(self, options=replace(self.options, **of_options), **given)

    def shape(self, group: str | None = None) -> Shape:
        options = self.options
        is_measured = options.vram_is_auto or options.is_packed
        return Shape(
            **Shape.fields_from(vars(options) | {"vram_is_auto": is_measured and not options.vram_mib}),
            span_s=None if options.time_s is None else options.time_s + options.grace_s,
            group=group if self.max_parallel or (is_measured and self.is_sweep) else None,
            max_parallel=self.max_parallel,
            owner=self.member,
        )


@dataclass(frozen=True)
class SweepResults:
    """How many of a sweep's runs have ended by their own doing, and how many of those failed."""

    ended: int = 0
    failed: int = 0


@dataclass(frozen=True)
class StoredRun:
    id: int
    state: State
    priority: int
    submission: Submission  # with what `gpuq set` has changed for this run
    submitted_at: float
    shape: Shape
    row: Row
    siblings: tuple[int, int]  # the first and last id of its submission
    sweep: int | None = None
    sweep_results: SweepResults = SweepResults()
    reason: Reason | None = None
    ended_at: float | None = None
    lease: int | None = None
    retried: int = 0
    parents: tuple[int, ...] = ()  # some of those that it still waits for
    parent_sweeps: tuple[int, ...] = ()  # likewise
    held_parent: int | None = None  # one of those that is held
    attempts: tuple[StoredAttempt, ...] = ()
    warnings: tuple[str, ...] = ()
    metrics: MetricSummary | None = None
    revision: int = 0  # how often `gpuq set` has changed it
    history: tuple[FieldChange, ...] = ()
    overlay: Overlay | None = None  # which `submission` has already
    made_directory: MadeDirectory | None = None
    are_logs_pruned: bool = False
    is_snapshot_pruned: bool = False
    interventions: tuple[Intervention, ...] = ()

    @property
    def score(self) -> Score | None:
        """Its score by its present ranking. After `gpuq set` has changed that, None until it is scored anew."""
        score = self.metrics.score if self.metrics else None
        return score if score and score.ranking == self.submission.options.ranking else None
