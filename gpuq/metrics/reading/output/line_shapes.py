"""What the numbers of a printed line mean, worked out once for all the lines of its shape.

A line's shape is its text with a 0 in place of each number: `epoch 0: val loss 0, top0 0%`.
"""

import enum
import functools
import itertools
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from gpuq.metrics import names
from gpuq.metrics.names import Split
from gpuq.metrics.reading import records
from gpuq.metrics.reading.output import rewordings
from gpuq.metrics.reports import Place, Source

MAX_NAME_WORDS = 4
MAX_LABELS = 8
MAX_PAIRS = 200
MAX_LEAD = 300  # characters before a number, in which its labels are looked for

_WORD = r"[^\W\d](?:@0:0(?=-?0*\s*[:=])|[\w./@+-]|'s\b){0,99}"
_WORDS = re.compile(rf"(?<![\w./@\\-]){_WORD}")
_UNIT = r"[mµun]?s|secs?|seconds?|mins?|minutes?|h|hours?|[KMGT]i?B|bytes|\w{1,12}/s(?:ec)?"
_PAIR = re.compile(
    rf"""
    (?<![\w./@\\-]) (?P<word> (?>{_WORD}) )
    (?: \ {{0,8}}[(\[] (?P<aside> [^()\[\]{{}}0]{{1,30}} ) [)\]] )?  (?: \ ?@\[ (?P<conditions> [^\]]{{1,100}} ) \] )?
    ['"]? (?: [ \t]*+ (?P<sign>[:=]) [ \t]*+ | [ \t]++ (?P<verb> (?:is|was|of(?!\ 0\ \w+:)|-|->) :? [ \t]++ )? )
    (?: ['"] | (?:(?:tf\.)?[tT]ensor|(?:Device)?[aA]rray|np\.float0)\( )? (?: \[ \ ? (?=0\.?\ ?\]) )?
    (?P<value>0) (?: \ ?/\ ?(?P<out_of>0) (?P<percent>\ ?\(0\ ?%)? )?
    (?: dB\b | [mc]m\b | px\b )?
    (?! \w | [.-]\w | [:/,]0 | \ ?/\ ?0 | \ (?:{_UNIT})\b(?![:=]) )
    (?: %? \ ? [(\[] \ * (?: (?:avg[:=]?\ ?)? (?P<average>0) | (?P<after>[^\W\d]+) ) %? [)\]] )?
    """,
    re.VERBOSE,
)
_POSITION = re.compile(
    rf"""
    (?<![\w/-]) (?:k-?(?=fold))? (?P<name> epoch | {"|".join(names.STEP_NAMES + names.FOLD_NAMES)} )
    (?: [_\ ] (?:idx|index|id|no) )?
    ['"]? [ \t]*+ [:=\#_-]? [ \t]*+ [\[('"]? [ \t]*+ (?P<number>0) (?!\w) (?:\ ?/\ ?0|\ of\ 0)?
    """,
    re.VERBOSE | re.IGNORECASE,
)
# Positions that have no name: "[3]" or "3:" at the start of a line, "[3, 200]", and "Train: 3 [200/400]".
_LEADING_STEP = re.compile(r"\s*(?:\[ *(?:(?P<epoch>0), *)?(?P<step>0)(?:/0)? *\]|(?P<bare>0):\s)")
_EPOCH_BEFORE_COUNTER = re.compile(r"(?i)\btrain(?:ing)?:? +\[?(?P<epoch>0)\]? *\[ *0/ *0")
_COUNTER = re.compile(r"(?<![\w/.])(?P<done>0)/ *(?P<total>0)(?![\w/])")
# How Python shows an object, such as Namespace(lr=0.1) or a model's Dropout(p=0.5).
_OBJECT = re.compile(r"\b[A-Z]\w{0,80}+\((?!0)(?=[^()]{0,200}=)(?:[^()]|\([^()]{0,200}+\)){0,4000}+\)")
_ERROR = re.compile(r"[a-z](?:Error|Exception|Warning): (?!0(?:$|[ ,|]))")
_KEY_AND_VALUE = re.compile(r"(\s*[|│][^|│]+)[|│](\s*0\s*[|│]\s*)")

# Words that belong to the name after them, even where no colon shows how far that goes: "mean loss 0.3".
_QUALIFIERS = frozenset({"best", "final", "avg", "average", "mean", "learning", "grad", "f0", "top0", "top-0"})
# Words after which a number says which one is meant: "class 3".
_NUMBERED = frozenset(
    {"rank", "loader", "top", "class", "task", "client", "agent", "model", "layer", "head", "dataset", "dataloader"}
)
_PREPOSITIONS = frozenset({"of", "on", "for", "in", "at", "over", "after", "across", "by", "from", "to", "with"})
_FILLER = _PREPOSITIONS | {
    *("the", "a", "an", "and", "is", "was", "so", "far", "reached", "done", "finished", "complete", "completed"),
    *("end", "result", "results", "metrics", "summary", "set", "debug", "info", "warning", "root", "wandb"),
    *("mon", "tue", "wed", "thu", "fri", "sat", "sun", "am", "pm"),
    *("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"),
}
_HEADING_WORDS = frozenset(
    {"running", "starting", "start", "begin", "phase", "model", "dataloader", "final", "loop", "error", "performance"}
)
_ANNOUNCING = frozenset({"evaluating", "validating", "testing", "computing", "calculating", "running"})
# A line that ends in one of these is the line that does not.
_REMARKS = names.RECAP_WORDS | {"new", "improved", "improvement", "checkpoint", "patience", "record"}


class Form(enum.Enum):
    NUMBER = enum.auto()
    DECIMAL = enum.auto()  # a whole number there is prose, as in "classes: 10"
    FRACTION = enum.auto()  # 9870/10000
    PERCENT = enum.auto()  # 9870/10000 (99%)


class Value(NamedTuple):
    """One metric of a line. The place's texts are format strings, with a field for each number, as in top5."""

    place: Place
    number: int  # its index among the line's numbers
    form: Form
    beside: int | None  # that of a number in brackets after it: a running average, or a deviation


@dataclass(frozen=True)
class Shape:
    """What the numbers of a line mean. Each is given by its index in the line."""

    values: tuple[Value, ...] = ()
    has_numbered_names: bool = False  # or labels
    epoch: int | None = None
    step: int | None = None
    folds: tuple[tuple[str, int], ...] = ()
    done: int | None = None  # batches of a pass
    total: int | None = None
    looks_back: bool = False  # its position is that of an earlier result: "best epoch 7"
    has_split: bool = False
    heading: str = ""  # the split that it announces, if that is all that it does


class _Word(NamedTuple):
    text: str
    start: int
    end: int


class _Pair(NamedTuple):
    name: str
    number: int
    form: Form
    beside: int | None
    scope: list[_Word]  # the words that lead to it, or to the pairs before it
    split: str


@functools.lru_cache(maxsize=256)
def read(shape: str, source: Source, wanted: str | None) -> Shape:
    """Parses a line's shape. The name `wanted` is taken for a metric whatever it suggests."""
    return Shape() if _ERROR.search(shape) else _Parser(rewordings.as_pairs(shape), source, wanted).shape()


class _Parser:
    """Parses one shape. It blanks out each part that it has understood, so that the labels are left."""

    def __init__(self, shape: str, source: Source, wanted: str | None) -> None:
        self._source, self._wanted = source, wanted and re.sub(r"\d+(?:\.\d+)?", "0", wanted)
        self._wanted_as_typed = wanted if wanted and "{" not in wanted else None
        self._index = {match.start(): index for index, match in enumerate(re.finditer("0", shape))}
        self._shape = shape
        self._text = _OBJECT.sub(lambda match: "|" * len(match[0]), shape)
        if _POSITION.search(self._text):  # then the object holds that step's results, and no settings
            self._text = shape
        self._is_record = shape.lstrip().startswith("{")
        if row := _KEY_AND_VALUE.fullmatch(self._text):
            self._text = f"{row[1]}={row[2]}"

    def shape(self) -> Shape:
        best_at = self._text.lower().find("best ")
        positions, first_at = self._positions()
        self._is_record |= any(name not in names.FOLD_NAMES for name in positions)
        counter = self._counter()
        pairs, rest = self._pairs()
        has_step = not positions.keys().isdisjoint(names.STEP_NAMES)
        step = next((positions[name] for name in names.STEP_NAMES if name in positions), None)
        marks = [*(["epoch"] if "epoch" in positions else []), *(["step"] if has_step else [])]
        marks += [f"/{{{counter[1]}}}"] if counter else []
        values = self._values(pairs, rest, marks)
        values = tuple(each._replace(place=each.place._replace(counts_batches=bool(counter))) for each in values)
        texts = [text for value in values for text in (value.place.name, value.place.origin, *value.place.labels)]
        is_evaluation = any(names.split_of(pair.split) not in (None, Split.TRAIN) for pair in pairs)
        return Shape(
            values=values,
            has_numbered_names=any("{" in text for text in texts),
            epoch=positions.get("epoch"),
            step=step,
            folds=tuple((name, positions[name]) for name in names.FOLD_NAMES if name in positions),
            done=counter[0] if counter else step if is_evaluation else None,
            total=counter[1] if counter else None,
            looks_back=0 <= best_at < first_at,
            has_split=any(value.place.split or names.split_of(value.place.name) for value in values),
            heading="" if values else _heading(rest, ends_in_colon=self._shape.rstrip(" *=-#").endswith(":")),
        )

    def _positions(self) -> tuple[dict[str, int], int]:
        """The named positions, and where the first begins."""
        found: dict[str, int] = {}
        matches = list(_POSITION.finditer(self._text))
        for match in matches:
            found.setdefault(match["name"].lower(), self._index[match.start("number")])
            self._blank(*match.span())
        if "epoch" not in found and (unnamed := _EPOCH_BEFORE_COUNTER.search(self._text)):
            found["epoch"] = self._index[unnamed.start("epoch")]
            self._blank(*unnamed.span("epoch"))
        elif not found.keys() & {"epoch", *names.STEP_NAMES} and (leading := _LEADING_STEP.match(self._text)):
            found["step"] = self._index[leading.start("step" if leading["step"] else "bare")]
            if leading["epoch"]:
                found["epoch"] = self._index[leading.start("epoch")]
        return found, matches[0].start() if matches else 0

    def _counter(self) -> tuple[int, int] | None:
        """The last "200/400" that counts batches. That of a step is blanked out by now, and may be one too."""
        taken = {match.start("value") for match in _PAIR.finditer(self._text) if names.is_loss_or_score(match["word"])}
        for match in reversed(list(_COUNTER.finditer(self._shape))):
            before = _WORDS.findall(self._shape, max(0, match.start() - 12), match.start())[-1:]
            is_named = self._text[match.start()] != "0" and [word.lower() for word in before] != ["batch"]
            if match.start() not in taken and not is_named and not self._shape.endswith("% (", 0, match.start()):
                return self._index[match.start("done")], self._index[match.start("total")]
        return None

    def _pairs(self) -> tuple[list[_Pair], list[_Word]]:
        """The metrics, and the words after the last."""
        pairs: list[_Pair] = []
        scope: list[_Word] = []
        lead: list[_Word] = []
        split, start = "", 0
        for match in itertools.islice(_PAIR.finditer(self._text), MAX_PAIRS):
            if match["word"].lower() in _NUMBERED and not match["sign"]:
                continue
            before = self._words(start, match.start())
            name, labels = self._name(before, match)
            form = self._form(name, match)
            if form is None and not match["sign"] and not names.is_no_metric(match["word"]):
                continue  # prose, which may be part of the next name
            start = match.end()
            lead += before if form is None else labels
            if form is None:
                continue
            own = [word for word in [*lead, *name[:-1]] if _is_split_label(word.text)]
            split = _split_among(own) or split
            scope, lead = lead[-2 * MAX_LABELS :] or scope, []
            after = match["after"] if match["after"] and names.is_split(match["after"]) else ""
            index = self._index[match.start("value")]
            beside = self._index[match.start("average")] if match["average"] and not match["out_of"] else None
            pairs.append(_Pair(self._spelled_name(name, match), index, form, beside, scope, after or split))
            if len(pairs) == 1:  # "teacher loss: 0.1 acc: 0.9"
                scope = scope + [word for word in name[:-1] if word.text.lower() not in _QUALIFIERS]
        return pairs, lead + self._words(start, len(self._text))

    def _name(self, before: list[_Word], match: re.Match[str]) -> tuple[list[_Word], list[_Word]]:
        """Sorts the words up to a number into its name and its labels."""
        last = _Word(match["word"], *match.span("word"))
        aside = self._words(*match.span("aside")) if match["aside"] else []
        clause = [last]
        for word in reversed(before):
            if not re.fullmatch(r" (?:0 )?", self._text[word.end : clause[0].start]):
                break
            clause.insert(0, word)
        is_introduced = bool(match["sign"] or match["verb"])
        # "Accuracy on the test set: 0.9"
        linked = next((place for place, word in enumerate(clause) if word.text.lower() in _PREPOSITIONS), 0)
        begins_with_name = linked and names.is_loss_or_score(clause[linked - 1].text)
        if is_introduced and begins_with_name and not names.is_loss_or_score(last.text):
            is_other = names.is_no_metric(last.text) or last.text.lower() in _PREPOSITIONS
            clause = clause if is_other else clause[:linked]
        is_phrase = bool(match["conditions"]) or (is_introduced and self._text[match.end("word")] != "=")
        is_phrase &= not re.search("[_/.]", clause[-1].text)
        name = clause[-1:]
        for word in reversed(clause[-MAX_NAME_WORDS:-1]):
            lower = word.text.lower()
            is_qualifier = lower in _QUALIFIERS or names.is_split(lower) or lower.partition(" ")[0] == "top"
            is_part = is_phrase and lower not in _FILLER and not re.search("[/.]| 0", lower)
            if word.end + 1 != name[0].start or not (is_qualifier or is_part):
                break
            name.insert(0, word)
        return name, [word for word in [*before, last, *aside] if word not in name]

    def _form(self, name: list[_Word], match: re.Match[str]) -> Form | None:
        """How the pair's number is read; None if it is no metric. What could be prose needs more evidence."""
        whole, last = " ".join(word.text for word in name), name[-1].text
        if match["out_of"]:
            is_share = names.is_loss_or_score(last) and "loss" not in whole.lower() and "/" not in last
            return (Form.PERCENT if match["percent"] else Form.FRACTION) if is_share else None
        if any(names.is_spelled_like(each, self._wanted) for each in (whole, last)):
            return Form.NUMBER
        if last.lower() in _FILLER or names.is_no_metric(last) or names.is_no_metric(whole):
            return None
        if match["verb"] or (match["average"] and names.is_loss_or_score(last)):
            return Form.NUMBER if names.is_loss_or_score(last) else None
        if self._text.endswith(":", 0, match.start()) and not names.is_usual_metric(last):  # "module:train:15"
            return Form.DECIMAL
        evidence = sum([match["sign"] is not None, match["sign"] == "=", self._is_record, names.is_usual_metric(last)])
        return Form.NUMBER if evidence >= 2 else Form.DECIMAL if evidence else None

    def _values(self, pairs: list[_Pair], rest: list[_Word], marks: list[str]) -> tuple[Value, ...]:
        """Gives each pair its place. `marks` also set the line apart: that it has a step, and its count of batches."""
        if any(word.text.lower() in _REMARKS for word in rest):
            rest = []
        # A split that follows the numbers is that of them all, as in "loss 0.3 split=val".
        line_split = "" if any(pair.split for pair in pairs) else _split_among(rest)
        rest = rest[:MAX_LABELS]
        scopes = dict.fromkeys(word for each in pairs for word in each.scope)
        every_label = dict.fromkeys(self._labels([*scopes, *rest]))
        words = " ".join([*marks, *list(every_label)[:MAX_LABELS]])
        counts, seen, values = Counter(pair.name for pair in pairs), dict[tuple[str, str], int](), []
        neighbours = records.distinguishing_names(counts)
        named_split = ""
        for pair in pairs:
            split = pair.split or line_split
            named_split = next((word for word in names.words(pair.name) if names.is_split(word)), named_split)
            if not split and counts[pair.name] > 1:  # "train_loss 0.1 acc 0.9 val_loss 0.5 acc 0.7"
                split = named_split
            count = seen[pair.name, split] = seen.get((pair.name, split), 0) + 1
            origin = f"{count} {records.origin_of(pair.name, words, neighbours)}"
            labels = tuple(self._labels([*pair.scope, *rest])[:MAX_LABELS])
            is_running = self._source is Source.BAR
            name, origin = names.as_wanted(pair.name, self._wanted_as_typed), re.sub(r"\{\d*$", "", origin)
            place = Place(self._source, name, origin, labels, split, is_running=is_running)
            values.append(Value(place, pair.number, pair.form, pair.beside))
        return tuple(values)

    def _words(self, start: int, end: int) -> list[_Word]:
        found = []
        for match in _WORDS.finditer(self._text, max(start, end - MAX_LEAD), end):
            word = match[0].rstrip("./+-")
            if word.lower() in _NUMBERED and self._text.startswith(" 0", match.end()):
                word += " 0"
            found.append(_Word(word, match.start(), match.start() + len(word)))
        return found

    def _labels(self, words: list[_Word]) -> list[str]:
        """The words that can be labels. Paths, times and the like differ from line to line, and are left out."""
        return [
            self._spelled(word.start, word.end)
            for word in words
            if word.text.lower() not in _FILLER
            and (not names.is_no_metric(word.text) or names.is_rank(word.text))
            and re.fullmatch(r"[^\W\d](?:[^\W\d]|-)*|(?:[^\W\d]|-){3,} ?0", word.text)
        ]

    def _spelled_name(self, name: list[_Word], match: re.Match[str]) -> str:
        spelled = self._spelled(name[0].start, name[-1].end).replace("'s", "")
        if not match["conditions"]:
            return spelled
        conditions = re.findall(r"[^\s|=]+", self._spelled(*match.span("conditions")))
        return f"{spelled} {match['aside'] or ''}".strip() + " @" + " ".join(conditions)

    def _spelled(self, start: int, end: int) -> str:
        """That part of the line, as a format string."""
        characters = enumerate(self._shape[start:end], start)
        return "".join(f"{{{self._index[at]}}}" if each == "0" else each for at, each in characters if each not in "{}")

    def _blank(self, start: int, end: int) -> None:
        self._text = self._text[:start] + "|" * (end - start) + self._text[end:]


def _is_split_label(word: str) -> bool:
    """Whether the word names a split, and not a file or a logger such as train.py."""
    return bool(re.fullmatch(r"[^\W\d][\w-]*", word) and names.split_of(word) and not names.is_loss_or_score(word))


def _split_among(words: list[_Word]) -> str:
    """The last word for a split. As in "test evaluation", one that says which data is meant goes first."""
    found = [re.sub("[-_]?0", "", word.text) for word in reversed(words) if _is_split_label(word.text)]
    first_is_vague = found[1:] and names.split_of(found[0]) is Split.EVALUATION
    return found[1] if first_is_vague and names.split_of(found[1]) is not Split.TRAIN else next(iter(found), "")


def _heading(words: list[_Word], *, ends_in_colon: bool) -> str:
    """The split that a line announces, unless it is prose such as "Loading the test set"."""
    plain = [word.text.lower().removesuffix(" 0") for word in words if "." not in word.text]
    is_plain = all(word in _FILLER or word in _HEADING_WORDS or names.is_split(word) for word in plain)
    announces = len(plain) <= MAX_LABELS and (ends_in_colon or not _ANNOUNCING.isdisjoint(plain))
    return _split_among(words) if is_plain or announces else ""
