"""A sweep file's `command`, with placeholders in place of its macros."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gpuq.errors import InvalidRequest
from gpuq.sweeps import placeholders
from gpuq.sweeps.wandb import scalars
from gpuq.sweeps.wandb.parameters import Path

_PREFIXES = {
    "${args}": "--",
    "${args_no_boolean_flags}": "--",
    "${args_no_hyphens}": "",
    "${args_append_hydra}": "+",
    "${args_override_hydra}": "++",
}
ARGUMENT_MACROS = (*_PREFIXES, "${args_no_equals}", "${args_json}", "${args_json_file}")
_VARIABLE = re.compile(r"\$\{envvar:(\w*)\}")
_BOOLEANS = ("true", "false")


@dataclass(frozen=True)
class Parameter:
    path: Path
    values: Sequence[str]  # none where numbers are drawn

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def placeholder(self, form: str = "") -> str:
        return f"{{{placeholders.spelled(self.name)}{form}}}"


def template_of(
    words: Sequence[str], program: str | None, parameters: list[Parameter], env: Mapping[str, str]
) -> list[str]:
    if "${args_json}" in words and len(set(words).intersection(ARGUMENT_MACROS)) > 1:
        raise InvalidRequest("its command has ${args_json} beside another of the ${args} macros: keep one")
    command: list[str] = []
    for word in words:
        if word == "${env}":  # /usr/bin/env: it matters only where variables or options follow it
            command.append("env")
        elif word == "${interpreter}":
            command.append("python")
        elif word == "${program}":
            if not program:
                raise InvalidRequest("it names no program: add one, or give the command after --")
            command.append(program)
        elif word in ARGUMENT_MACROS:
            command += _arguments(word, parameters)
        elif re.fullmatch(r"\$\{\w+\}", word):
            raise InvalidRequest(f"its command has {word[:40]}, which is no macro: a variable is ${{envvar:NAME}}")
        else:
            command.append(_VARIABLE.sub(lambda match: _variable(match[1], env), word))
    if len(command) > 1 and words[0] == "${env}" and not re.match(r"-|[^/]*=", command[1]):
        return command[1:]
    return command


def _variable(name: str, env: Mapping[str, str]) -> str:
    if name not in env:
        raise InvalidRequest(f"its command needs the variable {name[:40]}, which is not set: add --env {name[:40]}=...")
    return env[name]


def _arguments(macro: str, parameters: list[Parameter]) -> list[str]:
    if macro == "${args_json_file}":
        raise InvalidRequest("gpuq writes no file for ${args_json_file}: use ${args_json} or ${args}")
    if macro == "${args_json}":
        return [_json_object(parameters, 0)]
    if macro == "${args_no_equals}":
        return [word for each in parameters for word in (f"--{each.name}", each.placeholder())]
    return [
        each.placeholder(":flag")
        if macro == "${args_no_boolean_flags}" and _is_switch(each)
        else f"{_PREFIXES[macro]}{each.name}={each.placeholder()}"
        for each in parameters
    ]


def _is_switch(parameter: Parameter) -> bool:
    kinds = {value.lower() in _BOOLEANS for value in parameter.values}
    if len(kinds) > 1:
        raise InvalidRequest(
            f"parameter {parameter.name[:100]!r} mixes true or false with other values, "
            "which gpuq can't pass as ${args_no_boolean_flags}"
        )
    return kinds == {True}


def _json_object(parameters: list[Parameter], depth: int) -> str:
    groups: dict[str, list[Parameter]] = {}
    for each in parameters:
        groups.setdefault(each.path[depth], []).append(each)
    members = []
    for key, (first, *rest) in groups.items():
        if len(first.path) > depth + 1:
            value = _json_object([each for each in (first, *rest) if len(each.path) > depth + 1], depth + 1)
        elif all(map(scalars.is_json, first.values)):
            value = first.placeholder()
        else:
            value = f'"{first.placeholder()}"'
        members.append(f"{json.dumps(key)}: {value}")
    return "{" + ", ".join(members) + "}"
