"""What the service does unasked, each on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

from gpuq.errors import GpuqError, Unavailable
from gpuq_api import webhooks
from gpuq_api.context import Context

log = logging.getLogger(__name__)

SILENT_AFTER_S = 10


def start(context: Context) -> None:
    _repeat(context, 0.5, Rounds(context).tend_queue)
    _repeat(context, 0.5, context.logs.collect)
    _repeat(context, 0.5, lambda: webhooks.deliver_due(context))
    if server := context.server:
        _repeat(context, 0.1, lambda: server.keep_running(context.store.connection))


def _repeat(context: Context, interval_s: float, task: Callable[[], None]) -> None:
    def loop() -> None:
        last_complaint = ""
        while not context.hub.is_closing:
            try:
                task()
                last_complaint = ""
            except Unavailable:
                pass
            except (GpuqError, OSError) as error:
                if str(error) != last_complaint:
                    log.error("%s", last_complaint := str(error))
                time.sleep(0.5)
            except Exception:
                log.exception("housekeeping failed")
                time.sleep(5)
            time.sleep(interval_s)

    threading.Thread(target=loop, daemon=True).start()


class Rounds:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._online_since: dict[str, float] = {}

    def tend_queue(self) -> None:
        """A worker that is cut off or frozen still seems to listen, so its readings are what shows it alive."""
        context, now = self._context, time.monotonic()
        board = context.store.leases.board()
        online = [device.key for device in board.devices if device.online]
        self._online_since = {key: self._online_since.get(key, now) for key in online}
        for key, since in self._online_since.items():
            if min(now - since, context.hub.silence_s(key)) > SILENT_AFTER_S:
                context.store.devices.mark_silent(key)
        context.orphans.tend(board)
        context.store.leases.dispatch(board)
