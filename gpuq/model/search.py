"""What a search draws from."""

import enum
from dataclasses import dataclass


class Distribution(enum.StrEnum):
    CHOICE = "choice"
    INTEGER = "integer"
    UNIFORM = "uniform"
    LOG_UNIFORM = "log_uniform"
    NORMAL = "normal"
    LOG_NORMAL = "log_normal"


@dataclass(frozen=True)
class Dimension:
    """One parameter. Only the fields of its distribution mean anything."""

    name: str
    distribution: Distribution
    values: tuple[str, ...] = ()  # of a choice
    weights: tuple[float, ...] = ()  # of those values, unless all are as likely
    low: float = 0  # of an integer, uniform or log-uniform; both ends are included
    high: float = 0
    mean: float = 0  # of a normal, or of a log-normal's logarithm
    deviation: float = 1
    step: float | None = None  # a drawn number is rounded to a multiple of this


@dataclass(frozen=True)
class SearchSpace:
    dimensions: tuple[Dimension, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dimension.name for dimension in self.dimensions)


@dataclass(frozen=True)
class StoredSearch:
    space: SearchSpace
    seed: int
    is_tpe: bool = False  # each trial is drawn when it starts, from the results so far
