"""The options of `submit`, which `rerun` and `shell` share. Their names are fields of a request."""

import time
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click

from gpuq.base.units import NO_LIMIT
from gpuq.cli.common import split_commas
from gpuq.views.codes import ParamsAs, RankBy
from gpuq.wire.requests import MAX_RUNS, MAX_SEED, Search

F = TypeVar("F", bound=Callable[..., Any])

_GROUPS = {
    "Most used": "-p --gpus --name --time --wait",
    "Which runs": "--sweep --state --where --user --mine --current-code --new-name",
    "Sweeps": "--params --commands --sweep-file --params-as --trials --search --seed --max-parallel --max-failures "
    "--extend --skip-done --dry-run",
    "Results": "--minimize --maximize --rank-by --early-stop --metrics-from --run-dir",
    "What it runs in": "--snapshot --cwd --env --worker-env --shell",
    "Where": "--on --gpu-type --host --per-gpu --vram --cpus --mem",
    "When": "--priority --after --after-any --after-sweep --hold --begin --preemptible",
    "How it ends": "--retries --retry-on --grace --signal --notify",
}


class GroupedOptions(click.Command):
    """Its help has the options under headings. One that no group names comes last."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        left = {each.opts[0]: record for each in options if (record := each.get_help_record(ctx))}
        groups = {title: [left.pop(name) for name in names.split() if name in left] for title, names in _GROUPS.items()}
        for title, records in {**groups, "Others": list(left.values())}.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _pairs(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for name, equals, value in (word.partition("=") for word in words):
        if not equals or not name:
            raise click.BadParameter(f"write {option.metavar}")
        if name in pairs and option.name == "params":
            raise click.BadParameter(f"{name!r} is given twice: list its values with commas")
        pairs[name] = value
    return pairs


def _items(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> list[str]:
    items = split_commas(words)
    if words and not items:  # as from an empty shell variable
        raise click.BadParameter("it is empty")
    return items


def _count(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is not None and not (text.isdecimal() and len(text) < 10):
        raise click.BadParameter("it is how many GPUs a run needs. To say which may serve, use --on 0,1")
    return None if text is None else int(text)


def _time_limit(context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    """Slurm's words for no limit are as good as leaving the option out."""
    return None if text and text.lower() in NO_LIMIT else text


def _sweeps(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> list[int]:
    items = _items(context, option, words)
    if not all(item.isdecimal() and len(item) < 13 for item in items):
        raise click.BadParameter("it takes the ids of sweeps, such as 3")
    return list(map(int, items))


def _with_options(command: F, options: list[Callable[[F], F]]) -> F:
    for option in reversed(options):
        command = option(command)
    return command


name_option = click.option("--name", help="A label for listings.")


def placement_options(command: F) -> F:
    """Which GPUs, how much of their host, and for how long."""
    return _with_options(
        command,
        [
            click.option("--gpus", callback=_count, metavar="N", help="How many GPUs: 1 unless set, 0 for none."),
            click.option("--on", multiple=True, callback=_items, metavar="0,2", help="Only these GPUs may serve."),
            click.option("--gpu-type", metavar="TEXT", help="Only GPUs with this in their name."),
            click.option("--per-gpu", type=click.IntRange(1), metavar="K", help="Share a GPU among up to K runs."),
            click.option("--vram", metavar="6G|auto", help="Share a GPU by declared or measured memory."),
            click.option("--cpus", type=click.IntRange(1), metavar="N", help="The cores that it needs of its host."),
            click.option("--mem", metavar="32G", help="The host memory that it needs, and may use."),
            click.option("--priority", type=int, metavar="N", help="Higher goes first. Default: 0."),
            click.option("--time", callback=_time_limit, metavar="TIME", help="Time limit: 90s, 2h or 1-12:00:00."),
        ],
    )


def run_options(command: F) -> F:
    """All the others."""
    return _with_options(
        command,
        [
            click.option("--host", metavar="H", help="Only this host may serve."),
            click.option("--cwd", metavar="DIR", help="Where to run. Default: here."),
            click.option("--env", multiple=True, callback=_pairs, metavar="K=V", help="Set a variable."),
            click.option(
                "--worker-env",
                "inherit_env",
                is_flag=True,
                help="Use the worker's environment and directory, not yours.",
            ),
            click.option("--shell", is_flag=True, help="Run the command as a line of bash."),
            click.option(
                "-p", "params", multiple=True, callback=_pairs, metavar="NAME=VALUES", help="An axis of a grid."
            ),
            click.option(
                "--params",
                "rows",
                type=click.File("rb"),
                metavar="FILE",
                help="A run for each row of CSV, TSV or JSON.",
            ),
            click.option(
                "--commands", type=click.File("rb"), metavar="FILE", help="A run for each shell line; - is stdin."
            ),
            click.option(
                "--sweep-file", type=click.File("rb"), metavar="FILE", help="A sweep in Weights & Biases' YAML."
            ),
            click.option(
                "--params-as",
                type=click.Choice(get_args(ParamsAs)),
                help="How a parameter with no placeholder is passed.",
            ),
            click.option(
                "--trials", type=click.IntRange(1, MAX_RUNS), metavar="N", help="Draw N points, in place of the grid."
            ),
            click.option(
                "--search", type=click.Choice(get_args(Search)), help="How trials are drawn. Default: random."
            ),
            click.option(
                "--seed", type=click.IntRange(0, MAX_SEED), metavar="N", help="The same seed draws the same trials."
            ),
            click.option("--minimize", metavar="NAME", help="The metric that ranks the runs, lowest first."),
            click.option("--maximize", metavar="NAME", help="Likewise, highest first."),
            click.option(
                "--rank-by", type=click.Choice(get_args(RankBy)), help="Its value that counts. Default: best."
            ),
            click.option(
                "--early-stop",
                type=click.IntRange(0),
                metavar="STEPS",
                help="Stop runs that trail. A whole run reports its metric STEPS times; 0: none.",
            ),
            click.option(
                "--metrics-from", multiple=True, metavar="GLOB", help="Also read these TensorBoard or CSV files."
            ),
            click.option(
                "--run-dir", metavar="TEMPLATE", help="Each run's own directory. Default: gpuq-runs/{gpuq.id}."
            ),
            click.option("--skip-done", is_flag=True, help="Leave out runs that have completed, run or wait."),
            click.option(
                "--max-parallel", type=click.IntRange(1), metavar="N", help="At most N runs of the sweep at once."
            ),
            click.option(
                "--max-failures",
                type=click.IntRange(0),
                metavar="N",
                help="Hold the sweep at its Nth failure; 0: never.",
            ),
            click.option(
                "--after", multiple=True, callback=_items, metavar="IDS", help="Wait for these runs to complete."
            ),
            click.option(
                "--after-any", multiple=True, callback=_items, metavar="IDS", help="Wait for these runs to end."
            ),
            click.option(
                "--after-sweep", multiple=True, callback=_sweeps, metavar="ID", help="Wait for all its runs to end."
            ),
            click.option("--hold", is_flag=True, help="Start nothing until `gpuq release`."),
            click.option("--begin", metavar="WHEN", help="Not before then: 22:00, +2h or 2026-01-31T09:00."),
            click.option(
                "--preemptible", is_flag=True, help="It gives way to a more deserving run, and is staged again."
            ),
            click.option(
                "--signal", metavar="USR1[@90s]", help="In place of TERM. With @, also before the time limit."
            ),
            click.option("--grace", metavar="TIME", help="Wait between TERM and KILL. Default: 30s."),
            click.option("--retries", type=click.IntRange(0), metavar="N", help="Further attempts after a failure."),
            click.option(
                "--retry-on", multiple=True, callback=_items, metavar="75,time_limit", help="Retry only these failures."
            ),
            click.option("--snapshot", is_flag=True, help="Run the code as it is now."),
            click.option("--notify", metavar="URL", help="POST here when the run, or the whole sweep, ends."),
            click.option("--wait", is_flag=True, help="Wait, and exit as `gpuq wait` does."),
        ],
    )


def about_begin(text: str | None) -> list[str]:
    if text is None:
        return []
    from gpuq.base import moments

    return moments.how_it_was_read(text, time.time())


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that their defaults or stored values apply."""
    kept = {name: value for name, value in options.items() if value is not False and value not in (None, [], (), {})}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in kept.items()}


def fields_of(options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The options that were given, with their files read, and remarks on those."""
    fields = given(options)
    if fields.get("cwd") == "":
        raise click.BadParameter("it is empty", param_hint="--cwd")
    of_begin = about_begin(fields.get("begin"))
    if not fields.keys() & {"rows", "commands", "sweep_file"}:
        return fields, of_begin
    from gpuq.cli.submit import files as submit_files

    read, remarks = submit_files.read(fields.get("rows"), fields.get("commands"), fields.get("sweep_file"))
    return fields | read, of_begin + remarks
