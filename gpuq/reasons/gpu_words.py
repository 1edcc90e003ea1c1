"""The state of a GPU, in words."""

from gpuq.base.text import some
from gpuq.base.units import show_mib
from gpuq.model import Board, Condition, OtherQueue, Outsiders, Pause, StoredGpu
from gpuq.model.gpu import OutsideProcess

UNVERIFIED = "unverified: its host has no NVIDIA driver, so runs are pinned by index and nothing is measured"
UNCONFIRMED = "being checked for memory that its last run left"


def label(gpu: StoredGpu, board: Board) -> str:
    is_one_host = board.gpus[0].host == board.gpus[-1].host
    return f"GPU {gpu.hardware.index}" if is_one_host else f"GPU {gpu.hardware.index} on {gpu.host}"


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
    return f"paused{pause_note(pause)}{remedy}"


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


def pause_note(pause: Pause | None) -> str:
    return f" ({pause.reason})" if pause and pause.reason else ""
