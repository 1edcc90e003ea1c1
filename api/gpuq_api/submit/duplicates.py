"""`--skip-done`: which runs of a request the queue has already."""

import contextlib
import json

from gpuq.errors import InvalidRequest
from gpuq.model import Row
from gpuq.store import Store
from gpuq.store.scope import Scope
from gpuq.store.staging import digest
from gpuq.sweeps.template import Template, command_of, own_params
from gpuq.views import State
from gpuq.wire.requests import RunSpec

_DONE_OR_TO_BE = (State.COMPLETED, State.RUNNING, State.STAGED, State.HELD)


def find_duplicates(store: Store, spec: RunSpec, rows: list[Row], scope: Scope) -> dict[int, int]:
    """By a row's position, the latest run of the scope with its command and directory."""
    identities = [_identity(spec, row) for row in rows]
    wanted, found = set(identities), {}
    store.actions.finish_chores()
    for run in store.runs.texts(store.runs.ids(scope.only(*_DONE_OR_TO_BE))):
        if run.options.cwd == spec.cwd and (run.row.parent or not run.row.is_undrawn):
            with contextlib.suppress(InvalidRequest):  # its command can't be built, so it is like no other
                if (identity := _identity(run.options, run.row)) in wanted:
                    found[identity] = run.id
    return {position: found[identity] for position, identity in enumerate(identities) if identity in found}


def _identity(template: Template, row: Row) -> str:
    """A digest of a run's command, its parent, and the parameters that are not passed as arguments."""
    unseen = sorted(own_params(row).items()) if template.params_as in ("env", "none") else []
    return digest(json.dumps([command_of(template, row), unseen, row.parent]))
