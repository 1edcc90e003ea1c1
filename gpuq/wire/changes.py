"""What `set` and `prune` may ask for."""

from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any

from gpuq.base import moments, units
from gpuq.errors import InvalidRequest
from gpuq.model import OptionChanges, Shape
from gpuq.options.declaration import Changeable, option
from gpuq.wire.options import stored_fields
from gpuq.wire.requests import CHANGEABLE, MAX_RUNS, Body, Number, RunSpec, Selection, check_lengths

# Each option that is declared `changeable`, with its limits, and with None for its default.
_ChangeableOptions: Any = make_dataclass(
    "ChangeableOptions",
    [
        (each.name, each.type | None, field(default=None, metadata={**each.metadata, "description": declared.set_help}))  # type: ignore[operator]
        for each in fields(RunSpec)
        if (declared := CHANGEABLE.get(each.name))
    ],
    bases=(Body,),
    frozen=True,
    kw_only=True,
)


@dataclass(frozen=True, kw_only=True)
class Change(_ChangeableOptions):  # type: ignore[misc]
    """What is left out stays as it is."""

    def options(self, now: float) -> OptionChanges:
        """Checks the request, and returns what is to be stored."""
        check_lengths(self, CHANGEABLE)
        given = {name: value for name in CHANGEABLE if (value := getattr(self, name)) is not None}
        marks = {CHANGEABLE[name].changeable for name in given}
        if Changeable.RANKING in marks and len(marks) > 1:
            raise InvalidRequest(
                "a ranking is also for runs that have ended, and other options are not: set them apart"
            )
        if "time" in given:
            given["time"] = _time_limit(given["time"])
        stored = stored_fields(given) | _ranking_metric(self.minimize, self.maximize)
        if "begin" in given:
            stored["begin_at"] = moments.read(given["begin"], now)
        narrowest = next((mark for mark in Changeable if mark in marks), Changeable.UNENDED)
        return OptionChanges(stored, Shape.fields_from(stored), narrowest)


@dataclass(frozen=True, kw_only=True)
class ChangeMany(Change, Selection):
    max_parallel: int | None = option(None, "For a whole sweep. 0: none", between=(0, MAX_RUNS))


@dataclass(frozen=True, kw_only=True)
class Prune(Body):
    older_than: str | Number = field(metadata={"description": "How long ago a run must have ended: 30d, or seconds"})
    logs_only: bool = option(False, "Keep the runs and their metrics")
    dry_run: bool = option(False, "Delete nothing")
    user: str | None = option(None, "Default: the caller", max_length=200)
    all_users: bool = option(False, "On a shared queue, for admins")


def _time_limit(time: str | float) -> float:
    if str(time).lower() in units.NO_LIMIT:
        return 0
    if not (time_s := units.seconds(time)):
        raise InvalidRequest("time must be above 0: write unlimited for no limit")
    return time_s


def _ranking_metric(minimize: str | None, maximize: str | None) -> dict[str, str]:
    """The one that is given, which clears the other."""
    if minimize is not None and maximize is not None:
        raise InvalidRequest("give either minimize or maximize: one metric ranks the runs")
    name = maximize if minimize is None else minimize
    if name is not None and not name.strip():
        raise InvalidRequest("the ranking metric's name is empty")
    return {"minimize": minimize or "", "maximize": maximize or ""} if name else {}
