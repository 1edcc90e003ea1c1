"""`gpuq squeue`, `sacct` and `sinfo`. Ordinary runs are listed too, since they take the same GPUs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, TypeVar

import click

from gpuq.base import settings
from gpuq.cli.common import say, split_commas
from gpuq.cli.slurm.common import SlurmCommand
from gpuq.client import Client
from gpuq.errors import InvalidRequest
from gpuq.slurm.listing import columns, formats, ids
from gpuq.slurm.listing.columns import Job, Nodes
from gpuq.slurm.parse import values
from gpuq.views import Run
from gpuq.views.codes import UNENDED_STATES

F = TypeVar("F", bound=Callable[..., Any])
Words = tuple[str, ...]

_QUEUE = "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R"
_LONG_QUEUE = "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R"
_ACCOUNTING = "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode"
_PARTITIONS = "%9P %.5a %.10l %.6D %.6t %N"
_UNIT_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}


def list_option(*names: str, help: str) -> Callable[[F], F]:
    return click.option(*names, multiple=True, metavar="LIST", help=help)


def ignored_option(*names: str, is_flag: bool = True) -> Callable[[F], F]:
    why = "Has no effect here." if is_flag else "Has no effect: there is one partition."
    return click.option(*names, is_flag=is_flag, expose_value=False, help=why)


me_option = click.option("--me", is_flag=True, help="Only your jobs.")
partition_option = ignored_option("-p", "--partition", is_flag=False)


@dataclass(frozen=True)
class Filter:
    users: Words = ()
    me: bool = False
    names: Words = ()
    states: Words = ()
    hosts: Words = ()

    def apply(self, runs: list[Run]) -> list[Run]:
        users = split_commas(self.users) + ([settings.user()] if self.me else [])
        names = [name for word in self.names for name in word.split(",")]
        states, hosts = self._states(), _hosts(self.hosts)
        return [
            run
            for run in runs
            if (not users or run.owner in users)
            and (not names or columns.name(run) in names)
            and (not states or columns.state(run) in states)
            and (not hosts or run.host in hosts)
        ]

    @property
    def wants_ended(self) -> bool:
        return bool(self._states() - {"PENDING", "RUNNING", "SUSPENDED", "COMPLETING"})

    def _states(self) -> set[str]:
        codes, found = columns.STATE_CODES | columns.OTHER_STATE_CODES, set()
        for word in split_commas(self.states):
            if not (named := {state for state, code in codes.items() if word.upper() in (state, code, "ALL")}):
                raise InvalidRequest(f"{word[:40]!r} is not a job state: there are {', '.join(columns.STATE_CODES)}")
            found |= named
        return found


def _hosts(words: Words) -> list[str]:
    try:
        return values.hostnames(",".join(words))
    except ValueError as error:
        raise InvalidRequest(f"the list of nodes can't be read: {error}") from None


def _print(lines: list[str]) -> None:
    if lines:
        say("\n".join(lines))


@click.command(cls=SlurmCommand)
@list_option("-j", "--jobs", "--job", "jobs", help="Only these jobs.")
@list_option("-u", "--user", "--users", "users", help="Only these users' jobs.")
@me_option
@list_option("-n", "--name", "names", help="Only jobs with these names.")
@list_option(
    "-t", "--states", "--state", "states", help="Only these states, or all. Default: those that have not ended."
)
@list_option("-w", "--nodelist", "hosts", help="Only jobs on these hosts.")
@click.option("-o", "--format", "letters", metavar="FORMAT", envvar="SQUEUE_FORMAT", help="Such as '%.10i %j %T'.")
@click.option("-O", "--Format", "named", metavar="FIELDS", help="Such as JobID,Name:30,State.")
@click.option("-S", "--sort", metavar="CODES", help="Format codes to sort by, such as t,-i.")
@click.option("-l", "--long", is_flag=True, help="Also the time limit.")
@click.option("-r", "--array", "unfolded", is_flag=True, help="A line for each waiting task of an array.")
@click.option("-h", "--noheader", is_flag=True, help="No header.")
@partition_option
@ignored_option("-a", "--all")
@ignored_option("--noconvert")
def squeue(
    jobs: Words,
    letters: str | None,
    named: str | None,
    sort: str | None,
    long: bool,
    unfolded: bool,
    noheader: bool,
    **conditions: Any,
) -> None:
    """List waiting and running jobs.

    \b
      gpuq squeue --me
      gpuq squeue -h -j 9 -o %T
    """
    layout = letters or (_LONG_QUEUE if long else _QUEUE)
    fields = formats.parse_names(named, columns.SQUEUE) if named else formats.parse_codes(layout, columns.SQUEUE)
    client, wanted = Client(), Filter(**conditions)
    runs = (
        ids.resolve_all(client, jobs) if jobs else list(client.runs(state=() if wanted.wants_ended else UNENDED_STATES))
    )
    runs = wanted.apply([run for run in runs if wanted.wants_ended or not run.state.has_ended])
    rows = columns.jobs(runs, fold=not unfolded)
    rows.sort(key=lambda job: (columns.state(job.run) != "PENDING", -job.run.priority))
    for code in reversed(split_commas([sort or ""])):
        _sort(rows, code)
    _print(formats.lines(fields, rows, header=not noheader))


def _sort(rows: list[Job], code: str) -> None:
    field = formats.parse_codes("%" + code.lstrip("+-"), columns.SQUEUE)[1]

    def naturally(job: Job) -> tuple[int, str]:
        text = field.text(job)
        return text.count(":") + text.count("-"), re.sub("[0-9]+", lambda digits: digits[0].zfill(12), text)

    is_duration = field.column.title.startswith("TIME")
    rows.sort(key=lambda job: naturally(job)[0 if is_duration else 1 :], reverse=code.startswith("-"))


@click.command(cls=SlurmCommand)
@list_option("-j", "--jobs", "--job", "jobs", help="Only these jobs, however old.")
@list_option("-u", "--user", "--uid", "users", help="Only these users' jobs.")
@list_option("--name", "names", help="Only jobs with these names.")
@list_option("-s", "--state", "states", help="Only these states.")
@list_option("-N", "--nodelist", "hosts", help="Only jobs on these hosts.")
@click.option("-S", "--starttime", metavar="TIME", help="Not jobs that ended before this. Default: midnight.")
@click.option("-E", "--endtime", metavar="TIME", help="Not jobs submitted after this.")
@click.option(
    "-o", "--format", "--fields", "layout", metavar="FIELDS", envvar="SACCT_FORMAT", help="Such as JobID,JobName%30."
)
@click.option("-b", "--brief", is_flag=True, help="JobID, State and ExitCode.")
@click.option("-p", "--parsable", is_flag=True, help="End each field with |.")
@click.option("-P", "--parsable2", is_flag=True, help="Separate the fields with |.")
@click.option("--delimiter", default="|", metavar="TEXT", help="In place of |.")
@click.option("--array", "unfolded", is_flag=True, help="A line for each waiting task of an array.")
@click.option("-n", "--noheader", is_flag=True, help="No header.")
@ignored_option("-X", "--allocations")
@ignored_option("-a", "--allusers")
@ignored_option("--noconvert")
@ignored_option("-r", "--partition", is_flag=False)
def sacct(
    jobs: Words,
    starttime: str | None,
    endtime: str | None,
    layout: str | None,
    brief: bool,
    parsable: bool,
    parsable2: bool,
    delimiter: str,
    unfolded: bool,
    noheader: bool,
    **conditions: Any,
) -> None:
    """List today's jobs, with how they ended.

    \b
      gpuq sacct -S now-7days
      gpuq sacct -j 9 -o JobID,State,Elapsed --parsable2
    """
    fields = formats.accounting_fields("JobID,State,ExitCode" if brief else layout or _ACCOUNTING)
    since, until = _parse_time(starttime or ("" if jobs else "today")), _parse_time(endtime or "")
    client = Client()
    # There are no rows for steps, so a step such as 9.0 or 9.batch selects nothing.
    whole_jobs = [re.sub(r"(?<![^,\s])[0-9_]+\.\w+", "", word) for word in jobs]
    runs = [
        run
        for run in (ids.resolve_all(client, whole_jobs, missing_ok=True) if jobs else client.runs())
        if not (since and run.ended_at and datetime.fromisoformat(run.ended_at) < since)
        and not (until and datetime.fromisoformat(run.submitted_at) > until)
    ]
    rows = columns.jobs(Filter(**conditions).apply(runs), fold=not unfolded)
    if parsable or parsable2:
        lines = formats.parsable_lines(fields, rows, delimiter, header=not noheader)
        _print(lines if parsable2 else [line + delimiter for line in lines])
    else:
        _print(formats.accounting_lines(fields, rows, header=not noheader))


def _parse_time(text: str) -> datetime | None:
    if not text:
        return None
    now = datetime.now().astimezone()
    try:
        if text.lower() in ("today", "midnight"):
            return now.replace(hour=0, minute=0, second=0, microsecond=0)
        if ago := re.fullmatch(r"now(?:([-+][0-9]{1,9})([a-z]*))?", text.lower()):
            unit = next(size for name, size in _UNIT_SECONDS.items() if name.startswith(ago[2] or ""))
            return now + timedelta(seconds=int(ago[1] or 0) * unit)
        return datetime.fromisoformat(f"{now:%Y-%m-%d}T{text}" if text[2:3] == ":" else text).astimezone()
    except (ValueError, OverflowError, StopIteration):
        raise InvalidRequest(f"{text[:40]!r} is not a time: write 2026-01-31, 2026-01-31T09:00 or now-2days") from None


@click.command(cls=SlurmCommand)
@list_option("-n", "--nodes", "hosts", help="Only these hosts.")
@list_option("-t", "--states", "states", help="Only these states: idle, mix, alloc, drain, down.")
@click.option("-N", "--Node", "by_node", is_flag=True, help="A line for each host.")
@click.option("-o", "--format", "letters", metavar="FORMAT", envvar="SINFO_FORMAT", help="Such as '%N %G %f'.")
@click.option("-O", "--Format", "named", metavar="FIELDS", help="Such as NodeList,Gres,GresUsed.")
@click.option("-l", "--long", is_flag=True, help="Also the GPUs and their types.")
@click.option("-h", "--noheader", is_flag=True, help="No header.")
@partition_option
@ignored_option("-a", "--all")
@ignored_option("--noconvert")
def sinfo(
    hosts: Words, states: Words, by_node: bool, letters: str | None, named: str | None, long: bool, noheader: bool
) -> None:
    """List the hosts, as one partition.

    \b
      gpuq sinfo
      gpuq sinfo -o '%N %G %f'
    """
    names, wanted = _hosts(hosts), tuple(state.lower() for state in split_commas(states))
    rows = [
        row
        for row in columns.nodes(Client().gpus())
        if (not names or row.hosts[0] in names) and (not wanted or row.state.startswith(wanted))
    ]
    width = max([8, *(len(row.hosts[0]) for row in rows)])
    layout = letters or (f"%{width}N %.6D %.9P %6t" if by_node else _PARTITIONS) + (" %G %f" if long else "")
    fields = formats.parse_names(named, columns.SINFO) if named else formats.parse_codes(layout, columns.SINFO)
    alike: dict[object, Nodes] = {}
    apart = by_node or any(field.column is columns.SINFO["n"] for field in fields)
    for row in rows:
        key = row.hosts[0] if apart else tuple(field.text(replace(row, hosts=[])) for field in fields)
        alike[key] = replace(row, hosts=(alike[key].hosts if key in alike else []) + row.hosts)
    _print(formats.lines(fields, list(alike.values()), header=not noheader))
