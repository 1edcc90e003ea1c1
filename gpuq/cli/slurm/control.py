"""`gpuq scancel`, `scontrol` and `slurm-bin`."""

import os
import shlex
import signal
from typing import Any

import click

from gpuq.attempt import record
from gpuq.base.settings import Home
from gpuq.base.text import id_ranges, printable
from gpuq.cli.common import remark, say
from gpuq.cli.slurm.common import SlurmCommand
from gpuq.cli.slurm.listings import Filter, Words, list_option, me_option, partition_option
from gpuq.client import Client
from gpuq.daemons import shared_queue
from gpuq.errors import Conflict, InvalidRequest
from gpuq.model import RunOptions
from gpuq.slurm.listing import columns, ids
from gpuq.slurm.listing.columns import Job
from gpuq.slurm.parse import values
from gpuq.slurm.runtime import commands
from gpuq.slurm.runtime.environment import PARTITION
from gpuq.slurm.runtime.job import JobDirectory
from gpuq.views import Run, State
from gpuq.views.codes import UNENDED_STATES

_VERBS = "show config, show hostnames, show job, show partition, requeue, hold, release, suspend and resume"
_CONFIGURATION = {
    "ClusterName": PARTITION,
    "KillWait": f"{RunOptions.grace_s:g} sec",
    "MaxArraySize": values.MAX_COUNT,
    "MinJobAge": "0 sec",  # which to Slurm means that ended jobs are never forgotten
}


@click.command(cls=SlurmCommand)
@click.argument("jobs", nargs=-1)
@list_option("-u", "--user", "users", help="Only these users' jobs.")
@me_option
@list_option("-n", "--name", "--jobname", "names", help="Only jobs with these names.")
@list_option("-t", "--state", "states", help="Only these states.")
@list_option("-w", "--nodelist", "hosts", help="Only jobs on these hosts.")
@click.option("-s", "--signal", "signal_name", metavar="SIGNAL", help="Send this to the job's steps, and let it run.")
@click.option("-b", "--batch", is_flag=True, help="Send the signal to the script's shell instead.")
@click.option("-f", "--full", is_flag=True, help="Send the signal to both.")
@click.option("-Q", "--quiet", is_flag=True, help="Say nothing of jobs that have ended or don't exist.")
@partition_option
def scancel(jobs: Words, signal_name: str | None, batch: bool, full: bool, quiet: bool, **conditions: Any) -> None:
    """Cancel jobs, or signal them.

    \b
      gpuq scancel 7 9_4
      gpuq scancel --me -t PENDING
    """
    if not jobs and not any(conditions.values()):
        raise click.UsageError("name the jobs: ids, --me, --user, --name or --state")
    try:
        number = values.signal_number(signal_name or "KILL")
    except ValueError as error:
        raise InvalidRequest(str(error)) from None
    client = Client()
    if jobs:
        named = ids.resolve_all(client, jobs, missing_ok=quiet)
    else:
        named = list(client.runs(state=UNENDED_STATES, mine=not conditions["users"] and client.is_shared()))
    runs = [run for run in Filter(**conditions).apply(named) if not run.state.has_ended]
    if not runs and not quiet:
        remark("scancel: no job that matches is waiting or running")
    if number == signal.SIGKILL:
        client.cancel(id_ranges(run.id for run in runs))
        return
    for run in _require_state(runs, [State.RUNNING], "only a running job can be signalled"):
        if not _job_directory_of(run).signal(number, script=batch or full, steps=full or not batch):
            remark(f"scancel: job {ids.job_id(run)} has no srun step to signal: --batch signals its script")


def _job_directory_of(run: Run) -> JobDirectory:
    if not run.slurm:
        raise Conflict(f"run {run.id} was not started by sbatch, srun or salloc, so it can only be cancelled")
    home = shared_queue.own_directory() if shared_queue.is_chosen() else Home.from_environment()
    for path, facts in record.read_all(home) if home.attempts.is_dir() else ():
        if facts.run == run.id and record.is_active(path, facts) and JobDirectory.of(path).path.is_dir():
            return JobDirectory.of(path)
    raise Conflict(
        f"job {ids.job_id(run)} can be signalled only where it runs: on {run.host}, as the user that it runs as"
    )


def _require_state(runs: list[Run], states: list[State], needs: str) -> list[Run]:
    """Keeps the runs in these states. It is an error only if none is: an array usually has tasks in others."""
    fit = [run for run in runs if run.state in states]
    if runs and not fit:
        raise Conflict(f"job {ids.job_id(runs[0])} is {columns.state(runs[0])}: {needs}")
    return fit


@click.command(cls=SlurmCommand)
@click.argument("words", metavar="COMMAND...", nargs=-1, required=True)
@click.option("-o", "--oneliner", is_flag=True, help="One line for each job.")
@click.option("-d", "--details", is_flag=True, expose_value=False, help="Has no effect here.")
def scontrol(words: Words, oneliner: bool) -> None:
    """Show, requeue, hold or suspend jobs.

    \b
      gpuq scontrol show job [JOB]
      gpuq scontrol show hostnames [LIST]
      gpuq scontrol show config|partition
      gpuq scontrol requeue|hold|release JOBS
      gpuq scontrol suspend|resume JOBS
    """
    verb, *rest = (part for word in words for part in word.split("=", 1))
    subject = rest[0].lower() if rest else ""
    match verb.lower():
        case "show" if subject in ("hostname", "hostnames"):
            _show_hostnames(",".join(rest[1:]) or os.environ.get("SLURM_JOB_NODELIST"))
        case "show" if subject in ("job", "jobs", "jobid"):
            client = Client()
            runs = ids.resolve_all(client, rest[1:]) if rest[1:] else list(client.runs(state=UNENDED_STATES))
            records = [" ".join(lines) if oneliner else "\n   ".join(lines) + "\n" for lines in map(_describe, runs)]
            say("\n".join(records) or "No jobs in the system")
        case "show" if subject in ("config", "conf"):
            say("\n".join(f"{name:<23} = {value}" for name, value in _CONFIGURATION.items()))
        case "show" if subject in ("partition", "partitions", "part"):
            say((" " if oneliner else "\n   ").join(_describe_partition(Client())))
        case "requeue" | "hold" | "uhold" | "release" | "suspend" | "resume":
            if not (jobs := rest[1:] if subject in ("job", "jobid") else rest):
                raise click.UsageError(f"name the jobs: scontrol {verb} 7")
            _change(verb.lower(), jobs)
        case _:
            asked = f"show {subject}" if verb.lower() == "show" else verb
            raise InvalidRequest(f"scontrol {asked[:40]} is not supported: there are {_VERBS}")


def _show_hostnames(nodelist: str | None) -> None:
    if not nodelist:
        raise InvalidRequest("name a list of hosts: outside a job there is no SLURM_JOB_NODELIST")
    try:
        say("\n".join(map(printable, values.hostnames(nodelist))))
    except ValueError as error:
        raise InvalidRequest(f"{nodelist[:40]!r} is not a list of hosts: {error}") from None


def _change(verb: str, jobs: list[str]) -> None:
    client = Client()
    runs, waiting = ids.resolve_all(client, jobs), [State.STAGED, State.HELD]
    if verb == "requeue":
        # A task asks for its own requeue by $SLURM_JOB_ID, which for the first task is also the array's id.
        if jobs == [os.environ.get("SLURM_JOB_ID")]:
            runs = [run for run in runs if str(run.id) == jobs[0]]
        runs = _require_state(runs, [State.RUNNING], "only a running job can be requeued, and `gpuq rerun` repeats one")
        if refused := [run for run in runs if run.slurm and not run.slurm.requeue]:
            raise Conflict(f"job {ids.job_id(refused[0])} can't be requeued: it has --no-requeue, or is interactive")
        # Called from inside the job, this process gets the job's TERM, and its caller would take that for a failure.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        changes = client.requeue(id_ranges(run.id for run in runs))
        why = "it has ended, or is being cancelled"
    elif verb in ("suspend", "resume"):
        runs = _require_state(runs, [State.RUNNING], "only a job that has started can be suspended or resumed")
        changes = (client.freeze if verb == "suspend" else client.thaw)(id_ranges(run.id for run in runs))
        why = "it is ending, or its worker is down" if verb == "suspend" else "it is not suspended"
        for warning in changes.warnings:
            remark(f"scontrol: {warning}")
    else:
        runs = _require_state(runs, waiting, "only a job that waits can be held or released")
        changes = (client.release if verb == "release" else client.hold)(id_ranges(run.id for run in runs))
        why = "it no longer waits"
    if changes.skipped and not changes.run_ids:
        raise Conflict(f"job {ids.job_id(runs[0])} was left as it is: {why}")


def _describe_partition(client: Client) -> list[str]:
    hosts = client.hosts()
    cpus, mib = sum(host.cpus for host in hosts), sum(host.memory_mib or 0 for host in hosts)
    return [
        f"PartitionName={PARTITION}",
        "Default=YES State=UP MaxNodes=1 MaxTime=UNLIMITED DefaultTime=NONE",
        f"Nodes={printable(','.join(host.name for host in hosts)) or '(null)'}",
        f"TotalCPUs={cpus} TotalNodes={len(hosts)}",
        f"TRES=cpu={cpus},mem={mib}M,node={len(hosts)},gres/gpu={len(client.gpus())}",
    ]


def _describe(run: Run) -> list[str]:
    job, details = Job(run, ids.job_id(run)), run.slurm
    array = (
        details and details.array_job_id and f"ArrayJobId={details.array_job_id} ArrayTaskId={details.array_task_id} "
    )
    lines = [
        f"JobId={run.id} {array or ''}JobName={columns.name(run)}",
        f"UserId={run.owner} Priority={run.priority} Nice={-run.priority}",
        f"JobState={columns.state(run)} Reason={columns.reason(run)}",
        f"Requeue={int(not details or details.requeue)} Restarts={max(0, run.attempt - bool(run.host))} "
        f"BatchFlag={int(bool(details and details.output))} ExitCode={job.exit_code}",
        f"RunTime={columns.format_duration(run.elapsed_s or 0)} TimeLimit={columns.format_duration(run.time_limit_s)}",
        f"SubmitTime={columns.format_time(run.submitted_at, 'Unknown')}",
        f"StartTime={columns.format_time(run.started_at, 'Unknown')} EndTime={columns.end(run, 'Unknown')}",
        f"Partition={PARTITION} NodeList={run.host or '(null)'} BatchHost={run.host or '(null)'}",
        f"NumNodes=1 NumCPUs={job.cpus} NumTasks={job.tasks}",
        f"TRES={job.tres}",
        f"Command={shlex.join(run.command)}",
        f"WorkDir={run.cwd}",
        *([f"Comment={job.comment}"] if job.comment else []),
        *([f"StdErr={details.error}", f"StdOut={details.output}"] if details and details.output else []),
    ]
    return list(map(printable, lines))


@click.command("slurm-bin")
def slurm_bin() -> None:
    """Print a directory with Slurm's commands, for PATH.

    \b
      export PATH="$(gpuq slurm-bin):$PATH"
    """
    home = Home.from_environment()
    home.create()
    click.echo(os.fsencode(commands.install(home.path)))
