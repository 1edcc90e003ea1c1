"""The Slurm jobs of `gpuq cluster`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClusterJob:
    """A Slurm job, with Slurm's `state` in lower case. Its hosts and GPUs are known once its workers have joined."""

    id: int | None
    state: str
    reason: str | None
    host: str | None  # the first of `hosts`
    hosts: list[str]
    gpus: int | None
    runs: list[int]
    ends_at: str | None
    log: str | None


@dataclass(frozen=True)
class Cluster:
    """The keeper of Slurm jobs, `active` while it asks for them. Nodes reach Redis at `store_address`."""

    active: bool
    options: list[str] | None
    max_jobs: int | None
    idle_s: float | None
    poll_s: float | None
    store_address: str | None
    jobs: list[ClusterJob]
    error: str | None
    warnings: list[str]
