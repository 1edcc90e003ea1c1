"""Early stopping on a run's own host: it shares the run's trace with its sweep, and judges its setting at each rung."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gpuq.attempt.metrics.seed_index import seeds_of
from gpuq.metrics.curves.curve import Point
from gpuq.model import Decision, Ranking, StoredRun
from gpuq.model.rungs import SettingRecord, Trace
from gpuq.scheduling.early_stopping import traces
from gpuq.scheduling.early_stopping.rule import Schedule, decide, is_settled
from gpuq.scheduling.early_stopping.rung_places import Axis, Place, place_of, samples
from gpuq.scheduling.early_stopping.seeds import setting_of
from gpuq.store import Store
from gpuq.store.measured.rungs import KEPT_SEEDS, KEPT_SETTINGS, SettingKey
from gpuq.views import State

# Between rungs a trace is stored once it is this much longer, for runs whose rungs lie elsewhere.
STORED_AT_GROWTH = 1.25
# A run in its first epoch may not know how far it has come. It tries again once its trace is this much longer.
PLACED_AT_GROWTH = 1.05


class RungJudge:
    """Judges one attempt at its rungs. Only one thread at a time may use it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._judging: _Judging | None = None

    def judge(self, run: StoredRun, points: Sequence[Point], lease_id: int | None) -> None:
        """Judges the ranking metric's curve so far. Without a lease the run counts for others, and stops nothing."""
        schedule, key = Schedule.of(run.submission.options), key_of(run)
        if not (key and schedule and schedule.rungs):
            return
        if self._judging is None or self._judging.key.ranking != key.ranking:
            self._judging = _Judging(self._store, run, key, schedule)
        if lease_id is None:
            self._judging.count(points)
        else:
            self._judging.follow(points, lease_id)


@dataclass(frozen=True)
class SettingRuns:
    """The runs of one setting as they are now, and the traces of those that have one."""

    runs: list[StoredRun]
    record: SettingRecord
    traces: dict[int, Trace]

    @classmethod
    def of(cls, runs: list[StoredRun], record: SettingRecord) -> "SettingRuns":
        return cls(runs, record, {run.id: record.traces[run.id] for run in runs if run.id in record.traces})

    @property
    def open_ids(self) -> list[int]:
        return [run.id for run in self.runs if not run.state.has_ended]

    @property
    def sound_ids(self) -> list[int]:
        """The runs that are not known to have diverged."""
        return [run.id for run in self.runs if run.id not in self.traces or self.traces[run.id].losses[-1] is not None]

    def must_run_to_end(self, ranking: Ranking) -> bool:
        """Whether a seed has its result, or is not for this ranking to stop. The others then run to their end too."""
        sound = set(self.sound_ids)
        has_result = any(run.state is State.COMPLETED and run.id in sound for run in self.runs)
        open_options = (run.submission.options for run in self.runs if not run.state.has_ended)
        return has_result or any(not options.early_stop or options.ranking != ranking for options in open_options)

    def has_seed_under_way(self, place: Place) -> bool:
        """Whether a seed that is running has yet to reach the place."""
        has_room = len(self.record.traces) < KEPT_SEEDS
        return any(
            not place.arrival(self.traces[run.id]) if run.id in self.traces else has_room
            for run in self.runs
            if run.state is State.RUNNING
        )


@dataclass
class _Judging:
    """The judging of one run under one ranking."""

    store: Store
    run: StoredRun
    key: SettingKey
    schedule: Schedule
    has_begun: bool = False
    seen_number: int = 0
    stored: Trace | None = None
    judged: int = 0  # the latest rung that needs no further look
    next_placing: float = 0
    places: dict[int, Place] = field(default_factory=dict)

    def count(self, points: Sequence[Point]) -> None:
        if points:
            self._store_trace(traces.trace_of(points, self.key.ranking))

    def follow(self, points: Sequence[Point], lease_id: int) -> None:
        """Stores the trace and judges the rungs that are due. If the store is away, the next call takes it up."""
        if not self.has_begun:
            self._stop_if_setting_was_stopped(lease_id)
            self.has_begun = True
        if not points or (number := points[-1].number) == self.seen_number:
            return
        rungs = [rung for rung in self.schedule.rungs if self.judged < rung <= number]
        stored_number = self.stored.numbers[-1] if self.stored else self.schedule.rungs[0] - 1
        has_grown = number >= max(stored_number + 1, STORED_AT_GROWTH * stored_number) or number == self.schedule.steps
        if rungs or has_grown:
            trace = traces.trace_of(points, self.key.ranking)
            due = self._due(rungs, trace)
            # It is stored before the others are read, so of two runs that arrive together, one sees the other.
            if has_grown or any(not (self.stored and self.places[rung].arrival(self.stored)) for rung in due):
                self._store_trace(trace)
            if due:
                self._judge(due, trace, lease_id)
        self.seen_number = number

    def _store_trace(self, trace: Trace) -> None:
        if (thinned := traces.thinned(trace, self.schedule.rungs)) != self.stored:
            self.store.rungs.put_trace(self.key, self.run.id, thinned)
            self.stored = thinned

    def _stop_if_setting_was_stopped(self, lease_id: int) -> None:
        """Stops a seed whose setting was stopped before it began. Adding all stopped seeds again is a new try."""
        record = self.store.rungs.record(self.key)
        if record.decision:
            setting = self._read_setting(record)
            if any(run.id in record.stopped for run in setting.runs) and not setting.must_run_to_end(self.key.ranking):
                self.store.rungs.apply(self.key, lease_id, record.decision, setting.open_ids, [], is_repeated=True)

    def _due(self, rungs: list[int], trace: Trace) -> list[int]:
        """The rungs whose place the run has reached."""
        unplaced = [rung for rung in rungs if rung not in self.places]
        if unplaced and trace.numbers[-1] >= self.next_placing:
            others = _all_traces(self.store.rungs.other_records(self.key))
            for rung in unplaced:
                if place := place_of(rung, trace, others):
                    self.places[rung] = place
                else:
                    self.next_placing = PLACED_AT_GROWTH * trace.numbers[-1]
        return [rung for rung in rungs if rung in self.places and self.places[rung].arrival(trace)]

    def _judge(self, due: list[int], trace: Trace, lease_id: int) -> None:
        """Judges at the latest rung that is due. Running seeds are waited for, but only until the next rung."""
        setting = self._read_setting(self.store.rungs.record(self.key))
        setting.traces[self.run.id] = trace
        if setting.must_run_to_end(self.key.ranking):
            self.judged = due[-1]
            return
        self.judged = max(self.judged, setting.record.passed)
        if _may_wait_at_rungs(self.store, self.run):
            self._wait_at(due[-1], setting, lease_id)
            return
        if setting.has_seed_under_way(self.places[due[-1]]):
            due = due[:-1]
        if not due or (rung := due[-1]) <= self.judged:
            return
        others = self.store.rungs.other_records(self.key)
        place = self.places[rung] = place_of(rung, trace, _all_traces(others)) or self.places[rung]
        if not place.arrival(trace):
            return
        decision = self._decide(rung, place, setting, others)
        if decision and not is_settled(decision):
            return
        if decision:
            self.store.rungs.apply(self.key, lease_id, decision, setting.open_ids, setting.sound_ids)
        self.judged = rung

    def _wait_at(self, rung: int, setting: SettingRuns, lease_id: int) -> None:
        """Leaves the decision to `rung_waits`, which has the run frozen meanwhile."""
        if rung > self.judged:
            others = self.store.rungs.other_records(self.key)
            has_finished = self._has_finished_reporting(rung, self.places[rung], setting, others)
            if has_finished or self.store.freezes.wait_at_rung(lease_id, rung):
                self.judged = rung

    def _read_setting(self, record: SettingRecord) -> SettingRuns:
        return SettingRuns.of(seeds_of(self.store, self.run), record)

    def _decide(self, rung: int, place: Place, setting: SettingRuns, others: list[SettingRecord]) -> Decision | None:
        """The decision at a rung. None where this run is to go on, and the setting is left to its other seeds."""
        arrivals = {run: arrival for run, trace in setting.traces.items() if (arrival := place.arrival(trace))}
        own = place.standing(setting.traces.values())
        if own is None:
            return None
        if own.loss is None and len(arrivals) == 1 and len(setting.open_ids) > 1:
            return None  # one diverged seed says little of the others
        standings = [standing for record in others if (standing := place.standing(record.traces.values()))]
        decision = decide(self.schedule, rung, own, standings)
        if decision.stop and self._has_finished_reporting(rung, place, setting, others):
            return None
        return described(decision, self.key.ranking, place, setting, self.run.id)

    def _has_finished_reporting(
        self, rung: int, place: Place, setting: SettingRuns, others: list[SettingRecord]
    ) -> bool:
        """Whether a sound seed has made all of its reports, so that stopping it would only cost its result."""
        ends = []
        for trace in setting.traces.values():
            if (arrival := place.arrival(trace)) and (trace.losses[-1] is not None or len(setting.runs) == 1):
                # A run that took four times as many reports to the rung takes four times as many to its end.
                own_rung = rung if place.position.folds else max(rung, arrival.number)
                if rung < self.schedule.steps and trace.numbers[-1] >= self.schedule.steps * own_rung / rung:
                    return True
                ends.append(samples(trace, place.axis)[-1].position)
        # STEPS may be too high for this run. Then it is at its end where another has completed.
        no_further = [
            run
            for record in others
            for run, trace in record.traces.items()
            if ends and (known := samples(trace, place.axis)) and place.position <= known[-1].position <= max(ends)
        ]
        return any(run.state is State.COMPLETED for run in self.store.runs.read(no_further))


def _all_traces(records: list[SettingRecord]) -> list[Trace]:
    return [trace for record in records for trace in record.traces.values()]


def name_of(run: StoredRun) -> str:
    """The name of the run's setting."""
    return setting_of(run.submission.options, run.row) or f"run-{run.id}"


def key_of(run: StoredRun) -> SettingKey | None:
    ranking = run.submission.options.ranking
    return SettingKey(run.sweep, ranking, name_of(run)) if run.sweep and ranking else None


def described(decision: Decision, ranking: Ranking, place: Place, setting: SettingRuns, run_id: int) -> Decision:
    """The decision in the metric's own sign, with what its reason tells of where it was made."""
    arrivals = {run: arrival for run, trace in setting.traces.items() if (arrival := place.arrival(trace))}
    sign, (folds, within) = -1 if ranking.maximize else 1, place.position
    is_elsewhere = not folds and run_id in arrivals and arrivals[run_id].number != decision.rung
    return replace(
        decision,
        value=decision.value and sign * decision.value,
        threshold=decision.threshold and sign * decision.threshold,
        metric=ranking.name,
        rank_by=ranking.rank_by,
        seeds=sum(arrival.loss is not None for arrival in arrivals.values()) or len(arrivals),
        is_shared=len(setting.runs) > 1,
        folds=folds,
        epoch=within if is_elsewhere and place.axis is Axis.EPOCH else None,
        step=within if is_elsewhere and place.axis is Axis.STEP else None,
    )


def _may_wait_at_rungs(store: Store, run: StoredRun) -> bool:
    """Waiting needs the records of all settings, and TPE needs results to draw its later trials from."""
    search = run.submission.search
    if not run.submission.options.freezable or (search and search.is_tpe):
        return False
    ids = store.runs.first_ids(store.runs.sweep_scope(run.sweep or 0), KEPT_SETTINGS * KEPT_SEEDS + 1)
    if len(ids) > KEPT_SETTINGS * KEPT_SEEDS:
        return False
    return len({setting_of(each.options, each.row) or each.id for each in store.runs.texts(ids)}) <= KEPT_SETTINGS
