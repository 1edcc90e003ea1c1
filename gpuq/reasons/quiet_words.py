"""Why a run counts as quiet, in words."""

from gpuq.base.units import show_seconds
from gpuq.model.quiet import Quiet, QuietKind
from gpuq.scheduling.hangs import allowed_idle_s


def quiet(mark: Quiet, now: float, *, is_freezable: bool = False) -> str:
    span = show_seconds(max(0, round(now - mark.since)))
    if mark.kind is QuietKind.SILENT:
        return f"quiet: no output, metric or change in its directory for {span}, far longer than ever before"
    words = f"quiet: it has not used its GPU for {span}"
    if mark.max_idle_s is None:
        return words
    left = show_seconds(max(0, round(mark.since + allowed_idle_s(mark) - now)))
    return f"{words}, and will be {_fate(is_freezable)} in {left} unless it does (max_idle)"


def idle_warning(mark: Quiet | None, *, is_freezable: bool = False) -> str | None:
    if mark is None or mark.max_idle_s is None:
        return None
    span = show_seconds(mark.max_idle_s)
    return f"it was warned that a run is {_fate(is_freezable)} after {span} without using its GPU (max_idle)"


def _fate(is_freezable: bool) -> str:
    return "frozen (or else stopped)" if is_freezable else "stopped"
