"""Why the runs of each lane wait, in a sentence."""

from gpuq.model import Board, Device, Shape
from gpuq.scheduling.placement import Survey, can_be_served, place
from gpuq.scheduling.seats import Obstacle, Seat, demand_of, device_order, is_measurable
from gpuq.text import count, some
from gpuq.units import show_mib

NO_WORKER = "no worker is up: start one for each GPU with `gpuq up`, or one with `gpuq worker --gpu 0`"


def explain(board: Board) -> dict[Shape, str]:
    reasons = {lane.shape: "it is about to start" for lane in board.lanes}

    def on_blocked(shape: Shape, survey: Survey | None) -> None:
        reasons[shape] = cannot_be_met(shape, board) or _obstacles(shape, survey, board)

    place(board, on_blocked)
    return reasons


def cannot_be_met(shape: Shape, board: Board) -> str | None:
    """Why no amount of waiting for the known devices will do."""
    if not board.devices:
        return NO_WORKER
    if can_be_served(shape, board.devices):
        return None
    known = [_describe(device, board) for device in sorted(board.devices, key=device_order)]
    return f"no known device can meet the request for {_request(shape)}: the queue has {some(known)}"


def label(device: Device, board: Board) -> str:
    is_alone = all(other.host == device.host for other in board.devices)
    return f"GPU {device.card.index}" + ("" if is_alone else f" on {device.host}")


def _describe(device: Device, board: Board) -> str:
    card = device.card
    facts = [card.name or "unverified", show_mib(card.memory_total_mib)]
    return f"{label(device, board)} ({', '.join(facts + ['one to a run'] * card.solo)})"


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


def _obstacles(shape: Shape, survey: Survey | None, board: Board) -> str:
    if survey is None:
        return f"its sweep is at its limit of {count(shape.max_parallel or 0, 'run')} at once (--max-parallel)"
    if not any(device.online for device in board.devices):
        return NO_WORKER
    if not shape.gpus:
        full = {seat.device.host: seat.device.worker.cores for seat, why in survey if why is Obstacle.FULL}
        hosts = [f"{host} has {count(cores, 'core')}, each with a run that uses no GPU" for host, cores in full.items()]
        return f"waiting for a core: {some(hosts, 3, '; ')}" if full else f"no worker is up on {shape.host}"
    # What won't pass by itself comes first, since only a few cards are named.
    survey = sorted(survey, key=lambda entry: entry[1].value if entry[1] else len(Obstacle) + 1)
    cards = [f"{label(seat.device, board)} {_obstacle(seat, obstacle)}" for seat, obstacle in survey]
    return f"waiting for {_request(shape)}{_sharing(shape, survey, board)}: {some(cards, 4, '; ')}"


def _sharing(shape: Shape, survey: Survey, board: Board) -> str:
    if shape.alone:
        return " to itself, having run out of memory while sharing"
    if not shape.auto and not shape.vram_mib:
        return ""
    measurable = [seat.device for seat, _ in survey if is_measurable(seat.device)]
    if not measurable:
        return " to itself, because memory can't be measured here"
    if shape.auto and shape.group not in board.estimates:
        return " to itself, until --vram auto has measured a trial"
    mib = demand_of(shape, measurable[0], board.estimates).mib
    return f" with the {show_mib(mib)} that --vram auto estimates" if shape.auto and mib else ""


def _obstacle(seat: Seat, obstacle: Obstacle | None) -> str:
    condition = seat.device.condition
    runs = f"run{'s' * (len(seat.tenants) > 1)} {some(sorted(tenant.run for tenant in seat.tenants))}"
    match obstacle:
        case None:
            return "is free"
        case Obstacle.OFFLINE:
            return "is unreachable" if seat.device.silent else "has no worker"
        case Obstacle.ERROR:
            return f"has an error ({condition.error})"
        case Obstacle.PAUSED:
            return "is paused"
        case Obstacle.TAKEN:
            return f"is {condition.taken}"
        case Obstacle.FOREIGN if condition.foreign:
            return f"is {condition.foreign}"
        case Obstacle.FOREIGN:
            return f"has {show_mib(condition.outside_mib)} in use outside gpuq"
        case Obstacle.BUSY:
            return f"is busy with {runs}"
        case Obstacle.FULL:
            return f"is full with {runs}"
        case Obstacle.NO_MEMORY:
            return f"has {show_mib(max(0, seat.spare_mib()))} left beside {runs}"
        case Obstacle.HELD:
            return f"is held for run {seat.hold and seat.hold.waiting.run}"
