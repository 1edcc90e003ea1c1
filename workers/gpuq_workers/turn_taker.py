"""This queue's place in the line for one card that other queues of the machine also use."""

import threading
from collections.abc import Callable

from gpuq.devices.turns import CardLock, ticket_now
from gpuq.model import Board, Device, Shape
from gpuq.scheduling.placement import Survey, place
from gpuq.scheduling.seats import PASSING, Obstacle


class TurnTaker:
    def __init__(self, lock: CardLock, device: Device) -> None:
        self._lock, self._device = lock, device
        self._mutex = threading.Lock()
        self.taken: str | None = None
        self.since: int | None = None

    def has_changed(self) -> bool:
        return self._lock.taken() != self.taken

    def leave_line(self) -> None:
        with self._mutex:
            self.since = None
            self._lock.wait_since(None)

    def update(self, read_board: Callable[[], Board]) -> None:
        """Stands in line for as long as a run of this queue waits for the card and has not had it."""
        self.taken = self._lock.taken()
        if not self.taken and self.since is None:
            return
        board = read_board()
        shapes = self._wanted_by(board)
        if not shapes:
            self.leave_line()
            return
        with self._mutex:
            if self.since is None and not self.taken:
                return
            tickets = [self.since or ticket_now()]
            self.since = tickets[0]
            # One ticket for all cards of a wide run, or two queues could each be first in line for half of them.
            if any(shape.gpus > 1 for shape in shapes):
                siblings = (each for each in board.devices if each.host == self._device.host and each.online)
                tickets += [each.condition.waiting_since for each in siblings if each.condition.waiting_since]
            self._lock.wait_since(min(tickets))
        self.taken = self._lock.taken()

    def _wanted_by(self, board: Board) -> list[Shape]:
        key = self._device.key
        # A run that has its lease has yet to take the lock, or else this queue would have left the line.
        shapes = [lease.shape for lease in board.leases if key in lease.devices and not self.taken]

        def on_blocked(shape: Shape, survey: Survey | None) -> None:
            here = {seat.device.key: why for seat, why in survey or [] if seat.device.host == self._device.host}
            within_reach = sum(why is None or why in PASSING for why in here.values())
            if key in here and here[key] in (None, Obstacle.TAKEN) and 0 < shape.gpus <= within_reach:
                shapes.append(shape)

        grants = place(board, on_blocked).grants
        return shapes + [grant.shape for grant in grants if any(each.key == key for each in grant.devices)]
