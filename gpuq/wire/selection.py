"""Which runs a request is about."""

from dataclasses import KW_ONLY, dataclass

from gpuq.options.declaration import option
from gpuq.wire.body import Body, Whole
from gpuq.wire.requests import MAX_RUNS


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Body):
    """The runs that meet all of the conditions given."""

    runs: list[Whole | str] = option(list, "Ids and ranges such as 9-12", max_length=MAX_RUNS)
    sweep: Whole | list[Whole] | None = option(None, "A sweep's id, or several")
    states: list[str] = option(list, "Any of these states", max_length=20)
    _: KW_ONLY
    where: list[str] = option(list, "Conditions on parameters or metrics, such as val_loss<0.3", max_length=20)
    name: str | None = option(None, "A glob that the run's name matches", longest=1000)
    user: str | None = option(None, "The runs' owner", longest=200)
    mine: bool = option(False, "The caller's runs")
    with_reruns: bool = option(False, "With sweep: also the runs of its reruns")

    @property
    def sweeps(self) -> list[int]:
        return [] if self.sweep is None else self.sweep if isinstance(self.sweep, list) else [self.sweep]

    @property
    def names_runs(self) -> bool:
        """Whether it has ids, a sweep or an owner, and not only conditions."""
        return bool(self.runs) or self.sweep is not None or self.user is not None or self.mine

    @property
    def is_everything(self) -> bool:
        return not self.names_runs and not self.states and not self.where and self.name is None
