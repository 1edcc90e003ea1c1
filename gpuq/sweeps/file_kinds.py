"""Telling what a file seems to be, when it was given to the wrong option."""

import io
import itertools
import re

from gpuq.errors import InvalidRequest
from gpuq.sweeps.values import NUMBER

_LINES_READ = 50
_YAML_START = re.compile(r"---|- .*|[\w./+\"'-]+:(?:\s.*)?")
_COMMAND = re.compile(
    r"(?:\w+=\S* +)*(?:\S*/)?(?:python[\d.]*|bash|sh|torchrun|accelerate|deepspeed|uv|srun|\S+\.(?:py|sh)) +\S.*"
)
_OPENER = re.compile(r"(?:^|; *)(for|while|until|if|case) ")
_CLOSERS = {"for": "done", "while": "done", "until": "done", "if": "fi", "case": "esac"}
_PART_OF_A_BLOCK = re.compile(r"(?:do|done|then|else|elif|fi|esac)(?:[\s;].*)?|\}|(?:function )?\w+ *(?:\(\))? *\{")
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-? *['\"]?(\w+)")


def refuse_as_table(text: str) -> None:
    lines = _first_lines(text)
    _refuse_yaml(lines)
    if text.startswith("#!"):
        raise InvalidRequest("it seems to be a script, not a table: for a run of each line, use --commands")
    if lines and all(map(_COMMAND.fullmatch, lines)):
        raise InvalidRequest("it seems to be a list of commands, not a table: use --commands")
    if lines and all(re.fullmatch(r"(?:--?\w|[\w.+/]+ ?=).*", line) for line in lines):
        raise InvalidRequest(
            "it seems to be a list of arguments, not a table: put the program before each line and use --commands, "
            "or write -p NAME=VALUES"
        )


def refuse_as_commands(text: str, commands: dict[int, str]) -> None:
    """Refuses a file that can't run line by line, and says what it seems to be. `commands` are by line number."""
    lines = _first_lines(text)
    _refuse_yaml(lines)
    if re.match(r"#!.*python", text):
        raise InvalidRequest("it seems to be a Python program: run it with `gpuq submit -- python FILE`")
    if re.match(r'\[\s*\{|\{\s*"[^"\n]*"\s*:', text.lstrip()):
        raise InvalidRequest("it seems to be JSON, not shell lines: for a run of each row, use --params")
    if len(lines) > 1 and _is_table(lines):
        raise InvalidRequest("it seems to be a table or a list of values, not shell lines: use --params")
    whole_lines = set(commands.values())
    for number, command in commands.items():
        if _needs_other_lines(command, whole_lines):
            whole = "gpuq sbatch FILE" if "\n#SBATCH" in text else "gpuq submit -- bash FILE"
            raise InvalidRequest(
                f"it seems to be a shell script: line {number}, {command[:40]!r}, can't run alone. Run the whole with "
                f"`{whole}`. For a run of each command, write its loops as -p NAME=VALUES, or have it print them to "
                "`gpuq submit --commands -`"
            )


def _first_lines(text: str) -> list[str]:
    lines = (line.rstrip() for line in io.StringIO(text, newline=None))
    filled = (line[:1000] for line in lines if line and not line.lstrip().startswith("#"))
    return list(itertools.islice(filled, _LINES_READ))


def _refuse_yaml(lines: list[str]) -> None:
    unindented = [line for line in lines if not line[0].isspace()]
    keys = [line for line in lines if _YAML_START.fullmatch(line.lstrip())]
    if not unindented or not all(map(_YAML_START.fullmatch, unindented)) or len(keys) * 2 <= len(lines):
        return
    if any(line.startswith(("method:", "parameters:")) for line in lines):
        raise InvalidRequest("it seems to be a sweep of Weights & Biases: use --sweep-file")
    raise InvalidRequest(
        "it seems to be YAML, which only --sweep-file reads, in Weights & Biases' form: else write -p NAME=VALUES, "
        "or save the runs as CSV or JSON for --params"
    )


def _is_table(lines: list[str]) -> bool:
    """Whether each line starts with a word that holds a comma, or its program would be a number."""
    if all(re.match(r"[\w.\"+/-]*,", line) for line in lines):
        return True
    return all(NUMBER.fullmatch(re.split(r"[\s,;|]", line.strip())[0]) for line in lines[1:])


def _needs_other_lines(command: str, whole_lines: set[str]) -> bool:
    if _PART_OF_A_BLOCK.fullmatch(command):
        return True
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\s#.*""", "", command)
    if (opener := _OPENER.search(unquoted)) and not re.search(rf"\b{_CLOSERS[opener[1]]}\b", command):
        return True
    return bool((document := _HERE_DOCUMENT.search(command)) and document[1] in whole_lines)
