"""What `set` and `prune` may ask for."""

from dataclasses import dataclass, field

from gpuq.base import moments, units
from gpuq.errors import InvalidRequest
from gpuq.model import OptionChanges
from gpuq.views.codes import RankBy
from gpuq.wire.requests import MAX_PRIORITY, MAX_RETRIES, MAX_RUNS, Body, Number, Selection


@dataclass(frozen=True, kw_only=True)
class Change(Body):
    """What is left out stays as it is."""

    priority: int | None = field(default=None, metadata={"strict": True, "ge": -MAX_PRIORITY, "le": MAX_PRIORITY})
    time: str | Number | None = field(default=None, metadata={"description": "A time limit, or unlimited"})
    retries: int | None = field(default=None, metadata={"strict": True, "ge": 0, "le": MAX_RETRIES})
    begin: str | None = field(default=None, metadata={"max_length": 100, "description": "As in a run, or now"})
    minimize: str | None = field(default=None, metadata={"max_length": 100, "description": "Ranks ended runs anew too"})
    maximize: str | None = field(default=None, metadata={"max_length": 100})
    rank_by: RankBy | None = None

    def options(self, now: float) -> OptionChanges:
        if self.minimize is not None and self.maximize is not None:
            raise InvalidRequest("give either minimize or maximize: one metric ranks the runs")
        name = self.maximize if self.minimize is None else self.minimize
        if name is not None and not name.strip():
            raise InvalidRequest("the ranking metric's name is empty")
        return OptionChanges(
            time_s=self._time_s(),
            retries=self.retries,
            begin_at=None if self.begin is None else moments.read(self.begin, now),
            minimize=name and (self.minimize or ""),
            maximize=name and (self.maximize or ""),
            rank_by=self.rank_by,
        )

    def _time_s(self) -> float | None:
        if self.time is None:
            return None
        if str(self.time).lower() in units.NO_LIMIT:
            return 0
        if not (time_s := units.seconds(self.time)):
            raise InvalidRequest("time must be above 0: write unlimited for no limit")
        return time_s


@dataclass(frozen=True, kw_only=True)
class ChangeMany(Change, Selection):
    max_parallel: int | None = field(
        default=None, metadata={"strict": True, "ge": 0, "le": MAX_RUNS, "description": "For a whole sweep. 0: none"}
    )


@dataclass(frozen=True, kw_only=True)
class Prune(Body):
    older_than: str | Number = field(metadata={"description": "How long ago a run must have ended: 30d, or seconds"})
    logs_only: bool = field(default=False, metadata={"strict": True})
    dry_run: bool = field(default=False, metadata={"strict": True})
    user: str | None = field(default=None, metadata={"max_length": 200, "description": "Default: the caller"})
    all_users: bool = field(default=False, metadata={"strict": True, "description": "On a shared queue, for admins"})
