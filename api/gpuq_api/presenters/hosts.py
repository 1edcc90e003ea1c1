"""Hosts as users see them."""

from gpuq.model import Board
from gpuq.scheduling.capacity import Capacity
from gpuq.views import Confinement, Host
from gpuq_api.presenters.timestamps import optional_timestamp


def hosts(board: Board) -> list[Host]:
    loads, online = Capacity(board).hosts, {gpu.host for gpu in board.gpus if gpu.online}
    jobs = {gpu.host: gpu.worker.allocation for gpu in board.gpus if gpu.worker.allocation}
    proved = {gpu.host for gpu in board.gpus if gpu.condition.can_freeze}
    return [
        Host(
            name=load.host.name,
            state="online" if load.host.name in online else "offline",
            cpus=load.host.cores,
            cpus_reserved=sum(booking.cpus for booking in load.bookings),
            memory_mib=load.host.memory_mib,
            memory_reserved_mib=sum(booking.mem_mib for booking in load.bookings),
            confinement=Confinement(load.host.memory_confinement, load.host.device_confinement),
            slurm_job=job.job if (job := jobs.get(load.host.name)) else None,
            ends_at=optional_timestamp(job.ends_at if job else None),
            freezing="yes" if load.host.name in proved else "no",
        )
        for load in (loads[name] for name in dict.fromkeys(gpu.host for gpu in board.gpus))
    ]
