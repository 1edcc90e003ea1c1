"""Prints the public Python names with their types. It is run by the interpreter of the gpuq in question."""

import dataclasses
import enum
import inspect
import re
import types
import typing

from gpuq import errors, views
from gpuq.client import Client

ERRORS = (
    *("GpuqError", "InvalidRequest", "NotFound", "Conflict", "Unauthorized", "Forbidden", "TooManyRequests"),
    *("TooLarge", "Unavailable", "OutcomeUnknown"),
)
UNIONS = (typing.Union, types.UnionType)


def spelled(annotation):
    """Without the modules, which are free to change."""
    return re.sub(r"\w+\.", "", inspect.formatannotation(annotation))


def public_members(kind):
    return [(name, member) for name, member in inspect.getmembers(kind) if not name.startswith("_")]


def method_facts(name, method):
    title = f"client.Client.{name}"
    yield f"{title} is a method"
    signature = inspect.signature(method, eval_str=True)
    parameters = list(signature.parameters.values())[1:]
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return  # its signature says nothing: the routes have its options
    if "runs" in signature.parameters and "sweep" not in signature.parameters:
        parameters += keyword_parameters(name)
    returned = signature.return_annotation
    for kind in returned.__mro__[:-1] if dataclasses.is_dataclass(returned) else [returned]:  # a subclass will do
        yield f"{title} returns {spelled(kind)}"
    for position, parameter in enumerate(parameters, 1):
        for accepted in members_of(parameter.annotation):
            yield f"{title} takes {parameter.name} as {spelled(accepted)}"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{title} takes {parameter.name} in position {position}"
        if parameter.default is not parameter.empty:
            yield f"{title} can do without {parameter.name}"


def keyword_parameters(method_name):
    """What a method's `**filters` or `**options` stands for."""
    from gpuq.client.selection import Filters
    from gpuq.wire.changes import ChangeMany

    hints = {**typing.get_type_hints(ChangeMany), "rank_by": str | None} if method_name == "set" else {}
    hints = {name: hint for name, hint in hints.items() if name != "runs"} | typing.get_type_hints(Filters)
    kind = inspect.Parameter.KEYWORD_ONLY
    return [inspect.Parameter(name, kind, default=None, annotation=hint) for name, hint in hints.items()]


def members_of(annotation):
    return typing.get_args(annotation) if typing.get_origin(annotation) in UNIONS else [annotation]


def view_facts(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"views.{name}.{member.name} is {member.value!r}" for member in kind)
    elif dataclasses.is_dataclass(kind):
        yield from (f"views.{name}.{field} is {spelled(hint)}" for field, hint in typing.get_type_hints(kind).items())
    for attribute, member in vars(kind).items():
        if isinstance(member, property):
            yield f"views.{name}.{attribute} is {spelled(typing.get_type_hints(member.fget)['return'])}"


def facts():
    for name, method in [("__init__", Client.__init__), *public_members(Client)]:
        if inspect.isfunction(method):
            yield from method_facts(name, method)
    for name, kind in public_members(views):
        if inspect.isclass(kind):
            yield from view_facts(name, kind)
    for name in ERRORS:
        for base in getattr(errors, name, object).__mro__[1:]:
            yield f"errors.{name} is a kind of {base.__name__}"


for fact in facts():
    print("python", fact)
