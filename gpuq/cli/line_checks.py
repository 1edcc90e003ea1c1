"""Refuses command lines that click accepts, but reads otherwise than their author meant."""

import contextlib
import itertools
import re
import shlex
from collections import Counter
from typing import Any

import click

from gpuq.cli.output.streams import write_remark

# Settings, which an alias or a script gives first for its user to overrule. Any other option names what to act on.
_LAST_COUNTS = {
    *("--name", "--cwd", "--priority", "--time", "--grace", "--retries", "--vram", "--per-gpu"),
    *("--max-parallel", "--max-failures", "--timeout", "--lines", "--port"),
}
_REMEDIES = {
    "--sweep": "run the command once for each sweep, or name their runs by ids and ranges",
    "--params": "put the rows in one file, or submit each",
    "--commands": "put the lines in one file, or submit each",
    "--gpus": "it is how many GPUs a run needs. To say which may serve, use --on 0,1",
    "--gpu": "a worker serves one GPU. `gpuq up --gpus 0,1` starts one for each",
}
_TAKE_LISTS = ("--after", "--after-any", "--after-sweep", "--on")
_TAKE_PAIRS = ("-p", "--env")


def check(command: click.Command, parent: click.Context, arguments: list[str]) -> None:
    context = click.Context(command, parent, command.name, **command.context_settings)
    try:
        values, _, order = command.make_parser(context).parse_args(list(arguments))
    except click.UsageError:  # click says so itself when it comes to these arguments
        return
    options = [each for each in order if isinstance(each, click.Option)]
    _check_repeats(options, context)
    if options and isinstance(words := values.get("command"), tuple) and words:
        _check_stray_words(options[-1], arguments[: -len(words)], list(words), values, context)


def asks_for_json(command: click.Command, parent: click.Context, arguments: list[str]) -> bool:
    """Whether the line has --json, even if it is wrong. One after a run's program is that program's."""
    context = click.Context(command, parent, command.name, **command.context_settings)
    if "--json" in arguments and not isinstance(command, click.Group):
        with contextlib.suppress(click.UsageError):
            return command.make_parser(context).parse_args(list(arguments))[0].get("as_json") is True
    return "--json" in itertools.takewhile(lambda word: word != "--", arguments)


def _check_repeats(options: list[click.Option], context: click.Context) -> None:
    for option, times in Counter(options).items():
        if times == 1 or option.multiple or option.is_flag or option.count:
            continue
        name = max(option.opts, key=len)
        if name not in _LAST_COUNTS:
            raise click.UsageError(f"{name} is given more than once: {_REMEDIES.get(name, 'give it once')}", context)
        write_remark(f"warning: {name} is given more than once, and the last counts")


def _check_stray_words(
    option: click.Option, before: list[str], command: list[str], values: dict[str, Any], context: click.Context
) -> None:
    """Refuses a second value of the last option, which would be taken for the program."""
    first, name = command[0], option.opts[0]
    if before[-1] == "--" or option.is_flag:
        return
    is_id = name in _TAKE_LISTS and _is_id(first)
    is_pair = name in _TAKE_PAIRS and "--" in command and bool(re.match(r"\w[\w./-]*=", first))
    if not is_id and not is_pair and ("--" not in command or _may_be_program(first, values)):
        return
    given = values[str(option.name)]
    value = given[-1] if option.multiple else given
    strays = command[: _end_of_values(command)]
    if name in _TAKE_LISTS or (name == "-p" and not is_pair):
        right = [name, ",".join(word.strip(",") for word in [value, *strays])]
    elif is_pair:
        right = [word for pair in [value, *strays] for word in (name, pair)]
    else:
        raise click.UsageError(
            f"{first!r} would be taken for the program, since {name} takes one word: quote a value that has spaces. "
            "If it is the program, put -- before it",
            context,
        )
    raise click.UsageError(f"{first!r} would be taken for the program: write {shlex.join(right)}", context)


def _is_id(word: str) -> bool:
    return bool(re.fullmatch(r"[\d,:-]*\d,?|(?:GPU|MIG)-[\w,-]+", word))


def _end_of_values(command: list[str]) -> int:
    """Where the stray values end: at the next option or --, or else at the first word that is no id."""
    if "--" in command:
        return next(position for position, word in enumerate(command) if position and word.startswith("-"))
    return next((position for position, word in enumerate(command) if not _is_id(word)), len(command))


def _may_be_program(word: str, values: dict[str, Any]) -> bool:
    import shutil

    if isinstance(values.get("host"), str) or values.get("inherit_env") is True or values.get("shell") is True:
        return True
    variables = values.get("env")
    if isinstance(variables, list) and any(each.startswith("PATH=") for each in variables):
        return True
    return "/" in word or "{" in word or shutil.which(word) is not None
