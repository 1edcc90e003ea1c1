"""`--trials`: reading a search space, and drawing from it at random."""

import bisect
import itertools
import math
import random
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from decimal import Context, Decimal

from gpuq.errors import InvalidRequest
from gpuq.model.search import Dimension, Distribution, SearchSpace
from gpuq.sweeps import values
from gpuq.wire.requests import MAX_RUNS, Value

DIGITS = 6
MAX_WHOLE = 10**15  # a float holds every whole number up to here
REDRAWS = 1000

Setting = tuple[str, ...]  # a point: a value for each dimension

_DISTRIBUTIONS = {
    "uniform": Distribution.UNIFORM,
    "loguniform": Distribution.LOG_UNIFORM,
    "randint": Distribution.INTEGER,
}
_CALL = re.compile(r"(uniform|log_?uniform|randint) *([\[(].*)", re.IGNORECASE | re.DOTALL)


def dimensions_of(params: Mapping[str, list[Value] | Value]) -> dict[str, Dimension]:
    """The search's dimensions, from the values of -p. Values that are no distribution are a choice."""
    dimensions, listed = {}, 0
    for name, given in params.items():
        if isinstance(given, str) and (call := _CALL.fullmatch(given.strip())):
            dimensions[name] = _read_call(name, call)
            continue
        axis = values.of_parameter(name, given)
        listed += axis.count
        if listed > MAX_RUNS:
            raise InvalidRequest(
                f"with parameter {name[:100]!r} the search has over {MAX_RUNS:,} values to choose from: "
                "write randint[FIRST:LAST] or uniform[LOW:HIGH]"
            )
        dimensions[name] = Dimension(name, Distribution.CHOICE, tuple(axis))
    return dimensions


def _read_call(name: str, call: re.Match[str]) -> Dimension:
    kind, where = call[1].lower().replace("_", ""), f"parameter {name[:100]!r}: {call[0][:60]!r}"
    number = values.NUMBER.pattern
    bounds = re.fullmatch(rf"\[\s*({number})\s*:\s*({number})\s*\]", call[2])
    if not bounds:
        raise InvalidRequest(f"{where} is not understood: write {kind}[LOW:HIGH], or quote it to pass it as it is")
    dimension = Dimension(name, _DISTRIBUTIONS[kind], low=float(bounds[1]), high=float(bounds[2]))
    if problem := problem_with_bounds(dimension):
        raise InvalidRequest(f"{where} {problem}")
    return dimension


def problem_with_bounds(dimension: Dimension) -> str | None:
    low, high = dimension.low, dimension.high
    if dimension.distribution is Distribution.LOG_UNIFORM and min(low, high) <= 0:
        return "needs bounds above 0: they are values such as 1e-5, not exponents"
    if low > high:
        return "has its lower bound above its upper one"
    if dimension.distribution is Distribution.INTEGER and (low % 1 or high % 1 or max(-low, high) > MAX_WHOLE):
        return "needs whole numbers, of 15 digits at most"
    return None


def settings_of(space: SearchSpace, params: Iterable[Mapping[str, str]]) -> set[Setting]:
    """The points of this space that runs with these parameters have."""
    return {tuple(each[name] for name in space.names) for each in params if each.keys() >= set(space.names)}


def draws(space: SearchSpace, seed: int, tried: Set[Setting] = frozenset()) -> Iterator[Setting]:
    """Draws each point once, except those that were `tried`. It ends when the space has no more.

    If the tried points are the first of this seed, it goes on after them. Any others get numbers of their own, or
    else a parameter whose range has not changed would get all of its values again.
    """
    is_continued = tried == set(itertools.islice(_distinct(space, random.Random(seed)), len(tried)))
    generator = random.Random(seed if is_continued else ascii((seed, sorted(tried))))
    return (point for point in _distinct(space, generator) if point not in tried)


def _distinct(space: SearchSpace, generator: random.Random) -> Iterator[Setting]:
    """Draws distinct points. Only `random()` is used, since only that gives the same numbers in every Python."""
    pickers = [picker(dimension) for dimension in space.dimensions]
    seen: set[Setting] = set()
    repeats = 0
    while repeats < REDRAWS:
        point = tuple(pick(generator.random()) for pick in pickers)
        repeats = repeats + 1 if point in seen else 0
        if not repeats:
            seen.add(point)
            yield point
    # Chance would take too long to find the last few.
    axes = [_values_of(each, {point[at] for point in seen}) for at, each in enumerate(space.dimensions)]
    yield from (point for point in itertools.product(*axes) if point not in seen)


def _values_of(dimension: Dimension, drawn: set[str]) -> list[str]:
    """All of the dimension's values if they can be listed, or else those that have been drawn."""
    if dimension.distribution is Distribution.CHOICE:
        return list(weights_of(dimension))
    if dimension.distribution is Distribution.INTEGER:
        return [str(number) for number in range(int(dimension.low), int(dimension.high) + 1)[: 2 * MAX_RUNS]]
    return sorted(drawn)


def weights_of(dimension: Dimension) -> dict[str, float]:
    """The weight of each value of a choice that can be drawn."""
    weights: dict[str, float] = {}
    for value, weight in zip(dimension.values, dimension.weights or itertools.repeat(1.0), strict=False):
        if weight:
            weights[value] = weights.get(value, 0) + weight
    return weights


def picker(dimension: Dimension) -> Callable[[float], str]:
    """A function from a quantile, at least 0 and below 1, to the value that lies there."""
    if dimension.distribution is not Distribution.CHOICE:
        return lambda quantile: spelled(dimension, _number_at(dimension, quantile))
    weights = weights_of(dimension)
    choices, bounds = list(weights), list(itertools.accumulate(weights.values()))
    return lambda quantile: choices[bisect.bisect(bounds, quantile * bounds[-1], hi=len(bounds) - 1)]


def _number_at(dimension: Dimension, quantile: float) -> float:
    low, high = dimension.low, dimension.high
    if dimension.distribution is Distribution.INTEGER:
        return low + math.floor(quantile * (high - low + 1))
    if dimension.distribution is Distribution.UNIFORM:
        return low + quantile * (high - low)
    if dimension.distribution is Distribution.LOG_UNIFORM:
        return math.exp(math.log(low) + quantile * (math.log(high) - math.log(low)))
    normal = dimension.mean + dimension.deviation * statistics.NormalDist().inv_cdf(max(quantile, 2**-53))
    return math.exp(normal) if dimension.distribution is Distribution.LOG_NORMAL else normal


def quantile_of(dimension: Dimension, text: str) -> float | None:
    """The inverse of `picker`. None for a value that is none of the dimension's."""
    if dimension.distribution is Distribution.CHOICE:
        weights = weights_of(dimension)
        below = sum(weights[value] for value in itertools.takewhile(lambda value: value != text, weights))
        return (below + weights[text] / 2) / sum(weights.values()) if text in weights else None
    if not values.NUMBER.fullmatch(text):
        return None
    number, low, high = float(text), dimension.low, dimension.high
    if dimension.distribution in (Distribution.LOG_UNIFORM, Distribution.LOG_NORMAL):
        if number <= 0:
            return None
        number = math.log(number)
    if dimension.distribution in (Distribution.NORMAL, Distribution.LOG_NORMAL):
        return statistics.NormalDist(dimension.mean, dimension.deviation or 1).cdf(number)
    if dimension.distribution is Distribution.LOG_UNIFORM:
        low, high = math.log(low), math.log(high)
    elif dimension.distribution is Distribution.INTEGER:
        low, high = low - 0.5, high + 0.5
    quantile = 0.5 if low == high else (number - low) / (high - low)
    return quantile if 0 <= quantile <= 1 else None


def spelled(dimension: Dimension, number: float) -> str:
    """A drawn number as a run gets it: short, and without an exponent, which YAML 1.1 and argparse misread."""
    if dimension.distribution is Distribution.INTEGER:
        return str(round(number))
    if dimension.step:
        return values.plain(round(number / dimension.step) * Decimal(str(dimension.step)))
    if dimension.distribution in (Distribution.NORMAL, Distribution.LOG_NORMAL):
        return values.plain(Context(prec=DIGITS).create_decimal(number))
    low, high = dimension.low, dimension.high
    # Bounds that lie close together share their first digits, and those don't count.
    shared = int(math.log10(max(-low, high) / (high - low))) if low < high else 0
    rounded = Context(prec=DIGITS + shared).create_decimal(number)
    return values.plain(min(max(rounded, Decimal(str(low))), Decimal(str(high))))
