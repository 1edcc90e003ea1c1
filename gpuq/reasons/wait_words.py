"""Why a run that is ready has not started, in words. `scheduling/waits.py` finds the facts."""

from gpuq.base.text import count, some
from gpuq.base.units import show_mib, show_seconds
from gpuq.model import Board, Shape, StoredGpu
from gpuq.reasons import packing_words
from gpuq.reasons.gpu_words import UNCONFIRMED, label, other_queue, outsiders, pause_note
from gpuq.reasons.outcome_words import PRUNE_ADVICE
from gpuq.reasons.run_words import run_list
from gpuq.scheduling.booking import demand_of, is_measurable, takes_one_process
from gpuq.scheduling.capacity import Survey
from gpuq.scheduling.eligibility import can_be_served, serving
from gpuq.scheduling.fairness import MAX_RETURNING, Holdings
from gpuq.scheduling.gpu_load import GpuLoad, Obstacle
from gpuq.scheduling.host_load import HostLoad
from gpuq.scheduling.waits import WaitReason
from gpuq.views import ReasonCode

NO_WORKER = "no worker is up: start one for each GPU with `gpuq up`, or one with `gpuq worker --gpu 0`"
NO_ALLOCATION = "waiting for a Slurm job to start: see `gpuq cluster status`"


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
        case ReasonCode.NO_SUCH_DEVICE if lacking := _hosts_without_account(shape, board):
            return (
                f"the user {shape.owner} has no account on {some(lacking)}, or the directory server there is down, "
                "and no other host can meet the request"
            )
        case ReasonCode.NO_SUCH_DEVICE if can_be_served(shape, board.gpus):
            hosts = (board.hosts[name] for name in dict.fromkeys(gpu.host for gpu in serving(shape, board.gpus)))
            offers = (f"{host.name} has {_cores_and_memory(host.cores, host.memory_mib)}" for host in hosts)
            need = _cores_and_memory(shape.cpus, shape.mem_mib)
            return f"no known host can meet the request for {need}: {some(offers, 4, '; ')}"
        case ReasonCode.WAITING_FOR_MEMORY | ReasonCode.WAITING_FOR_CPUS if why.hosts:
            is_memory = why.code is ReasonCode.WAITING_FOR_MEMORY
            need = _cores_and_memory(None, shape.mem_mib) if is_memory else _cores_and_memory(shape.cpus, None)
            shortages = (_host_shortage(each, shape, is_memory) for each in why.hosts)
            return f"waiting for {need}: {some(shortages, 3, '; ')}"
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
        return f"the logs of {shape.owner} have reached their limit of {limit} (max_logs): {PRUNE_ADVICE}"
    if holdings.full_directory_on:
        limit, hosts = show_mib(holdings.limits.max_directory_mib), some(holdings.full_directory_on)
        return f"the members' directory of {shape.owner} on {hosts} is past its limit of {limit} (max_directory)"
    cap = f"cap of {count(int(holdings.cap), 'GPU')} (max_gpus)"
    return f"{shape.owner} holds {len(holdings.firm_keys)} of a {cap}, and only a --preemptible run may go beyond it"


def _hosts_without_account(shape: Shape, board: Board) -> list[str]:
    hosts = dict.fromkeys(gpu.host for gpu in serving(shape, board.gpus))
    return [name for name in hosts if shape.owner in board.hosts[name].strangers]


def _cores_and_memory(cpus: float | None, mem_mib: float | None) -> str:
    parts = [] if cpus is None else [count(int(cpus), "core")]
    return " and ".join(parts if mem_mib is None else [*parts, f"{show_mib(int(mem_mib))} of host memory"])


def _host_shortage(load: HostLoad, shape: Shape, is_memory: bool) -> str:
    name, free = load.host.name, load.free
    if load.reservation and not free.shortage(shape):
        return f"what {name} has left is held for run {load.reservation.waiting.run}"
    left = show_mib(int(free.mem_mib)) if is_memory else count(int(free.cpus), "core")
    users = [each.run for each in load.bookings if (each.mem_mib if is_memory else each.cpus)]
    return f"{name} has {left} left beside {run_list(users)}"


def _no_core(gpu: StoredGpu, board: Board) -> str:
    if gpu.health.pause and gpu.health.pause.is_of_host:
        return f"{gpu.host} is paused{pause_note(gpu.health.pause)}"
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
        return f" to itself, having run out of memory{' or time' * shape.is_measured} while sharing"
    if survey and (words := packing_words.limit(shape, survey[0][0].gpu, board.packings.get(shape.group or ""))):
        return words
    if not shape.auto and not shape.vram_mib:
        return ""
    measurable = [load.gpu for load, _ in survey if is_measurable(load.gpu)]
    if not measurable:
        return " to itself, because memory can't be measured here"
    estimate_mib = board.estimates.get(shape.group or "")
    if shape.auto and estimate_mib is None:
        return " to itself, until --vram auto has measured a trial"
    mib = demand_of(shape, measurable[0], estimate_mib, board.packings).mib
    return f" with the {show_mib(mib)} that --vram auto estimates" if shape.auto and mib else ""


def _obstacle(load: GpuLoad, obstacle: Obstacle | None, shape: Shape) -> str:
    gpu, condition = load.gpu, load.gpu.condition
    runs = run_list([booking.run for booking in load.bookings])
    if load.bookings and all(booking.is_stopping for booking in load.bookings):
        runs += ", being stopped"
    match obstacle:
        case Obstacle.OFFLINE:
            return "is unreachable" if gpu.silent else "has no worker"
        case Obstacle.ERROR:
            return f"has an error ({gpu.error})"
        case Obstacle.PAUSED:
            return f"is paused{pause_note(gpu.health.pause)}"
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
        case Obstacle.BUSY if not load.bookings:
            return "has its memory in common with somebody else's run"
        case Obstacle.BUSY:
            return f"is busy with {runs}"
        case Obstacle.FULL:
            return f"is full with {runs}"
        case Obstacle.NO_MEMORY:
            sharing = [booking.run for each in (load, *load.siblings) for booking in each.bookings]
            return f"has {show_mib(max(0, load.spare_mib()))} left beside {run_list(sharing)}"
        case Obstacle.RESERVED if load.reservation:
            return f"is held for run {load.reservation.waiting.run}"
        case Obstacle.NO_HOST_MEMORY | Obstacle.NO_CORES:
            return f"is free, but its host lacks the {'cores' if obstacle is Obstacle.NO_CORES else 'memory'}"
        case Obstacle.NO_HOST_MEMORY_TO_SHARE | Obstacle.NO_CORES_TO_SHARE:
            lacking = "cores" if obstacle is Obstacle.NO_CORES_TO_SHARE else "memory"
            return f"has {runs}, and its host lacks the {lacking} for another"
    return "is free"


def _hardware(gpu: StoredGpu, board: Board) -> str:
    facts = [gpu.hardware.name or "unverified", show_mib(gpu.hardware.memory_total_mib)]
    if gpu.hardware.solo:
        facts.append("one to a run")
    return f"{label(gpu, board)} ({', '.join(facts)})"
