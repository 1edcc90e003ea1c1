"""A batch script: its interpreter, its directives, and the mistakes in it that Slurm lets pass."""

import os
import re
import shlex
import shutil
from dataclasses import dataclass

from gpuq.base.text import some
from gpuq.devices.cuda_variables import MASK
from gpuq.errors import InvalidRequest
from gpuq.slurm.parse.options import GivenOption, Grammar
from gpuq.wire.requests import MAX_SCRIPT_BYTES

_DIRECTIVE = "#SBATCH"
_ASSIGNS_MASK = re.compile(rf"""(?:^|[;&|(]|\b(?:export|env|then|do)\s)\s*(?:\w+=\S*\s+)*{MASK}=""")


@dataclass(frozen=True)
class Script:
    label: str
    text: str
    directives: list[GivenOption]
    warnings: list[str]


def read(label: str, data: bytes) -> Script:
    if len(data) > MAX_SCRIPT_BYTES:
        raise InvalidRequest(f"{label} is larger than 4 MiB: keep data in a file of its own")
    if b"\0" in data:
        raise InvalidRequest(f"{label} holds NUL bytes: save it as UTF-8 text, or use --wrap to run a program")
    text = data.decode(errors="surrogateescape").removeprefix("\ufeff")
    text = re.sub(r"\r+(\n|\Z)", r"\1", text) if "\n" in text else text.replace("\r", "\n")
    if not interpreter(text):
        raise InvalidRequest(f"{label}, line 1: it must name an interpreter: make #!/bin/bash the very first line")

    grammar, directives, warnings = Grammar("sbatch"), [], []
    first_command, late, indented, masks = None, [], [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith(_DIRECTIVE) and first_command:
            late.append(number)
        elif line.startswith(_DIRECTIVE):
            directives += _directive(grammar, line.removeprefix(_DIRECTIVE), f"{label}, line {number}")
        elif line.lstrip().startswith(_DIRECTIVE):
            indented.append(number)
        elif line.strip() and not line.lstrip().startswith("#"):
            first_command = first_command or number
            if _ASSIGNS_MASK.search(line[:1000]):
                masks.append(number)
    for numbers, problem in (
        (late, f"#SBATCH after the first command (line {first_command}) has no effect: move it up"),
        (indented, "an indented #SBATCH has no effect: begin the line with it"),
        (masks, f"assigning {MASK} can put the job on another's GPU: remove it, as gpuq sets it"),
    ):
        if numbers:
            warnings.append(f"{label}, {'lines' if len(numbers) > 1 else 'line'} {some(numbers)}: {problem}")
    return Script(label, text, directives, warnings)


def _directive(grammar: Grammar, line: str, where: str) -> list[GivenOption]:
    lexer = shlex.shlex(line.rstrip().removesuffix("\\"), posix=True)
    lexer.whitespace_split = True
    lexer.whitespace += "\u00a0"  # as pasted from a web page
    try:
        words = list(lexer)
    except ValueError:
        raise InvalidRequest(f"{where}: a quote or a backslash is left open: close it on the same line") from None
    if words[:1] in (["hetjob"], ["packjob"]):
        raise InvalidRequest(f"{where}: a heterogeneous job can't run here: submit each part as a job of its own")
    given, stray = grammar.parse(words, where, is_directive=True)
    if stray:
        fix = "join it to its option with = and no spaces, quote it, or put # before a comment"
        if stray[0].startswith(("\u2013", "\u2014", "\u2212")):
            fix = "its dash is a typographic one: type -- in its place"
        raise InvalidRequest(f"{where}: stray word {stray[0][:60]!r}: {fix}")
    return given


def interpreter(text: str) -> list[str]:
    """The words of the first line, if it is a shebang."""
    return text.partition("\n")[0][2:].split() if text.startswith("#!") else []


def check_interpreter(script: Script, cwd: str, path: str) -> None:
    program, *arguments = interpreter(script.text)
    place = os.path.join(cwd, program)
    if not (os.path.isfile(place) and os.access(place, os.X_OK)):
        meant = shutil.which(f"/{program.lstrip('/')}") or shutil.which(os.path.basename(program), path=path)
        fix = f"write #!{meant}" if meant else "install it, or name another, such as #!/bin/bash"
        raise InvalidRequest(f"{script.label}, line 1: the interpreter {program} does not exist: {fix}")
    named = arguments[0] if os.path.basename(program) == "env" and arguments else ""
    if re.fullmatch(r"\w[\w.-]*", named) and not shutil.which(named, path=path):
        raise InvalidRequest(f"{script.label}, line 1: the interpreter {named} is not on PATH: install or activate it")
