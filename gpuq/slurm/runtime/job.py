"""A running job: its directory, which lasts for one attempt, and the variables that it starts with."""

import itertools
import json
import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from gpuq.attempt import record
from gpuq.base import codec
from gpuq.base.files import repair_directory
from gpuq.errors import GpuqError
from gpuq.linux import procs
from gpuq.linux.procs import Process
from gpuq.model import StoredRun
from gpuq.slurm.runtime import commands, environment
from gpuq.slurm.runtime.output_files import JobIdentity
from gpuq.slurm.translation import job_of
from gpuq.views import SlurmDetails
from gpuq.wire.requests import SlurmJob

JOBS_DIRECTORY = "slurm-jobs"


def identity_of(run: StoredRun, host: str | None) -> JobIdentity:
    options, task = run.submission.options, run.row.params.get(environment.TASK_PARAMETER, "")
    array = (run.siblings[0], int(task)) if task.isdecimal() and len(task) <= 10 else (None, None)
    return JobIdentity(run.id, options.name or os.path.basename(options.command[0]), options.owner or "", host, *array)


def details_of(run: StoredRun, host: str | None) -> SlurmDetails | None:
    options = run.submission.options
    if not (job := job_of(options)):
        return None
    identity = identity_of(run, host)
    output, error = (name and identity.path(name, options.cwd or "") for name in (job.output, job.error or job.output))
    return SlurmDetails(
        array_job_id=identity.array_id,
        array_task_id=identity.array_task,
        array_limit=run.submission.max_parallel,
        tasks=job.tasks,
        cpus=job.cpus,
        output=output,
        error=error,
        requeue=job.requeue is not False and not options.attach,
        comment=job.comment,
    )


@dataclass(frozen=True)
class JobFacts:
    """What the worker tells the job's own programs. A job outlives upgrades, so later versions must read this."""

    identity: JobIdentity
    job: SlurmJob
    mask: list[str]
    gpus: list[str]
    time_s: float | None = None


def facts_of(run: StoredRun, host: str, mask: list[str], gpus: list[str]) -> JobFacts:
    """Collects a job's facts. A job that starts again appends to its output files, unless it asks not to."""
    options = run.submission.options
    job = job_of(options) or SlurmJob()
    job = replace(job, append=job.append or (len(run.attempts) > 1 and not job.truncate))
    return JobFacts(identity_of(run, host), job, mask, gpus, options.time_s)


class JobDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.home = path.parent.parent
        self.script = path / "slurm_script"
        self.outputs = path / "outputs"
        self.record = self.home / "attempts" / path.name

    @classmethod
    def of(cls, record_path: Path) -> "JobDirectory":
        return cls(record_path.parent.parent / JOBS_DIRECTORY / record_path.name)

    @classmethod
    def current(cls) -> "JobDirectory | None":
        if not (named := os.environ.get(environment.MARKER)):
            return None
        if not cls(Path(named)).record.exists():
            raise GpuqError(f"job {os.environ.get('SLURM_JOB_ID')} has ended: unset {environment.MARKER} to start one")
        return cls(Path(named))

    def create(self, facts: JobFacts, script: str | None) -> None:
        repair_directory(self.path.parent)
        for other in map(JobDirectory, self.path.parent.iterdir()):
            if not other.record.exists() and not other.is_running():
                other.remove()
        self.path.mkdir(0o700, exist_ok=True)
        (self.path / "facts").write_text(codec.public_json(facts))
        if script is not None:
            self.script.write_bytes(script.encode(errors="surrogateescape"))
            self.script.chmod(0o700)

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)

    def is_running(self) -> bool:
        """Whether the script's shell is alive. This works also while the attempt's record is missing."""
        return self.path.is_dir() and bool(self._live_processes("shell"))

    def facts(self) -> JobFacts:
        return codec.loads(JobFacts, (self.path / "facts").read_text())

    def shim(self) -> Process:
        """Returns the job's shim, or a process that does not exist if the record is damaged just now."""
        return Process(*record.read(self.record).shim or (0, 0))

    def record_script(self, pid: int) -> None:
        (self.path / "shell").symlink_to(json.dumps(procs.identify(pid)))

    def record_step(self) -> int:
        """Makes this process the job's next step, and returns its number."""
        for number in itertools.count():
            try:
                (self.path / f"step-{number}").symlink_to(json.dumps(procs.identify(os.getpid())))
                break
            except FileExistsError:
                continue
        return number

    def signal(self, number: int, *, script: bool, steps: bool) -> bool:
        """Signals the script's shell, or every process of the steps, or both. Returns whether there was any."""
        targets = self._live_processes("shell") if script else []
        if steps:
            targets += procs.descendants([step.pid for step in self._live_processes("step-*")], procs.table())
        procs.send(targets, number)
        return bool(targets)

    def _live_processes(self, pattern: str) -> list[Process]:
        links = (path for path in self.path.iterdir() if path.match(pattern))
        return list(filter(procs.is_alive, (Process(*json.loads(os.readlink(link))) for link in links)))


def lay_out(directory: JobDirectory, facts: JobFacts, script: str | None, attempt: int, path: str) -> dict[str, str]:
    """Makes the directory, installs the commands, and returns the variables that only the worker knows."""
    directory.create(facts, script)
    identity, job = facts.identity, facts.job
    found: dict[str, object] = {
        **dict.fromkeys(["JOB_ID", "JOBID"], identity.id),
        **dict.fromkeys(["JOB_NODELIST", "NODELIST"], identity.host),
        **dict.fromkeys(["JOB_NUM_NODES", "NNODES"], 1),
        **dict.fromkeys(["NODEID", "PROCID", "LOCALID"], 0),
        **dict.fromkeys(["CPUS_ON_NODE", "JOB_CPUS_PER_NODE"], job.cpus),
        **dict.fromkeys(["CLUSTER_NAME", "JOB_PARTITION"], environment.PARTITION),
        "JOB_NAME": identity.name,
        "JOB_USER": identity.user,
        "TASKS_PER_NODE": job.tasks,
        "ARRAY_JOB_ID": identity.array_id,
        "ARRAY_TASK_ID": identity.array_task,
        "JOB_GPUS": ",".join(facts.gpus) or None,
        "GPUS_ON_NODE": len(facts.gpus) or None,
        "RESTART_COUNT": attempt - 1 or None,
    }
    entries = [commands.install(directory.home), path, commands.install_fallbacks(directory.home)]
    return {
        **environment.slurm_variables(found),
        "SLURMD_NODENAME": str(identity.host),
        "PATH": ":".join(map(str, entries)),
        environment.MARKER: str(directory.path),
    }
