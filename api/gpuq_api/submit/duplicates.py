"""`--skip-done`: which runs of a request the queue has already."""

import contextlib
import json
from collections.abc import Mapping

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.store.staging import digest
from gpuq.sweeps.prepare import Prepared
from gpuq.sweeps.template import Template, command_of, env_of, own_params
from gpuq.views import State

_DONE_OR_TO_BE = (State.COMPLETED, State.RUNNING, State.STAGED, State.HELD)


def find_duplicates(store: Store, prepared: Prepared, scope: Scope) -> dict[int, int]:
    """By a row's position, the latest run of the scope with its command, directory and named variables."""
    spec = prepared.spec
    identities = [_identity(spec, row) for row in prepared.rows]
    rows = dict(zip(identities, prepared.rows, strict=True))
    alike: dict[int, str] = {}  # the identities of the runs that have a row's command
    with_variables = []
    store.actions.finish_chores()
    for text in store.runs.texts(store.runs.ids(scope.only(*_DONE_OR_TO_BE))):
        if text.options.cwd == spec.cwd and (text.row.parent or not text.row.is_undrawn):
            with contextlib.suppress(InvalidRequest):  # its command can't be built, so it is like no other
                if (identity := _identity(text.options, text.row)) in rows:
                    alike[text.id] = identity
                    if prepared.named_env or text.options.named_env:
                        with_variables.append(text.id)
    for run in store.runs.read(with_variables):
        options, env = run.submission.options, store.staging.environment(run.submission.env_blob)
        names = {*prepared.named_env, *options.named_env}
        if _values(names, options, run.row, env) != _values(names, spec, rows[alike[run.id]], spec.env):
            del alike[run.id]
    found = {identity: run_id for run_id, identity in alike.items()}
    return {position: found[identity] for position, identity in enumerate(identities) if identity in found}


def _values(names: set[str], template: Template, row: Row, env: Mapping[str, str]) -> dict[str, str] | None:
    """These variables as a run sees them. None if a placeholder in them can't be filled in."""
    try:
        return env_of(template, row, {name: env[name] for name in names & env.keys()})
    except InvalidRequest:
        return None


def _identity(template: Template, row: Row) -> str:
    """A digest of a run's command, its parent, and the parameters that are not passed as arguments."""
    unseen = sorted(own_params(row).items()) if template.params_as in ("env", "none") else []
    return digest(json.dumps([command_of(template, row), unseen, row.parent]))
