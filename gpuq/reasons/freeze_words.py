"""What is said of a run that is frozen, or on its way there or back."""

from gpuq.base.units import show_mib
from gpuq.model import Lease, Phase
from gpuq.model.freezing import FreezeCause, Freezing
from gpuq.scheduling.thawing import ends_without_thaw


def in_words(lease: Lease) -> str | None:
    freezing = lease.freezing
    if freezing is None or lease.phase is Phase.RETURNING or ends_without_thaw(lease):
        return None
    if lease.phase is Phase.THAWING:
        return "it is being thawed"
    if lease.phase is Phase.FREEZING:
        return f"it is being frozen{_cause(lease, freezing)}"
    memory = f", with {show_mib(freezing.host_mib)} in host memory" if freezing.host_mib else ""
    return f"frozen{_cause(lease, freezing)}{memory}: {_next_step(lease, freezing)}"


def _cause(lease: Lease, freezing: Freezing) -> str:
    return {
        FreezeCause.ASKED: "",
        FreezeCause.LENT: f" to lend its GPUs to run {freezing.for_run}",
        FreezeCause.GAVE_WAY: f" for run {freezing.for_run}",
        FreezeCause.IDLE: " for leaving its GPUs idle",
        FreezeCause.RUNG: f" at report {lease.at_rung}" if lease.at_rung else "",
    }[freezing.cause]


def _next_step(lease: Lease, freezing: Freezing) -> str:
    room = "room on the GPUs that it had" if lease.shape.gpus else "a free core"
    last_try = f" (at the last try, {freezing.not_thawed.why})" if freezing.not_thawed else ""
    if lease.stop:
        return f"it waits for {room} to save{last_try}, and `gpuq abandon {lease.run}` ends it without"
    if freezing.is_held:
        return f"`gpuq thaw {lease.run}` lets it go on"
    return "it waits for the rest of its sweep" if lease.at_rung else f"it waits for {room}{last_try}"
