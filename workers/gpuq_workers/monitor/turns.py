"""This queue's place in the line for one GPU that other queues of the machine also use."""

import threading
import time
from collections.abc import Callable

from gpuq.attempt.gpu_lock import GpuLock, ticket_now
from gpuq.model import Board, OtherQueue, Shape, StoredGpu
from gpuq.scheduling.gpu_load import TEMPORARY_OBSTACLES, Obstacle
from gpuq.scheduling.placement import place

# The other queue's run is still in the GPU's last reading when its lock is gone, and looks like an outsider.
AFTERIMAGE_S = 3
BUCKETS_LOOKED_AT = 16  # of each lane


class TurnTaker:
    def __init__(self, lock: GpuLock, gpu: StoredGpu) -> None:
        self._lock, self._gpu = lock, gpu
        self._mutex = threading.Lock()
        self._taken_at = -float("inf")
        self._wide_run: int | None = None
        self.taken: OtherQueue | None = None
        self.since: int | None = None

    def has_changed(self) -> bool:
        return self._lock.taken() != self.taken

    def leave_line(self) -> None:
        with self._mutex:
            self.since = None
            self._lock.wait_since(None)

    def update(self, read_board: Callable[[], Board]) -> None:
        """Stands in line for as long as a run of this queue waits for the GPU and has not had it."""
        self.taken = self._lock.taken()
        if self.taken:
            self._taken_at = time.monotonic()
        elif self.since is None:
            return
        board = read_board()
        wanted = self._wanted_by(board)
        if not wanted:
            self.leave_line()
            return
        wide = [run for run, shape in wanted.items() if shape.gpus > 1]
        with self._mutex:
            if self.since is None and not self.taken:
                return
            # A wide run that started on other GPUs has had this ticket's turn, and the next must not use it again.
            if self.since is None or (len(wide) == len(wanted) and self._wide_run not in (None, *wide)):
                self.since = ticket_now()
            self._wide_run = min(wide, default=None)
            tickets = [self.since]
            # One ticket for all GPUs of a wide run, or two queues could each be first in line for half of them.
            if wide:
                tickets += [each.condition.waiting_since or self.since for each in self._siblings(board)]
            self._lock.wait_since(min(tickets))
        self.taken = self._lock.taken()

    def _siblings(self, board: Board) -> list[StoredGpu]:
        mine = self._gpu
        return [each for each in board.gpus if each.host == mine.host and each.online and each.key != mine.key]

    def _wanted_by(self, board: Board) -> dict[int, Shape]:
        """The runs that are next for this GPU."""
        key, plan = self._gpu.key, place(board)
        # A run that has its lease but not the lock still waits, and must not lose its place for having tried.
        leased = () if self._lock.is_held() else board.leases
        wanted = {lease.run: lease.shape for lease in leased if key in lease.gpu_keys}
        wanted |= {grant.run: grant.bucket.shape for grant in plan.grants if any(gpu.key == key for gpu in grant.gpus)}
        granted = {grant.run for grant in plan.grants}
        fleeting = (Obstacle.FOREIGN,) if time.monotonic() - self._taken_at < AFTERIMAGE_S else ()
        for bucket in (bucket for lane in plan.board.lanes for bucket in lane.buckets[:BUCKETS_LOOKED_AT]):
            shape, waiting = bucket.shape, next((each for each in bucket.head if each.run not in granted), None)
            if waiting is None or plan.is_at_max_parallel(shape) or plan.order.is_held_back(shape):
                continue
            here = {load.gpu.key: why for load, why in plan.survey(shape, waiting) if load.gpu.host == self._gpu.host}
            within_reach = sum(why in (None, *TEMPORARY_OBSTACLES, *fleeting) for why in here.values())
            if key in here and here[key] in (None, Obstacle.TAKEN, *fleeting) and 0 < shape.gpus <= within_reach:
                wanted[waiting.run] = shape
        return wanted
