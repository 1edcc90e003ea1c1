"""Why a run is held, cancelled, deferred or being stopped, in words."""

from gpuq.base import moments
from gpuq.base.text import count, some
from gpuq.model import Lease, Phase, Reason, Stop, StoredGpu, StoredRun
from gpuq.reasons import early_stop_words, freeze_words
from gpuq.reasons.outcome_words import outcome
from gpuq.views import ReasonCode, State

NAMED_PARENTS = 10  # as many as the store reads of them


def last_attempt(run: StoredRun) -> str | None:
    """How the run's last attempt ended, if it has."""
    last = run.attempts[-1] if run.attempts else None
    if last is None or last.outcome is None:
        return None
    words = outcome(last.outcome, last.host)
    if last.outcome.failed_elsewhere_too:
        return f"{words} (the same on another GPU, so the run is at fault)"
    return words


def after_earlier_attempt(run: StoredRun, why: str) -> str:
    """Why a run waits, and what became of its attempt before."""
    if run.reason and run.reason.text:
        return f"{why}. Earlier, {run.reason.text}"
    if not run.attempts:
        return why
    ending = "was requeued" if run.attempts[-1].stop is Stop.REQUEUE else last_attempt(run)
    return f"{why}. Earlier, attempt {len(run.attempts)} {ending}"


def stored(reason: Reason, run: StoredRun) -> str:
    """Why a run is held or was cancelled."""
    if reason.text is not None:
        return reason.text
    advice = f"see `gpuq report --sweep {run.sweep}`, then `gpuq release --sweep {run.sweep}`"
    match reason.code:
        case ReasonCode.HELD if reason.at_submit:
            return "held at submit: `gpuq release` lets it start"
        case ReasonCode.HELD:
            return f"held: `gpuq release {run.id}` lets it start"
        case ReasonCode.FIRST_RUNS_FAILED:
            return f"held because the first {reason.failures} runs of sweep {run.sweep} all failed: {advice}"
        case ReasonCode.MAX_FAILURES:
            return f"held because sweep {run.sweep} has reached {count(reason.failures or 0, 'failure')}: {advice}"
        case ReasonCode.REQUEUE_LOOP:
            return (
                f"held after {reason.failures} short attempts in a row were requeued: `gpuq release {run.id}` goes on"
            )
        case ReasonCode.STARTS_OVER:
            return (
                f"held because {reason.failures} Slurm jobs ended under it, and it did not show that it got further: "
                f"have it resume from a checkpoint, or ask for longer jobs, then `gpuq release {run.id}`"
            )
        case ReasonCode.UNRETURNED_FILES:
            return (
                "held because its next attempt would not find what the last one wrote: "
                f"move those files as `gpuq show {run.id}` says, then `gpuq release {run.id}`"
            )
        case ReasonCode.STOPPED_EARLY if reason.decision:
            return f"stopped early: {early_stop_words.in_words(reason.decision, run.submission.options)}"
        case ReasonCode.DEPENDENCY_FAILED:
            ending = "was cancelled" if reason.parent_state is State.CANCELLED else reason.parent_state
            return f"run {reason.parent}, which it waited for, {ending}"
    return "cancelled while it ran" if reason.while_running else "cancelled before it started"


def by_admin(run: StoredRun) -> str:
    """Names the admin who held or cancelled the run, if one did. It follows the reason."""
    action = {ReasonCode.HELD: "hold", ReasonCode.CANCELLED: "cancel"}.get(run.reason.code) if run.reason else None
    last = next((each for each in reversed(run.interventions) if each.action in (action, "release")), None)
    return f" (by the admin {last.by})" if last and last.action == action else ""


def begin_time(begin_at: float, now: float) -> str:
    return f"it may not begin before {moments.show(begin_at, now)}"


def past_begin_time(begin_at: float, now: float) -> str:
    return f"--begin was read as {moments.show(begin_at, now)}, so it delays nothing"


def dependency(run: StoredRun) -> str:
    awaited = [run_list(list(run.parents), NAMED_PARENTS)] if run.parents else []
    awaited += [f"sweep {sweep}" for sweep in run.parent_sweeps]
    others = " and perhaps others" if len(run.parents) + len(run.parent_sweeps) >= NAMED_PARENTS else ""
    words = f"waiting for {' and '.join(awaited)}{others} to end"
    return f"{words}, and run {run.held_parent} is held" if run.held_parent else words


def running(lease: Lease, worker: StoredGpu | None, this_host: str) -> str | None:
    """What is unusual about a running run, if anything."""
    stopping = {
        Stop.CANCEL: "it is being cancelled",
        Stop.REQUEUE: "it is being stopped, to be staged again",
        Stop.EARLY: "it trails its sweep, and is being stopped",
        Stop.IDLE: "it has not used its GPU, and is being stopped (max_idle)",
        Stop.PREEMPT: f"it is being pre-empted for run {lease.preempted_for}, and will be staged again",
    }
    parts = [stopping[lease.stop]] if lease.stop in stopping else []
    if about_freezing := freeze_words.in_words(lease):
        parts.append(about_freezing)
    if lease.phase is Phase.RETURNING:
        parts.append("its command has ended, and its files are being read and moved back")
    goes_on = "stays frozen" if lease.phase is Phase.FROZEN else "goes on"
    allocation = worker.worker.allocation if worker and not worker.online else None
    if allocation and lease.host != this_host:
        parts.append(
            f"its worker on {lease.host} is gone: it is settled once Slurm says that job {allocation.job} is over"
        )
    elif worker and not worker.online and lease.host == this_host and not worker.silent:
        parts.append(f"GPU {worker.hardware.index} has no worker, and the command {goes_on}: `gpuq up` adopts it")
    elif not worker or not worker.online:
        parts.append(
            f"its worker on {lease.host} is unreachable, and the command may still be running: "
            f"`gpuq abandon {lease.run}` gives it up"
        )
    return "; ".join(parts) or None


def run_list(ids: list[int], most: int = 8) -> str:
    return f"{'run' if len(ids) == 1 else 'runs'} {some(sorted(ids), most)}"
