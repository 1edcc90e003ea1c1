"""A sweep file's YAML as Python values, with each number as it was typed."""

import re
from typing import Any

import yaml

from gpuq.errors import InvalidRequest
from gpuq.sweeps.wandb.scalars import Number

MAX_EXPANDED_SIZE = 2**20


class _Loader(yaml.SafeLoader):
    """A subclass, so that the resolvers below change no other loader."""


def _as_typed(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> str:
    return Number(node.value.replace("_", "")) if node.tag.endswith((":int", ":float")) else str(node.value)


# To YAML 1.1, 1e-4 is a string. Weights & Biases reads it as a number.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
)
for _tag in "int", "float", "timestamp", "value":
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_typed)


def load(text: str) -> tuple[Any, list[str]]:
    """Parses the YAML, and returns it with remarks on it."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise InvalidRequest("it is empty")
        remarks = _inspect(root)
        return loader.construct_document(root), remarks
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = ", ".join(filter(None, (error.context, error.problem)))
        raise InvalidRequest(f"it is not valid YAML: line {mark.line + 1 if mark else 1}: {problem[:200]}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InvalidRequest(f"it is not valid YAML: line {line} has a control character") from None
    except RecursionError:
        raise InvalidRequest("it is nested too deeply") from None


def _inspect(root: yaml.Node) -> list[str]:
    """Checks the nodes before any value is built, since aliases can make a small file endless. Returns remarks."""
    remarks, pending, size = {}, [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        size += len(node.value) + 1
        if size > MAX_EXPANDED_SIZE or depth > 50:
            raise InvalidRequest("it is too large or too deep once its aliases are filled in")
        _check_tag(node)
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                pending += [(key, depth + 1), (value, depth + 1)]
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in keys:
                        line = key.start_mark.line + 1
                        remarks[line] = f"line {line} gives {key.value[:40]!r} again, and the last counts"
                    keys.add(key.value)
    return [remarks[line] for line in sorted(remarks)]


def _check_tag(node: yaml.Node) -> None:
    """Refuses a type that JSON lacks, since Weights & Biases sends the sweep to its server as JSON."""
    tag = node.tag.removeprefix("tag:yaml.org,2002:")
    if isinstance(node, yaml.ScalarNode):
        is_known = tag in ("str", "int", "float", "null", "merge", "timestamp", "value")
        is_known = is_known or (tag == "bool" and node.value.lower() in _Loader.bool_values)
    else:
        is_known = tag in ("map", "seq")
    if not is_known:
        raise InvalidRequest(f"line {node.start_mark.line + 1} has the tag {tag[:40]!r}: write a plain value")
