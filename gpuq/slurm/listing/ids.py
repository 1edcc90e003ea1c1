"""Slurm's job ids, and the runs that they stand for."""

import contextlib
import re
from collections.abc import Iterable

from gpuq.base import settings
from gpuq.base.text import id_ranges
from gpuq.client import Client
from gpuq.errors import InvalidRequest, NotFound
from gpuq.slurm.parse import values
from gpuq.slurm.parse.request import JobRequest
from gpuq.views import Run
from gpuq.views.codes import UNENDED_STATES


def job_id(run: Run) -> str:
    details = run.slurm
    return f"{details.array_job_id}_{details.array_task_id}" if details and details.array_job_id else str(run.id)


def resolve(client: Client, word: str, *, missing_ok: bool = False) -> list[Run]:
    """Reads `9`, which is the whole of an array if that is its id, `9_4` and `9_[1-3]`."""
    match = re.fullmatch(r"([0-9]{1,12})(?:_(?:\*|([0-9]+|\[.*\])))?", word)
    if not match:
        raise InvalidRequest(f"{word[:40]!r} is not a job id: write 9, or 9_4 or 9_[1-3] for tasks of an array")
    try:
        wanted = set(values.array(match[2]).indices) if match[2] else None
    except ValueError as error:
        raise InvalidRequest(f"{word[:40]!r} is not a job id: {error}") from None
    runs = []
    with contextlib.suppress(NotFound):
        runs = [run := client.run(int(match[1]))]
        if run.slurm and run.slurm.array_job_id == run.id:
            runs = list(client.runs(sweep=run.sweep))
    if wanted is not None:
        runs = [run for run in runs if run.slurm and run.slurm.array_task_id in wanted]
    if not runs and not missing_ok:
        raise NotFound(f"job {word} does not exist")
    return runs


def resolve_all(client: Client, words: Iterable[str], *, missing_ok: bool = False) -> list[Run]:
    items = dict.fromkeys(item for word in words for item in values.split_list(word))
    found = {run.id: run for item in items for run in resolve(client, item, missing_ok=missing_ok)}
    return [found[run_id] for run_id in sorted(found)]


def parents(client: Client, request: JobRequest) -> tuple[dict[str, list[str]], list[str]]:
    """The fields of a RunSpec that stand for --dependency, and warnings where they mean something else."""
    ids: dict[str, list[int]] = {"after": [], "after_any": [], "after_failure": []}
    warnings = []
    for dependency in request.dependencies:
        try:
            runs = resolve_all(client, dependency.jobs)
        except NotFound as error:
            raise request.options.given["dependency"].refusal(f"{error}: `gpuq sacct` lists the ids") from None
        field = {"afterok": "after", "aftercorr": "after", "afternotok": "after_failure"}.get(dependency.kind)
        if dependency.kind == "singleton":
            runs = [
                run
                for run in client.runs(state=UNENDED_STATES)
                if (run.name, run.owner) == (request.name, settings.user())
            ]
        elif dependency.kind == "after" and (runs := [run for run in runs if not run.attempts]):
            warnings.append("--dependency=after waits here for a job that has not started to end, not only to start")
        elif dependency.kind == "aftercorr":
            warnings.append("--dependency=aftercorr waits here for the whole array to complete, not task by task")
        elif dependency.kind == "afternotok" and len(runs) > len(dependency.jobs):
            request.options.refuse("dependency", "gpuq can't wait for any one task to fail: use afterany")
        ids[field or "after_any"] += [run.id for run in runs]
    return {field: id_ranges(each) for field, each in ids.items()}, warnings
