"""From the options of sbatch, srun or salloc to the fields of an ordinary run."""

import math
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from gpuq.base import launchers, moments, settings
from gpuq.base.text import count
from gpuq.daemons import shared_queue
from gpuq.errors import InvalidRequest
from gpuq.slurm.parse import resources, values
from gpuq.slurm.parse.options import Grammar, Options
from gpuq.slurm.parse.resources import Resources
from gpuq.slurm.parse.script import Script
from gpuq.slurm.runtime import environment
from gpuq.slurm.runtime.output_files import JobIdentity, default_output
from gpuq.wire.requests import MAX_COMMENT, SlurmJob

MAX_NAME = 200


@dataclass(frozen=True)
class JobRequest:
    options: Options
    name: str
    resources: Resources
    time_s: int | None
    priority: int
    hold: bool
    dependencies: list[values.JobDependency]
    job: SlurmJob
    chdir: str | None = None
    begin: str | None = None
    export: values.Export | None = None
    array: values.Array | None = None

    @property
    def ignored(self) -> list[str]:
        return self.options.unread + self.resources.ignored

    def explanation(self) -> dict[str, object]:
        return {
            "name": self.name,
            "gpus": self.resources.gpus or 0,
            "gpu_type": self.resources.gpu_type,
            "per_gpu": self.resources.per_gpu,
            "tasks": self.resources.tasks or self.resources.nodes,
            "nodes": self.resources.nodes,
            "time_limit_s": self.time_s,
            "array": self.array and self.array.indices,
            "array_limit": self.array and self.array.limit,
            "output": self.job.output,
            "error": self.job.error,
            "ignored": self.ignored,
        }

    def check_nodes(self) -> None:
        if self.resources.nodes > 1:
            problem = f"a job runs on one node, and this asks for {self.resources.nodes}"
            for name in ("nodes", "ntasks-per-node"):
                self.options.refuse(name, f"{problem}: write --nodes=1, with the GPUs and tasks of one machine")

    def warnings(self, script: str | None = None) -> list[str]:
        found, job, gpus = [], self.job, self.resources.gpus or 0
        if not gpus:
            found.append("the job asks for no GPU, so it will see none: add --gpus=1 if it needs one")
        elif 1 < gpus < job.tasks and not job.gpu_bind:
            spread = f"--ntasks-per-gpu={math.ceil(job.tasks / gpus)}"
            found.append(f"each of the {job.tasks} tasks will see all {gpus} GPUs: {spread} gives each task one")
        if job.signal and not self.time_s:
            found.append("--signal is sent ahead of the time limit, and there is none: add --time")
        elif job.signal and not job.signal_script and script is not None and not re.search(r"\bsrun\b", script):
            found.append("--signal goes to tasks that srun starts, and the script has no srun: B: before it signals it")
        if self.begin is not None:
            found += moments.how_it_was_read(self.begin, time.time())
        if script is not None:
            cwd = self.chdir or "."
            found += launchers.mask_warnings(script, cwd, os.environ) + launchers.output_warnings(script)
            if (self.resources.per_gpu or 1) > 1:
                found += launchers.sharing_warnings(script, cwd)
        return found + self._shared_files() + self._misspellings()

    def _shared_files(self) -> list[str]:
        if not self.array or len(self.array.indices) < 2 or self.job.append:
            return []
        first, second = (JobIdentity(1 + task, self.name, "", None, 1, task) for task in (0, 1))
        return [
            f"every task of the array empties {pattern}, so only the output of the last is kept: put %a in --{name}, "
            "or add --open-mode=append"
            for name, pattern in (("output", self.job.output), ("error", self.job.error))
            if pattern and (path := first.path(pattern, "/")) == second.path(pattern, "/") and path[:5] != "/dev/"
        ]

    def _misspellings(self) -> list[str]:
        known = Grammar("sbatch").kinds | Grammar("srun").kinds | Grammar("salloc").kinds
        found = []
        for name in (name for name in self.options.unread if name not in known):
            import difflib

            for meant in difflib.get_close_matches(name.lower(), known, 1, 0.75):
                found.append(f"{self.options.given[name].where}: --{name} is ignored: did you mean --{meant}?")
        return found

    def fields(self, command: list[str], submitter: Mapping[str, str]) -> dict[str, Any]:
        """Returns the fields of a RunSpec, or of a SweepSpec for an array, but for the runs that it waits for."""
        self.check_nodes()
        try:
            here = os.getcwd()
        except FileNotFoundError:
            raise InvalidRequest("the current directory no longer exists") from None
        cwd = os.path.normpath(os.path.join(here, self.chdir or "."))
        if not os.path.isdir(cwd):
            self.options.refuse("chdir", f"the directory {cwd} does not exist: create it, or name another")
        env = environment.exported(self.export, environment.outside_any_job(submitter)) | self._variables(here)
        if not settings.url() and not shared_queue.is_chosen():
            env["GPUQ_HOME"] = str(settings.Home.from_environment().path)
        fields = {
            "command": command,
            "name": self.name,
            "cwd": cwd,
            "env": env,
            "gpus": self.resources.gpus or 0,
            "gpu_type": self.resources.gpu_type,
            "per_gpu": self.resources.per_gpu,
            "priority": self.priority,
            "hold": self.hold,
            "begin": self.begin,
            "time": self.time_s,
            "slurm": self.job,
        }
        if self.array:
            params = {environment.TASK_PARAMETER: self.array.indices}
            fields |= {"params": params, "max_parallel": self.array.limit, "max_failures": 0}
        return fields

    def host_needs(self) -> dict[str, Any]:
        """Returns the fields for cores and memory, which count only on a shared queue. A size of 0 asks for none."""
        read, job = self.options.read, self.job
        cpus = [read(name, values.count) for name in ("cpus-per-task", "cpus-per-gpu")]
        times = {"mem": 1, "mem-per-cpu": job.cpus, "mem-per-gpu": self.resources.gpus or 0}
        sizes = {name: (read(name, values.mebibytes) or 0) * number for name, number in times.items()}
        last_given = next((sizes[name] for name in reversed(self.options.given) if name in sizes), 0)
        return {"cpus": job.cpus if any(cpus) else None, "mem": last_given or None}

    def _variables(self, submit_directory: str) -> dict[str, str]:
        """Returns the SLURM_* variables that are known at submit. The worker adds the rest."""
        peek, tasks = self.options.peek, self.resources.tasks
        found: dict[str, object] = {
            "SUBMIT_DIR": submit_directory,
            "SUBMIT_HOST": settings.host(),
            **dict.fromkeys(["NTASKS", "NPROCS"], tasks),
            "NTASKS_PER_NODE": peek("ntasks-per-node", values.count),
            "CPUS_PER_TASK": peek("cpus-per-task", values.count),
            "CPUS_PER_GPU": peek("cpus-per-gpu", values.count),
            "NTASKS_PER_GPU": peek("ntasks-per-gpu", values.count),
            "MEM_PER_NODE": peek("mem", values.mebibytes),
            "MEM_PER_CPU": peek("mem-per-cpu", values.mebibytes),
            "MEM_PER_GPU": peek("mem-per-gpu", values.mebibytes),
            "GPUS": peek("gpus", str),
            "GPUS_PER_NODE": peek("gpus-per-node", str),
            "GPUS_PER_TASK": peek("gpus-per-task", str),
            "JOB_ACCOUNT": peek("account", str),
            "JOB_DEPENDENCY": peek("dependency", str),
        }
        if array := self.array:
            facts = {"COUNT": len(array.indices), "MIN": array.indices[0], "MAX": array.indices[-1], "STEP": array.step}
            found |= {f"ARRAY_TASK_{name}": value for name, value in facts.items()}
        return environment.slurm_variables(found)


def allocation(options: Options, default_name: str) -> JobRequest:
    """Reads what sbatch, srun and salloc have in common."""
    asked = resources.read(options)
    tasks = asked.tasks or 1
    if tasks > values.MAX_COUNT:
        raise InvalidRequest(f"the options come to {count(tasks, 'task')}, and a job has {values.MAX_COUNT:,} at most")
    for name in ("mem", "mem-per-cpu", "mem-per-gpu"):
        options.peek(name, values.mebibytes)
    for_gpus = (options.peek("cpus-per-gpu", values.count) or 0) * (asked.gpus or 0)
    cpus = for_gpus or tasks * (options.peek("cpus-per-task", values.count) or 1)
    options.flag("quiet")
    comment = (options.text("comment") or "")[:MAX_COMMENT] or None
    return JobRequest(
        options,
        name=(options.text("job-name") or default_name)[:MAX_NAME],
        resources=asked,
        time_s=options.read("time", values.time_limit),
        priority=-(options.read("nice", values.nice) or 0),
        hold=options.flag("hold"),
        dependencies=options.read("dependency", values.dependencies) or [],
        job=SlurmJob(tasks=tasks, cpus=min(cpus, values.MAX_COUNT), gpu_bind=asked.gpu_bind, comment=comment),
        chdir=options.text("chdir"),
        begin=options.read("begin", values.begin),
    )


def batch(options: Options, script: Script | None, default_name: str) -> JobRequest:
    options.refuse("export-file", "it is not supported: export the variables before sbatch, or use --export")
    request = allocation(options, default_name)
    array, early_signal = options.read("array", values.array), options.read("signal", values.time_limit_signal)
    requeues = [name == "requeue" for name in options.given if name in ("requeue", "no-requeue") and options.flag(name)]
    job = replace(
        request.job,
        script=script.text if script else None,
        input=options.text("input"),
        output=options.text("output") or default_output(is_array=array is not None),
        error=options.text("error"),
        append=options.read("open-mode", values.appends) is True,
        truncate=options.read("open-mode", values.appends) is False,
        requeue=requeues[-1] if requeues else None,
    )
    if early_signal:
        job = replace(
            job, signal=early_signal.signal, signal_before_s=early_signal.before_s, signal_script=early_signal.to_script
        )
    return replace(request, job=job, array=array, export=options.read("export", values.export))
