"""`--params-as`: how a parameter that has no placeholder reaches the program."""

import re
import shlex
from collections.abc import Mapping

from gpuq.views.codes import ParamsAs

_NEGATIVE_NUMBER = re.compile(r"-\d+|-\d*\.\d+")  # the only ones that argparse knows before Python 3.14
# What Hydra's grammar reads without quotes: plain characters and interpolations, a list, a dictionary, a quoted text.
_HYDRA_VALUE = re.compile(r"""(?:\$\{[^{}]+\}|[\w/+.$%*@?|: -])*+|\[.*\]|\{.*\}|'.*'|".*\"""", re.ASCII | re.DOTALL)


def arguments(params: Mapping[str, str], params_as: ParamsAs | None) -> list[str]:
    return [word for name, value in params.items() for word in _words(name, value, params_as)]


def in_shell(words: list[str]) -> str:
    """Quotes words for appending to a shell line."""
    return f" {shlex.join(words)}" if words else ""


def looks_like_an_option(value: str) -> bool:
    """Whether argparse takes a value for an option, and so finds the option before it without one."""
    return value.startswith("-") and value != "-" and " " not in value and not _NEGATIVE_NUMBER.fullmatch(value)


def _words(name: str, value: str, params_as: ParamsAs | None) -> list[str]:
    if params_as in ("env", "none"):
        return []
    if params_as == "hydra":
        return [f"{name}={_for_hydra(value)}"]
    if params_as == "equals" or looks_like_an_option(value):
        return [f"--{name}={value}"]
    return [f"--{name}", value]


def _for_hydra(value: str) -> str:
    """Quotes a value where Hydra would refuse or split it. Only before a quote does it read a backslash."""
    if value == value.strip() and _HYDRA_VALUE.fullmatch(value):
        return value
    doubled = re.sub(r"(?<!\\)\\++(?='|\Z)", lambda match: match[0] * 2, value)
    return "'" + doubled.replace("'", "\\'") + "'"
