"""Runs and hosts in Slurm's words: the columns of squeue, sacct and sinfo."""

import functools
import itertools
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuq.base.text import id_ranges
from gpuq.slurm.listing.ids import job_id
from gpuq.slurm.runtime.environment import PARTITION
from gpuq.views import Cause, Gpu, GpuState, ReasonCode, Run, State

STATE_CODES = {
    "PENDING": "PD",
    "RUNNING": "R",
    "SUSPENDED": "S",
    "COMPLETING": "CG",
    "COMPLETED": "CD",
    "CANCELLED": "CA",
    "FAILED": "F",
    "TIMEOUT": "TO",
    "NODE_FAIL": "NF",
    "OUT_OF_MEMORY": "OOM",
}
# No job is ever in these, but scripts name them in filters.
OTHER_STATE_CODES = {
    "CONFIGURING": "CF",
    "PREEMPTED": "PR",
    "REQUEUED": "RQ",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
}
_REASONS: dict[str | None, str] = {
    ReasonCode.DEPENDENCY: "Dependency",
    ReasonCode.MAX_PARALLEL: "JobArrayTaskLimit",
    ReasonCode.QUOTA: "QOSMaxGRESPerUser",
    ReasonCode.BEGIN_TIME: "BeginTime",
}
_COMPLETING = (ReasonCode.CANCELLING, ReasonCode.REQUEUEING, ReasonCode.PREEMPTING, ReasonCode.RETURNING_FILES)
_FAILURES: dict[Cause | None, str] = {
    Cause.TIME_LIMIT: "TIMEOUT",
    Cause.LOST: "NODE_FAIL",
    Cause.OUT_OF_HOST_MEMORY: "OUT_OF_MEMORY",
}


def state(run: Run) -> str:
    if run.state in (State.STAGED, State.HELD):
        return "PENDING"
    if run.reason_code in _COMPLETING:
        return "COMPLETING"
    if run.frozen_at:
        return "SUSPENDED"
    cause = run.attempts[-1].cause if run.state is State.FAILED and run.attempts else None
    return _FAILURES.get(cause, run.state.upper())


def reason(run: Run) -> str:
    if run.state is State.STAGED:
        return _REASONS.get(run.reason_code, "Resources")
    if run.state is State.HELD:
        return "JobHeldUser"
    return {"FAILED": "NonZeroExitCode", "TIMEOUT": "TimeLimit"}.get(state(run), "None")


def name(run: Run) -> str:
    return run.name or run.command[0].rpartition("/")[2]


@functools.lru_cache(maxsize=16)
def format_duration(seconds: float | None, *, short: bool = False) -> str:
    if seconds is None:
        return "UNLIMITED"
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days or not short:
        return (f"{days}-" if days else "") + f"{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def format_time(timestamp: str | None, unknown: str, plus_s: float = 0) -> str:
    if timestamp is None:
        return unknown
    return f"{(datetime.fromisoformat(timestamp) + timedelta(seconds=plus_s)).astimezone():%Y-%m-%dT%H:%M:%S}"


def end(run: Run, unknown: str) -> str:
    if run.ended_at or not run.time_limit_s:
        return format_time(run.ended_at, unknown)
    frozen_s = run.attempts[-1].frozen_s if run.attempts else 0
    return format_time(run.started_at, unknown, run.time_limit_s + frozen_s)


@dataclass(frozen=True)
class Job:
    """A row of a listing: one run, or the waiting tasks of an array folded into one."""

    run: Run
    id: str

    @property
    def cpus(self) -> int:
        return self.run.cpus or (self.run.slurm.cpus if self.run.slurm else 1)

    @property
    def tasks(self) -> int:
        return self.run.slurm.tasks if self.run.slurm else 1

    @property
    def comment(self) -> str | None:
        return self.run.slurm.comment if self.run.slurm else None

    @property
    def total_s(self) -> float:
        """The time of all of its attempts."""
        run = self.run
        earlier = [each for each in (run.attempts[:-1] if run.started_at else run.attempts) if each.ended_at]
        spans = (
            datetime.fromisoformat(str(each.ended_at)) - datetime.fromisoformat(each.started_at) for each in earlier
        )
        return (
            sum(span.total_seconds() for span in spans) - sum(each.frozen_s for each in earlier) + (run.elapsed_s or 0)
        )

    @property
    def tres(self) -> str:
        gpus = self.run.gpus_requested
        return f"cpu={self.cpus},gres/gpu={gpus},node=1" if gpus else f"cpu={self.cpus},node=1"

    @property
    def exit_code(self) -> str:
        default = 1 if state(self.run) == "FAILED" and not self.run.signal else 0
        return f"{self.run.exit_code or default}:{self.run.signal or 0}"


def jobs(runs: list[Run], *, fold: bool) -> list[Job]:
    def key(run: Run) -> object:
        array = run.slurm and run.slurm.array_job_id
        return (array, run.state) if fold and array and state(run) == "PENDING" else run.id

    groups: dict[object, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    rows = []
    for identity, group in groups.items():
        label, details = job_id(group[0]), group[0].slurm
        if details and isinstance(identity, tuple):
            tasks = ",".join(id_ranges(run.slurm.array_task_id or 0 for run in group if run.slurm))
            label = f"{details.array_job_id}_[{tasks}{f'%{details.array_limit}' if details.array_limit else ''}]"
        rows.append(Job(group[0], label))
    return rows


@dataclass(frozen=True)
class Column:
    title: str
    value: Callable[..., object]
    width: int = 10
    names: str = ""  # the long names that it goes by


def _time_left(run: Run) -> str:
    return format_duration(run.time_limit_s and run.time_limit_s - (run.elapsed_s or 0), short=True)


def _size(mib: int | None) -> str:
    return f"{mib}M" if mib else ""


def _gres(job: Job) -> str:
    return f"gres:gpu:{job.run.gpus_requested}" if job.run.gpus_requested else "N/A"


SQUEUE = {
    "i": Column("JOBID", lambda job: job.id, names="jobarrayid"),
    "A": Column("JOBID", lambda job: job.run.id, names="jobid"),
    "F": Column("ARRAY_JOB_ID", lambda job: job.id.partition("_")[0], names="arrayjobid"),
    "K": Column("ARRAY_TASK_ID", lambda job: job.id.partition("_")[2].strip("[]") or "N/A", names="arraytaskid"),
    "P": Column("PARTITION", lambda _: PARTITION, names="partition"),
    "j": Column("NAME", lambda job: name(job.run), names="name"),
    "u": Column("USER", lambda job: job.run.owner or "", names="username"),
    "t": Column("ST", lambda job: STATE_CODES[state(job.run)], names="statecompact"),
    "T": Column("STATE", lambda job: state(job.run), names="state"),
    "M": Column("TIME", lambda job: format_duration(job.run.elapsed_s or 0, short=True), names="timeused"),
    "l": Column("TIME_LIMIT", lambda job: format_duration(job.run.time_limit_s, short=True), names="timelimit"),
    "L": Column("TIME_LEFT", lambda job: _time_left(job.run), names="timeleft"),
    "D": Column("NODES", lambda _: 1, names="numnodes"),
    "C": Column("CPUS", lambda job: job.cpus, names="numcpus"),
    "N": Column("NODELIST", lambda job: job.run.host or "", names="nodelist"),
    "B": Column("EXEC_HOST", lambda job: job.run.host or "n/a", names="batchhost"),
    "k": Column("COMMENT", lambda job: job.comment or "(null)", names="comment"),
    "R": Column("NODELIST(REASON)", lambda job: job.run.host or f"({reason(job.run)})", names="reasonlist"),
    "r": Column("REASON", lambda job: reason(job.run), names="reason"),
    "b": Column("TRES_PER_NODE", _gres, names="tres-per-node gres"),
    "V": Column("SUBMIT_TIME", lambda job: format_time(job.run.submitted_at, "N/A"), names="submittime"),
    "S": Column(
        "START_TIME", lambda job: format_time(job.run.started_at or job.run.expected_start_at, "N/A"), names="starttime"
    ),
    "e": Column("END_TIME", lambda job: end(job.run, "N/A"), names="endtime"),
    "Q": Column("PRIORITY", lambda job: job.run.priority, names="prioritylong priority"),
    "y": Column("NICE", lambda job: -job.run.priority, names="nice"),
    "Z": Column("WORK_DIR", lambda job: job.run.cwd or "", names="workdir"),
    "o": Column("COMMAND", lambda job: shlex.join(job.run.command), names="command"),
    "a": Column("ACCOUNT", lambda _: "(null)", names="account"),
    "q": Column("QOS", lambda _: "(null)", names="qos"),
    "m": Column("MIN_MEMORY", lambda job: _size(job.run.mem_mib) or 0, names="minmemory"),
}

SACCT = [
    Column("JobID", lambda job: job.id, -12),
    Column("JobIDRaw", lambda job: job.run.id, -12),
    Column("JobName", lambda job: name(job.run)),
    Column("Partition", lambda _: PARTITION),
    Column("Account", lambda _: ""),
    Column("User", lambda job: job.run.owner or "", 9),
    Column("AllocCPUS", lambda job: job.cpus, names="ncpus reqcpus"),
    Column("NNodes", lambda _: 1, 8, "allocnodes"),
    Column("NTasks", lambda job: job.tasks, 8),
    Column("NodeList", lambda job: job.run.host or "None assigned", 15),
    Column("State", lambda job: state(job.run).replace("COMPLETING", "RUNNING")),
    Column("Reason", lambda job: reason(job.run), 22),
    Column("ExitCode", lambda job: job.exit_code, 8),
    Column("Submit", lambda job: format_time(job.run.submitted_at, "Unknown"), 19),
    Column("Start", lambda job: format_time(job.run.started_at, "Unknown"), 19),
    Column("End", lambda job: format_time(job.run.ended_at, "Unknown"), 19),
    Column("Elapsed", lambda job: format_duration(job.total_s)),
    Column("ElapsedRaw", lambda job: int(job.total_s)),
    Column("Comment", lambda job: job.comment or "", 14),
    Column("Timelimit", lambda job: format_duration(job.run.time_limit_s)),
    Column("AllocTRES", lambda job: job.tres if job.run.host else ""),
    Column("ReqTRES", lambda job: job.tres),
    Column("WorkDir", lambda job: job.run.cwd or "", 20),
    Column("MaxRSS", lambda job: _size(job.run.peak_host_memory_mib)),
    Column("ReqMem", lambda job: _size(job.run.mem_mib)),
    # Not measured. Slurm too leaves what it does not know blank.
    *(Column(title, lambda _: "") for title in ("MaxVMSize", "TotalCPU", "QOS")),
]


@dataclass(frozen=True)
class Nodes:
    """A row of sinfo: hosts that look alike in the columns shown."""

    hosts: list[str]
    gpus: list[Gpu]  # of one of them

    @property
    def state(self) -> str:
        states = Counter(gpu.state for gpu in self.gpus)
        taken, free = states[GpuState.BUSY] + states[GpuState.FOREIGN], states[GpuState.FREE]
        if taken:
            return "mixed" if free else "allocated"
        return "idle" if free else "drained" if states[GpuState.PAUSED] else "down"

    @property
    def gres_used(self) -> str:
        return f"gpu:{sum(bool(gpu.runs) for gpu in self.gpus)}"

    @property
    def features(self) -> str:
        return ",".join(dict.fromkeys(gpu.name.replace(" ", "_") for gpu in self.gpus if gpu.name)) or "(null)"


def nodes(gpus: list[Gpu]) -> list[Nodes]:
    by_host = itertools.groupby(sorted(gpus, key=lambda gpu: gpu.host), lambda gpu: gpu.host)
    return [Nodes([host], list(group)) for host, group in by_host]


_SHORT_NODE_STATES = {"mixed": "mix", "allocated": "alloc", "drained": "drain"}

SINFO = {
    "P": Column("PARTITION", lambda _: f"{PARTITION}*", names="partition"),
    "R": Column("PARTITION", lambda _: PARTITION, names="partitionname"),
    "a": Column("AVAIL", lambda _: "up", names="available"),
    "l": Column("TIMELIMIT", lambda _: "infinite", names="time"),
    "D": Column("NODES", lambda row: len(row.hosts), names="nodes"),
    "t": Column("STATE", lambda row: _SHORT_NODE_STATES.get(row.state, row.state), names="statecompact"),
    "T": Column("STATE", lambda row: row.state, names="statelong"),
    "N": Column("NODELIST", lambda row: ",".join(row.hosts), names="nodelist"),
    "n": Column("HOSTNAMES", lambda row: ",".join(row.hosts), names="nodehost"),
    "G": Column("GRES", lambda row: f"gpu:{len(row.gpus)}", names="gres"),
    "f": Column("AVAIL_FEATURES", lambda row: row.features, names="features"),
    "gresused": Column("GRES_USED", lambda row: row.gres_used, names="gresused"),
}
