"""The `gpuq` command. A command's module is imported only when it is used, to keep start-up short."""

import contextlib
import gc
import importlib
import json
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import click

from gpuq import __version__
from gpuq.base.imports import without_garbage_collection
from gpuq.base.settings import Home
from gpuq.base.text import printable
from gpuq.cli import line_checks
from gpuq.cli.output import streams
from gpuq.daemons import shared_queue
from gpuq.errors import GpuqError, InvalidRequest

# With the default of 700, much of a long listing goes to searching its runs for cycles.
GC_AFTER_OBJECTS = 20_000
_AS_JSON = "gpuq.as_json"
_LISTINGS = ("ls", "compare", "squeue", "sacct")
# Each section of the help, with the module that holds each of its commands.
_SECTIONS = {
    "Start here": {
        "up": "admin.up",
        "submit": "submit.command",
        "ls": "runs.ls",
        "logs": "runs.logs",
        "cancel": "runs.actions",
    },
    "Look": {
        "show": "runs.show",
        "wait": "runs.wait",
        "report": "results.report",
        "gpus": "machines.gpus",
        "top": "machines.top",
        "web": "admin.web",
        **dict.fromkeys(["hosts", "usage"], "machines.hosts"),
    },
    "Results": {
        "compare": "results.compare",
        "metrics": "results.curves",
        "sweeps": "results.sweeps",
        **dict.fromkeys(["diff", "checkout"], "runs.code"),
    },
    "Change runs": {
        **dict.fromkeys(["hold", "release", "freeze", "thaw"], "runs.actions"),
        "set": "runs.set_options",
        **dict.fromkeys(["requeue", "abandon", "prune"], "runs.actions"),
        **dict.fromkeys(["rm", "du"], "runs.disk"),
        "rerun": "submit.rerun",
    },
    "Change GPUs": dict.fromkeys(["pause", "resume", "forget"], "machines.gpus"),
    "For a terminal or an agent": {"shell": "submit.interactive", "mcp": "admin.mcp"},
    "Slurm's spellings": {
        "sbatch": "slurm.sbatch",
        **dict.fromkeys(["srun", "salloc"], "slurm.srun"),
        **dict.fromkeys(["squeue", "sacct", "sinfo"], "slurm.listings"),
        **dict.fromkeys(["scancel", "scontrol", "slurm-bin"], "slurm.control"),
    },
    "Run gpuq": {
        "down": "admin.down",
        **dict.fromkeys(["worker", "serve"], "admin.processes"),
        **dict.fromkeys(["status", "url", "token", "completion"], "admin.service"),
        "cluster": "admin.cluster",
        "systemd": "admin.systemd",
        "doctor": "doctor",
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}


def _load(module: str) -> ModuleType:
    with without_garbage_collection():
        return importlib.import_module(module)


@contextlib.contextmanager
def _printable_errors() -> Iterator[None]:
    """Escapes click's errors, which repeat refused words and names of files as they are."""
    try:
        yield
    except click.ClickException as error:
        if not isinstance(error, click.exceptions.NoArgsIsHelpError):
            vars(error)["message"] = printable(error.message)
        raise


@contextlib.contextmanager
def _errors_as_json(context: click.Context) -> Iterator[None]:
    """Under --json, also writes an error to stdout. stderr and the exit status stay as usual."""
    try:
        yield
    except BrokenPipeError:
        raise  # nobody is left to tell
    except (GpuqError, OSError, click.ClickException) as error:
        if context.meta.get(_AS_JSON):
            is_usage = isinstance(error, click.UsageError)
            code = InvalidRequest.code if is_usage else error.code if isinstance(error, GpuqError) else GpuqError.code
            with contextlib.suppress(OSError):
                streams.write_result(json.dumps({"detail": _message_of(error), "code": code}))
        raise


def _message_of(error: Exception) -> str:
    if isinstance(error, click.ClickException):
        return error.format_message()
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error)


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _printable_errors():
            return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if name in _LISTINGS:
            gc.set_threshold(GC_AFTER_OBJECTS)
        # Slurm's commands keep Slurm's rules, where the last of a repeated option counts.
        if name and command and not ctx.resilient_parsing and not _MODULES[name].startswith("slurm."):
            ctx.meta[_AS_JSON] = line_checks.asks_for_json(command, ctx, arguments)
            line_checks.check(command, ctx, arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _errors_as_json(ctx), _printable_errors():
                result = super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt as interrupt:
            for note in getattr(interrupt, "__notes__", ()):
                streams.write_remark(f"\ngpuq: interrupted. {note}")
            raise
        except BrokenPipeError:
            if not streams.has_lost_its_reader(1):
                raise
            streams.discard(1)  # as after `gpuq logs 7 | head`, where the reader has all that it wants
            return None
        return result

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(_load(f"gpuq.cli.{_MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:<10}", each.get_short_help_str(64)) for each in commands])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gpuq")
@click.option("--private", is_flag=True, help="Use your own queue, though the machine has a shared one.")
@click.pass_context
def gpuq(context: click.Context, private: bool) -> None:
    """A persistent run queue for a few GPUs.

    \b
      gpuq up
      gpuq submit -p lr=0.1,0.01 -- python train.py
      gpuq ls
    """
    if private:  # which runs inherit, so that what they submit goes to the same queue
        os.environ["GPUQ_HOME"] = str(Home.from_environment().path)
    elif _has_both_queues():
        from gpuq.cli.runs.private_runs import remark_on_private_runs

        remark_on_private_runs(is_listing=context.invoked_subcommand in ("ls", "status"))


def _has_both_queues() -> bool:
    with contextlib.suppress(InvalidRequest):  # a setting that is not valid is for the command to name
        return shared_queue.is_chosen() and os.path.exists(Home.from_environment().redis)
    return False


def main() -> None:
    streams.open_missing()
    try:
        gpuq(prog_name="gpuq")
    except (GpuqError, OSError) as error:
        streams.write_remark(f"gpuq: {printable(_message_of(error))}")
        try:
            sys.stdout.flush()
        except OSError:  # which may be the very error: Python would report it again, and exit with 120
            streams.discard(1)
        sys.exit(2 if isinstance(error, InvalidRequest) else 1)
