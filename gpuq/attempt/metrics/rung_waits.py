"""Looking after the runs of a sweep that wait at a rung: `early_stopping/waiting.py` decides, and this carries it out.

A sweep is planned by the worker of a run that has just arrived, or else by that of its oldest waiting run. Two plans at
once do no harm, since the store checks each step.
"""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from gpuq.attempt.metrics.rungs import SettingRuns, described, key_of, name_of
from gpuq.errors import Unavailable, WrongStore
from gpuq.model import Board, Lease, Phase, Stop
from gpuq.model.freezing import REFUSAL_LASTS_S, FreezeCause
from gpuq.model.rungs import SettingRecord, Trace
from gpuq.scheduling.capacity import Capacity
from gpuq.scheduling.early_stopping import waiting
from gpuq.scheduling.early_stopping.rule import Schedule
from gpuq.scheduling.early_stopping.rung_places import Place, place_of
from gpuq.scheduling.early_stopping.waiting import Activity, Seed, Setting
from gpuq.scheduling.placement import place
from gpuq.scheduling.thawing import as_frozen, ends_without_thaw, needs_of
from gpuq.store import Store
from gpuq.store.measured.rungs import SettingKey

log = logging.getLogger(__name__)

# Not all that matters is on the board: a waiting run may have been cancelled, or the ranking changed.
PLAN_AGAIN_S = 5
UNLIMITED_MIB = 2**40


class RungWaits:
    """One worker's part. Only one thread at a time may use it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._planned: tuple[object, float] = None, -math.inf

    def tend(self, own_leases: Collection[int]) -> None:
        """Plans the sweeps that are this worker's turn, if anything has changed. It takes the leases that may wait."""
        if not own_leases:
            return
        board = self._store.board.read()
        facts = [(each.id, each.revision) for each in board.leases], board.gpus, board.staged
        if facts == self._planned[0] and time.monotonic() < self._planned[1] + PLAN_AGAIN_S:
            return
        for waiters in _waiters_by_sweep(board):
            arrived = [lease for lease in waiters if lease.phase is Phase.CLAIMED]
            if any(lease.id in own_leases for lease in arrived or waiters[:1]):
                self._plan(board, waiters)
        self._planned = facts, time.monotonic()

    def _plan(self, board: Board, waiters: list[Lease]) -> None:
        try:
            _Sweep(self._store, board, waiters).carry_out()
        except (Unavailable, WrongStore):
            raise
        except Exception:
            log.exception("sweep %s can't be judged, so its waiting runs go on", waiters[0].sweep)
            for lease in waiters:
                self._store.freezes.leave_rung(lease.id)


def _waiters_by_sweep(board: Board) -> list[list[Lease]]:
    """The leases that wait at a rung and have a worker, oldest first."""
    online, by_sweep = {gpu.key for gpu in board.gpus if gpu.online}, defaultdict(list)
    for lease in sorted(board.leases, key=lambda lease: lease.id):
        if lease.at_rung and lease.worker in online and not lease.stop and lease.phase is not Phase.RETURNING:
            by_sweep[lease.sweep].append(lease)
    return list(by_sweep.values())


class _Sweep:
    """A sweep at one moment, under the ranking of its oldest waiting run."""

    def __init__(self, store: Store, board: Board, waiters: list[Lease]) -> None:
        self._store, self._board, self._waiters = store, board, {lease.run: lease for lease in waiters}
        self._leases = {lease.run: lease for lease in board.leases}
        ids = store.runs.ids(store.runs.sweep_scope(waiters[0].sweep or 0))
        self._runs = {run.id: run for run in store.runs.read(ids)}

    def carry_out(self) -> None:
        first = self._runs[min(self._waiters)]
        key, schedule = key_of(first), Schedule.of(first.submission.options)
        assert key
        assert schedule
        settings = self._read_settings(key)
        places = self._places(schedule, settings)
        planned = [self._setting(name, setting, key, places) for name, setting in settings.items()]
        plan = waiting.plan(schedule, planned, self._free_mib(), self._spare_gpus())
        for name, decision in plan.decisions.items():
            setting = settings[name]
            lease = next(self._waiters[run] for run in setting.open_ids if run in self._waiters)
            decision = described(decision, key.ranking, places[decision.rung], setting, lease.run)
            self._store.rungs.apply(replace(key, name=name), lease.id, decision, setting.open_ids, setting.sound_ids)
        for run in plan.to_continue:
            self._store.freezes.leave_rung(self._waiters[run].id)
        for run in plan.to_freeze:
            self._store.freezes.ask(self._waiters[run].id, FreezeCause.RUNG)

    def _read_settings(self, key: SettingKey) -> dict[str, SettingRuns]:
        runs_by_name, records = defaultdict(list), self._store.rungs.records(key)
        for run in self._runs.values():
            runs_by_name[name_of(run)].append(run)
        return {name: SettingRuns.of(runs, records.get(name, SettingRecord())) for name, runs in runs_by_name.items()}

    def _places(self, schedule: Schedule, settings: dict[str, SettingRuns]) -> dict[int, Place]:
        """Where the rungs lie at which runs wait."""
        traces = {run: trace for setting in settings.values() for run, trace in setting.traces.items()}
        places = {}
        for run, lease in self._waiters.items():
            rung = lease.at_rung or 0
            is_wanted = rung not in places and rung in schedule.rungs and run in traces
            if is_wanted and (found := place_of(rung, traces[run], traces.values())):
                places[rung] = found
        return places

    def _setting(self, name: str, setting: SettingRuns, key: SettingKey, places: dict[int, Place]) -> Setting:
        seeds = [self._seed(run, setting.traces.get(run), places) for run in setting.open_ids]
        standings = {rung: found for rung, at in places.items() if (found := at.standing(setting.traces.values()))}
        passed = math.inf if setting.must_run_to_end(key.ranking) else setting.record.passed
        return Setting(name, tuple(seed for seed in seeds if seed), standings, passed)

    def _seed(self, run: int, trace: Trace | None, places: dict[int, Place]) -> Seed | None:
        """None for a run that is ending for good."""
        lease = self._leases.get(run)
        if lease and (lease.stop in (Stop.CANCEL, Stop.EARLY) or lease.phase is Phase.RETURNING):
            return None
        if lease is None or run not in self._waiters:
            reached = max((rung for rung, at in places.items() if trace and at.arrival(trace)), default=0)
            return Seed(run, Activity.TRAINING if lease and not lease.freezing else Activity.QUEUED, reached)
        activity = Activity.FROZEN if lease.phase in (Phase.FREEZING, Phase.FROZEN) else Activity.ARRIVED
        return Seed(run, activity, lease.at_rung or 0, lease.host, _home_of(lease), self._frozen_mib(lease))

    def _frozen_mib(self, lease: Lease) -> int | None:
        """The host memory that a run takes while it waits. Until that is booked, it is taken to be like the others."""
        if lease.not_frozen and lease.not_frozen.is_within(REFUSAL_LASTS_S, self._board.now):
            return None
        if lease.freezing:
            return lease.freezing.host_mib
        booked = [each.freezing.host_mib for each in self._waiters.values() if each.freezing]
        return (lease.peak_mib or 0) * len(lease.gpu_keys) or min(booked, default=0)

    def _free_mib(self) -> dict[str, int]:
        """Each host's memory that is not booked, or only by frozen runs that are about to end."""
        staying = tuple(each for each in self._board.leases if not (each.freezing and ends_without_thaw(each)))
        hosts = Capacity(replace(self._board, leases=staying)).hosts
        return {name: int(min(host.free.mem_mib, UNLIMITED_MIB)) for name, host in hosts.items()}

    def _spare_gpus(self) -> set[str]:
        """The GPUs on which a waiting run could go on once all else has been placed."""
        leases = (as_frozen(each) if self._is_leaving_its_gpus(each) else each for each in self._board.leases)
        plan = place(replace(self._board, leases=tuple(leases)))
        fitting = (each for each in self._waiters.values() if any(plan.places(*needs_of(each, self._board.now))))
        return set() if plan.is_partial else {key for lease in fitting for key in _home_of(lease)}

    def _is_leaving_its_gpus(self, lease: Lease) -> bool:
        return lease.run in self._waiters and lease.phase is not Phase.FROZEN


def _home_of(lease: Lease) -> tuple[str, ...]:
    """The GPUs on which alone it can go on. A run that has none stays with its worker."""
    return lease.as_granted().gpu_keys or (lease.worker,)
