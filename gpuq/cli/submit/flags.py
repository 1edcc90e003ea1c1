"""The flags of `submit`, `rerun`, `shell` and `set`, made from the declarations of the options."""

import time
from collections.abc import Callable, Container
from typing import Any, Literal, TypeVar, get_args, get_origin

import click

from gpuq.base.units import NO_LIMIT
from gpuq.cli.common import split_commas
from gpuq.options.declaration import Declaration, Section, Takes, declarations
from gpuq.wire.requests import CHANGEABLE, SweepSpec

F = TypeVar("F", bound=Callable[..., Any])

# The flags that open a section of the help. The others follow in the order of their declarations.
_FIRST_IN_SECTION = {
    "Most used": "-p --gpus --name --time --wait",
    "Which runs": "--sweep --state --where --user --mine --current-code --new-name",
    "Sweeps": "--params --commands --sweep-file --dry-run",
}


class _DeclaredFlag(click.Option):
    def __init__(self, names: list[str], section: Section, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.section = section

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        """Leaves a number's range out of the help. An error still names it."""
        return {}


class SectionedCommand(click.Command):
    """A command whose help has the flags under headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        left = {each.opts[0]: each for each in self.get_params(ctx) if isinstance(each, click.Option)}
        for title in [*get_args(Section), "Others"]:
            names = _FIRST_IN_SECTION.get(title, "").split()
            names += [name for name, each in left.items() if title in ("Others", getattr(each, "section", None))]
            flags = [left.pop(name) for name in names if name in left]
            if records := [record for each in flags if (record := each.get_help_record(ctx))]:
                with formatter.section(title):
                    formatter.write_dl(records)


wait_option = click.option("--wait", is_flag=True, help="Wait, and exit as `gpuq wait` does.")


def submit_flags(*, without: Container[str] = ()) -> Callable[[F], F]:
    return _flags({name: each for name, each in declarations(SweepSpec).items() if name not in without})


def shell_flags() -> Callable[[F], F]:
    return _flags({name: each for name, each in declarations(SweepSpec).items() if each.flag and each.flag.in_shell})


def set_flags() -> Callable[[F], F]:
    """The flags of the changeable options. A switch also has a form with --no, which turns it off."""
    declared = {name: declarations(SweepSpec)[name] for name in ("params", "env", "current_code")} | CHANGEABLE
    return _flags({name: each._replace(help=each.set_help) for name, each in declared.items()}, negatable=CHANGEABLE)


def _flags(declared: dict[str, Declaration], negatable: Container[str] = ()) -> Callable[[F], F]:
    """A decorator that gives a command a flag for each of these options that has one."""

    def decorate(command: F) -> F:
        for name, each in reversed(declared.items()):
            if flag := each.flag:
                settings = _TAKES[flag.takes] if flag.takes else _settings_for_type(name, each)
                settings = {"section": flag.section, "metavar": flag.metavar, "help": each.help, **settings}
                spelling = flag.name or f"--{name.replace('_', '-')}"
                if name in negatable and settings.get("is_flag"):
                    spelling, settings["default"] = f"{spelling}/--no-{spelling[2:]}", None
                command = click.option(spelling, name, cls=_DeclaredFlag, **settings)(command)
        return command

    return decorate


def _settings_for_type(name: str, declared: Declaration) -> dict[str, Any]:
    annotation = SweepSpec.__dataclass_fields__[name].type
    for kind in (annotation, *get_args(annotation)):
        if kind is bool:
            return {"is_flag": True}
        if get_origin(kind) is Literal:
            return {"type": click.Choice(get_args(kind))}
    return {"type": click.IntRange(*declared.between)} if declared.between else {}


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


def _gpu_count(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is not None and not (text.isdecimal() and len(text) < 10):
        raise click.BadParameter("it is how many GPUs a run needs. To say which may serve, use --on 0,1")
    return None if text is None else int(text)


def _sweep_ids(context: click.Context, option: click.Parameter, words: tuple[str, ...]) -> list[int]:
    items = _items(context, option, words)
    if not all(item.isdecimal() and len(item) < 13 for item in items):
        raise click.BadParameter("it takes the ids of sweeps, such as 3")
    return list(map(int, items))


_TAKES: dict[Takes, dict[str, Any]] = {
    "repeats": {"multiple": True},
    "list": {"multiple": True, "callback": _items},
    "pairs": {"multiple": True, "callback": _pairs},
    "file": {"type": click.File("rb")},
    "sweep ids": {"multiple": True, "callback": _sweep_ids},
    "GPU count": {"callback": _gpu_count},
}


def begin_warnings(text: str | None) -> list[str]:
    if text is None:
        return []
    from gpuq.base import moments

    return moments.how_it_was_read(text, time.time())


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given. For the rest, the defaults or the stored values apply."""
    kept = {name: value for name, value in options.items() if value is not False and value not in (None, [], (), {})}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in kept.items()}


def request_fields(options: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The flags that were given, with their files read, and warnings about them."""
    fields = given(options)
    if fields.get("time", "").lower() in NO_LIMIT:  # as if it were left out
        del fields["time"]
    if fields.get("cwd") == "":
        raise click.BadParameter("it is empty", param_hint="--cwd")
    warnings = begin_warnings(fields.get("begin"))
    if not fields.keys() & {"rows", "commands", "sweep_file"}:
        return fields, warnings
    from gpuq.cli.submit import files

    read, remarks = files.read(fields.get("rows"), fields.get("commands"), fields.get("sweep_file"))
    return fields | read, warnings + remarks
