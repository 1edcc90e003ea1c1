"""What each curve is called: its bare name where that is unique, and else the labels that tell it apart."""

from collections import Counter
from collections.abc import Iterable

from gpuq.metrics import names
from gpuq.metrics.curves.curve import Curve, is_increasing
from gpuq.metrics.curves.joining import joined
from gpuq.metrics.reports import Source

MAX_LABELS = 3


def named(curves: Iterable[Curve]) -> dict[str, Curve]:
    """Names the curves, in the order in which they first came."""
    by_core: dict[frozenset[str], list[Curve]] = {}
    for curve in curves:
        by_core.setdefault(names.core_words(curve.place.name), []).append(curve)
    by_name: dict[str, list[Curve]] = {}
    for related in by_core.values():
        if len(related) > 1:
            order = {curve.place: index for index, curve in enumerate(related)}
            related = sorted(joined(related), key=lambda curve: order[curve.place])
        shows_split = len({curve.split for curve in related}) > 1
        for curve in related:
            by_name.setdefault(_base_name(curve, shows_split=shows_split), []).append(curve)
    found: dict[str, Curve] = {}
    for name, namesakes in by_name.items():
        for shown, curve in zip(_distinct_names(name, namesakes, by_name), namesakes, strict=True):
            found[shown] = curve
    return _with_ambiguous_names_marked(found)


def main_curve(curves: list[Curve]) -> Curve | None:
    """Of several curves of one split, the one that people mean: the others are its batches, or repeat it."""
    curves = [curve for curve in curves if not is_setting(curve, curves)]
    for is_main in _is_explicit, _is_no_recap, _is_whole_pass:
        curves = [curve for curve in curves if is_main(curve)] or curves
    if len(curves) > 1:
        # A lone number beside a curve may be a test's result, unless the curve is of held-out data itself.
        curves = [curve for curve in curves if curve.count > 1 or not _may_be_passed_over(curve)] or curves
    by_epoch = [curve for curve in curves if _is_once_an_epoch(curve)]
    if len(by_epoch) == 1 and all(_sums_up(by_epoch[0], curve) for curve in curves if curve is not by_epoch[0]):
        return by_epoch[0]
    return curves[0] if len(curves) == 1 else None


def is_setting(curve: Curve, others: Iterable[Curve]) -> bool:
    """Whether it is a lone number from before the training began, beside a curve of that training."""
    return (
        curve.count == 1
        and not _has_position(curve)
        and curve.place.source is Source.LOG
        and any(other.count > 1 and other.place.source is Source.LOG and _has_position(other) for other in others)
    )


def _has_position(curve: Curve) -> bool:
    return curve.points[0].epoch is not None or curve.points[0].step is not None


def _is_explicit(curve: Curve) -> bool:
    return curve.place.source is Source.METRICS_FILE


def _is_no_recap(curve: Curve) -> bool:
    return names.RECAP_WORDS.isdisjoint(names.words(" ".join([curve.place.name, *curve.place.labels])))


def _is_whole_pass(curve: Curve) -> bool:
    return not curve.place.is_running


def _may_be_passed_over(lone: Curve) -> bool:
    """Whether a lone number is a held-out result or a setting, such as a learning rate printed at the start."""
    return lone.is_held_out or not names.is_loss_or_score(lone.place.name)


def _is_once_an_epoch(curve: Curve) -> bool:
    return all(is_increasing([point.epoch for point in fold.points]) for fold in curve.folds)


def _sums_up(by_epoch: Curve, other: Curve) -> bool:
    """Whether the other reports many times in each of its epochs, from the first on."""
    first_epoch = next((point.epoch for point in other.points if point.epoch is not None), None)
    begins_with_it = first_epoch is None or (by_epoch.points[0].epoch or 0) <= first_epoch + 1
    return begins_with_it and other.count >= 2 * by_epoch.count and (by_epoch.count > 1 or first_epoch is not None)


def _base_name(curve: Curve, *, shows_split: bool) -> str:
    place = curve.place
    name = place.name.replace(" ", "_") if place.source <= Source.LOG else place.name
    label = place.split or place.heading
    return _prefixed(label, name, curve) if shows_split and label and not names.split_of(name) else name


def _prefixed(label: str, name: str, curve: Curve) -> str:
    return f"{label}/{name}" if curve.place.source is Source.EVENTS else f"{label.replace(' ', '_')}_{name}"


def _distinct_names(name: str, namesakes: list[Curve], taken: dict[str, list[Curve]]) -> list[str]:
    if len(namesakes) == 1:
        return [name]
    main = main_curve(namesakes)
    labels = [_labels(curve) for curve in namesakes]
    common = set(labels[0]).intersection(*labels)
    shown = []
    for curve, own in zip(namesakes, labels, strict=True):
        telling = [label for label in own if label not in common and label not in name.split("_")][:MAX_LABELS]
        shown.append(_prefixed("_".join(telling), name, curve) if telling and curve is not main else name)
    counts = Counter(shown)
    return [
        each if curve is main or (counts[each] == 1 and each not in taken) else f"{name}#{number}"
        for number, (curve, each) in enumerate(zip(namesakes, shown, strict=True), 1)
    ]


def _labels(curve: Curve) -> list[str]:
    if curve.place.labels:
        return list(curve.place.labels)
    if curve.place.source not in (Source.LOG, Source.METRICS_FILE):
        return [curve.place.source.name.lower()]
    return ["step"] if curve.points[0].step is not None and not _is_once_an_epoch(curve) else []


def _with_ambiguous_names_marked(found: dict[str, Curve]) -> dict[str, Curve]:
    """Renames a bare "acc" that stands beside "val: acc", since whoever asks for `acc` may mean either."""
    shadowed = {
        names.words(curve.place.name)
        for curve in found.values()
        if curve.is_held_out and not names.split_of(curve.place.name)
    }
    return {
        names.safe_name(f"{name}#1" if _is_shadowed(name, curve, shadowed, found) else name): curve
        for name, curve in found.items()
    }


def _is_shadowed(name: str, curve: Curve, shadowed: set[tuple[str, ...]], found: dict[str, Curve]) -> bool:
    return curve.split is None and names.words(name) in shadowed and f"{name}#1" not in found
