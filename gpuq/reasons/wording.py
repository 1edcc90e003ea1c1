"""The one place that puts a reason into words. No code reads them back."""

import signal

from gpuq.base import moments
from gpuq.base.text import count, some
from gpuq.base.units import show_mib, show_seconds
from gpuq.model import (
    Board,
    Condition,
    Lease,
    Loss,
    OtherQueue,
    Outcome,
    Outsiders,
    Pause,
    Phase,
    Reason,
    Shape,
    Stop,
    StoredGpu,
    StoredRun,
)
from gpuq.model.gpu import OutsideProcess
from gpuq.reasons import decisions
from gpuq.scheduling.capacity import GpuLoad, Obstacle, demand_of, is_measurable, takes_one_process
from gpuq.scheduling.eligibility import can_be_served, serving
from gpuq.scheduling.fairness import MAX_RETURNING, Holdings
from gpuq.scheduling.hosts import HostLoad, Resources
from gpuq.scheduling.placement import Survey
from gpuq.scheduling.waits import WaitReason
from gpuq.views import Cause, ReasonCode, State

NAMED_PARENTS = 10  # as many as the store reads of them
NO_WORKER = "no worker is up: start one for each GPU with `gpuq up`, or one with `gpuq worker --gpu 0`"
NO_ALLOCATION = "waiting for a Slurm job to start: see `gpuq cluster status`"
UNVERIFIED = "unverified: its host has no NVIDIA driver, so runs are pinned by index and nothing is measured"
UNCONFIRMED = "being checked for memory that its last run left"

_PRUNE = "`gpuq prune --older-than 7d --logs-only` makes room"
_FINDINGS = {
    Cause.OUT_OF_MEMORY: "ran out of GPU memory",
    Cause.DEVICE_ERROR: "died with a CUDA device error",
    Cause.INVALID_DEVICE: "asked for a GPU that it was not given (its own are numbered from cuda:0)",
}


# How an attempt ended


def signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), f"signal {number}")


def signal_of(outcome: Outcome) -> int:
    """Of an outcome whose cause is a signal. A shell reports one as an exit code, with 128 added."""
    return outcome.signal or (outcome.exit_code or 128) - 128


def outcome(ended: Outcome, host: str) -> str:
    if ended.text is not None:
        return ended.text
    if ended.loss:
        return _loss(ended, ended.loss, host)
    ending = _ending(ended)
    match ended.cause:
        case Cause.NOT_STARTED:
            return f"could not start: {ended.evidence}"
        case Cause.TIME_LIMIT:
            return f"reached its time limit of {show_seconds(ended.time_limit_s or 0)}"
        case Cause.OUT_OF_HOST_MEMORY:
            peak = f": it reached {show_mib(ended.peak_host_memory_mib)}" if ended.peak_host_memory_mib else ""
            if ended.mem_limit_mib is None:
                return f"was ended by Linux, as its host ran out of memory{peak}"
            return f"needed more host memory than its --mem of {show_mib(ended.mem_limit_mib)}{peak}"
        case Cause.LOG_LIMIT:
            return f"was ended for writing more than its share of its owner's max_logs: {_PRUNE}"
        case Cause.FILES_NOT_RETURNED:
            return f"{ending}, but {ended.evidence}"
        case Cause.PREEMPTED:
            return f"was pre-empted for run {ended.preempted_for}"
        case Cause.OUT_OF_MEMORY | Cause.DEVICE_ERROR | Cause.INVALID_DEVICE:
            return f"{_FINDINGS[ended.cause]} and {ending}: {ended.evidence}"
        case Cause.SIGNAL if ended.signal == signal.SIGKILL:
            return f"{ending}, which is also how Linux ends a process when the host is out of memory"
        case Cause.SIGNAL if not ended.signal:
            return f"{ending}, which is how a shell reports {signal_name(signal_of(ended))}"
        case Cause.EXCEPTION:
            return f"{ending}: {ended.evidence}"
    return ending


def _ending(ended: Outcome) -> str:
    return f"was killed by {signal_name(ended.signal)}" if ended.signal else f"exited with code {ended.exit_code}"


def _loss(ended: Outcome, loss: Loss, host: str) -> str:
    if ended.cut_off_by_job:
        return f"was cut off by the end of Slurm job {ended.cut_off_by_job}"
    match loss:
        case Loss.GIVEN_UP:
            return f"given up while {host} was unreachable"
        case Loss.RECORD_DAMAGED:
            return f"its exit status is unknown, because {ended.evidence} was deleted or damaged"
        case Loss.SNAPSHOT_DAMAGED:
            return f"{_ending(ended)}, but {ended.evidence}"
        case Loss.SHIM_KILLED:
            return "its exit status is unknown, because the shim that watched over it was killed"
    event = f"{host} rebooted" if loss is Loss.REBOOT else "its host, container or allocation was shut down"
    has_status = ended.signal or ended.exit_code is not None
    return f"{event} while it ran: it {_ending(ended)}" if has_status else f"{event} while it ran"


# Runs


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
        case ReasonCode.UNRETURNED_FILES:
            return (
                "held because its next attempt would not find what the last one wrote: "
                f"move those files as `gpuq show {run.id}` says, then `gpuq release {run.id}`"
            )
        case ReasonCode.STOPPED_EARLY if reason.decision:
            return f"stopped early: {decisions.in_words(reason.decision, run.submission.options)}"
        case ReasonCode.DEPENDENCY_FAILED:
            ending = "was cancelled" if reason.parent_state is State.CANCELLED else reason.parent_state
            return f"run {reason.parent}, which it waited for, {ending}"
    return "cancelled while it ran" if reason.while_running else "cancelled before it started"


def by_admin(run: StoredRun) -> str:
    """To follow the reason of a held or cancelled run, if an admin made it so."""
    action = {ReasonCode.HELD: "hold", ReasonCode.CANCELLED: "cancel"}.get(run.reason.code) if run.reason else None
    last = next((each for each in reversed(run.interventions) if each.action in (action, "release")), None)
    return f" (by the admin {last.by})" if last and last.action == action else ""


def begin_time(begin_at: float, now: float) -> str:
    return f"it may not begin before {moments.show(begin_at, now)}"


def past_begin_time(begin_at: float, now: float) -> str:
    return f"--begin was read as {moments.show(begin_at, now)}, so it delays nothing"


def dependency(run: StoredRun) -> str:
    awaited = [_runs(list(run.parents), NAMED_PARENTS)] if run.parents else []
    awaited += [f"sweep {sweep}" for sweep in run.parent_sweeps]
    others = " and perhaps others" if len(run.parents) + len(run.parent_sweeps) >= NAMED_PARENTS else ""
    words = f"waiting for {' and '.join(awaited)}{others} to end"
    return f"{words}, and run {run.held_parent} is held" if run.held_parent else words


def running(lease: Lease, worker: StoredGpu | None, this_host: str) -> str | None:
    stopping = {
        Stop.CANCEL: "it is being cancelled",
        Stop.REQUEUE: "it is being stopped, to be staged again",
        Stop.EARLY: "it trails its sweep, and is being stopped",
        Stop.PREEMPT: f"it is being pre-empted for run {lease.preempted_for}, and will be staged again",
    }
    parts = [stopping[lease.stop]] if lease.stop in stopping else []
    if lease.phase is Phase.RETURNING:
        parts.append("its command has ended, and its files are being read and moved back")
    allocation = worker.worker.allocation if worker and not worker.online else None
    if allocation and lease.host != this_host:
        parts.append(
            f"its worker on {lease.host} is gone: it is settled once Slurm says that job {allocation.job} is over"
        )
    elif worker and not worker.online and lease.host == this_host and not worker.silent:
        parts.append(f"GPU {worker.hardware.index} has no worker, and the command goes on: `gpuq up` adopts it")
    elif not worker or not worker.online:
        parts.append(
            f"its worker on {lease.host} is unreachable, and the command may still be running: "
            f"`gpuq abandon {lease.run}` gives it up"
        )
    return "; ".join(parts) or None


def wait(why: WaitReason, board: Board) -> str:
    shape, survey = why.shape, why.survey
    match why.code:
        case ReasonCode.STARTING:
            return "it is about to start"
        case ReasonCode.WAITING_FOR_ALLOCATION:
            needed = f"the {show_seconds(shape.span_s)} of its --time and --grace" if shape.span_s else "its --grace"
            return f"waiting for another Slurm job: those that could take it are ending, or don't have {needed} left"
        case ReasonCode.NO_WORKER:
            return f"no worker is up on {shape.host}" if survey else NO_WORKER
        case ReasonCode.QUOTA if why.holdings:
            return _quota(shape, why.holdings)
        case ReasonCode.NO_SUCH_DEVICE if strangers := _hosts_without_account(shape, board):
            return (
                f"the user {shape.owner} has no account on {some(strangers)}, or the directory server there is down, "
                "and no other host can meet the request"
            )
        case ReasonCode.NO_SUCH_DEVICE if can_be_served(shape, board.gpus):
            hosts = (board.hosts[name] for name in dict.fromkeys(gpu.host for gpu in serving(shape, board.gpus)))
            offers = (f"{host.name} has {_of_host(host.cores, host.memory_mib)}" for host in hosts)
            return (
                f"no known host can meet the request for {_of_host(shape.cpus, shape.mem_mib)}: {some(offers, 4, '; ')}"
            )
        case ReasonCode.WAITING_FOR_MEMORY | ReasonCode.WAITING_FOR_CPUS if why.hosts:
            is_memory = why.code is ReasonCode.WAITING_FOR_MEMORY
            need = _of_host(None, shape.mem_mib) if is_memory else _of_host(shape.cpus, None)
            return f"waiting for {need}: {some((_host_lack(each, shape, is_memory) for each in why.hosts), 3, '; ')}"
        case ReasonCode.NO_SUCH_DEVICE:
            known = some(_hardware(gpu, board) for gpu in board.gpus)
            return f"no known device can meet the request for {_request(shape)}: the queue has {known}"
        case ReasonCode.MAX_PARALLEL:
            return f"its sweep is at its limit of {count(shape.max_parallel or 0, 'run')} at once (--max-parallel)"
        case ReasonCode.WAITING_FOR_CPUS:
            full = {load.gpu.host: _no_core(load.gpu, board) for load, obstacle in survey if load.gpu.online}
            return f"waiting for a core: {some(full.values(), 3, '; ')}"
    # What won't pass by itself comes first, since only a few GPUs are named.
    survey = sorted(survey, key=lambda entry: entry[1] or len(Obstacle) + 1)
    named = "; ".join(f"{label(load.gpu, board)} {_obstacle(load, obstacle, shape)}" for load, obstacle in survey[:4])
    rest = f" and {len(survey) - 4:,} more" if len(survey) > 4 else ""
    return f"waiting for {_request(shape)}{_sharing(shape, survey, board)}: {named}{rest}{_turn(shape, why.line)}"


def _turn(shape: Shape, line: list[str]) -> str:
    if shape.owner not in line or len(line) == 1:
        return ""
    if ahead := line[: line.index(shape.owner)]:
        return f". It is the turn of {some(ahead, 3, ', then ')} before {shape.owner}"
    return f". It is the turn of {shape.owner} next"


def _quota(shape: Shape, holdings: Holdings) -> str:
    if holdings.returning >= MAX_RETURNING:
        return f"the files of {holdings.returning} runs of {shape.owner} are still being moved back"
    if holdings.has_full_logs:
        limit = show_mib(holdings.limits.max_logs_mib)
        return f"the logs of {shape.owner} have reached their limit of {limit} (max_logs): {_PRUNE}"
    if holdings.full_directory_on:
        limit, hosts = show_mib(holdings.limits.max_directory_mib), some(holdings.full_directory_on)
        return f"the members' directory of {shape.owner} on {hosts} is past its limit of {limit} (max_directory)"
    cap = f"cap of {count(int(holdings.cap), 'GPU')} (max_gpus)"
    return f"{shape.owner} holds {len(holdings.firm_keys)} of a {cap}, and only a --preemptible run may go beyond it"


def _hosts_without_account(shape: Shape, board: Board) -> list[str]:
    hosts = dict.fromkeys(gpu.host for gpu in serving(shape, board.gpus))
    return [name for name in hosts if shape.owner in board.hosts[name].strangers]


def _pause_note(pause: Pause | None) -> str:
    return f" ({pause.reason})" if pause and pause.reason else ""


def _runs(ids: list[int], most: int = 8) -> str:
    return f"{'run' if len(ids) == 1 else 'runs'} {some(sorted(ids), most)}"


def _of_host(cpus: float | None, mem_mib: float | None) -> str:
    parts = [] if cpus is None else [count(int(cpus), "core")]
    return " and ".join(parts if mem_mib is None else [*parts, f"{show_mib(int(mem_mib))} of host memory"])


def _host_lack(load: HostLoad, shape: Shape, is_memory: bool) -> str:
    name, free = load.host.name, load.free
    if load.reservation and not free.lack(Resources.of(shape)):
        return f"what {name} has left is held for run {load.reservation.waiting.run}"
    left = show_mib(int(free.mem_mib)) if is_memory else count(int(free.cpus), "core")
    users = [each.run for each in load.occupants if (each.need.mem_mib if is_memory else each.need.cpus)]
    return f"{name} has {left} left beside {_runs(users)}"


def _no_core(gpu: StoredGpu, board: Board) -> str:
    if gpu.health.pause and gpu.health.pause.is_of_host:
        return f"{gpu.host} is paused{_pause_note(gpu.health.pause)}"
    if gpu.condition.host_error:
        return f"{gpu.host} has an error ({gpu.condition.host_error})"
    return f"{gpu.host} has {count(board.hosts[gpu.host].cores, 'core')}, each with a run that uses no GPU"


def _request(shape: Shape) -> str:
    words = [count(shape.gpus, "GPU")]
    if shape.gpu_type:
        words.append(f"of type '{shape.gpu_type}'")
    if shape.vram_mib:
        words.append(f"with {show_mib(shape.vram_mib)}")
    if shape.on:
        words.append(f"among {some(shape.on)}")
    if shape.avoid:
        words.append("other than what it failed on")
    if shape.host or shape.gpus > 1:
        words.append(f"on {shape.host or 'one host'}")
    return " ".join(words)


def _sharing(shape: Shape, survey: Survey, board: Board) -> str:
    if shape.alone:
        return " to itself, having run out of memory while sharing"
    if not shape.auto and not shape.vram_mib:
        return ""
    measurable = [load.gpu for load, _ in survey if is_measurable(load.gpu)]
    if not measurable:
        return " to itself, because memory can't be measured here"
    estimate_mib = board.estimates.get(shape.group or "")
    if shape.auto and estimate_mib is None:
        return " to itself, until --vram auto has measured a trial"
    mib = demand_of(shape, measurable[0], estimate_mib).mib
    return f" with the {show_mib(mib)} that --vram auto estimates" if shape.auto and mib else ""


def _obstacle(load: GpuLoad, obstacle: Obstacle | None, shape: Shape) -> str:
    gpu, condition = load.gpu, load.gpu.condition
    runs = _runs([occupant.run for occupant in load.occupants])
    if load.occupants and all(occupant.is_leaving for occupant in load.occupants):
        runs += ", being stopped"
    match obstacle:
        case Obstacle.OFFLINE:
            return "is unreachable" if gpu.silent else "has no worker"
        case Obstacle.ERROR:
            return f"has an error ({gpu.error})"
        case Obstacle.PAUSED:
            return f"is paused{_pause_note(gpu.health.pause)}"
        case Obstacle.TAKEN if condition.taken:
            return f"is {other_queue(condition.taken)}"
        case Obstacle.FOREIGN if condition.foreign:
            return f"is {outsiders(condition.foreign)}"
        case Obstacle.FOREIGN:
            return f"has {show_mib((gpu.hardware.memory_total_mib or 0) - load.largest_mib())} in use outside gpuq"
        case Obstacle.UNCONFIRMED:
            return f"is {UNCONFIRMED}"
        case Obstacle.BUSY if takes_one_process(gpu) and (shape.per_gpu or shape.vram_mib or shape.auto):
            return f"is busy with {runs}, and in Exclusive_Process mode takes one run at a time unless it has --mps"
        case Obstacle.BUSY if not load.occupants:
            return "has its memory in common with somebody else's run"
        case Obstacle.BUSY:
            return f"is busy with {runs}"
        case Obstacle.FULL:
            return f"is full with {runs}"
        case Obstacle.NO_MEMORY:
            sharing = [occupant.run for each in (load, *load.siblings) for occupant in each.occupants]
            return f"has {show_mib(max(0, load.spare_mib()))} left beside {_runs(sharing)}"
        case Obstacle.RESERVED if load.reservation:
            return f"is held for run {load.reservation.waiting.run}"
        case Obstacle.NO_HOST_MEMORY | Obstacle.NO_CORES:
            return f"is free, but its host lacks the {'cores' if obstacle is Obstacle.NO_CORES else 'memory'}"
    return "is free"


# GPUs


def label(gpu: StoredGpu, board: Board) -> str:
    is_one_host = board.gpus[0].host == board.gpus[-1].host
    return f"GPU {gpu.hardware.index}" if is_one_host else f"GPU {gpu.hardware.index} on {gpu.host}"


def _hardware(gpu: StoredGpu, board: Board) -> str:
    facts = [gpu.hardware.name or "unverified", show_mib(gpu.hardware.memory_total_mib)]
    if gpu.hardware.solo:
        facts.append("one to a run")
    return f"{label(gpu, board)} ({', '.join(facts)})"


def offline(gpu: StoredGpu) -> str:
    if gpu.absence:
        return gpu.absence
    if gpu.silent:
        return f"its worker on {gpu.host} is unreachable"
    if gpu.worker.allocation:
        return f"its worker in Slurm job {gpu.worker.allocation.job} has left"
    if gpu.condition.error:
        return f"it had an error when its worker left ({gpu.condition.error}): mend that, then run `gpuq up`"
    return f"it has no worker: run `gpuq up` on {gpu.host}"


def paused(gpu: StoredGpu, board: Board, *, is_for_admin: bool) -> str:
    pause = gpu.health.pause
    if pause and pause.strikes:
        words = f"paused after {pause.strikes} runs in a row died with a device error"
        return f"{words}: {pause.evidence or ''}" if is_for_admin else words
    which = "--all" if pause and pause.is_of_host else gpu.hardware.index
    if any(other.host != gpu.host for other in board.gpus):
        which += f" --host {gpu.host}"
    remedy = f": `gpuq resume {which}` puts it back to work" if is_for_admin else ""
    return f"paused{_pause_note(pause)}{remedy}"


def pauses(board: Board) -> list[str]:
    """The reasons that were given for pausing GPUs, each once."""
    gpus_by_reason: dict[str, list[str]] = {}
    for gpu in board.gpus:
        if gpu.health.pause and gpu.health.pause.reason:
            gpus_by_reason.setdefault(gpu.health.pause.reason, []).append(label(gpu, board))
    return [
        f"{'every GPU is paused' if len(names) == len(board.gpus) else f'paused: {some(names, 4)}'} ({reason})"
        for reason, names in gpus_by_reason.items()
    ]


def reserved(run_id: int) -> str:
    return f"it is held for run {run_id}, which needs several GPUs"


def condition(found: Condition) -> str | None:
    """What keeps runs off a GPU, by its worker's account."""
    if error := found.host_error or found.error:
        return error
    if found.taken:
        return other_queue(found.taken)
    return outsiders(found.foreign) if found.foreign else None


def other_queue(other: OtherQueue) -> str:
    whose = f", of user {other.user}" if other.user else ""
    if other.is_waiting:
        return f"promised to another gpuq queue{whose}, which has waited longer"
    return f"in use by another gpuq queue{whose}"


def outsiders(foreign: Outsiders) -> str:
    names = list(map(_process, foreign.processes))
    if foreign.unexplained_mib:
        names.append(
            f"a process whose owner can't be seen ({show_mib(foreign.unexplained_mib)} that NVML lists for none)"
        )
    return "in use by " + (some(names, 3) or "a process whose owner can't be seen")


def _process(process: OutsideProcess) -> str:
    facts = ", ".join(filter(None, [process.user or "unknown user", process.command, show_mib(process.memory_mib)]))
    name = f"pid {process.pid} ({facts})"
    return name if process.run is None else f"{name} of run {process.run}, which was not given it"
