"""Parameters that would not reach the program as meant, and lines that do nothing as a run of their own."""

import os
import re
from collections.abc import Iterator

from gpuq.devices.cuda_variables import MASK
from gpuq.sweeps import passing, template
from gpuq.sweeps.placeholders import pieces_of
from gpuq.sweeps.remarks.sample import Sample

_SHELLS = ("sh", "bash", "dash", "zsh")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*\"""")
_SETS_UP = re.compile(
    r"(?:cd|export|set|ulimit|wait|module (?:load|purge)|(?:conda|mamba|micromamba) activate)(?: [^;&|]*)?"
    r"|(?:source|\.) [^;&|]*(?:activate|env|rc|profile)[^;&|]*"
    r"|\w+=(?:[^\s;&|]*|\([^()]*\))"
)


def about(sample: Sample) -> Iterator[str]:
    if sample.spec.params_as in ("flags", "equals", "hydra"):
        yield from _appended_past_the_program(sample)
    if sample.spec.params_as == "env" and MASK in sample.unplaced:
        yield f"gpuq sets {MASK} itself, over your parameter: choose GPUs with --on"
    yield from _whole_arguments(sample)
    if any("\xa0" in _QUOTED.sub("", line) for line in sample.lines):
        yield "a line has a no-break space, as if from a web page, and the shell does not split words there: retype it"
    if len(sample.lines) > 1 and (line := next(filter(_only_sets_up, sample.lines), None)):
        yield (
            f"{line[:60]!r} is a run of its own, and changes nothing for the other lines: put it before each with &&, "
            "or run the whole file with `gpuq submit -- bash FILE`"
        )


def _only_sets_up(line: str) -> bool:
    return bool(_SETS_UP.fullmatch(_QUOTED.sub("", line).strip()))


def _appended_past_the_program(sample: Sample) -> Iterator[str]:
    words = sample.spec.command
    takes_a_script = not sample.lines and len(words) > 2 and os.path.basename(words[0]) in _SHELLS
    scripts = [words[-1]] if takes_a_script and re.fullmatch(r"-[a-z]*c", words[-2]) else []
    scripts = [script for script in scripts if not re.search(r"\$\{?[@*0-9]", script)]
    scripts += [line for line in sample.lines if re.search(r"[|;]|&&|\s#", _QUOTED.sub("", line))]
    placed = [template.names_in([pieces_of(script)]) for script in scripts]
    for name in sample.values:
        if any(name not in names for names in placed):
            word = f"{name}=" if sample.spec.params_as == "hydra" else f"--{name}"
            yield f"{word} is appended at the end, perhaps past your program: put {{{name}}} where it belongs"


def _whole_arguments(sample: Sample) -> Iterator[str]:
    words = sample.text.split()
    for before, word in dict.fromkeys(zip(["", *words], words, strict=False)):
        name = word[1:-1]
        if name not in sample.values or word != f"{{{name}}}":
            continue
        values = sample.values[name]
        if any(value.startswith("--") and " " in value for value in values) or (
            "" in values and any(value.startswith("--") for value in values)
        ):
            yield f"{word} is always one argument: for none, or several, write {{{name}:words}}"
        elif before.startswith("--") and "=" not in before:
            for value in sorted(filter(passing.looks_like_an_option, values))[:1]:
                if not value.startswith("--"):
                    yield f"argparse takes {value[:40]} for an option: write {before[:40]}={word}"
