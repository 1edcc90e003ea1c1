"""The people of a shared queue, and the policy that they are under. A person is a user name."""

from dataclasses import dataclass, field

HALF_LIFE_S = 7 * 86400


@dataclass(frozen=True)
class Limits:
    """One person's limits. None is no limit. A policy file's defaults are in `gpuq_api.shared.policy_file`."""

    weight: float = 1
    max_gpus: int | None = None
    max_time_s: float | None = None
    max_grace_s: float | None = None
    max_waiting: int | None = None
    max_logs_mib: int | None = None
    max_runs: int | None = None
    max_stored_mib: int | None = None
    max_directory_mib: int | None = None
    max_idle_s: float | None = None


@dataclass(frozen=True)
class Policy:
    """Who may use a shared queue, and within what limits. A name that begins with @ is a group's."""

    admins: tuple[str, ...] = ()
    members: tuple[str, ...] | None = None  # None: every user but root
    defaults: Limits = Limits()
    users: dict[str, Limits] = field(default_factory=dict)
    host: str | None = None  # whose file it was read from

    def limits_of(self, name: str) -> Limits:
        return self.users.get(name, self.defaults)


@dataclass(frozen=True)
class Person:
    host: str | None = None  # where they last submitted
    is_deleted: bool = False  # that host no longer knows them
    gpu_s: float = 0  # of the attempts that have ended, as much as still counted at `counted_at`
    counted_at: float = 0
    log_bytes: int = 0  # likewise, of the logs that are kept
    full_directory_on: tuple[str, ...] = ()  # the hosts where their directory is past its limit

    def recent_gpu_s(self, now: float) -> float:
        return float(self.gpu_s * 0.5 ** (max(0, now - self.counted_at) / HALF_LIFE_S))

    def log_bytes_left(self, limits: Limits) -> int | None:
        return None if limits.max_logs_mib is None else max(0, limits.max_logs_mib * 2**20 - self.log_bytes)


@dataclass(frozen=True)
class Intervention:
    """What an admin has done to somebody else's run."""

    action: str
    by: str
    at: float
