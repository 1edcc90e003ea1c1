"""Working out what `gpuq set` is to write to each run. It writes nothing, and refuses what a submit would."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpuq.base import codec
from gpuq.base.text import id_ranges, some
from gpuq.errors import InvalidRequest
from gpuq.model import OptionChanges, Overlay, Row, StoredRun, Submission
from gpuq.source.version import submitted_version
from gpuq.store.edits import Edit
from gpuq.store.staging import blob_name
from gpuq.sweeps import template, totals
from gpuq.sweeps.run_directory import identity_of
from gpuq.wire.changes import Change
from gpuq_api.changes import edit_checks, history, new_params
from gpuq_api.changes.current_code import CurrentCode
from gpuq_api.context import Context

# No check relates these to any other option, and no limit applies to them.
_UNCHECKED = {"priority", "begin", "retries"}


class EditPlan:
    def __init__(self, service: Context, change: Change, options: OptionChanges, now: float) -> None:
        self.edits: dict[int, Edit] = {}
        self.blobs: dict[str, str] = {}  # by name
        self._service, self._change, self._names, self._now = service, change, change.names, now
        self._options = codec.dumps(options.options)
        self._params = new_params.read(change.params)
        self._code, self._room = CurrentCode(service), edit_checks.Room(service)
        self._history_text = functools.lru_cache(maxsize=256)(history.extended)
        self._add_blob = functools.cache(self._new_blob)
        self._has_run: list[int] = []
        self._named_by_old_values: list[StoredRun] = []
        self._settings = Counter[object]()

    def of(self, runs: Iterable[StoredRun]) -> "EditPlan":
        """Plans the change of these runs. Raises InvalidRequest if any of them can't take it."""
        groups: dict[object, list[StoredRun]] = {}
        for run in runs:
            edit_checks.check_rights(self._service.caller, run, self._names)
            if self._params and run.attempts:
                self._has_run.append(run.id)
            else:  # the store hands out one object for equal submissions, which spares comparing them
                groups.setdefault((run.siblings, id(run.submission)), []).append(run)
        for alike in groups.values():
            try:
                self._add(alike)
            except InvalidRequest as error:
                which = f"run{'s' * (len(alike) > 1)} {some(id_ranges(run.id for run in alike), 3)}"
                raise InvalidRequest(f"{which} can't take this change, so nothing was changed: {error}") from None
        rows = [edit.row for edit in self.edits.values() if edit.row]
        totals.check_rows(len(rows), sum(map(len, rows)))
        if self._names - _UNCHECKED - {"time"}:
            self._check_stored_bytes(run for alike in groups.values() for run in alike)
        return self

    def warnings(self) -> list[str]:
        warnings = []
        if self._has_run:
            warnings.append(
                f"a run that has had an attempt keeps the parameters of its curves and checkpoints, so this is not "
                f"changed: {some(id_ranges(self._has_run))}. Cancel it, and use `gpuq rerun -p`"
            )
        if kept := self._named_by_old_values:
            path = identity_of(kept[0]).dir or kept[0].submission.options.run_dir
            warnings.append(f"runs keep their directories, which are named after the old values, such as {path}")
        if same := sum(count for count in self._settings.values() if count > 1):
            warnings.append(f"{same:,} runs now have the same parameters as another: --where selects fewer")
        return [*warnings, *self._code.warnings]

    def _add(self, runs: list[StoredRun]) -> None:
        """Plans the change of runs that have one submission."""
        first, before = runs[0], runs[0].submission
        rows = [new_params.applied(run, self._params) for run in runs] if self._params else [run.row for run in runs]
        after = replace(before, options=before.options.changed_by(self._options))
        overlay = self._overlay(first, after, rows)
        after = after.overlaid(overlay)
        if self._names - _UNCHECKED:
            edit_checks.check_options(after.options, first.row)
        shape = self._changed_shape(first, after)
        self._room.check(first, after, shape)
        entries = history.of_submission(first, after, self._change, self._now)
        common = self._overlay_fields(overlay, before.member) if overlay != (first.overlay or Overlay()) else {}
        if after.options.source != before.options.source:
            common["code_before"] = submitted_version(before.options.source)
        for run, row in zip(runs, rows, strict=True):
            own = history.of_run(run, row, self._change, self._now)
            text = self._history_text(run.history, own + entries)
            self.edits[run.id] = Edit(run.revision, text, shape, codec.dumps(row) if row != run.row else None, **common)
        if self._params:
            self._note_new_rows(runs, rows)

    def _overlay(self, run: StoredRun, changed: Submission, rows: list[Row]) -> Overlay:
        """What the runs are to have in place of their submission's environment and code."""
        overlay, options, member = run.overlay or Overlay(), changed.options, changed.member
        if not self._names & {"params", "env", "code"}:
            return overlay
        env = self._service.store.staging.environment(changed.env_blob) | self._change.env
        for variable in self._change.removed_variables:
            env.pop(variable, None)
        if self._names & {"params", "env"}:
            env_templates = edit_checks.check_commands(options, rows, env, [*options.env_templates, *self._change.env])
            options = replace(options, env_templates=env_templates)
            if template.names_run_dir(options, rows, env) and not options.makes_run_dir:
                overlay = replace(overlay, makes_run_dir=True)
        if "env" in self._names:
            name = self._add_blob(codec.dumps(dict(sorted(env.items()))), member)
            overlay = replace(overlay, env_blob=name, env_templates=options.env_templates)
        if self._params:
            overlay = replace(overlay, varying=tuple(dict.fromkeys([*changed.varying, *self._params])))
        if "code" in self._names and (code := self._code.of(changed, env)):
            archive = self._add_blob(code.archive, member) if code.archive else None
            overlay = replace(overlay, source=code.source, archive_blob=archive)
        return overlay

    def _overlay_fields(self, overlay: Overlay, member: str | None) -> dict[str, Any]:
        name = self._add_blob(codec.dumps(overlay), member)
        return {"overlay": name, "blobs": " ".join(filter(None, (name, overlay.env_blob, overlay.archive_blob)))}

    def _new_blob(self, text: str, member: str | None) -> str:
        name = blob_name(text, member)
        self.blobs[name] = text
        return name

    def _changed_shape(self, run: StoredRun, after: Submission) -> dict[str, Any]:
        """The fields of the runs' shapes that change. The script sees to the time limit, also in a lease."""
        before = run.submission
        if replace(after.shape("any"), span_s=None) == replace(before.shape("any"), span_s=None):
            return {}
        group = self._service.store.staging.group_of(run.sweep)
        old, new = vars(before.shape(group)), vars(after.shape(group))
        return {name: value for name, value in new.items() if value != old[name] and name != "span_s"}

    def _note_new_rows(self, runs: list[StoredRun], rows: list[Row]) -> None:
        pairs = list(zip(runs, rows, strict=True))
        self._named_by_old_values += [run for run, row in pairs if row.dir_params and row != run.row]
        # Runs that were the same before are meant to be.
        settings = {(frozenset(run.row.params.items()), frozenset(row.params.items()), row.line) for run, row in pairs}
        self._settings.update((runs[0].siblings, params, line) for _, params, line in settings)

    def _check_stored_bytes(self, runs: Iterable[StoredRun]) -> None:
        if (members := self._service.members) is None:
            return
        added, names = Counter[str](), dict[str, set[str]]()
        for run in runs:
            member, edit = str(run.submission.member), self.edits[run.id]
            added[member] += len(self._options) + len(edit.history) - len(self._history_text(run.history, ()))
            added[member] += len(edit.row) - len(codec.dumps(run.row)) if edit.row else 0
            names.setdefault(member, set()).update((edit.blobs or "").split())
        for member, size in added.items():
            blobs = [self.blobs[name] for name in names[member] & self.blobs.keys()]
            members.room.check_stored(member, self._service.limits_of(member), blobs, size)
