"""From a request's selection to the runs that it means."""

import fnmatch
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpuq.base import units
from gpuq.errors import Forbidden, InvalidRequest, NotFound
from gpuq.metrics.results.conditions import CODE, OBJECTIVE, RunCondition
from gpuq.model import MetricSummary, Phase
from gpuq.source.version import code_id_of
from gpuq.store.runs import RunText
from gpuq.store.scope import Scope
from gpuq.sweeps.template import RunIdentity, name_of
from gpuq.views import State
from gpuq.wire.selection import Selection
from gpuq_api.context import Context

STOPPED, FROZEN = "stopped", "frozen"
MAX_SWEEPS = 1000


def scope_of(service: Context, selection: Selection) -> Scope:
    """Selects among everybody's runs."""
    return _narrowed(service, selection, indexed_scope_of(service, selection))


def own_scope_of(service: Context, selection: Selection) -> Scope:
    """Selects among the runs whose details the caller may see. Raises Forbidden if any other is named."""
    return _narrowed(service, selection, _permitted(service, selection, indexed_scope_of(service, selection)))


def as_compared(selection: Selection) -> Selection:
    """The runs among which every view finds the best: a single sweep comes with its reruns."""
    return replace(selection, with_reruns=selection.with_reruns or len(selection.sweeps) == 1)


def scope_to_change(service: Context, selection: Selection) -> Scope:
    """Selects among the caller's own runs. An admin gets others' runs only by naming them."""
    scope = _permitted(service, selection, _indexed_scope_once_staged(service, selection))
    return _narrowed(service, selection, scope if selection.names_runs else scope.of(service.caller.member))


def scope_to_wait_for(service: Context, selection: Selection) -> Scope:
    """Selects among the caller's own runs, unless it names others. Root, who has none, gets everybody's."""
    scope, caller = _indexed_scope_once_staged(service, selection), service.caller
    is_own = caller.may_submit and not selection.names_runs
    return _narrowed(service, selection, scope.of(caller.member) if is_own else scope)


def _permitted(service: Context, selection: Selection, scope: Scope) -> Scope:
    caller, runs = service.caller, service.store.runs
    if caller.is_admin:
        return scope
    if scope.owner not in (None, caller.name):
        raise Forbidden(f"only {scope.owner} or an admin may do this with the runs of {scope.owner}")
    if selection.names_runs and scope.owner is None:
        own = set(runs.ids(Scope(scope.ranges, owner=caller.name)))
        for run in runs.read(itertools.islice((each for each in runs.ids(scope) if each not in own), 1)):
            caller.require_access(run)
    return scope.of(caller.name)


def _indexed_scope_once_staged(service: Context, selection: Selection) -> Scope:
    """As `indexed_scope_of`, once a large sweep that is being staged has all of its runs."""
    service.store.actions.finish_chores()
    scope = indexed_scope_of(service, selection)
    service.store.actions.finish_chores()  # the sweep may have come just now
    return scope


def _narrowed(service: Context, selection: Selection, scope: Scope) -> Scope:
    if _is_indexed(service, selection):
        return scope
    return Scope.of_ids(matching(service, selection, service.store.runs.ids(scope))).only(*scope.states)


def _user_of(service: Context, selection: Selection) -> str | None:
    if selection.mine and selection.user not in (None, service.caller.name):
        raise InvalidRequest("give either user or mine")
    return service.caller.name if selection.mine else selection.user


def _is_indexed(service: Context, selection: Selection) -> bool:
    is_owner_indexed = service.members is not None or _user_of(service, selection) is None
    return is_owner_indexed and not selection.where and selection.name is None


def indexed_scope_of(service: Context, selection: Selection) -> Scope:
    """Applies the conditions that have an index. A single id must exist, but a range may have gaps."""
    store = service.store
    scope = Scope()
    if selection.runs:
        spans = set(map(units.id_range, selection.runs))
        singles = {first for first, last in spans if first == last}
        if missing := singles - set(store.runs.ids(Scope.of_ids(singles))):
            raise NotFound(f"run {min(missing)} does not exist")
        scope = Scope.of_spans(spans)
    if len(selection.sweeps) > MAX_SWEEPS:
        raise InvalidRequest(f"one request takes {MAX_SWEEPS:,} sweeps at most")
    if selection.sweep is not None:
        ranges = [span for sweep in selection.sweeps for span in store.runs.sweep_scope(sweep).ranges]
        for sweep in selection.sweeps if selection.with_reruns else ():
            ranges += store.staging.stages.scope_with_reruns(sweep).ranges
        scope = scope.within(Scope.of_spans(ranges))
    if service.members:
        scope = scope.of(_user_of(service, selection))
        if selection.user is not None:
            service.members.check_known(selection.user)
    return _in_states(service, scope, selection.states) if selection.states else scope


def _in_states(service: Context, scope: Scope, words: list[str]) -> Scope:
    """Narrows a scope to these states, where `stopped` means the cancelled runs that were stopped early.

    `frozen` means the running runs that are frozen.
    """
    parts = {word.strip().lower() for word in words} & {STOPPED, FROZEN}
    states = [_state(word) for word in words if word.strip().lower() not in parts]
    wholes = {State.CANCELLED if part == STOPPED else State.RUNNING for part in parts}
    if wholes.issubset(states):
        return scope.only(*states)
    runs = service.store.runs
    ids = [*(runs.stopped_early(scope) if STOPPED in parts else ()), *(runs.ids(scope.only(*states)) if states else ())]
    if FROZEN in parts:
        ids += [lease.run for lease in service.store.board.read().leases if lease.phase is Phase.FROZEN]
    return scope.within(Scope.of_ids(ids)).only(*wholes, *states)


def matching(service: Context, selection: Selection, ids: Iterable[int]) -> Iterator[int]:
    """Lazily yields the ids that meet the conditions which have no index.

    `where` would tell what another member's parameters and metrics are, so it is never true of their runs.
    """
    if _is_indexed(service, selection):
        return iter(ids)
    conditions, user = [RunCondition.parse(expression) for expression in selection.where], _user_of(service, selection)
    if of_code := [each for each in conditions if each.name == CODE]:
        conditions = [each for each in conditions if each.name != CODE]
        ids = (
            run.id
            for run in service.store.runs.read(ids)
            if service.caller.may_see(run.submission.options.owner)
            and all(each.holds_of_code(run.row.params, code_id_of(run)) for each in of_code)
        )
    return (
        run.id
        for run in service.store.runs.texts(ids, with_metrics=bool(conditions))
        if user in (None, run.options.owner)
        and (not conditions or (service.caller.may_see(run.options.owner) and _meets(run, conditions)))
        and _is_named(run, selection.name)
    )


def conditions_on_children(service: Context, selection: Selection) -> list[str]:
    """The conditions with a name that none of the selected runs has, so that it can only be their children's."""
    runs, names = service.store.runs, {each: RunCondition.parse(each).name for each in selection.where}
    unknown = set(names.values()) - {CODE, OBJECTIVE}
    if not (unknown and service.store.staging.stages.has_any_children()):
        return []
    for run in runs.texts(runs.ids(own_scope_of(service, replace(selection, where=[]))), with_metrics=True):
        unknown.difference_update(run.row.params, run.metrics.latest if run.metrics else ())
        if not unknown:
            break
    return [each for each, name in names.items() if name in unknown]


def _meets(run: RunText, conditions: list[RunCondition]) -> bool:
    metrics = run.metrics or MetricSummary()
    objective = metrics.score.best if metrics.score else None
    return all(condition.holds(run.row.params, metrics.latest, objective) for condition in conditions)


def _is_named(run: RunText, glob: str | None) -> bool:
    if glob is None:
        return True
    name = name_of(run.options, run.row, RunIdentity(run.id, run.sweep))
    return name is not None and (name == glob or fnmatch.fnmatchcase(name, glob))


def _state(name: str) -> State:
    try:
        return State(name.strip().lower())
    except ValueError:
        raise InvalidRequest(
            f"{name[:40]!r} is not a state: there are {', '.join([*State, FROZEN, STOPPED])}"
        ) from None
