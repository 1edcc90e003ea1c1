"""Whether a running attempt has gone quiet, and what `max_idle` makes of it."""

from dataclasses import dataclass

from gpuq.model import Lease, Phase
from gpuq.model.quiet import Quiet, QuietKind, Silence

# A silence is suspect once it is this many times as long as any before it.
FAR_LONGER = 5
# The share of `max_idle` that lies between the warning and the stop.
WARNING_SHARE = 0.5
# A reading may be this old. A spell without GPU use that seems to have begun later still is a new one.
LAG_S = 10


@dataclass(frozen=True)
class Patience:
    silent_s: float  # the shortest silence that is suspect
    unused_s: float
    max_idle_s: float | None = None


@dataclass(frozen=True)
class Signs:
    """What the workers of an attempt see. None is what they can't tell."""

    silence: Silence | None
    has_output: bool
    unused_s: float | None  # for how long it has used none of its GPUs


def quiet_mark(lease: Lease, signs: Signs, patience: Patience, now: float) -> Quiet | None:
    """The mark that the lease should have. It is the one that it has, unless there is something new to tell."""
    known, unused_s = lease.quiet, signs.unused_s
    if lease.phase is Phase.FROZEN:
        return None
    if lease.phase is not Phase.CLAIMED or signs.silence is None or unused_s is None:
        return known
    if patience.max_idle_s and unused_s >= patience.max_idle_s * (1 - WARNING_SHARE):
        is_warned = known and known.max_idle_s == patience.max_idle_s and now - unused_s < known.since + LAG_S
        return known if is_warned else Quiet(QuietKind.GPU_UNUSED, now - unused_s, patience.max_idle_s, unused_s)
    if unused_s and unused_s >= patience.unused_s:
        is_marked = known and known.kind is QuietKind.GPU_UNUSED and not known.max_idle_s
        return known if is_marked else Quiet(QuietKind.GPU_UNUSED, now - unused_s)
    is_marked = known and known.kind is QuietKind.SILENT
    if is_marked and signs.silence.longest_s is None:  # a new worker has yet to see it write anything
        return known
    if _is_far_too_silent(signs.silence, signs.has_output, patience):
        return known if is_marked else Quiet(QuietKind.SILENT, now - signs.silence.current_s)
    return None


def is_past_max_idle(lease: Lease, signs: Signs, patience: Patience) -> bool:
    """Whether an attempt has to give up its GPUs. Its owner always has the whole time of the warning."""
    quiet, max_idle_s = lease.quiet, patience.max_idle_s
    if lease.phase is not Phase.CLAIMED or not (max_idle_s and quiet and quiet.max_idle_s == max_idle_s):
        return False
    return (signs.unused_s or 0) >= allowed_idle_s(quiet)


def allowed_idle_s(warned: Quiet) -> float:
    """For how long in all an attempt that has been warned may leave its GPUs unused."""
    return (warned.warned_after_s or 0) + (warned.max_idle_s or 0) * WARNING_SHARE


def _is_far_too_silent(silence: Silence, has_output: bool, patience: Patience) -> bool:
    has_ever_spoken = has_output or silence.longest_s is not None
    return has_ever_spoken and silence.current_s >= max(patience.silent_s, FAR_LONGER * (silence.longest_s or 0))
