"""Early stopping without haste: runs wait frozen at a rung for the rest of their sweep, and only the best go on.

A setting is judged as soon as no later arrival could change the result. Where waiting would take more host memory
than there is, or leave a GPU idle, it is judged at once, against those that have come, as in any other sweep.
"""

import bisect
import enum
import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from gpuq.model import Decision, Standing
from gpuq.scheduling.early_stopping.rule import MIN_AHEAD, Schedule, decide, is_settled

# One setting in so many goes on at the first rung, and one in so many of those at each later one.
FIRST_ETA, LATER_ETA = 3.5, 5


class Activity(enum.Enum):
    QUEUED = enum.auto()  # it has not started, or waits for its thaw
    TRAINING = enum.auto()
    ARRIVED = enum.auto()  # it has just reached a rung, and still has its GPUs
    FROZEN = enum.auto()  # at a rung


@dataclass(frozen=True)
class Seed:
    """A run that has not ended."""

    run: int
    activity: Activity = Activity.QUEUED
    reached: int = 0  # its latest rung
    host: str = ""
    gpus: tuple[str, ...] = ()  # the only ones on which it can go on
    frozen_mib: int | None = None  # the host memory that freezing it takes; None if it can't be frozen

    @property
    def is_waiting(self) -> bool:
        return self.activity in (Activity.ARRIVED, Activity.FROZEN)


@dataclass(frozen=True)
class Setting:
    key: str
    seeds: tuple[Seed, ...]
    standings: Mapping[int, Standing] = field(default_factory=dict)  # at each rung that a seed has reached
    passed: float = 0  # the latest rung at which it was let go on; infinite if it is not to be stopped


@dataclass
class Plan:
    """A run that is in neither list, and whose setting is not stopped, stays as it is."""

    decisions: dict[str, Decision] = field(default_factory=dict)  # by setting, for all of its seeds
    to_freeze: list[int] = field(default_factory=list)
    to_continue: list[int] = field(default_factory=list)  # thawed, if they are frozen


def quota(schedule: Schedule, rung: int, settings: int) -> int:
    """How many of a sweep's settings go on at a rung by their rank alone."""
    one_in = (schedule.eta or FIRST_ETA) * math.pow(schedule.eta or LATER_ETA, schedule.rungs.index(rung))
    return max(MIN_AHEAD, math.ceil(settings / one_in))


def plan(
    schedule: Schedule, settings: Sequence[Setting], free_mib: Mapping[str, int], spare_gpus: Collection[str] = ()
) -> Plan:
    """What becomes of the runs that wait at a rung. It takes all the settings of one sweep, ended or not.

    `free_mib` is each host's memory that frozen runs may still take. `spare_gpus` are those that no run is waiting
    for, and that are free or held by a run that has just arrived. So it is called whenever a run arrives or
    ends, and whenever a GPU becomes spare.
    """
    planner = _Planner(schedule, settings, free_mib)
    planner.judge_the_certain()
    planner.fill(spare_gpus)
    planner.freeze_the_arrived()
    return planner.plan


class _Planner:
    def __init__(self, schedule: Schedule, settings: Sequence[Setting], free_mib: Mapping[str, int]) -> None:
        self.plan = Plan()
        self._schedule, self._settings, self._free_mib = schedule, settings, Counter(free_mib)
        self._waiting = {seed: setting for setting in settings for seed in setting.seeds if seed.is_waiting}
        self._losses = {
            rung: _sorted_losses([setting for setting in settings if rung in setting.standings], rung)
            for rung in {seed.reached for seed in self._waiting}
        }

    def judge_the_certain(self) -> None:
        """Judges the settings whose seeds have all come, where those that have not come can't change the result."""
        for seed, setting in list(self._waiting.items()):
            if seed.reached <= setting.passed or seed.reached not in setting.standings:
                self._continue(seed)
        for rung in sorted(self._losses):
            come = [each for each in self._settings if rung in each.standings and _has_come(each, rung)]
            to_come = sum(not (_has_come(each, rung) or self._is_stopped(each)) for each in self._settings)
            losses, most = _sorted_losses(come, rung), quota(self._schedule, rung, len(self._settings))
            for setting in come:
                if not any(seed.reached == rung and seed in self._waiting for seed in setting.seeds):
                    continue
                ahead = _count_ahead(losses, setting.standings[rung])
                is_in = not to_come or ahead + to_come < most
                if is_in or ahead >= most:
                    decision = self._decide(setting, rung, come, most)
                    if decision.stop or is_in:
                        self._apply(setting, decision)

    def fill(self, spare_gpus: Collection[str]) -> None:
        """Lets the best of the waiting runs have the GPUs that would be idle."""
        spare = set(spare_gpus)
        let_go = set(self.plan.to_continue)
        for seed in (seed for setting in self._settings for seed in setting.seeds if seed.run in let_go):
            spare -= set(seed.gpus)
        for seed in sorted(self._waiting, key=self._share_ahead) if spare else ():
            if seed in self._waiting and seed.gpus and spare.issuperset(seed.gpus) and not self._judge_now(seed):
                spare -= set(seed.gpus)

    def freeze_the_arrived(self) -> None:
        """Makes room by stopping worse runs, if that is enough. A run that finds none is judged at once."""
        arrived = [seed for seed in self._waiting if seed.activity is Activity.ARRIVED]
        for seed in sorted(arrived, key=self._share_ahead):
            if seed not in self._waiting:
                continue
            if seed.frozen_mib is not None and self._make_room(seed, seed.frozen_mib):
                self._free_mib[seed.host] -= seed.frozen_mib
            else:
                self._judge_now(seed)
        self.plan.to_freeze = [seed.run for seed in arrived if seed in self._waiting]

    def _make_room(self, seed: Seed, needed_mib: int) -> bool:
        lacking_mib, victims = needed_mib - self._free_mib[seed.host], {}
        if lacking_mib <= 0:
            return True
        for other in sorted(self._waiting, key=self._share_ahead, reverse=True):
            if lacking_mib <= 0 or self._share_ahead(other) <= self._share_ahead(seed):
                break
            setting = self._waiting[other]
            is_candidate = other.activity is Activity.FROZEN and other.host == seed.host and seed not in setting.seeds
            if is_candidate and (decision := self._hasty_decision(other)) and decision.stop:
                victims[setting.key] = setting, decision
                lacking_mib -= other.frozen_mib or 0
        if lacking_mib > 0:
            return False
        for setting, decision in victims.values():
            self._apply(setting, decision)
        return True

    def _judge_now(self, seed: Seed) -> bool:
        """Ends a run's wait. Returns whether it is stopped."""
        if decision := self._hasty_decision(seed):
            self._apply(self._waiting[seed], decision)
            return decision.stop
        self._continue(seed)
        return False

    def _hasty_decision(self, seed: Seed) -> Decision | None:
        """The decision against those that have come. None if the setting can't be judged yet."""
        setting, rung = self._waiting[seed], seed.reached
        behind = [each for each in setting.seeds if each.reached < rung]
        if any(each.activity is Activity.TRAINING for each in behind):
            return None
        if behind and setting.standings[rung].loss is None:  # one diverged seed says little of the others
            return None
        decision = self._decide(setting, rung, [each for each in self._settings if rung in each.standings], None)
        return decision if is_settled(decision) else None

    def _decide(self, setting: Setting, rung: int, come: list[Setting], most: int | None) -> Decision:
        others = [each.standings[rung] for each in come if each is not setting]
        return decide(self._schedule, rung, setting.standings[rung], others, most)

    def _apply(self, setting: Setting, decision: Decision) -> None:
        self.plan.decisions[setting.key] = decision
        for seed in filter(self._waiting.__contains__, setting.seeds):
            if decision.stop:
                del self._waiting[seed]
                if seed.activity is Activity.FROZEN:
                    self._free_mib[seed.host] += seed.frozen_mib or 0
            elif seed.reached <= decision.rung:
                self._continue(seed)
        if decision.stop:
            stopped = {seed.run for seed in setting.seeds}
            self.plan.to_continue = [run for run in self.plan.to_continue if run not in stopped]

    def _continue(self, seed: Seed) -> None:
        del self._waiting[seed]
        self.plan.to_continue.append(seed.run)

    def _is_stopped(self, setting: Setting) -> bool:
        return setting.key in self.plan.decisions and self.plan.decisions[setting.key].stop

    def _share_ahead(self, seed: Seed) -> float:
        """The share of the settings at its rung that are ahead of a waiting run's."""
        losses = self._losses[seed.reached]
        return _count_ahead(losses, self._waiting[seed].standings[seed.reached]) / max(1, len(losses))


def _has_come(setting: Setting, rung: int) -> bool:
    """Whether none of its seeds has yet to reach the rung."""
    return all(seed.reached >= rung for seed in setting.seeds)


def _sorted_losses(settings: list[Setting], rung: int) -> list[float]:
    return sorted(loss for setting in settings if (loss := setting.standings[rung].loss) is not None)


def _count_ahead(losses: list[float], own: Standing) -> int:
    return len(losses) if own.loss is None else bisect.bisect_left(losses, own.loss)
