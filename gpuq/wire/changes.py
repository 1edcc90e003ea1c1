"""What `set`, `rm` and `prune` may ask for."""

from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any

from gpuq.base import moments, units
from gpuq.errors import InvalidRequest
from gpuq.model import OptionChanges
from gpuq.options.declaration import Changeable, option
from gpuq.wire.body import Body, Number, check_lengths, check_text
from gpuq.wire.options import stored_fields
from gpuq.wire.requests import CHANGEABLE, MAX_RUNS, RunSpec, Value
from gpuq.wire.selection import Selection

ENV_PREFIX = "env."
# A run with no GPU can't have these, so setting `gpus` to 0 takes them away.
_OF_GPUS = ("on", "gpu_type", "per_gpu", "vram")
# What `unset` gives an option in place of its declared default.
_UNSET_AS = {"time": "unlimited", "begin": "now"}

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

    params: dict[str, Value | list[Value]] = option(dict, "One new value for parameters that the runs have")
    env: dict[str, str] = option(dict, "Variables to add or replace. No reply shows their values")
    current_code: bool = option(False, "Take the code as it is now")
    unset: list[str] = option(
        list, "Options to give their defaults, and env.NAME to remove a variable", max_length=1000
    )

    @property
    def removed_variables(self) -> list[str]:
        return [name.removeprefix(ENV_PREFIX) for name in self.unset if name.startswith(ENV_PREFIX)]

    @property
    def names(self) -> set[str]:
        """What it changes: the names of options, and `params`, `env` and `code`."""
        others = {"params": self.params, "env": self.env or self.removed_variables, "code": self.current_code}
        return {*self.given(), *(name for name, value in others.items() if value)}

    def given(self) -> dict[str, Any]:
        """The options that it changes, with their new values."""
        given = {name: value for name, value in vars(self).items() if name in CHANGEABLE and value is not None}
        unset = [name.replace("-", "_") for name in self.unset if not name.startswith(ENV_PREFIX)]
        for name in [*(given.keys() & unset), *(self.env.keys() & self.removed_variables)]:
            raise InvalidRequest(f"{name[:40]} is both set and unset: give one of the two")
        return {name: _default_of(name) for name in (*unset, *(_OF_GPUS if self.gpus == 0 else ()))} | given

    def options(self, now: float) -> OptionChanges:
        """Checks the request, and returns what is to be stored."""
        check_lengths(self, CHANGEABLE)
        for name in (*CHANGEABLE, "params", "env", "unset"):
            check_text(name, getattr(self, name))
        given = self.given()
        marks = {CHANGEABLE[name].changeable if name in CHANGEABLE else Changeable.WAITING for name in self.names}
        if Changeable.RANKING in marks and len(marks) > 1:
            raise InvalidRequest(
                "a ranking is also for runs that have ended, and other options are not: set them apart"
            )
        if "time" in given:
            given["time"] = _time_limit(given["time"])
        stored = stored_fields(given) | _ranking_metric(self.minimize, self.maximize)
        if "vram" in given:
            stored.setdefault("vram_is_auto", False)
        if "per_gpu" in given:
            stored.setdefault("is_packed", False)
        if "begin" in given:
            stored["begin_at"] = moments.read(given["begin"], now)
        narrowest = next((mark for mark in Changeable if mark in marks), Changeable.UNENDED)
        return OptionChanges(stored, narrowest)


@dataclass(frozen=True, kw_only=True)
class ChangeMany(Change, Selection):
    max_parallel: int | None = option(None, "For a whole sweep. 0: none", between=(0, MAX_RUNS))


@dataclass(frozen=True, kw_only=True)
class Removal(Selection):
    keep_best: int | None = option(None, "Keep so many, and all that have not ended", between=(1, MAX_RUNS))
    with_dirs: bool = option(False, "Also delete the run directories that gpuq made, and that no other run has")
    dry_run: bool = option(False, "Delete nothing")


@dataclass(frozen=True, kw_only=True)
class Prune(Body):
    older_than: str | Number = field(metadata={"description": "How long ago a run must have ended: 30d, or seconds"})
    logs_only: bool = option(False, "Keep the runs and their metrics")
    dry_run: bool = option(False, "Delete nothing")
    user: str | None = option(None, "Default: the caller", max_length=200)
    all_users: bool = option(False, "On a shared queue, for admins")


def _default_of(name: str) -> Any:
    can_be_unset = [name for name, each in CHANGEABLE.items() if each.changeable is not Changeable.RANKING]
    if name not in can_be_unset:
        raise InvalidRequest(f"{name[:40]!r} can't be unset: give env.NAME, or one of {', '.join(can_be_unset)}")
    return _UNSET_AS.get(name, getattr(RunSpec(), name))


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
