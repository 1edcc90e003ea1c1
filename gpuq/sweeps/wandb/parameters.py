"""The `parameters` of a sweep file, as the dimensions of a search space."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpuq.base.text import some
from gpuq.errors import InvalidRequest
from gpuq.model.search import Dimension, Distribution
from gpuq.sweeps import search
from gpuq.sweeps.wandb import scalars

Path = tuple[str, ...]

_MAX_EXPONENT = 230  # e to this power is about 1e100
_KEYS = ("value", "values", "probabilities", "distribution", "min", "max", "q", "mu", "sigma")
_DISTRIBUTIONS = {
    "int_uniform": Distribution.INTEGER,
    **dict.fromkeys(("uniform", "q_uniform"), Distribution.UNIFORM),
    **dict.fromkeys(("log_uniform", "q_log_uniform", "inv_log_uniform"), Distribution.LOG_UNIFORM),
    **dict.fromkeys(("log_uniform_values", "q_log_uniform_values", "inv_log_uniform_values"), Distribution.LOG_UNIFORM),
    **dict.fromkeys(("normal", "q_normal"), Distribution.NORMAL),
    **dict.fromkeys(("log_normal", "q_log_normal"), Distribution.LOG_NORMAL),
}


def flattened(parameters: Any, above: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each parameter that holds none of its own, with the names that lead to it."""
    if not isinstance(parameters, dict) or not parameters:
        raise InvalidRequest(f"{'.'.join([*above, 'parameters'])[:100]} must give each parameter's name and values")
    for name, settings in parameters.items():
        if not isinstance(name, str):
            raise InvalidRequest(f"YAML reads a parameter's name as {name}: put the name in quotes")
        if isinstance(settings, dict) and "parameters" in settings:
            yield from flattened(settings["parameters"], (*above, str(name)))
        else:
            yield (*above, str(name)), settings


def dimension_of(name: str, settings: Any, in_json: bool) -> tuple[Dimension, list[str]]:
    """A parameter's dimension, with remarks on it. `in_json`: its values will stand in a JSON object."""
    where = f"parameter {name[:100]!r}"
    try:
        if not isinstance(settings, dict):
            raise InvalidRequest("write value, values, or min and max under it")
        if "value" in settings or "values" in settings:
            dimension, remarks = _choice(name, settings, in_json)
        else:
            dimension, remarks = _numeric(name, settings)
    except InvalidRequest as error:
        raise InvalidRequest(f"{where}: {error}") from None
    if unknown := [repr(str(key)[:40]) for key in settings if key not in _KEYS]:
        remarks.append(f"{some(unknown)} is passed over")
    return dimension, [f"{where}: {remark}" for remark in remarks]


def number(settings: dict[Any, Any], key: str, default: float | None = None) -> float:
    if settings.get(key) is not None:
        return _as_float(settings[key], key)
    if default is None:
        raise InvalidRequest(f"it lacks {key}")
    return default


def _as_float(value: Any, key: str) -> float:
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and (float(value) == 0 or 1e-100 <= abs(float(value)) <= 1e100):
            return float(value)
    raise InvalidRequest(f"{key} must be a number, not {scalars.as_python(value)[:40]!r}")


def _choice(name: str, settings: dict[Any, Any], in_json: bool) -> tuple[Dimension, list[str]]:
    if "value" in settings and "values" in settings:
        raise InvalidRequest("it has both value and values: keep one")
    if "min" in settings or "max" in settings:
        raise InvalidRequest("it has both values and bounds: keep one")
    items = settings["values"] if "values" in settings else [settings["value"]]
    if not isinstance(items, list) or not items:
        raise InvalidRequest("values must be a list, like [1, 2]")
    distribution, remarks = str(settings.get("distribution") or "constant"), []
    if distribution not in ("constant", "categorical", "categorical_w_probabilities"):
        if len(items) > 1:
            raise InvalidRequest(
                f"it lists values, which {distribution[:40]!r} does not draw from: remove distribution, "
                "or give min and max"
            )
        remarks.append(f"{distribution[:40]!r} is passed over, since there is one value")
    weights = settings.get("probabilities") or []
    weights = [_as_float(weight, "a probability") for weight in weights] if isinstance(weights, list) else [-1]
    if weights and (len(weights) != len(items) or min(weights) < 0 or not sum(weights)):
        raise InvalidRequest("probabilities must list a number of 0 or more for each value")
    spell = scalars.as_json if in_json and not all(map(_is_plain_text, items)) else scalars.as_python
    return Dimension(name, Distribution.CHOICE, tuple(map(spell, items)), tuple(weights)), remarks


def _is_plain_text(item: Any) -> bool:
    """Whether quotes around its placeholder make the value JSON, so that listings can show it without any."""
    return type(item) is str and json.dumps(item, ensure_ascii=False) == f'"{item}"' and not scalars.is_json(item)


def _numeric(name: str, settings: dict[Any, Any]) -> tuple[Dimension, list[str]]:
    if not settings.keys() & {"distribution", "min", "max"}:
        raise InvalidRequest("write value, values, or min and max under it")
    is_whole = all(re.fullmatch(r"[+-]?\d+", str(settings.get(key))) for key in ("min", "max"))
    kind = str(settings.get("distribution") or ("int_uniform" if is_whole else "uniform"))
    if kind in ("constant", "categorical"):
        raise InvalidRequest("it lacks values")
    if kind not in _DISTRIBUTIONS:
        raise InvalidRequest(f"gpuq can't draw from {kind[:40]!r}: it has {', '.join(_DISTRIBUTIONS)}")
    dimension, remarks = Dimension(name, _DISTRIBUTIONS[kind]), []
    if kind.startswith("q_"):
        if (step := number(settings, "q", 1)) <= 0:
            raise InvalidRequest("q must be above 0")
        dimension = replace(dimension, step=step)
    elif "q" in settings:
        remarks.append(f"q is passed over, since {kind} is not one of the q_ distributions")

    if kind.endswith("normal"):
        mean, deviation = number(settings, "mu", 0), number(settings, "sigma", 1)
        if deviation < 0 or (kind.endswith("log_normal") and abs(mean) + 9 * deviation > _MAX_EXPONENT):
            raise InvalidRequest("sigma is below 0, or it and mu are too large")
        if "min" in settings or "max" in settings:
            remarks.append(f"min and max are passed over, since {kind} has no bounds")
        return replace(dimension, mean=mean, deviation=deviation), remarks

    low, high = number(settings, "min"), number(settings, "max")
    if kind.endswith("log_uniform"):
        if max(abs(low), abs(high)) > _MAX_EXPONENT:
            raise InvalidRequest(f"the bounds of {kind} are natural logarithms: for values, write {kind}_values")
        is_doubtful = 0 < low < high <= 1
        low, high = (math.exp(-high), math.exp(-low)) if kind.startswith("inv_") else (math.exp(low), math.exp(high))
        if is_doubtful:
            remarks.append(
                f"the bounds of {kind} are natural logarithms, so it draws from {low:.6g} to {high:.6g}: "
                f"for values, write {kind}_values"
            )
    dimension = replace(dimension, low=low, high=high)
    if problem := search.problem_with_bounds(dimension):
        raise InvalidRequest(f"{kind} {problem}")
    return dimension, remarks
