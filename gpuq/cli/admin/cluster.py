"""`gpuq cluster`: start, status and stop."""

import shlex
import sys

import click

from gpuq.base.text import count, id_ranges, printable
from gpuq.base.units import show_seconds
from gpuq.cli.common import STATE_COLOURS, about_in, json_option, print_json, remark, say
from gpuq.cli.output.table import Cell, Row, render
from gpuq.client import Client
from gpuq.views import Cluster


class _StartCommand(click.Command):
    """Explains an unknown option, which is most likely one of sbatch's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise click.UsageError(f"{error.option_name} is not gpuq's: put -- before sbatch's options", ctx) from None


@click.group()
def cluster() -> None:
    """Get GPUs from a real Slurm cluster while runs wait.

    \b
      gpuq cluster start --max-jobs 2 -- --gres=gpu:4 --time=4:00:00
      gpuq cluster status
      gpuq cluster stop
    """


@cluster.command(cls=_StartCommand)
@click.option("--max-jobs", default=1, type=click.IntRange(1), metavar="N", help="Queued or running. Default: 1.")
@click.option("--idle", default="2m", metavar="TIME", help="A job ends after this long with no run. Default: 2m.")
@click.option("--poll", default="30s", metavar="TIME", help="Ask squeue at most this often. Default: 30s.")
@click.option("--address", metavar="HOST", help="By which the nodes reach this machine. Default: its name.")
@click.option("--port", type=click.IntRange(1, 65535), metavar="P", help="For Redis. Default: a free one.")
@json_option
@click.argument("options", nargs=-1, metavar="-- SBATCH-OPTIONS")
def start(
    options: tuple[str, ...], max_jobs: int, idle: str, poll: str, address: str | None, port: int | None, as_json: bool
) -> None:
    """Keep Slurm jobs with these options while runs wait.

    Each job has a worker for each of its GPUs. For those, the private Redis is opened to the network, with TLS and a
    password.

    \b
      gpuq cluster start -- --partition=gpu --gres=gpu:4 --time=4:00:00
    """
    found = Client().cluster_start(options, max_jobs=max_jobs, idle=idle, poll=poll, address=address, port=port)
    if found.store_address:
        remark(
            f"Redis is now open to the network at {found.store_address}, with TLS and a generated password, "
            "until `gpuq cluster stop` and the end of the last job"
        )
    _show(found, as_json)


@cluster.command()
@json_option
def status(as_json: bool) -> None:
    """Show the Slurm jobs. Exits 1 if an error has stopped it.

    \b
      gpuq cluster status --json
    """
    found = Client().cluster_status()
    _show(found, as_json)
    sys.exit(1 if found.error and not found.active and not as_json else 0)


@cluster.command()
@click.option("--cancel", is_flag=True, help="Also end the jobs that run. Their runs are staged again.")
@json_option
def stop(cancel: bool, as_json: bool) -> None:
    """Ask for no more jobs, and let those that run finish their runs.

    \b
      gpuq cluster stop
    """
    _show(Client().cluster_stop(cancel=cancel), as_json)


def _show(found: Cluster, as_json: bool) -> None:
    if as_json:
        print_json(found)
        return
    if found.active:
        jobs, idle = count(found.max_jobs or 0, "job"), show_seconds(found.idle_s or 0)
        lines = [f"While runs wait: up to {jobs}, each until idle for {idle}: sbatch {shlex.join(found.options or [])}"]
    else:
        lines = ["Asking for no jobs. `gpuq cluster start -- SBATCH-OPTIONS` begins to."]
    rows: list[Row] = [
        [
            str(job.id or "?"),
            Cell(job.state, STATE_COLOURS.get(job.state)),
            ",".join(job.hosts),
            str(job.gpus or ""),
            ",".join(id_ranges(job.runs)),
            about_in(job.ends_at) if job.ends_at else "",
            job.reason or "",
        ]
        for job in found.jobs
    ]
    say("\n".join(map(printable, lines)))
    if rows:
        say("\n".join(render(["JOB", "STATE", "HOST", "GPUS", "RUNS", "ENDS", "REASON"], rows, flexible="REASON")))
    for warning in found.warnings:
        remark(f"warning: {warning}")
    if found.error:
        say(printable(f"error: {found.error}"))
