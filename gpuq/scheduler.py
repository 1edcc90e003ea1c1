"""The scheduler: one worker at a time places all runs, and every other stands by to take its place.

Holding the role costs no write. The holder broadcasts its term each second, and whoever stops hearing that stands for
election. A term fences what is granted under it, so a scheduler that wakes up after being replaced grants nothing.
"""

import contextlib
import logging
import math
import os
import threading
import time

from gpuq.errors import GpuqError, Unavailable, WrongStore
from gpuq.model import StoredGpu
from gpuq.model.freezing import FreezeCause
from gpuq.scheduling.placement import place
from gpuq.scheduling.preemption import preempt
from gpuq.scheduling.thawing import loans
from gpuq.store import Store
from gpuq.store.election import Candidate
from gpuq.store.jobs import Jobs
from gpuq.store.messages import bus

log = logging.getLogger(__name__)

HEARTBEAT_S = 1.0
# After this long without a heartbeat, a scheduler whose worker is gone is replaced. After that long, any is.
GONE_AFTER_S = 1.5
SILENT_AFTER_S = 4.0
GRANTS_AT_ONCE = 100
RETRY_S = 0.2
# When the store's clock jumps ahead, every run looks older until its host has corrected its start time.
CLOCK_STEP_S = 2.0
CLOCK_SETTLES_S = 5.0


class Scheduler:
    def __init__(self, store: Store, jobs: Jobs, gpu: StoredGpu) -> None:
        self._store, self._jobs, self._gpu = store, jobs, gpu
        self._term: str | None = None
        self._is_retired = False
        self._heard: tuple[str | None, float] = None, time.monotonic()
        self._vacancy = threading.Event()
        self._clock_lead_s, self._clock_stepped_at = math.inf, -math.inf

    def hear(self, message: bytes) -> None:
        """Takes what comes on the scheduler's topic: a term, or nothing from a scheduler that resigns."""
        if message:
            self._heard = message.decode(), time.monotonic()
        else:
            self._vacancy.set()

    def reconnected(self) -> None:
        """Forgets the scheduler's silence: whoever was cut off could not have heard it."""
        self._heard = None, time.monotonic()

    def run(self) -> None:
        """Leads or stands by, until it has retired or raises WrongStore."""
        while not self._is_retired:
            try:
                if term := self._stand():
                    self._lead(term)
                    self._term = None
                self._await_vacancy()
            except Unavailable:
                self._step_aside()
            except WrongStore:
                raise
            except Exception:
                log.exception("placing runs failed")
                self._step_aside()

    def retire(self) -> None:
        self._is_retired = True
        self._resign()

    def _step_aside(self) -> None:
        """Resigns after a failure. If the store answers, the trouble is its own, and the others get a head start."""
        has_resigned = self._resign()
        self.reconnected()
        time.sleep(HEARTBEAT_S if has_resigned else RETRY_S)

    def _resign(self) -> bool:
        term, self._term = self._term, None
        with contextlib.suppress(GpuqError):
            if term:
                self._store.election.resign(term)
                return True
        return False

    def _stand(self) -> str | None:
        """Stands for election. Returns the term, if it has won."""
        term, heard_at = self._heard
        silent_term = term if time.monotonic() - heard_at >= SILENT_AFTER_S else None
        candidate = Candidate(os.urandom(8).hex(), self._gpu.key, self._gpu.host, os.getpid())
        holder = self._store.election.stand(candidate, silent_term)
        if holder.term != term:
            self._heard = holder.term, time.monotonic()
        return holder.term if holder == candidate else None

    def _await_vacancy(self) -> None:
        wait_s = GONE_AFTER_S / 3
        while not self._vacancy.wait(wait_s) and (wait_s := self._heard[1] + GONE_AFTER_S - time.monotonic()) > 0:
            pass
        self._vacancy.clear()

    def _lead(self, term: str) -> None:
        """Places runs until the term is over."""
        self._term = term
        try:
            with self._store.bus.subscribe(bus.PLACEMENT) as events:
                beat_at, has_more = -HEARTBEAT_S, True
                while not self._is_retired:
                    events.wait(0 if has_more else max(0, beat_at + HEARTBEAT_S - time.monotonic()))
                    is_beat = time.monotonic() - beat_at >= HEARTBEAT_S
                    if is_beat:
                        holder = self._store.election.holder()
                        if holder is None or holder.term != term:
                            break
                        self._store.bus.publish(bus.SCHEDULER, term)
                        beat_at = time.monotonic()
                    has_more = self.round(term, check_workers=is_beat or has_more)
        except TermOver:
            pass
        finally:
            self._store.board.forget()

    def round(self, term: str, *, check_workers: bool) -> bool:
        """Starts runs, pre-empts runs, and carries the chores on. Returns whether there is more to do at once."""
        board = self._store.board.read(check_workers=check_workers)
        is_clock_settled = self._watch_clock(board.now)
        plan, has_more = place(board, GRANTS_AT_ONCE), bool(board.chores)
        if self._store.freezes.grant_thaws(term, board, plan.grants):
            return True
        if grants := [grant for grant in plan.grants if not grant.frozen_lease]:
            leases = self._store.leases.grant(term, board, grants)
            if leases is None:
                raise TermOver
            self._jobs.deliver(leases)
            has_more |= plan.is_partial or len(leases) < len(grants)
        if any(self._store.freezes.ask(lease.id, FreezeCause.LENT, borrower) for lease, borrower in loans(board)):
            return True
        if is_clock_settled and (preemption := preempt(board)):
            has_more |= self._store.leases.preempt(term, preemption)
        if board.chores:
            self._store.actions.do_chores()
        return has_more

    def _watch_clock(self, store_time: float) -> bool:
        """Notes whether the store's clock has stepped ahead. Returns whether the runs' ages can be trusted."""
        lead_s = store_time - time.monotonic()
        if lead_s > self._clock_lead_s + CLOCK_STEP_S:
            self._clock_stepped_at = time.monotonic()
        self._clock_lead_s = lead_s
        return time.monotonic() > self._clock_stepped_at + CLOCK_SETTLES_S


class TermOver(Exception):
    """Another worker has become the scheduler."""
