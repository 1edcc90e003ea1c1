"""A sweep whose runs can wait frozen at a rung, replayed on learning curves."""

import math
from collections import deque
from dataclasses import replace

from benchmarks.synthetic_curves import Curve
from gpuq.model import Standing
from gpuq.scheduling.early_stopping import rule, waiting
from gpuq.scheduling.early_stopping.waiting import Activity, Seed, Setting

HOST = "host"


class WaitingReplay:
    """The GPUs advance one step each in turn. A frozen run can only go on where it was, and is first in line there.

    Each run takes one unit of room, from its freeze to its thaw. Freezing and thawing take no time.
    """

    def __init__(self, curves: list[Curve], gpus: int, room: int) -> None:
        self._curves, self._room = curves, room
        self._schedule = rule.Schedule(len(curves[0]), rule.rungs(len(curves[0])))
        self._settings = [Setting(str(run), (Seed(run),)) for run in range(len(curves))]
        self._unstarted = deque(range(len(curves)))
        self._running: dict[str, int | None] = dict.fromkeys(map(str, range(gpus)))
        self._to_thaw: dict[str, deque[int]] = {gpu: deque() for gpu in self._running}
        self._frozen: set[int] = set()
        self._best = [[math.inf] for _ in curves]  # each run's best value after 0, 1, 2... steps
        self.turns = self.freezes = self.most_frozen = 0

    def run(self) -> list[int]:
        """How many steps each run makes."""
        while any(setting.seeds for setting in self._settings):
            self.turns += 1
            for gpu in self._running:
                if self._running[gpu] is None:
                    self._start_next(gpu)
                if (run := self._running[gpu]) is not None:
                    self._step(run)
        return [len(best) - 1 for best in self._best]

    def _start_next(self, gpu: str) -> None:
        if not self._unstarted and any(self._settings[run].seeds[0].gpus == (gpu,) for run in self._frozen):
            self._plan()  # the GPU may have become spare since
        if line := self._to_thaw[gpu] or self._unstarted:
            run = self._running[gpu] = line.popleft()
            self._frozen.discard(run)
            self._change(run, activity=Activity.TRAINING, host=HOST, gpus=(gpu,), frozen_mib=1)

    def _step(self, run: int) -> None:
        best = self._best[run]
        made, value = len(best), self._curves[run][len(best) - 1]
        best.append(min(best[-1], value) if math.isfinite(value) else best[-1])
        if made == len(self._curves[run]):
            self._end(run)
            self._plan()
        elif made in self._schedule.rungs:
            earlier = (best[max(0, made - windows * rule.window(made))] for windows in (1, 2))
            sound = Standing(best[made], best[made], tuple(filter(math.isfinite, earlier)))
            self._settings[run].standings[made] = sound if math.isfinite(value) else Standing()
            self._change(run, activity=Activity.ARRIVED, reached=made)
            self._plan()

    def _plan(self) -> None:
        for run in self._running.values():
            if run is not None:
                self._update_latest(run)
        spare = [
            gpu
            for gpu, run in self._running.items()
            if not (self._unstarted or self._to_thaw[gpu]) and (run is None or self._settings[run].seeds[0].is_waiting)
        ]
        plan = waiting.plan(self._schedule, self._settings, {HOST: self._room - len(self._frozen)}, spare)
        for key, decision in plan.decisions.items():
            if decision.stop:
                self._end(int(key))
        for run in plan.to_freeze:
            self._leave_gpu(run)
            self._frozen.add(run)
            self._change(run, activity=Activity.FROZEN)
        for run in plan.to_continue:
            self._change(run, activity=Activity.QUEUED if run in self._frozen else Activity.TRAINING)
            if run in self._frozen:
                self._to_thaw[self._settings[run].seeds[0].gpus[0]].append(run)
        self.freezes += len(plan.to_freeze)
        self.most_frozen = max(self.most_frozen, len(self._frozen))

    def _update_latest(self, run: int) -> None:
        standings, latest = self._settings[run].standings, self._best[run][-1]
        for rung, standing in standings.items():
            if standing.loss is not None and standing.latest != latest:
                standings[rung] = replace(standing, latest=latest)

    def _change(self, run: int, **changes: object) -> None:
        setting = self._settings[run]
        self._settings[run] = replace(setting, seeds=(replace(setting.seeds[0], **changes),))

    def _leave_gpu(self, run: int) -> None:
        (gpu,) = self._settings[run].seeds[0].gpus
        if self._running[gpu] == run:
            self._running[gpu] = None

    def _end(self, run: int) -> None:
        self._update_latest(run)
        self._leave_gpu(run)
        self._frozen.discard(run)
        self._settings[run] = replace(self._settings[run], seeds=())
