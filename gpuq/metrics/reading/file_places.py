"""What a file's path says about the numbers in it."""

import re
import zlib
from pathlib import Path

from gpuq.metrics import names
from gpuq.metrics.reports import Place, Source

_FOLD = re.compile(rf"(?i)(?<![a-z])({'|'.join(name for name in names.FOLD_NAMES if name != 'run')})[-_= ]?(\d+)")
_RANK = re.compile(r"(?i)(?<![a-z])(?:rank|process|proc|worker|gpu)[-_= ]?\d+")
# Counters, dates and random ids. The digits of a word such as top5 are part of it.
_COUNTER = re.compile(
    r"(?i)(?<![a-z\d])(?<!top[-_])(?:\d+|(?:epoch|ep|step|iter|version|run|v|e)\d+|[a-z]{3}\d\d(?=_\d)|(?=\w*\d[a-z])[a-z\d]{6,})"
    r"(?![a-z\d])"
)


def of(path: Path, source: Source, directory: Path | None, cwd: Path) -> tuple[Place, str | None, int]:
    """A file's place, fold and `Provenance.writers`. Paths that differ only in their numbers are one place."""
    is_shared = directory is None or not path.is_relative_to(directory)
    root = cwd if is_shared or directory is None else directory
    whole = path.parent if source is Source.EVENTS else path.with_suffix("")  # as TensorBoard groups them
    inside = whole.relative_to(root) if whole.is_relative_to(root) else whole
    text = _RANK.sub("", "/".join(inside.parts[-4:]))
    # Outside the run's directory, seed_1/ is more likely this run's own name than one of its trainings.
    folds = [
        f"{name.lower()} {int(number[:9])}" for name, number in _FOLD.findall(text) if not is_shared or name == "fold"
    ]
    origin = _COUNTER.sub("#", _FOLD.sub(r"\1", text))
    labels = tuple(names.safe_name(word) for word in re.findall(r"[^\W_]+", origin)[-8:])
    last_part = re.findall(r"[^\W_]+", origin.rpartition("/")[2])
    split = next((word for word in [*last_part, *reversed(labels)] if names.is_split(word)), "")
    place = Place(source, "", origin[-2 * names.MAX_NAME :], labels, split, is_shared=is_shared)
    return place, " ".join(folds) or None, zlib.crc32(text.encode(errors="replace"))
