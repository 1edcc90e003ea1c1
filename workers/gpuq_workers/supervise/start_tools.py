"""What all the attempts of one worker share."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from gpuq.attempt.local import LocalAttempt
from gpuq.attempt.retrying import RETRY_S
from gpuq.base.settings import Home
from gpuq.errors import Unavailable
from gpuq.model import Allocation, Outcome, StoredGpu
from gpuq.store import Store
from gpuq.store.messages.bus import worker_topic
from gpuq_workers.monitor.usage import Usage
from gpuq_workers.supervise.code_check import CodeCheck
from gpuq_workers.supervise.host_check import HostCheck
from gpuq_workers.supervise.launcher import Launcher
from gpuq_workers.supervise.unknown_users import UnknownUsers


class StartTools:
    def __init__(self, store: Store, home: Home, allocation: Allocation | None) -> None:
        self.store, self.home, self.allocation = store, home, allocation
        self.cwd = os.getcwd()
        self.launcher = Launcher()
        self.host_check = HostCheck(home, store.id)
        self.unknown_users = UnknownUsers(store)
        self.code_check = CodeCheck(store)
        self.usage: dict[int, Usage] = {}  # by lease. The monitor fills it in
        self.early_stopping_began = threading.Event()
        self.on_served: Callable[[], None] = lambda: None
        self.on_end: Callable[[LocalAttempt, Outcome], Outcome] = lambda attempt, outcome: outcome
        self.on_trouble: Callable[[], None] = lambda: None

    def report_trouble(self, trouble: str) -> None:
        """Keeps runs off this host for as long as it can start none."""
        self.host_check.report(trouble)
        self.request_readings()

    def request_readings(self, gpus: tuple[StoredGpu, ...] = ()) -> None:
        """Has the monitors store what stands in the way, and waits, or the run would be placed here again at once."""
        self.on_trouble()
        self.tell_workers(gpus[1:], b"wake")
        time.sleep(RETRY_S)

    def tell_workers(self, gpus: tuple[StoredGpu, ...], message: bytes) -> None:
        with contextlib.suppress(Unavailable):
            for gpu in gpus:
                self.store.bus.publish(worker_topic(gpu.key), message)
