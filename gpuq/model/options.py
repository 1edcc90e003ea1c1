"""What a run was submitted with, as it is stored: checked, and in plain units."""

import enum
from dataclasses import dataclass, field, replace
from typing import Any

from gpuq.model.metrics import Ranking
from gpuq.views.codes import ParamsAs, RankBy


class Restart(enum.StrEnum):
    """When gpuq may start a run again without spending a retry."""

    USUAL = "usual"  # after its GPU failed it, or it ran out of memory while sharing
    ALSO_IF_LOST = "also_if_lost"
    NEVER = "never"


class Dependency(enum.StrEnum):
    """How a run that another waits for has to end."""

    SUCCESS = "success"
    FAILURE = "failure"
    ANY = "any"


@dataclass(frozen=True)
class StoredSource:
    """The state of the code at submit. A snapshot's archive is a blob."""

    root: str
    digest: str
    commit: str | None = None
    dirty: bool | None = None
    import_paths: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class JobFiles:
    """Files that take the place of the command's standard streams."""

    input: str | None = None
    output: str | None = None
    error: str | None = None
    append: bool = False


@dataclass(frozen=True)
class WarningSignal:
    """A signal that is sent ahead of the time limit."""

    number: int
    before_s: float


@dataclass(frozen=True)
class OptionChanges:
    """What `gpuq set` has changed of one run's options. A time limit of 0 is none."""

    time_s: float | None = None
    retries: int | None = None
    begin_at: float | None = None
    minimize: str | None = None  # empty where `maximize` has taken its place
    maximize: str | None = None  # likewise
    rank_by: RankBy | None = None

    @property
    def is_of_ranking(self) -> bool:
        return bool(self.minimize or self.maximize or self.rank_by)

    def applied_to(self, options: "RunOptions") -> "RunOptions":
        changed = replace(options, **{name: value for name, value in vars(self).items() if value is not None})
        cleared: dict[str, Any] = {
            name: None for name in ("time_s", "minimize", "maximize") if not getattr(changed, name)
        }
        return replace(changed, **cleared)


@dataclass(frozen=True)
class RunOptions:
    """A field takes its value from the request's field of the same name, unless `wire.options` says otherwise."""

    command: list[str] = field(default_factory=list)
    name: str | None = None
    cwd: str | None = None
    inherit_env: bool | None = None
    shell: bool = False
    has_placeholders: bool = True  # false: a run's parameters leave its command and name as they are
    params_as: ParamsAs | None = None
    env_templates: tuple[str, ...] = ()  # the variables in which placeholders apply
    run_dir: str | None = None
    makes_run_dir: bool = False
    minimize: str | None = None
    maximize: str | None = None
    rank_by: RankBy = "best"
    early_stop: int | None = None
    early_stop_rungs: tuple[int, ...] = ()  # in place of the usual ones
    early_stop_eta: float | None = None
    metrics_from: tuple[str, ...] = ()
    gpus: int = 1
    on: tuple[str, ...] = ()
    gpu_type: str | None = None
    host: str | None = None
    per_gpu: int | None = None
    vram_mib: int | None = None
    vram_is_auto: bool = False
    cpus: int | None = None
    mem_mib: int | None = None
    preemptible: bool = False
    begin_at: float | None = None
    parents: dict[str, Dependency] = field(default_factory=dict)  # by id or range of ids
    after_sweep: tuple[int, ...] = ()
    time_s: float | None = None
    grace_s: float = 30
    retries: int = 0
    retry_on: tuple[str, ...] = ()  # exit codes and causes. Empty: any failure
    restart: Restart = Restart.USUAL
    snapshot: bool = False
    notify: str | None = None
    owner: str | None = None  # only a label, unless the submission has a `member`
    source: StoredSource | None = None
    attach: str | None = None
    umask: int | None = None
    limits: dict[str, int] = field(default_factory=dict)
    files: JobFiles | None = None
    stop_signal: int | None = None  # in place of TERM
    warning_signal: WarningSignal | None = None
    dialect_note: str | None = None  # of a run that came from sbatch, srun or salloc. Only `gpuq.slurm` reads it

    @property
    def ranking_metric(self) -> str | None:
        return self.minimize or self.maximize

    @property
    def ranking(self) -> Ranking | None:
        name = self.ranking_metric
        return Ranking(name, self.maximize is not None, self.rank_by == "last") if name else None
