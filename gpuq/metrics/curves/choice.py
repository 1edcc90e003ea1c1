"""Which of a run's curves its ranking metric means."""

from collections.abc import Mapping
from typing import NamedTuple

from gpuq.metrics import names
from gpuq.metrics.curves.curve import Curve
from gpuq.metrics.curves.joining import is_copy
from gpuq.metrics.curves.naming import is_setting, main_curve
from gpuq.metrics.names import Split
from gpuq.metrics.reports import Place, Source

MAX_COMPARED = 8


class Choice(NamedTuple):
    name: str | None  # None if no curve matches, or it can't be told which is meant
    candidates: tuple[str, ...] = ()  # all that match, where several do


def choose(wanted: str, curves: Mapping[str, Curve]) -> Choice:
    """Picks the exact name; else the one match, whatever its case and separators; else the validation's."""
    related = [name for name, curve in curves.items() if may_mean(wanted, curve.place)]
    alike = [wanted] if wanted in curves else [name for name in curves if _letters(name) == _letters(wanted)]
    others = [curves[name] for name in related if name not in alike]
    is_outdone = len(alike) == 1 and _has_better_match(curves[alike[0]], others)
    matches = list(dict.fromkeys([*alike, *related])) if is_outdone or not alike else alike
    if len(matches) <= 1:
        # Whoever asks for `loss` beside "Test: average loss" gets what they asked for, and is told of the other.
        rivals = [name for name in related if curves[name].place.split or curves[name].place.heading]
        rivals = [name for name in rivals if curves[name].is_held_out and curves[name].count > 1]
        is_contested = matches and rivals and not curves[matches[0]].is_held_out
        return Choice(matches[0] if matches else None, (*matches, *rivals) if is_contested else ())
    preferred = _without_copies(_of_best_split([curves[name] for name in matches]))
    is_one_measure = len({names.core_words(curve.place.name) for curve in preferred}) == 1
    chosen = main_curve(preferred) if is_one_measure else None
    return Choice(next((name for name in matches if curves[name] is chosen), None), tuple(matches))


def _has_better_match(namesake: Curve, others: list[Curve]) -> bool:
    """Whether a curve of that name is only a setting, or a bar's last batch whose epoch's average is printed."""
    is_summed_up = any(not other.place.is_running and other.split is namesake.split for other in others)
    return is_setting(namesake, others) or (namesake.place.is_running and is_summed_up)


def may_mean(wanted: str, place: Place) -> bool:
    """Whether the wanted name has the words that say what the place measures, and no word that the place lacks."""
    asked = set(names.plain_words(wanted))
    if not names.core_words(place.name) <= asked:
        return _letters(wanted) == _letters(place.name)
    known = set(names.plain_words(" ".join([place.name, place.split, place.heading, *place.labels])))
    if names.split_of(place.split or place.heading) is Split.EVALUATION:
        known.add(Split.VALIDATION)
    return asked <= known


def _letters(name: str) -> str:
    return "".join(names.plain_words(name))


def _of_best_split(curves: list[Curve]) -> list[Curve]:
    """The curves of the validation split. A script that has none validates on what it calls its test set."""
    for split in Split.VALIDATION, Split.EVALUATION, Split.TEST:
        if of_split := [curve for curve in curves if curve.split is split]:
            return of_split
    return curves


def _without_copies(curves: list[Curve]) -> list[Curve]:
    if len(curves) > MAX_COMPARED:
        return curves
    kept: list[Curve] = []
    by_exactness = sorted(curves, key=lambda each: (each.count > 1, max(each.place.source, Source.LOG), each.count))
    for curve in reversed(by_exactness):
        if not any(is_copy(curve, other) for other in kept):
            kept.append(curve)
    return kept
