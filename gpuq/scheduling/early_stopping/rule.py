"""The rule of early stopping: successive halving that spares a setting while it may still catch up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpuq.model import Decision, RunOptions, Standing

FIRST_ETA, LATER_ETA = 4, 8  # one setting in so many goes on at a rung, by its rank alone
MIN_AHEAD = 3  # no setting is stopped unless this many others are ahead of it
LASTING_SHARE = 0.15  # of a run's pace, which is taken to last even where the pace is fading


@dataclass(frozen=True)
class Schedule:
    """When runs are judged, in counts of reports."""

    steps: int
    rungs: tuple[int, ...]
    eta: float | None = None  # one in so many goes on at every rung

    @classmethod
    def of(cls, options: RunOptions) -> "Schedule | None":
        """The schedule that a run was submitted with, or None if it is not stopped early."""
        if not (steps := options.early_stop):
            return None
        return cls(steps, tuple(sorted(set(options.early_stop_rungs))) or rungs(steps), options.early_stop_eta)

    def eta_at(self, rung: int) -> float:
        """The reduction factor at a rung: one setting in so many goes on."""
        return self.eta or (FIRST_ETA if rung == self.rungs[0] else LATER_ETA)

    def expected_end(self, rung: int) -> float:
        """The report that a run at this rung is expected to end at. A sweep file's rungs may go on past `steps`."""
        return self.steps if rung < self.steps else rung * self.eta_at(rung)


def rungs(steps: int) -> tuple[int, ...]:
    """The usual rungs: a tenth, a quarter and half of the way.

    A first report is often of the untrained model, so it is judged only where there is no other before the last.
    """
    if steps <= 2:
        return (1,) if steps == 2 else ()
    return tuple(sorted({max(2, steps // part) for part in (10, 4, 2)}))


def window(rung: int) -> int:
    """The number of reports over which a run's pace is measured."""
    return max(1, round(rung / 3))


def decide(
    schedule: Schedule, rung: int, own: Standing, others: Sequence[Standing], quota: int | None = None
) -> Decision:
    """Whether to stop a setting, given the others that have reached the rung, stopped there or not.

    The best `quota` go on by their rank alone: by default, a share of those that have come. The decision's values
    are losses.
    """
    losses = sorted(each.loss for each in (own, *others) if each.loss is not None)
    compared = len(others) + 1
    quota = max(MIN_AHEAD, quota or math.ceil(compared / schedule.eta_at(rung)))
    threshold = losses[:quota][-1] if losses else None
    if own.loss is None:
        return Decision(bool(losses), rung, len(losses) + 1, compared, None, threshold)
    rank = losses.index(own.loss) + 1
    if rank <= quota:
        return Decision(False, rung, rank, compared, own.loss, threshold)

    best_so_far = min(loss for each in others for loss in (each.loss, each.latest) if loss is not None)
    has_caught_up = own.latest is not None and own.latest <= best_so_far
    gain, decay = _last_gain(own.loss, own.earlier)
    windows_left = (schedule.expected_end(rung) - rung) / window(rung)
    would_pass_the_leader = own.loss - _remaining_gain(gain, decay, windows_left) < losses[0]
    would_end_best = own.loss - LASTING_SHARE * gain * windows_left < best_so_far
    stop = not (has_caught_up or would_pass_the_leader or would_end_best)
    return Decision(stop, rung, rank, compared, own.loss, threshold)


def is_settled(decision: Decision) -> bool:
    """Whether a decision is final. A setting that goes on only because too few have come is judged again."""
    return decision.stop or decision.compared > MIN_AHEAD


def _last_gain(loss: float, earlier: tuple[float, ...]) -> tuple[float, float]:
    """The gain in the last window, and its ratio to the gain before. That is 1 unless the gains are seen to shrink."""
    gain = max(0, earlier[0] - loss) if earlier else 0
    gain_before = earlier[1] - earlier[0] if len(earlier) > 1 else gain
    return gain, gain / gain_before if gain_before > gain else 1


def _remaining_gain(gain: float, decay: float, windows: float) -> float:
    """What is still to be gained, if each window gains `decay` times as much as the one before."""
    if decay == 1:
        return gain * windows
    return gain * decay * (1 - math.pow(decay, windows)) / (1 - decay)
