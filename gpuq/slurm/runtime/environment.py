"""The variables of a job, and keeping them out of whatever is submitted from inside it."""

import os
import re
from collections.abc import Mapping

from gpuq.slurm.parse.values import Export
from gpuq.slurm.runtime.commands import COMMANDS_DIRECTORY, FALLBACK_DIRECTORY

# Names the job's directory. It also tells gpuq's SLURM_* variables from those of a real allocation.
MARKER = "GPUQ_SLURM_JOB"
TASK_PARAMETER = "array_task_id"
PARTITION = "gpuq"

_JOB_VARIABLE = re.compile(r"SLURMD?_(?!CONF|TMPDIR$|TIME_FORMAT$)")
_ALLOCATION_VARIABLE = re.compile(
    r"SLURM_(JOB_|JOBID$|NODELIST$|CLUSTER_NAME$|SUBMIT_|CPUS_|MEM_|TASK_PID$)|SLURMD_NODENAME$"
)
_ALWAYS_EXPORTED = re.compile(r"(HOME|USER|LOGNAME|SHELL|LANG|TERM|GPUQ_\w+)$")
_PLAIN_PATH = "/usr/local/bin:/usr/bin:/bin"


def slurm_variables(values: Mapping[str, object]) -> dict[str, str]:
    """Puts SLURM_ before each name, and leaves out those whose value is None."""
    return {f"SLURM_{name}": str(value) for name, value in values.items() if value is not None}


def outside_any_job(environment: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment without the variables of the job that it comes from, be that Slurm's or gpuq's."""
    kept = {name: value for name, value in environment.items() if name != MARKER and not _JOB_VARIABLE.match(name)}
    if MARKER in environment and "PATH" in kept:
        home = os.path.dirname(os.path.dirname(environment[MARKER]))
        entries = kept["PATH"].split(":")
        for added in {f"{home}/{COMMANDS_DIRECTORY}", f"{home}/{FALLBACK_DIRECTORY}"}.intersection(entries):
            entries.remove(added)  # once: the user may have put it there too
        kept["PATH"] = ":".join(entries)
    return kept


def for_ordinary_run(environment: dict[str, str], of_worker: Mapping[str, str]) -> dict[str, str]:
    """Replaces the variables of the job that a run was submitted from by those of the allocation that it runs in.

    Those of a step or task are left out: a framework that finds a task count waits for tasks that don't exist.
    """
    if MARKER in environment or "SLURM_JOB_ID" in environment:
        environment = outside_any_job(environment)
    if MARKER in of_worker or "SLURM_JOB_ID" not in of_worker:
        return environment
    return environment | {name: value for name, value in of_worker.items() if _ALLOCATION_VARIABLE.match(name)}


def exported(export: Export | None, environment: Mapping[str, str]) -> dict[str, str]:
    if export is None or export.everything:
        found = dict(environment)
    else:
        found = {name: value for name, value in environment.items() if _ALWAYS_EXPORTED.match(name)}
        found["PATH"] = _PLAIN_PATH
    for name, given in export.names.items() if export else ():
        if (value := environment.get(name) if given is None else given) is not None:
            found[name] = value
    return found
