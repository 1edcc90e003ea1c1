"""What Slurm's commands share."""

import re
from collections.abc import Iterable
from typing import Any

import click

from gpuq import __version__
from gpuq.cli.common import remark, say
from gpuq.errors import InvalidRequest
from gpuq.slurm.parse.options import Grammar, Options
from gpuq.slurm.parse.request import JobRequest


class GetoptCommand(click.Command):
    """Parses its words by Slurm's grammar, which #SBATCH lines share and click does not have."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:  # the shell asks for completions
            return []
        given, operands = Grammar(str(self.name)).parse(args)
        options = Options(given)
        if options.flag("help") or options.flag("version"):
            say(ctx.get_help() if options.flag("help") else f"gpuq {__version__}")
            ctx.exit()
        ctx.params.update(options=options, operands=operands)
        ctx.meta["words"] = args
        return []


class SlurmCommand(click.Command):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings["help_option_names"] = ["--help"]  # Slurm gives -h other meanings
        click.version_option(__version__, "-V", "--version", message="gpuq %(version)s")(self)
        why = "Has no effect: there is one cluster."
        click.option("-M", "--clusters", "--cluster", metavar="LIST", expose_value=False, help=why)(self)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise InvalidRequest(
                f"{self.name} {error.option_name} is not supported: `gpuq {self.name} --help` lists what is"
            ) from None


def print_warnings(request: JobRequest, warnings: Iterable[str]) -> None:
    command = click.get_current_context().command.name
    if request.ignored and not request.options.flag("quiet"):
        names = (re.sub("^gres:", "gres=", name) for name in request.ignored)
        remark(f"{command}: ignored here: {', '.join(f'--{name}' for name in names)}")
    for warning in warnings:
        remark(f"{command}: warning: {warning}")
