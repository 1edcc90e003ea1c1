"""`gpuq hosts` and `usage`."""

import click

from gpuq.base.units import show_mib
from gpuq.cli.common import STATE_COLOURS, json_option, print_json, say
from gpuq.cli.output.table import Cell, Row, render
from gpuq.client import Client
from gpuq.views import Usage

_USAGE_FIELDS = ("user", "gpu_hours", "idle_gpu_hours", "runs", "gpus_held", "waiting")

_NO_HOST = "No host has a worker. `gpuq up` starts them, or on a Slurm login node `gpuq cluster start`."


@click.command()
@json_option
def hosts(as_json: bool) -> None:
    """Show each host's cores, memory and confinement.

    What is reserved is what its running runs declared with --cpus and --mem, and the GPU memory of frozen runs.

    \b
      gpuq hosts
    """
    found = Client().hosts()
    if as_json:
        print_json(found)
        return
    rows: list[Row] = [
        [
            host.name,
            Cell(host.state, STATE_COLOURS.get(host.state)),
            f"{host.cpus_reserved} of {host.cpus}",
            f"{show_mib(host.memory_reserved_mib)} of {show_mib(host.memory_mib)}",
            f"memory {host.confinement.memory}, devices {host.confinement.devices}",
            host.freezing,
        ]
        for host in found
    ]
    header = ["HOST", "STATE", "CORES", "MEMORY", "CONFINEMENT", "FREEZING"]
    say("\n".join(render(header, rows, flexible="HOST")) if rows else _NO_HOST)


@click.command()
@click.option("--since", default="30d", metavar="TIME", help="How far back. Default: 30d.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def usage(since: str, as_json: bool, as_csv: bool) -> None:
    """Show each person's GPU-hours, and how many were idle.

    Runs that have been removed still count. A shared GPU counts by the run's part of it.

    \b
      gpuq usage --since 7d
    """
    if as_json and as_csv:
        raise click.UsageError("give either --json or --csv")
    found = Client().usage(since)
    if as_json:
        print_json(found)
    elif as_csv:
        from gpuq.metrics.tables.spreadsheet import write_csv

        write_csv([_USAGE_FIELDS, *([getattr(each, name) for name in _USAGE_FIELDS] for each in found)])
    else:
        header = ["USER", "GPU-HOURS", "IDLE", "RUNS", "GPUS NOW", "WAITING"]
        lines = render(header, list(map(_usage_row, found)), right=tuple(header[1:]))
        say("\n".join(lines) if found else "Nothing has run in that time.")


def _usage_row(each: Usage) -> Row:
    idle = "?" if each.idle_gpu_hours is None else f"{each.idle_gpu_hours:,.2f}"
    return [each.user, f"{each.gpu_hours:,.2f}", idle, f"{each.runs:,}", f"{each.gpus_held:g}", f"{each.waiting:,}"]
