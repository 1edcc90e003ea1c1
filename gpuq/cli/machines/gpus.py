"""Who is on each GPU, and pausing GPUs."""

import click

from gpuq.base.text import some
from gpuq.base.units import show_mib
from gpuq.cli.common import STATE_COLOURS, json_option, print_json, remark, say
from gpuq.cli.output.table import Cell, Note, Row, render
from gpuq.client import Client
from gpuq.views import Gpu, GpuList, GpuProcess, ReasonCode

BAR = 8
_HEADER = ["GPU", "HOST", "NAME", "STATE", "MEMORY", "GiB", "UTIL", "TEMP", "POWER", "RUNS"]

host_option = click.option("--host", metavar="H", help="The GPU's host, where several have that index.")
all_option = click.option("--all", "every_gpu", is_flag=True, help="Every GPU, or with --host those of one host.")


@click.command()
@json_option
def gpus(as_json: bool) -> None:
    """Show who is on each GPU.

    A reading that is not known is shown as ?.

    \b
      gpuq gpus
    """
    found = Client().gpus()
    if as_json:
        print_json(found)
    else:
        say("\n".join(gpu_lines(found)))


def gpu_lines(found: list[Gpu]) -> list[str]:
    if not found:
        return [
            "No GPU has a worker yet. `gpuq up` starts one for each, or on a Slurm login node `gpuq cluster start`."
        ]
    has_hosts = len({gpu.host for gpu in found}) > 1
    rows: list[Row] = []
    for gpu, following in zip(found, [*found[1:], None], strict=True):
        name = (gpu.name or "").removeprefix("NVIDIA ").removeprefix("GeForce ")
        rows.append(
            [
                gpu.index,
                gpu.host if has_hosts else "",
                name or ("?" if gpu.verified else "unverified"),
                *_load(gpu),
                "" if gpu.temperature_c is None or has_hosts else f"{gpu.temperature_c}°C",
                "" if gpu.power_w is None or has_hosts else f"{gpu.power_w:.0f}W",
                ",".join(map(str, gpu.runs[:3])) + "…" * (len(gpu.runs) > 3),
            ]
        )
        rows += [Note(_process(process), None) for process in gpu.processes or []]
        if sharing := _sharing(gpu):
            rows.append(Note(sharing))
        if gpu.reason and gpu.reason_code != ReasonCode.UNVERIFIED:
            rows.append(Note(gpu.reason))
        rows += [Note(each, "yellow") for each in gpu.warnings if not following or each not in following.warnings]
    return render(_HEADER, rows, right=("GiB", "UTIL", "TEMP", "POWER"), flexible="NAME")


def brief_gpu_lines(found: list[Gpu]) -> list[str]:
    """One line for each GPU."""
    has_hosts = len({gpu.host for gpu in found}) > 1
    rows: list[Row] = [[gpu.index, gpu.host if has_hosts else "", *_load(gpu), _who(gpu)] for gpu in found]
    header = ["GPU", "HOST", "STATE", "MEMORY", "GiB", "UTIL", "WHO"]
    return render(header, rows, right=("GiB", "UTIL"), flexible="WHO")


def _load(gpu: Gpu) -> list[str | Cell]:
    used, total = gpu.memory_used_mib, gpu.memory_total_mib
    filled = min(BAR, -(-BAR * used // total)) if used is not None and total else None
    return [
        Cell(gpu.state, STATE_COLOURS.get(gpu.state)),
        "?" if filled is None else "█" * filled + "░" * (BAR - filled),
        f"{'?' if used is None else f'{used / 1024:.1f}'}/{total / 1024:.0f}" if total else "",
        "?" if gpu.utilization is None else f"{gpu.utilization}%",
    ]


def _who(gpu: Gpu) -> Cell:
    runs = [f"run {','.join(map(str, gpu.runs))}"] if gpu.runs else []
    outside = [f"pid {each.pid} ({each.user or '?'})" for each in gpu.processes or [] if each.run is None]
    who = ", ".join([*runs, *outside, *["MPS"] * bool(gpu.mps)])
    if gpu.verified and gpu.warnings:
        return Cell(gpu.warnings[0], "yellow")
    return Cell(who) if who else Cell(gpu.reason or "", "bright_black")


def _process(process: GpuProcess) -> str:
    whose = "outside gpuq" if process.run is None else f"run {process.run}"
    facts = [f"pid {process.pid}", process.user or "?", process.command or "?", show_mib(process.memory_mib), whose]
    return "  ".join(facts + ["MPS client"] * process.mps)


def _sharing(gpu: Gpu) -> str | None:
    if gpu.mps:
        return f"MPS is in effect, with {sum(process.mps for process in gpu.processes or [])} connected"
    return "no MPS: these processes are time-sliced" if len(gpu.processes or []) > 1 else None


@click.command()
@click.argument("gpu", metavar="[G]", required=False)
@all_option
@host_option
@click.option("--reason", metavar="TEXT", help="Why. Everybody sees it.")
@json_option
def pause(gpu: str | None, every_gpu: bool, host: str | None, reason: str | None, as_json: bool) -> None:
    """Let a GPU finish its runs and take no more.

    \b
      gpuq pause 1
      gpuq pause --all --reason 'driver upgrade at 14:00'
    """
    client = _client_for(gpu, every_gpu)
    paused = [client.pause(gpu, host=host, reason=reason)] if gpu else client.pause_all(host=host, reason=reason)
    going_on = f"; {'its' if gpu else 'their'} runs go on" if any(each.runs for each in paused) else ""
    remark(f"{_subject(paused)} paused{going_on}")
    if as_json:
        print_json(GpuList(paused) if every_gpu else paused[0])


@click.command()
@click.argument("gpu", metavar="[G]", required=False)
@all_option
@host_option
@click.option("--reason", metavar="TEXT", help="Why, for the service's log.")
@json_option
def resume(gpu: str | None, every_gpu: bool, host: str | None, reason: str | None, as_json: bool) -> None:
    """Put a paused GPU back to work.

    \b
      gpuq resume 1
      gpuq resume --all
    """
    client = _client_for(gpu, every_gpu)
    resumed = [client.resume(gpu, host=host, reason=reason)] if gpu else client.resume_all(host=host, reason=reason)
    remark(f"{_subject(resumed)} resumed" + (f", and now {resumed[0].state}" if len(resumed) == 1 else ""))
    if as_json:
        print_json(GpuList(resumed) if every_gpu else resumed[0])


def _client_for(gpu: str | None, every_gpu: bool) -> Client:
    if bool(gpu) == every_gpu:
        raise click.UsageError("name one GPU, or give --all")
    return Client()


def _subject(found: list[Gpu]) -> str:
    if len(found) == 1:
        return f"GPU {found[0].index} on {found[0].host} is"
    return f"{len(found)} GPUs on {some(dict.fromkeys(gpu.host for gpu in found))} are"


@click.command()
@click.argument("gpu", metavar="G")
@host_option
@json_option
def forget(gpu: str, host: str | None, as_json: bool) -> None:
    """Drop an offline GPU from the listing.

    \b
      gpuq forget 3 --host node5
    """
    forgotten = Client().forget(gpu, host=host)
    remark(f"forgot GPU {forgotten.index} on {forgotten.host}")
    if as_json:
        print_json(forgotten)
