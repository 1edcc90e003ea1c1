"""gpuq from Python. The CLI uses this same client.

>>> client = Client()
>>> sweep = client.sweep(["python", "train.py"], params={"lr": "0.1,0.01"})
>>> client.wait(sweep=sweep.id).all_completed
"""

from __future__ import annotations

import contextlib
import os
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, Unpack

from gpuq import views
from gpuq.base import codec, settings
from gpuq.client.selection import Filters, Ids, Sweeps, selection, split_filters
from gpuq.client.transport import LONG_POLL_S, Transport, pause_before_retry
from gpuq.errors import Unavailable
from gpuq.views import Overview, Run
from gpuq.wire import listing

if TYPE_CHECKING:
    from gpuq.source.inspection import Snapshot
    from gpuq.wire.requests import RunSpec, SweepSpec

__all__ = ["Client"]

_P = ParamSpec("_P")
_R = TypeVar("_R")

_PAGE = 2000


def _takes_fields_of(
    spec: Callable[[], Callable[_P, object]],
) -> Callable[[Callable[..., _R]], Callable[Concatenate[Client, _P], _R]]:
    """Tells type checkers that a method has the arguments of a class. The lambda spares `gpuq ls` its import."""
    return lambda method: method


class Client:
    """Talks to `url` or GPUQ_URL; or else to this machine's shared queue; or else to this user's own, starting it if
    need be. With `private` or GPUQ_HOME, the shared queue is passed over.

    A method that takes `runs` also takes the `Filters`, and applies to the runs that meet all.
    `runs` is an id, a range such as "9-12", or several of them. Failures are subclasses of `gpuq.errors.GpuqError`.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, private: bool = False) -> None:
        self._transport = Transport(url or settings.url(), token or settings.token(), private=private)

    @_takes_fields_of(lambda: RunSpec)
    def submit(self, *command: Any, **options: Any) -> Run:
        """Stages a command, with this process's environment and directory. Takes the fields of `RunSpec`."""
        from gpuq.client.bodies import run_body

        return codec.load(Run, self._transport.change("POST", "/v1/runs", run_body(*command, **options)))

    @_takes_fields_of(lambda: SweepSpec)
    def sweep(self, *command: Any, **options: Any) -> views.Sweep:
        """Stages all of a sweep's runs, or none. Takes the fields of `SweepSpec`."""
        from gpuq.client.bodies import sweep_body

        return codec.load(views.Sweep, self._transport.change("POST", "/v1/sweeps", sweep_body(*command, **options)))

    def run(self, run_id: int) -> Run:
        return codec.load(Run, self._transport.call("GET", f"/v1/runs/{int(run_id)}"))

    def runs(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> Iterator[Run]:
        """The selected runs, oldest first, fetched a page at a time."""
        body = {**selection(runs, filters), "limit": _PAGE}

        def fetch(cursor: str | None) -> Any:
            return self._transport.call("POST", "/v1/search", {**body, "cursor": cursor}, compact=True)

        page = fetch(None)
        if page["next"]:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(1) as fetcher:  # the service builds the next page while this one is read
                while page["next"]:
                    upcoming = fetcher.submit(fetch, page["next"])
                    yield from listing.unpack(page["runs"])
                    page = upcoming.result()
        yield from listing.unpack(page["runs"])

    def overview(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> Overview:
        """A bounded listing of running, next and latest runs."""
        return codec.load(Overview, self._transport.call("POST", "/v1/overview", selection(runs, filters)))

    def wait(
        self,
        runs: Ids | None = None,
        *,
        timeout: float | None = None,
        any: bool = False,
        **filters: Unpack[Filters],
    ) -> views.Tally:
        """Returns when each of the runs has ended, is held or is stuck behind a held one; or raises TimeoutError.

        With no selection, it waits for all that have not ended yet: on a shared queue, for the caller's.
        With `any`, it returns as soon as one has ended, and the tally's `ended` says which.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        body = selection(runs, filters)
        if all(body.get(name) in (None, []) for name in ("runs", "sweep", "states", "where", "name")):
            body["states"] = ["staged", "held", "running"]
        until = {"any": True} if any else {}
        tally = codec.load(views.Tally, self._transport.call("POST", "/v1/wait", {**body, **until, "timeout": 0}))
        body, heard_at = selection(tally.runs, {}) | until, time.monotonic()
        while not tally.is_settled:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"{tally.counts['running']} running and {tally.counts['staged']} staged")
            try:
                with self._transport.waiting():
                    reply = self._transport.call("POST", "/v1/wait", {**body, "timeout": min(left, LONG_POLL_S)})
                tally, heard_at = codec.load(views.Tally, reply), time.monotonic()
            except Unavailable:
                pause_before_retry(heard_at)
        return tally

    def logs(
        self, run_id: int, *, follow: bool = False, tail: int | None = None, attempt: int | None = None
    ) -> Iterator[bytes]:
        """The run's output, byte for byte, in pieces. `follow` goes on until the run has ended."""
        return (piece.data for piece in self.log_pieces(run_id, follow=follow, tail=tail, attempt=attempt))

    def log_pieces(
        self,
        run_id: int,
        *,
        follow: bool = False,
        tail: int | None = None,
        attempt: int | None = None,
        offset: int | None = None,
    ) -> Iterator[views.LogPiece]:
        """As `logs`, or from the byte `offset` on. Each piece has its `data`, its `attempt` and its own `offset`."""
        from gpuq.client.log_stream import read_log

        return read_log(self._transport, int(run_id), follow=follow, tail=tail, attempt=attempt, offset=offset)

    def report(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Report:
        return codec.load(views.Report, self._transport.call("POST", "/v1/report", selection(runs, filters)))

    def compare(
        self,
        runs: Ids | None = None,
        *,
        sort: str | None = None,
        over: str | None = None,
        reverse: bool = False,
        at: str | None = None,
        top: int | None = None,
        **filters: Unpack[Filters],
    ) -> views.Comparison:
        """The runs, best first. With `over`, also the means of those that differ only in that parameter."""
        body = selection(runs, filters) | {"sort": sort, "over": over, "reverse": reverse, "at": at, "top": top}
        return codec.load(views.Comparison, self._transport.call("POST", "/v1/compare", body))

    def metrics(self, run_id: int) -> dict[str, list[tuple[float, float | None]]]:
        """Each metric's steps and values. A value that is not finite is None."""
        curves = self._transport.call("GET", f"/v1/runs/{int(run_id)}/metrics")["metrics"]
        return {name: [(step, value) for step, value in points] for name, points in curves.items()}

    def curves(
        self, metric: str, runs: Ids | None = None, *, sweep: Sweeps = None, points: int = 100
    ) -> list[views.RunCurve]:
        """One metric of many runs, each thinned to at most `points`."""
        body = {**selection(runs, {"sweep": sweep}), "metric": metric, "points": points}
        return codec.load(list[views.RunCurve], self._transport.call("POST", "/v1/curves", body)["curves"])

    def sweeps(self) -> list[views.SweepSummary]:
        return codec.load(list[views.SweepSummary], self._transport.call("GET", "/v1/sweeps")["sweeps"])

    def diff(self, run_id: int, other_id: int | None = None) -> str:
        """A diff from a run's snapshot to another's, or to its directory as it is now on this host."""
        from gpuq.source.inspection import diff

        snapshot = self._snapshot(run_id)
        return diff(snapshot.files(), snapshot.files_now() if other_id is None else self._snapshot(other_id).files())

    def checkout(self, run_id: int, directory: str | os.PathLike[str]) -> list[str]:
        """Writes the files of a run's snapshot to a new or empty directory, and returns their names."""
        return self._snapshot(run_id).write_to(Path(directory))

    def cancel(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        return self._act("cancel", selection(runs, filters))

    def hold(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        return self._act("hold", selection(runs, filters))

    def release(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        return self._act("release", selection(runs, filters))

    def rerun(
        self,
        runs: Ids | None = None,
        *,
        current_code: bool = False,
        new_name: str | None = None,
        dry_run: bool = False,
        **options: Any,
    ) -> views.Changes:
        """Stages new runs like those that have ended, and returns their ids. Fields of `SweepSpec` replace theirs."""
        from gpuq.client.bodies import given_fields

        filters, options = split_filters(options)
        own = {name: value for name, value in (("current_code", current_code), ("new_name", new_name)) if value}
        body = selection(runs, filters) | given_fields(options) | own
        if dry_run:
            return codec.load(
                views.RerunPreview, self._transport.call("POST", "/v1/actions/rerun", body | {"dry_run": True})
            )
        return self._act("rerun", body)

    def requeue(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        """Stops running runs and stages them again under their own ids."""
        return self._act("requeue", selection(runs, filters))

    def freeze(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        """Moves running runs' GPU memory to the host and frees their GPUs. Returns once that is done."""
        return self._act("freeze", selection(runs, filters))

    def thaw(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        """Lets frozen runs go on where they were, once their GPUs have room."""
        return self._act("thaw", selection(runs, filters))

    def abandon(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.Changes:
        """Gives up on runs whose host is unreachable."""
        return self._act("abandon", selection(runs, filters))

    def remove(
        self,
        runs: Ids | None = None,
        *,
        keep_best: int | None = None,
        with_dirs: bool = False,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> views.Removed:
        """Deletes runs that are not running, with their logs. Takes the options of `gpuq rm`."""
        body = selection(runs, filters) | {"keep_best": keep_best, "with_dirs": with_dirs, "dry_run": dry_run}
        return codec.load(views.Removed, self._transport.change("POST", "/v1/actions/remove", body))

    def du(self, runs: Ids | None = None, **filters: Unpack[Filters]) -> views.DiskUse:
        """The bytes of the runs' logs, snapshots and directories, by sweep."""
        return codec.load(views.DiskUse, self._transport.call("POST", "/v1/du", selection(runs, filters)))

    def set(self, runs: Ids | None = None, **options: Any) -> views.Changes:
        """Changes runs that wait. Takes the options of `gpuq set`, and None leaves one as it is.

        `time`, `retries` and a sweep's `max_parallel` also apply to running runs. `minimize`, `maximize` and
        `rank_by` rank any runs anew.
        """
        from gpuq.client.bodies import set_fields

        filters, options = split_filters(options)
        return self._act("set", selection(runs, filters) | set_fields(options))

    def prune(
        self,
        older_than: str | float,
        *,
        logs_only: bool = False,
        dry_run: bool = False,
        user: str | None = None,
        all_users: bool = False,
    ) -> views.Pruned:
        """Removes the runs that ended so long ago, or only their logs and snapshots."""
        body: dict[str, Any] = {"older_than": older_than, "logs_only": logs_only, "dry_run": dry_run}
        body |= {"user": user, "all_users": all_users}
        return codec.load(views.Pruned, self._transport.change("POST", "/v1/prune", body))

    def usage(self, since: str | float = "30d") -> list[views.Usage]:
        return codec.load(list[views.Usage], self._transport.call("GET", "/v1/usage", since=since)["users"])

    def shares(self) -> list[views.Share]:
        """Who holds what on a shared queue, in the order of their turns."""
        return codec.load(list[views.Share], self._transport.call("GET", "/v1/shares")["users"])

    def hosts(self) -> list[views.Host]:
        return codec.load(list[views.Host], self._transport.call("GET", "/v1/hosts")["hosts"])

    def gpus(self) -> list[views.Gpu]:
        return codec.load(views.GpuList, self._transport.call("GET", "/v1/gpus")).gpus

    def pause(self, gpu: str | int, *, host: str | None = None, reason: str | None = None) -> views.Gpu:
        reply = self._transport.change("POST", f"{_gpu_path(gpu)}/pause", host=host, reason=reason)
        return codec.load(views.Gpu, reply)

    def resume(self, gpu: str | int, *, host: str | None = None, reason: str | None = None) -> views.Gpu:
        reply = self._transport.change("POST", f"{_gpu_path(gpu)}/resume", host=host, reason=reason)
        return codec.load(views.Gpu, reply)

    def pause_all(self, *, host: str | None = None, reason: str | None = None) -> list[views.Gpu]:
        """Pauses every GPU, or those of one host. Runs without a GPU don't start there either."""
        reply = self._transport.change("POST", "/v1/gpus/pause", host=host, reason=reason)
        return codec.load(views.GpuList, reply).gpus

    def resume_all(self, *, host: str | None = None, reason: str | None = None) -> list[views.Gpu]:
        reply = self._transport.change("POST", "/v1/gpus/resume", host=host, reason=reason)
        return codec.load(views.GpuList, reply).gpus

    def forget(self, gpu: str | int, *, host: str | None = None) -> views.Gpu:
        """Drops an offline GPU from the listing."""
        return codec.load(views.Gpu, self._transport.change("DELETE", _gpu_path(gpu), host=host))

    def cluster_start(
        self,
        options: Iterable[str] = (),
        *,
        max_jobs: int = 1,
        idle: str | float = "2m",
        poll: str | float = "30s",
        address: str | None = None,
        port: int | None = None,
    ) -> views.Cluster:
        """Keeps Slurm jobs while runs wait. sbatch gets `options`, and this process's environment and directory."""
        words = options if isinstance(options, str) else list(options)  # the service refuses a single string
        body = {"options": words, "max_jobs": max_jobs, "idle": idle, "poll": poll, "address": address, "port": port}
        own = {"env": dict(os.environ), "cwd": os.getcwd()}
        return codec.load(views.Cluster, self._transport.change("POST", "/v1/cluster/start", body | own))

    def cluster_status(self) -> views.Cluster:
        return codec.load(views.Cluster, self._transport.call("GET", "/v1/cluster"))

    def cluster_stop(self, *, cancel: bool = False) -> views.Cluster:
        """Asks for no more jobs. With `cancel` those that run end now, and their runs are staged again."""
        return codec.load(views.Cluster, self._transport.change("POST", "/v1/cluster/stop", {"cancel": cancel}))

    def status(self) -> views.Status:
        status = codec.load(views.Status, self._transport.call("GET", "/v1/status"))
        return replace(status, url=self._transport.url.rstrip("/")) if self._transport.url else status

    def token(self, kind: str = "full") -> str:
        """A token that acts as the caller. One of the kind `metrics` only reads /metrics; `browser` is for a link."""
        if self._transport.is_shared or kind != "full":
            return str(self._transport.change("POST", "/v1/token", kind=kind)["token"])
        self.status()
        return self._transport.token

    def revoke_token(self, user: str | None = None) -> bool:
        """Revokes a token on a shared queue, and returns whether there was one. Only an admin may name a user."""
        return bool(self._transport.change("DELETE", "/v1/token", user=user)["revoked"])

    def is_shared(self) -> bool:
        """Whether the queue is a shared one."""
        return self.status().shared if self._transport.url else self._transport.is_shared

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        """Within this, a service that `gpuq down` has stopped is not started again: calls raise Unavailable."""
        return self._transport.waiting()

    def _snapshot(self, run_id: int) -> Snapshot:
        from gpuq.source.inspection import Snapshot

        return codec.load(Snapshot, self._transport.call("GET", f"/v1/runs/{int(run_id)}/snapshot"))

    def _act(self, action: str, body: dict[str, Any]) -> views.Changes:
        return codec.load(views.Changes, self._transport.change("POST", f"/v1/actions/{action}", body))


def _gpu_path(gpu: str | int) -> str:
    return f"/v1/gpus/{urllib.parse.quote(os.fsencode(str(gpu)), safe='')}"
