"""Following an attempt's metrics on its host. A failure here costs the metrics, and never the run."""

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from gpuq.attempt.metrics.rungs import RungJudge
from gpuq.attempt.owner import Owner
from gpuq.base import files, settings
from gpuq.base.settings import Home
from gpuq.errors import Unavailable, WrongStore
from gpuq.metrics import names, paths
from gpuq.metrics.curves.choice import choose
from gpuq.metrics.curves.curve import Curve
from gpuq.metrics.curves.scoring import summary_of
from gpuq.metrics.pace.follower import PaceFollower
from gpuq.metrics.reading.collector import Collector
from gpuq.metrics.reading.discovery import Sources
from gpuq.metrics.reports import Place
from gpuq.model import Ranking, StoredRun
from gpuq.model.attempt import Reach
from gpuq.source.tree import Tree
from gpuq.store import Store
from gpuq.store.measured.metrics import MetricsUpdate
from gpuq.sweeps.run_directory import identity_of, working_directory
from gpuq.sweeps.template import path_of

log = logging.getLogger(__name__)

STORE_EVERY_S = 2.0
# Curves that go through Redis are written less often the larger they are.
CURVE_BYTES_PER_S = 10_000
# Reading takes the interpreter from hand-overs, so it rests between its turns.
REST_S = 0.02
TURN_S = 20
# While the command runs, it has the cores and the disk first.
RUNNING_BUDGET_S = 0.02

# The notes of unread metrics for which the disk had no room.
unwritten_notes: set[Path] = set()


class MetricsReader:
    """Reads the metrics of a run's last attempt, stores their summary, and has it judged. Any thread may use it."""

    def __init__(
        self, store: Store, home: Home, owner: Owner, run: StoredRun, lease_id: int | None, tree: Tree | None
    ) -> None:
        self._owner = owner
        self._store, self._home, self._run, self._lease_id, self._tree = store, home, run, lease_id, tree
        self.attempt = len(run.attempts)
        self.pace = PaceFollower(home.log(store.id, run.id, self.attempt), settings.steady_seconds())
        self._run_read_at = 0  # the revision of its curves
        self._mutex = threading.Lock()
        self._is_over = self._has_failed = False
        self._stored: tuple[int, bool, Ranking | None] = 0, False, None
        self._store_at = 0.0
        self._rungs = RungJudge(store)
        self._judged: tuple[int, Ranking | None, bool] | None = None
        self._judged_place: Place | None = None
        self._has_noted_several_curves = False
        self.last_update: MetricsUpdate | None = None  # for the caller of `finish` to store with the verdict

    def poll(self, run: StoredRun) -> bool:
        """Takes a short turn while the attempt runs. Returns whether it has caught up."""
        with self._mutex, self._catching_failures():
            if not self._is_over:
                self._run = self._run if self._run_read_at else run
                has_caught_up, is_due = self._collector.poll(RUNNING_BUDGET_S), time.monotonic() >= self._store_at
                self.pace.look(self._collector.metrics.traces if has_caught_up else ())
                if is_due or run.submission.options.early_stop:
                    self._follow_ranking()
                self._judge(may_stop=True)
                if is_due:
                    self._store_summary(self._store.metrics.put, is_behind=False)
                return has_caught_up
        return True

    def finish(self, run: StoredRun, *, was_killed: bool) -> None:
        """Takes one short turn, and leaves the rest to `read_leftovers`: the GPU does not wait for it."""
        with self._mutex, self._catching_failures():
            if not self._is_over:
                self._run = self._run if self._run_read_at else run
                if not self._finish_turn(was_killed, self._keep_for_the_verdict):
                    write_note(notes_directory(self._home) / f"{self._store.id}-{self._run.id}")
                self._is_over = True

    def reached(self) -> Reach | None:
        """How far the attempt has got, after `finish`."""
        with self._mutex:
            return None if self._has_failed else self.pace.reached(self._collector.metrics.traces)

    def read_on(self) -> bool:
        """Reads on after the attempt, for a limited time, so that others get a turn. Returns whether it is done."""
        last, deadline = self._run.attempts[-1].outcome, time.monotonic() + TURN_S
        with self._catching_failures():
            while not self._finish_turn(bool(last and last.signal), self._store.metrics.put):
                if time.monotonic() > deadline or self._collector.waits_for_room:
                    return False
                time.sleep(REST_S)
            if self._run.state.has_ended:
                self.remove_members_file()
        return True

    def remove_members_file(self) -> None:
        """Removes an ended run's GPUQ_METRICS once it is read, since `rm` does not reach members' directories."""
        if self._owner.account and not self._stored[1] and not self._has_failed:
            with contextlib.suppress(OSError), self._owner.acting():
                self._owner.metrics_file(self._store.id, self._run.id).unlink()

    def _follow_ranking(self) -> None:
        """Reads the run again when it has reported more, since `gpuq set` may have changed what it is ranked by."""
        if (revision := self._collector.state.revision) != self._run_read_at:
            self._run, self._run_read_at = next(self._store.runs.read([self._run.id]), self._run), revision
            self._collector.wanted = self._run.submission.options.ranking_metric

    @contextlib.contextmanager
    def _catching_failures(self) -> Iterator[None]:
        try:
            yield
        except (Unavailable, WrongStore):
            raise
        except Exception as error:
            log.error("the metrics of run %d can't be read: %r", self._run.id, error)
            self._is_over = self._has_failed = True
            self._store.runs.warn(self._run.id, f"its metrics could not all be read: {error}"[:300])

    @functools.cached_property
    def _collector(self) -> Collector:
        store, home, run, options = self._store, self._home, self._run, self._run.submission.options
        identity, cwd = identity_of(run), working_directory(run) or "/"
        if self._tree:
            with self._owner.acting():
                cwd = self._tree.translate(cwd)
        sources = Sources(
            logs=tuple(home.log(store.id, run.id, number + 1) for number in range(len(run.attempts))),
            metrics_file=self._owner.metrics_file(store.id, run.id),
            directory=Path(identity.dir) if identity.dir else None,
            globs=tuple(path_of(glob, run.row, identity) for glob in options.metrics_from),
            cwd=Path(cwd),
            since=time.time() - (store.connection.now() - run.attempts[0].started_at),
            as_owner=self._owner.acting,
        )
        carried = store.metrics.state(run.id) if len(run.attempts) > 1 else None
        return Collector(paths.checkpoint(home, store.id, run.id), sources, options.ranking_metric, carried)

    def _keep_for_the_verdict(self, update: MetricsUpdate) -> None:
        """Leaves the update to be stored with the verdict, which saves the hand-over a synced write."""
        self.last_update = update

    def _finish_turn(self, was_killed: bool, write: Callable[[MetricsUpdate], None]) -> bool:
        has_caught_up = self._collector.finish(was_killed=was_killed) and not self._collector.waits_for_room
        self._judge(may_stop=False)
        if has_caught_up or not self._stored[1] or time.monotonic() >= self._store_at:
            self._store_summary(write, is_behind=not has_caught_up)
        return has_caught_up

    def _judge(self, *, may_stop: bool) -> None:
        """Judges the run for early stopping. One that has ended still counts at its rungs, for later runs."""
        ranking = self._run.submission.options.ranking
        if not (ranking and self._run.submission.options.early_stop and self._run.sweep):
            return
        if (as_now := (self._collector.state.revision, ranking, may_stop)) != self._judged:
            curve = self._curve_to_judge(self._run.sweep, ranking.name)
            if curve and curve.place != self._judged_place:
                self._rungs, self._judged_place = RungJudge(self._store), curve.place
            self._rungs.judge(self._run, curve.points if curve else [], self._lease_id if may_stop else None)
            self._judged = as_now

    def _curve_to_judge(self, sweep: int, wanted: str) -> Curve | None:
        """The ranking metric's curve, unless it may have that name only until the first validation."""
        curves = self._collector.metrics.named()
        name, candidates = choose(wanted, curves)
        if candidates and not self._has_noted_several_curves:
            self._store.metrics.note_several_curves(sweep, wanted)
            self._has_noted_several_curves = True
        if name is None:
            return None
        curve = curves[name]
        if candidates or curve.is_held_out or names.split_of(wanted):
            return curve
        is_in_first_epoch = curve.points[0].epoch is not None and curve.points[0].epoch == curve.points[-1].epoch
        is_provisional = (curve.split and is_in_first_epoch) or self._store.metrics.has_several_curves(sweep, wanted)
        return None if is_provisional else curve

    def _store_summary(self, write: Callable[[MetricsUpdate], None], *, is_behind: bool) -> None:
        state, was_behind = self._collector.state, bool(self._run.metrics and self._run.metrics.is_behind)
        ranking = self._run.submission.options.ranking
        is_stored = self._stored == (state.revision, is_behind, ranking if state.revision else None)
        if is_stored and not was_behind:
            return
        text = state.dumps() if self._store.metrics.are_needed_elsewhere(self._home.id) else None
        summary = summary_of(state.metrics, ranking, is_behind=is_behind)
        write(MetricsUpdate.of(self._run.id, self.attempt, state.revision, summary, text))
        self._stored = state.revision, is_behind, ranking if state.revision else None
        self._store_at = time.monotonic() + max(STORE_EVERY_S, len(text or "") / CURVE_BYTES_PER_S)


def notes_directory(home: Home) -> Path:
    return home.path / "unread-metrics"


def write_note(note: Path) -> None:
    """Notes that a run's metrics are still to be read: on disk, or else in memory."""
    try:
        files.repair_directory(note.parent)
        note.touch()
        unwritten_notes.discard(note)
    except OSError:
        unwritten_notes.add(note)
