"""What `gpuq set` has changed of a run, beside its options."""

from dataclasses import dataclass

from gpuq.model.options import StoredSource


@dataclass(frozen=True)
class Overlay:
    """What a changed run has in place of its submission's. It is a blob, so runs that were changed alike share one.

    None leaves a field as it was submitted.
    """

    env_blob: str | None = None
    archive_blob: str | None = None
    varying: tuple[str, ...] | None = None
    env_templates: tuple[str, ...] | None = None
    makes_run_dir: bool | None = None
    source: StoredSource | None = None


@dataclass(frozen=True)
class FieldChange:
    """One entry of a run's history. `field` is an option, `params.NAME`, `env` or `code`."""

    at: float
    field: str
    old: str | None = None
    new: str | None = None
