"""The entries that a change adds to a run's history. None has a variable's value, or anything else that is secret."""

import time
from typing import Any

from gpuq.base import codec, units
from gpuq.base.text import shown_text, some
from gpuq.model import FieldChange, Row, StoredRun, Submission
from gpuq.source.version import submitted_version
from gpuq.store.edits import KEPT_FIELD_CHANGES
from gpuq.wire.changes import Change
from gpuq.wire.options import request_of
from gpuq.wire.requests import CHANGEABLE

MAX_VALUE = 120


def extended(history: tuple[FieldChange, ...], entries: tuple[FieldChange, ...]) -> str:
    """The history as it is stored, with these entries added."""
    return codec.dumps((*history, *entries)[-KEPT_FIELD_CHANGES:])


def of_run(run: StoredRun, row: Row, change: Change, now: float) -> tuple[FieldChange, ...]:
    """The entries for what differs among the runs of a submission."""
    pairs: dict[str, tuple[Any, Any]] = {
        f"params.{name}": (run.row.params[name], row.params[name]) for name in change.params
    }
    if change.priority is not None or "priority" in change.unset:
        pairs["priority"] = run.priority, change.priority or 0
    return tuple(_entry(now, field, old, new) for field, (old, new) in pairs.items() if old != new)


def of_submission(run: StoredRun, after: Submission, change: Change, now: float) -> tuple[FieldChange, ...]:
    """The entries for the options, the environment and the code."""
    before, entries = run.submission, []
    # `request_of` has cut what may be secret, so the stored values tell whether there is a change.
    old, new = request_of(run, ()), request_of(codec.replace(run, submission=after), ())
    for name in change.given():
        stored_as = CHANGEABLE[name].stored_as or name
        was, now_is = getattr(before.options, stored_as, None), getattr(after.options, stored_as, None)
        if old.get(name) != new.get(name) or was != now_is:
            entries.append(
                _entry(now, name, _with_unit(old.get(name), stored_as), _with_unit(new.get(name), stored_as))
            )
    if before.options.begin_at != after.options.begin_at:
        entries.append(_entry(now, "begin", _moment(before.options.begin_at), _moment(after.options.begin_at)))
    if before.env_blob != after.env_blob:
        parts = {"set": list(change.env), "removed": change.removed_variables}
        entries.append(
            _entry(now, "env", None, "; ".join(f"{verb} {some(names)}" for verb, names in parts.items() if names))
        )
    old_code, new_code = (submitted_version(each.options.source).id for each in (before, after))
    if old_code != new_code or before.archive_blob != after.archive_blob:
        entries.append(_entry(now, "code", old_code, new_code))
    return tuple(entries)


def _entry(now: float, field: str, old: Any, new: Any) -> FieldChange:
    return FieldChange(round(now, 3), field, _as_text(old), _as_text(new))


def _as_text(value: Any) -> str | None:
    if value is None or value == []:
        return None
    if isinstance(value, bool):
        return "yes" if value else "no"
    return shown_text(",".join(map(str, value)) if isinstance(value, list) else str(value), MAX_VALUE)


def _with_unit(value: Any, stored_as: str) -> Any:
    if isinstance(value, int | float) and stored_as.endswith("_s"):
        return units.show_seconds(value)
    return units.show_mib(value) if isinstance(value, int) and stored_as.endswith("_mib") else value


def _moment(at: float | None) -> str | None:
    return None if at is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))
