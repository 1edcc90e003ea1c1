"""Values in another tool's spelling, which gpuq passes on as one text."""

import re
from collections.abc import Iterator

from gpuq.sweeps import values
from gpuq.sweeps.remarks.sample import Sample
from gpuq.wire.requests import SweepSpec

_NUMBER = values.NUMBER.pattern
_WHOLE = r"-?\d{1,30}"
_MODULE = r"(?:[a-z]+\.){0,3}"
_PAIR = rf" *[\[(] *({_NUMBER}) *[:,] *({_NUMBER}) *[\])]"

# Each with gpuq's spelling, as a template for the match.
_SPELLINGS = [
    (rf"{_MODULE}log_?uniform{_PAIR}", r"loguniform[\1:\2] with --trials N"),
    (rf"{_MODULE}(?:uniform|interval){_PAIR}", r"uniform[\1:\2] with --trials N"),
    (rf"{_MODULE}(?:randint|int_uniform){_PAIR}", r"randint[\1:\2] with --trials N"),
    (rf"tag\(log, *interval{_PAIR}\)", r"loguniform[\1:\2] with --trials N"),
    (rf"\[ *({_NUMBER}) *: *({_NUMBER}(?: *: *{_NUMBER})?) *\]", r"range[\1:\2]"),
    (rf"[\[{{]?({_WHOLE})\.\.\.?({_WHOLE})[\]}}]?", r"range[\1:\2]"),
    (rf"\{{({_WHOLE})\.\.({_WHOLE})\.\.({_WHOLE})\}}", r"range[\1:\2:\3]"),
    (rf"{_MODULE}(linspace|logspace)\( *({_NUMBER}) *, *({_NUMBER}) *, *(\d+) *\)", r"\1[\2:\3:\4]"),
    (rf"(?:{_MODULE}a?range|list\(range|seq)[( ].*\d.*", "range[FIRST:LAST:STEP], which includes its end"),
    (r"((?:range|linspace|logspace)\[.*\])", r"\1 alone, with no other value beside it"),
    (rf"{_MODULE}(?:choice|grid_search|grid)[\[(]+([^\[\]()]*)[\])]+", r"\1"),
    (r"\{([\w.+-]+(?:, ?[\w.+-]+)+)\}", r"\1"),
    (r"\[([^\[\]]*)\] *\* *\d+", r"\1 and repeat the runs with another parameter, such as -p 'seed=range[2]'"),
]
_SEPARATED = re.compile(rf"{_NUMBER}(?:[ ;|]+{_NUMBER})+")
_MAX_CHARACTERS = 200


def about(sample: Sample) -> Iterator[str]:
    if not isinstance(sample.spec, SweepSpec):
        return
    as_words = {piece.name for word in sample.words for piece in word if piece.format == "words"}
    for name, given in sample.spec.params.items():
        if not isinstance(given, str) or name not in sample.values:
            continue
        text = given.strip()
        if re.match(r"logspace\[(0?\.0\d|\d(\.\d+)?e-)", text):
            yield f"logspace takes exponents, so {name} starts near 1: for 1e-5 to 1e-2, write logspace[-5:-2:4]"
        elif name not in as_words and (remark := _misspelt(name, text, sample.values[name])):
            yield remark
    for name, found in sample.values.items():
        if any("{gpuq." in value for value in found):
            yield f"a value of {name} stays as it is: write {{gpuq.*}} placeholders in the command or in --env"


def _misspelt(name: str, text: str, passed: set[str]) -> str | None:
    """A remark with gpuq's spelling, if the value is in another tool's. A value in quotes is meant as it is."""
    if len(text) > _MAX_CHARACTERS or not any(value and value in text for value in passed):
        return None
    items = values.items_of(text)
    for item in [text, *items] if len(items) == 1 else items:
        if item not in passed and item[1:-1] not in passed:
            continue
        if len(items) == 1 and _SEPARATED.fullmatch(item):
            listed = re.sub(r"[ ;|]+", ",", item)
            return f"{name}={item} is one value: write {listed} for a run each, or {{{name}:words}} to pass several"
        for pattern, spelling in _SPELLINGS:
            if match := re.fullmatch(pattern, item, re.IGNORECASE):
                return f"{name}={item} is one value, passed as text: write {match.expand(spelling)}, or quote it"
    return None
