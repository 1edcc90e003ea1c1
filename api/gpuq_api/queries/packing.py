"""What packing has found, for a run, a sweep and a report."""

import functools
from collections import defaultdict

from gpuq.base import settings
from gpuq.errors import NotFound
from gpuq.model import Board, RunOptions, StoredRun
from gpuq.model.packing import LEAST_PACKED_RUNS
from gpuq.reasons import packing_words
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.views import State, SweepPacking

# A report speaks of the sweeps of so many of its latest completed runs.
SAMPLED_RUNS = 100
# A GPU was mostly empty if no run took more than this share of its memory.
MOSTLY_EMPTY = 0.4


def of_sweep(store: Store, sweep: int, options: RunOptions) -> SweepPacking:
    """What was measured, where that decides how many runs share a GPU. Or else the number that was given."""
    if options.is_packed or options.vram_is_auto:
        choice = store.packings.get(sweep).summary
        if options.is_packed or choice.losing:
            words = packing_words.found(choice.best, choice.gain)
            return SweepPacking(sweep, choice.best, choice.gain and round(choice.gain, 2), words)
    return SweepPacking(sweep, options.per_gpu)


def of_report(store: Store, scope: Scope) -> list[SweepPacking]:
    """The sweeps for which a gain was measured, and those which might gain."""
    by_sweep = defaultdict(list)
    for run in store.runs.read(store.runs.first_ids(scope.only(State.COMPLETED), SAMPLED_RUNS, newest_first=True)):
        if run.sweep:
            by_sweep[run.sweep].append(run)
    board, found = store.board.read(check_workers=False) if by_sweep else Board(0, ()), []
    for sweep, runs in sorted(by_sweep.items()):
        if (packing := of_sweep(store, sweep, runs[0].submission.options)).packing_gain:
            found.append(packing)
        elif _has_left_gpus_empty(runs, board):
            found.append(SweepPacking(sweep, packing=packing_words.MIGHT_GAIN))
    return found


def _has_left_gpus_empty(runs: list[StoredRun], board: Board) -> bool:
    """Whether they took turns on GPUs, of which each needed little."""
    totals = {gpu.key: gpu.hardware.memory_total_mib or 0 for gpu in board.gpus}
    used = set()
    for run in runs:
        shape, last = run.shape, run.attempts[-1]
        if shape.per_gpu or shape.vram_mib or shape.is_measured or shape.max_parallel or len(last.gpu_keys) != 1:
            return False
        peak_mib = last.outcome.peak_memory_mib if last.outcome else None
        if not peak_mib or peak_mib > MOSTLY_EMPTY * totals.get(last.gpu_keys[0], 0):
            return False
        used.add(last.gpu_keys[0])
    return len(runs) >= max(LEAST_PACKED_RUNS, len(used) + 1)


class PackingNotes:
    """For the runs of one request."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_sweep = functools.cache(self._note_of_sweep)

    def of_run(self, run: StoredRun, steps_per_s: float | None, *, shows_progress: bool) -> str | None:
        """What was found for a packed run's sweep, and why the run has no pace, if it has none."""
        if not run.shape.is_packed:
            return None
        if run.shape.gpus > 1:
            return packing_words.SEVERAL_GPUS
        note = self._of_sweep(run.sweep)
        has_started = run.lease or (run.attempts and run.state.has_ended)
        if steps_per_s or note == packing_words.TOO_FEW_RUNS or not has_started:
            return note
        why = packing_words.too_short(settings.steady_seconds()) if shows_progress else packing_words.NO_PROGRESS
        return f"{note}. For this run, {why}" if note else why

    def _note_of_sweep(self, sweep: int | None) -> str | None:
        try:
            if sweep is None or self._store.runs.sweep_scope(sweep).size < LEAST_PACKED_RUNS:
                return packing_words.TOO_FEW_RUNS
        except NotFound:
            return None
        choice = self._store.packings.get(sweep).summary
        return packing_words.found(choice.best, choice.gain)
