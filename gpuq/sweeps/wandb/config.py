"""What a sweep file says. Nothing here reads a file or knows a request."""

import enum
from dataclasses import dataclass
from typing import Any

from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.model import Ranking
from gpuq.model.search import SearchSpace
from gpuq.sweeps.wandb import parameters, scalars

DEFAULT_COMMAND = ("${env}", "${interpreter}", "${program}", "${args}")

_READ = ("program", "command", "method", "metric", "parameters", "run_cap", "early_terminate", "name")
_WITHOUT_EFFECT = ("description", "apiVersion", "kind", "controller")
_OF_THE_ACCOUNT = {"project": "WANDB_PROJECT", "entity": "WANDB_ENTITY"}


class Method(enum.StrEnum):
    GRID = "grid"
    RANDOM = "random"
    BAYES = "bayes"


@dataclass(frozen=True)
class Hyperband:
    """Early stopping at `min_iter` times each power of `eta`, or at `max_iter` divided by its first `s` powers."""

    min_iter: int | None
    max_iter: int | None
    s: int | None
    eta: float


@dataclass(frozen=True)
class SweepFile:
    method: Method
    space: SearchSpace  # of a grid too
    paths: dict[str, parameters.Path]  # a nested parameter's name is its path, joined with dots
    command: tuple[str, ...]  # with its macros
    program: str | None
    name: str | None
    trials: int | None
    ranking: Ranking | None
    early_terminate: Hyperband | None
    env: dict[str, str]  # tells a program that logs to Weights & Biases where to
    unhonoured: tuple[str, ...]  # what is passed over, or probably a mistake. What can't be run is refused


def read(text: str) -> SweepFile:
    from gpuq.sweeps.wandb import yaml_loader  # only this needs the YAML library

    try:
        return _read(*yaml_loader.load(text))
    except InvalidRequest as error:
        raise InvalidRequest(f"the sweep file: {error}") from None


def _read(top: Any, remarks: list[str]) -> SweepFile:
    if not isinstance(top, dict):
        raise InvalidRequest(
            "it is not YAML with the keys method and parameters. A table of runs is for --params, shell lines are "
            "for --commands, and over HTTP sweep_file is the file's text"
        )
    if not top.keys() & {"method", "parameters"}:
        raise InvalidRequest(
            f"it is not a sweep of Weights & Biases: it has {_keys(list(top))}, but neither method nor parameters"
        )
    if top.get("method") not in tuple(Method):
        raise InvalidRequest(f"method must be grid, random or bayes, not {scalars.as_python(top.get('method'))[:40]}")
    command = top.get("command") or list(DEFAULT_COMMAND)
    if not isinstance(command, list) or any(isinstance(word, dict) for word in command):
        raise InvalidRequest("command must be a list of words, one to a line. Quote a word that holds ': '")

    dimensions, paths = [], {}
    for path, settings in parameters.flattened(top.get("parameters")):
        if (name := ".".join(path)) in paths:
            raise InvalidRequest(f"it names the parameter {name[:100]!r} twice")
        dimension, found = parameters.dimension_of(name, settings, "${args_json}" in command)
        dimensions.append(dimension)
        paths[name] = path
        remarks += found
    ranking = _ranking(top.get("metric"), remarks)
    early_terminate = _hyperband(top.get("early_terminate"), remarks)
    if others := [key for key in top if key not in (*_READ, *_WITHOUT_EFFECT, *_OF_THE_ACCOUNT)]:
        remarks.append(f"gpuq has nothing for {_keys(others)}, and goes on without")
    return SweepFile(
        method=Method(top["method"]),
        space=SearchSpace(tuple(dimensions)),
        paths=paths,
        command=tuple(str(word) if isinstance(word, str) else scalars.as_python(word) for word in command),
        program=_text(top, "program"),
        name=_text(top, "name"),
        trials=_count(top, "run_cap"),
        ranking=ranking,
        early_terminate=early_terminate,
        env={variable: text for key, variable in _OF_THE_ACCOUNT.items() if (text := _text(top, key))},
        unhonoured=tuple(remarks),
    )


def _keys(keys: list[Any]) -> str:
    return some(repr(str(key)[:40]) for key in keys) or "no keys"


def _text(settings: dict[Any, Any], key: str) -> str | None:
    value = settings.get(key)
    if isinstance(value, dict | list):
        raise InvalidRequest(f"{key} must be text")
    return None if value is None else str(value)


def _count(settings: dict[Any, Any], key: str) -> int | None:
    if settings.get(key) is None:
        return None
    value = parameters.number(settings, key)
    if value < 1 or value % 1:
        raise InvalidRequest(f"{key} must be a whole number of 1 or more")
    return int(value)


def _ranking(metric: Any, remarks: list[str]) -> Ranking | None:
    if metric is None:
        return None
    if not isinstance(metric, dict) or not (name := _text(metric, "name")):
        remarks.append("metric is passed over, since it has no name under it")
        return None
    goal = metric.get("goal") or "minimize"
    if goal not in ("minimize", "maximize"):
        raise InvalidRequest(f"the metric's goal must be minimize or maximize, not {scalars.as_python(goal)[:40]!r}")
    if others := [key for key in metric if key not in ("name", "goal")]:
        remarks.append(f"gpuq has nothing for the metric's {_keys(others)}, and goes on without")
    return Ranking(name, maximize=goal == "maximize")


def _hyperband(settings: Any, remarks: list[str]) -> Hyperband | None:
    if settings is None:
        return None
    if not isinstance(settings, dict) or settings.get("type") != "hyperband":
        remarks.append("early_terminate is passed over, since its type is not hyperband")
        return None
    least, most = _count(settings, "min_iter"), _count(settings, "max_iter")
    if not least and not most:
        remarks.append("early_terminate is passed over, since it has neither min_iter nor max_iter")
        return None
    if (eta := parameters.number(settings, "eta", 3)) <= 1:
        raise InvalidRequest("eta must be above 1")
    if others := [key for key in settings if key not in ("type", "min_iter", "max_iter", "s", "eta")]:
        remarks.append(f"gpuq has nothing for early_terminate's {_keys(others)}, and goes on without")
    return Hyperband(least, most, _count(settings, "s"), eta)
