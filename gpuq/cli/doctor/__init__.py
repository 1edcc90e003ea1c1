"""`gpuq doctor`: what is wrong with this machine's set-up, and what to do about it."""

import sys

import click

from gpuq.base.text import count
from gpuq.cli.common import json_option, print_json, say
from gpuq.cli.doctor.findings import Finding, Level
from gpuq.cli.output.table import terminal_width, wrap

_COLOURS = {Level.OK: "green", Level.NOTE: "cyan", Level.WARNING: "yellow", Level.ERROR: "red"}
_INDENT = " " * 18


@click.command()
@click.option(
    "--python",
    metavar="PATH",
    help="The interpreter whose PyTorch to check. Default: python on PATH, or else gpuq's own.",
)
@json_option
def doctor(python: str | None, as_json: bool) -> None:
    """Check the driver, devices, store and workers.

    Each warning and error comes with a remedy. Exits with 1 if there is an error.

    \b
      gpuq doctor
    """
    from gpuq.cli.doctor.examination import examine

    result = examine(python, (lambda finding: None) if as_json else _show)
    if as_json:
        print_json(result)
    else:
        levels = [finding.level for finding in result.findings]
        totals = [count(levels.count(level), level) for level in (Level.ERROR, Level.WARNING) if level in levels]
        say(f"\n{' and '.join(totals) or 'No problem found'}.")
    sys.exit(0 if result.ok else 1)


def _show(finding: Finding) -> None:
    first, *rest = wrap(finding.summary, _INDENT, terminal_width())
    remedy = wrap(f"→ {finding.remedy}", _INDENT, terminal_width()) if finding.remedy else []
    label = click.style(f"{finding.level:<9}", fg=_COLOURS[finding.level])
    say("\n".join([f"{label}{finding.check:<9}{first.lstrip()}", *rest, *remedy]))
