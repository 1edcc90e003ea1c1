"""What a run was submitted with, as it is stored: checked, and in plain units."""

import enum
import json
from dataclasses import dataclass, field
from typing import Any

from gpuq.base import codec, units
from gpuq.model.metrics import Ranking
from gpuq.options.common import CommonOptions
from gpuq.options.declaration import Changeable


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
    """What one `gpuq set` changes, and which runs it may change so."""

    options: dict[str, Any] = field(default_factory=dict)  # fields of RunOptions. 0 and "" stand for None
    changeable: Changeable = Changeable.UNENDED


@dataclass(frozen=True, kw_only=True)
class RunOptions(CommonOptions):
    """A run's options. `wire/options.py` fills in those below from the request."""

    has_placeholders: bool = True  # false: a run's parameters leave its command and name as they are
    env_templates: tuple[str, ...] = ()  # the variables in which placeholders apply
    named_env: tuple[str, ...] = ()  # those that the submitter gave by name, and did not just inherit
    makes_run_dir: bool = False
    early_stop: int | None = None
    early_stop_rungs: tuple[int, ...] = ()  # in place of the usual ones
    early_stop_eta: float | None = None
    metrics_from: tuple[str, ...] = ()
    on: tuple[str, ...] = ()
    per_gpu: int | None = None
    is_packed: bool = False  # --per-gpu auto
    vram_mib: int | None = None
    vram_is_auto: bool = False
    mem_mib: int | None = None
    begin_at: float | None = None
    parents: dict[str, Dependency] = field(default_factory=dict)  # by id or range of ids
    after_sweep: tuple[int, ...] = ()
    after_stages: tuple[int, ...] = ()  # of those, the ones whose runs must all complete
    after_each: int | None = None
    time_s: float | None = None
    grace_s: float = 30
    retry_on: tuple[str, ...] = ()  # exit codes and causes. Empty: any failure
    stall_s: float | None = None
    notify: str | None = None  # URLs, with spaces between
    notify_cmd: str | None = None
    notify_on: tuple[str, ...] = ()  # empty: the default
    restart: Restart = Restart.USUAL
    source: StoredSource | None = None
    limits: dict[str, int] = field(default_factory=dict)
    files: JobFiles | None = None
    stop_signal: int | None = None  # in place of TERM
    warning_signal: WarningSignal | None = None
    dialect_note: str | None = None  # of a run that came from sbatch, srun or salloc. Only `gpuq.slurm` reads it

    def changed_by(self, changes: str) -> "RunOptions":
        """With what `gpuq set` has changed of one run: the JSON of `OptionChanges.options`."""
        given = json.loads(changes)
        loaded = {name: value for name, value in vars(codec.load(RunOptions, given)).items() if name in given}
        cleared = [name for name, value in loaded.items() if not value and getattr(RunOptions, name, ()) is None]
        return codec.replace(self, **loaded | dict.fromkeys(cleared))

    def awaited(self) -> dict[int, Dependency]:
        """Its `parents`, one by one."""
        spans = {units.id_range(ids): kind for ids, kind in self.parents.items()}
        return {run: kind for (first, last), kind in spans.items() for run in range(first, last + 1)}

    @property
    def ranking_metric(self) -> str | None:
        return self.minimize or self.maximize

    @property
    def ranking(self) -> Ranking | None:
        name = self.ranking_metric
        return Ranking(name, self.maximize is not None, self.rank_by == "last") if name else None
