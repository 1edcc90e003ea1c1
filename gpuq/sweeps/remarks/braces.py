"""Braces that look like a placeholder, and stay as they are."""

import difflib
import itertools
import re
from collections.abc import Iterator

from gpuq.base.text import some
from gpuq.sweeps import template
from gpuq.sweeps.placeholders import NAME, PLACEHOLDER
from gpuq.sweeps.remarks.sample import Sample
from gpuq.wire.requests import SweepSpec

_BRACES = re.compile(
    rf"(?P<before>[${{]?)\{{ ?(?P<name>{NAME.pattern})(?P<rest>[ :!][^{{}}]{{0,20}})?\}}(?P<after>\}}?)"
)
_MAX_BRACES = 200


def about(sample: Sample) -> Iterator[str]:
    spec = sample.spec
    texts = [sample.text, spec.name or "", *template.env_templates_of(spec, spec.env).values()]
    found = {match[0]: match for text in texts for match in itertools.islice(_BRACES.finditer(text), 50 * _MAX_BRACES)}
    for match in itertools.islice(found.values(), _MAX_BRACES):
        is_known = match["name"] in sample.values or match["name"] in (*template.OWN_NAMES, *template.PARENT_NAMES)
        if remark := _about_known(match, sample) if is_known else _about_unknown(match, sample):
            yield remark
    if not isinstance(spec, SweepSpec) and any("{gpuq.sweep" in text for text in texts):
        yield "{gpuq.sweep} is 0, since this run is in no sweep: its own id is {gpuq.id}"


def _about_known(match: re.Match[str], sample: Sample) -> str | None:
    name, written = match["name"], _written(match)
    if match["before"] == "$":
        if _is_resolved_by_the_run(name, sample):
            return None
        return f"${written} is left to the shell or the program: for gpuq to fill it in, write {{{name}}}"
    if match["before"] and match["after"]:
        return f"{{{written}}} keeps its outer braces: for the value alone, write {{{name}}}"
    if PLACEHOLDER.fullmatch(written) or re.fullmatch(r": .*|:(?:-?\d[\d.e-]*|\w{3,})(?:,.*)?", match["rest"] or ""):
        return None  # a placeholder, or a dictionary
    return f"{written} stays as it is: write {{{name}}}, or a format like {{{name}:03d}} or {{{name}:.2f}}"


def _is_resolved_by_the_run(name: str, sample: Sample) -> bool:
    text, params_as = sample.text, sample.spec.params_as
    if name in sample.placed or name in sample.spec.env:
        return name in sample.spec.env or bool(re.search(rf"(?<![\w.-]){re.escape(name)}=", text))
    has_a_shell = bool(sample.lines or re.search(r"sh -[a-z]*c ", text))
    return name in sample.values and (params_as == "hydra" or (params_as == "env" and has_a_shell))


def _about_unknown(match: re.Match[str], sample: Sample) -> str | None:
    name, written = match["name"], _written(match)
    if match["before"] == "$" or not PLACEHOLDER.fullmatch(written):
        return None
    if name.lower().startswith("gpuq."):
        return f"{written} stays as it is: gpuq fills in {{gpuq.id}}, {{gpuq.sweep}} and {{gpuq.dir}}"
    if meant := _closest(name, list(sample.values)):
        return f"{written} names no parameter, and stays as it is: did you mean {{{meant}}}?"
    if sample.unplaced and re.search(rf"(?:^|[\s=]){re.escape(written)}(?!\S)", sample.text):
        return f"{written} names no parameter, and stays as it is: the parameters are {some(sample.values)}"
    return None


def _written(match: re.Match[str]) -> str:
    return match.string[match.end("before") : match.start("after")]


def _closest(name: str, names: list[str]) -> str | None:
    for each in names:
        if sorted(each.lower()) == sorted(name.lower()):
            return each
    return next(iter(difflib.get_close_matches(name, names, 1, 0.75)), None)
