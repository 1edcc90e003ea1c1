"""Remarks on work that new runs repeat, or put out of date."""

from collections.abc import Collection

from gpuq.base.text import id_ranges, some
from gpuq.store.runs import RunText
from gpuq.store.scope import Scope
from gpuq.views import State
from gpuq_api.context import Context

MAX_READ = 1000  # of the newest runs, since a remark is not worth reading a whole queue
MAX_NAMED = 5


def remarks(service: Context, added_to: Collection[int], old_ids: Collection[int] = ()) -> list[str]:
    """About a request that adds runs to these sweeps, and reruns `old_ids`."""
    runs = service.store.runs
    newest = list(runs.texts(sorted(runs.first_ids(Scope(owner=service.caller.member), MAX_READ, newest_first=True))))
    return [*_about_earlier_reruns(service, newest, old_ids), *_about_last_steps(service, newest, added_to, old_ids)]


def _about_earlier_reruns(service: Context, newest: list[RunText], old_ids: Collection[int]) -> list[str]:
    reruns = Scope.of_ids(run.id for run in newest if run.row.replaces in old_ids and run.id not in old_ids)
    sound = list(service.store.runs.ids(reruns.only(State.STAGED, State.HELD, State.RUNNING, State.COMPLETED)))
    return [f"this repeats earlier reruns that have not failed: {some(id_ranges(sound))}"] if sound else []


def _about_last_steps(
    service: Context, newest: list[RunText], added_to: Collection[int], old_ids: Collection[int]
) -> list[str]:
    replaced = {*old_ids, *(run.row.replaces for run in newest)}
    steps = {
        run.id: " ".join(f"--after-sweep {sweep}" for sweep in run.options.after_sweep)
        for run in newest
        if not run.sweep and run.id not in replaced and any(sweep in added_to for sweep in run.options.after_sweep)
    }
    started = service.store.runs.first_ids(Scope.of_ids(steps).only(State.RUNNING, State.COMPLETED), MAX_NAMED)
    return [
        f"run {run_id} followed the sweep and has not seen the new runs: `gpuq rerun {run_id} {steps[run_id]}`"
        for run_id in started
    ]
