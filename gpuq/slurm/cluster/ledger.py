"""What `gpuq cluster` was asked for, and the jobs that it has. A job is written here before sbatch hears of it."""

import enum
from dataclasses import dataclass, field, replace

from gpuq.base import codec, files
from gpuq.errors import GpuqError
from gpuq.slurm.cluster.demand import JobSize
from gpuq.slurm.cluster.layout import Layout
from gpuq.slurm.cluster.programs import ENDED

SUBMITTING, PENDING, RUNNING, CANCELLED = "SUBMITTING", "PENDING", "RUNNING", "CANCELLED"
# Slurm does not list it: it has forgotten the job, or never took it.
UNLISTED = "ENDED"


class Dismissal(enum.StrEnum):
    GIVE_BACK = "give_back"  # cancelled if it is pending, or else it ends with the runs that it has
    CANCEL = "cancel"


@dataclass(frozen=True)
class Order:
    """The arguments of `cluster start`, and Slurm's programs as it found them."""

    options: list[str]
    env: dict[str, str] = field(repr=False)
    cwd: str
    max_jobs: int
    idle_s: float
    poll_s: float
    sbatch: str
    squeue: str
    scancel: str
    clusters: str | None = None


@dataclass(frozen=True)
class Job:
    ticket: str
    id: int | None = None
    clusters: str | None = None  # where to ask about it, if not on the login node's own cluster
    state: str = SUBMITTING  # by Slurm's last word
    reason: str | None = None  # likewise
    refusal: str | None = None  # what sbatch said in place of an id. It may have made the job all the same
    running_since: float | None = None
    has_connected: bool = False  # all of its workers have
    dismissal: Dismissal | None = None
    is_late: bool = False  # it was cancelled for not connecting, in time or before Slurm requeued it

    @property
    def is_over(self) -> bool:
        return self.state in ENDED or self.state == UNLISTED

    @property
    def is_expected(self) -> bool:
        return not (self.has_connected or self.dismissal or self.is_over)


@dataclass(frozen=True)
class Ledger:
    order: Order | None = None
    is_active: bool = False  # it asks for jobs
    size: JobSize | None = None
    jobs: tuple[Job, ...] = ()
    failures: int = 0  # in a row
    error: str | None = None
    asked_at: float = 0  # when squeue was last asked

    def with_job(self, job: Job) -> "Ledger":
        if all(each.ticket != job.ticket for each in self.jobs):
            return replace(self, jobs=(*self.jobs, job))
        return replace(self, jobs=tuple(job if each.ticket == job.ticket else each for each in self.jobs))

    def without(self, job: Job) -> "Ledger":
        return replace(self, jobs=tuple(each for each in self.jobs if each.ticket != job.ticket))


def load(layout: Layout) -> Ledger:
    try:
        return codec.loads(Ledger, layout.ledger.read_bytes())
    except FileNotFoundError:
        return Ledger()
    except (OSError, ValueError, TypeError, AttributeError):
        return Ledger(
            error=f"{layout.ledger} is damaged: cancel any job named gpuq, and run `gpuq cluster start` again"
        )


def save(layout: Layout, ledger: Ledger) -> None:
    try:
        files.repair_directory(layout.path)
        files.write_private(layout.ledger, codec.public_json(ledger))
    except OSError as error:
        raise GpuqError(f"{layout.ledger} can't be written: {error.strerror}") from None
