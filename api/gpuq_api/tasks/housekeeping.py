"""What the service does unasked, each on a thread of its own."""

import logging
import threading
import time
from collections.abc import Callable

from gpuq.attempt.metrics.leftovers import read_leftovers
from gpuq.base import codec
from gpuq.errors import GpuqError, Unavailable
from gpuq.model import Reading
from gpuq.store.bus import READINGS
from gpuq_api.context import Context
from gpuq_api.shared import directories
from gpuq_api.tasks.earlier_jobs import EarlierJobs
from gpuq_api.tasks.rescoring import rescore_waiting
from gpuq_api.tasks.webhooks import Webhooks

log = logging.getLogger(__name__)

TEND_EVERY_S = 0.5
SILENCE_CHECK_EVERY_S = 1
QUIET_S = 7
LAST_CALL_S = 3


def start(context: Context) -> None:
    _repeat(context, TEND_EVERY_S, lambda: _tend_queue(context))
    _repeat(context, SILENCE_CHECK_EVERY_S, SilenceCheck(context).run)
    _repeat(context, 0.5, context.logs.collect)
    _repeat(context, 5, lambda: read_leftovers(context.store, context.home))
    _repeat(context, 2, lambda: rescore_waiting(context.store, context.home, 5))
    _repeat(context, 5, context.logs.dismiss_absent_services)
    _repeat(context, 0.5, Webhooks(context).deliver_due)
    _repeat(context, 1, context.cluster.tend)
    _repeat(context, 2, EarlierJobs(context.store, context.home).tend)
    _repeat(context, 600, lambda: context.hub.keep_only({gpu.key for gpu in context.store.board.read().gpus}))
    if members := context.members:
        _repeat(context, 0.5, members.watch.follow)
        _repeat(context, 2, members.note_deletions)
        _repeat(context, directories.MEASURE_EVERY_S, members.directories.tend)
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


def _tend_queue(context: Context) -> None:
    board = context.store.board.read()
    context.orphans.tend(board)
    if board.chores:  # there may be no worker, and so no scheduler, to do them
        context.store.actions.finish_chores()


class SilenceCheck:
    """A worker that is cut off or frozen still seems to listen, so its readings are what shows it alive."""

    def __init__(self, context: Context) -> None:
        self._store, self._hub = context.store, context.hub
        self._online_since: dict[str, float] = {}

    def run(self) -> None:
        now = time.monotonic()
        online = [gpu.key for gpu in self._store.board.read().gpus if gpu.online]
        self._online_since = {key: self._online_since.get(key, now) for key in online}
        quiet = {key for key in online if min(now - self._online_since[key], self._hub.silence_s(key)) > QUIET_S}
        for key in self._still_quiet(quiet) if quiet else ():
            self._store.gpus.mark_silent(key)

    def _still_quiet(self, keys: set[str]) -> set[str]:
        """Listens on a new connection: it may be this service that was cut off, and its old one that is deaf."""
        with self._store.bus.subscribe(READINGS) as readings:
            deadline = time.monotonic() + LAST_CALL_S
            while keys and (left := deadline - time.monotonic()) > 0:
                if message := readings.receive(left):
                    keys = keys - {codec.loads(Reading, message[1].decode(errors="surrogateescape")).gpu_key}
        return keys
