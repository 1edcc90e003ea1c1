"""What a sweep keeps of its runs for early stopping."""

from dataclasses import dataclass, field

from gpuq.model.metrics import Decision


@dataclass(frozen=True)
class Trace:
    """A run's objective as it stood at some of its reports. Each list has an entry for each of those reports."""

    numbers: list[int]  # 1 for the run's first report
    folds: list[int]  # how many folds it had finished
    losses: list[float | None]  # lower is better, whatever the direction. None where the report was not finite
    # None if it prints none. An entry is None where it is not known how far the run had come.
    epochs: list[float | None] | None = None
    steps: list[float | None] | None = None


@dataclass(frozen=True)
class SettingRecord:
    """What is kept of a setting: the runs of a sweep that differ only in their seed."""

    traces: dict[int, Trace] = field(default_factory=dict)  # by run
    passed: int = 0  # the latest rung at which it was kept
    stopped: tuple[int, ...] = ()  # its runs that were stopped, if it has been
    decision: Decision | None = None  # that stopped them
