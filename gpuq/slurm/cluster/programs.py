"""The cluster's own sbatch, squeue, scancel, scontrol and srun."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuq.base import settings
from gpuq.errors import Conflict, GpuqError

TIMEOUT_S = 25
MAX_ERROR_CHARACTERS = 1000
# COMPLETING is not among them: Slurm is still ending the job's processes then.
ENDED = frozenset(
    {"COMPLETED", "CANCELLED", "TIMEOUT", "PREEMPTED", "DEADLINE", "FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY"}
)
# Slurm has put the job back in its line, or holds it there. If it had nodes, it has left them.
REQUEUED = frozenset({"REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"})
# For a job that is known to have run: none of its processes is left.
OFF_ITS_NODES = ENDED | REQUEUED | {"PENDING"}
# These narrow what squeue lists and what scancel acts on, and a job that is not listed counts as over.
_FILTERS = ("SQUEUE_", "SCANCEL_")


class SlurmError(GpuqError):
    """One of Slurm's programs has failed. The message has its own words."""

    status = 409
    code = "slurm_error"


@dataclass(frozen=True)
class SqueueRow:
    id: int
    state: str
    reason: str
    script: str
    cluster: str | None = None  # if the question named clusters


def find(name: str, env: Mapping[str, str]) -> str:
    """Returns the first such program on PATH that is not gpuq's own, by whatever link or wrapper that is reached."""
    directories = filter(os.path.isabs, os.get_exec_path(env))
    found = dict.fromkeys(filter(None, (shutil.which(name, path=directory) for directory in directories)))
    for program in found:
        if not _is_gpuqs(program, env):
            return program
    own = f" ({next(iter(found))} is gpuq's own)" if found else ""
    raise Conflict(f"Slurm's {name} is not on PATH{own}: this needs a login node, and perhaps `module load slurm`")


def _is_gpuqs(program: str, env: Mapping[str, str]) -> bool:
    with contextlib.suppress(SlurmError):
        return run([program, "--version"], env).startswith("gpuq ")
    return False


def run(command: Sequence[str], env: Mapping[str, str], cwd: str = "/", lock: int | None = None) -> str:
    """Runs a program and returns its output. It inherits `lock`, and so holds it even if this process is killed."""
    name = os.path.basename(command[0])
    try:
        result = subprocess.run(
            command,
            env={variable: value for variable, value in env.items() if not variable.startswith(_FILTERS)},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=TIMEOUT_S,
            pass_fds=[] if lock is None else [lock],
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{name} did not answer in {TIMEOUT_S} s") from None
    except OSError as error:
        raise SlurmError(f"{command[0]} can't be run: {error.strerror}") from None
    if result.returncode:
        words = "; ".join((result.stderr.strip() or result.stdout.strip()).splitlines())[-MAX_ERROR_CHARACTERS:]
        raise SlurmError(words or f"{name} exited with code {result.returncode}")
    return result.stdout


def list_jobs(squeue: str, env: Mapping[str, str], clusters: str | None = None) -> list[SqueueRow]:
    """Lists all of this user's jobs that Slurm remembers, those in hidden partitions included."""
    options = ["--all", "--states=all", f"--user={settings.user()}", "--format=%A|%T|%r|%o"]
    # With several clusters, only the headers tell which has the job.
    output = run([squeue, *(on_clusters(clusters) or ["--noheader"]), *options], env)
    jobs, cluster = [], None
    for line in output.splitlines():
        if line.startswith("CLUSTER: "):
            cluster = line.removeprefix("CLUSTER: ").strip()
        elif fields := re.fullmatch(r"([0-9]+)\|([A-Z_]+)\|([^|]*)\|(.*)", line):
            jobs.append(SqueueRow(int(fields[1]), fields[2], fields[3], fields[4], cluster))
    return jobs


def on_clusters(clusters: str | None) -> list[str]:
    return [f"--clusters={clusters}"] if clusters else []


def cluster_name(env: Mapping[str, str]) -> str | None:
    """Returns the name of the cluster that Slurm's programs talk to from here."""
    if name := env.get("SLURM_CLUSTER_NAME"):
        return name
    match = re.search(r"^ClusterName\s*=\s*(\S+)", run([find("scontrol", env), "show", "config"], env), re.MULTILINE)
    return match[1] if match else None
