"""Names and numbers as runs spell them, and what a name says about the number beside it."""

import enum
import functools
import re

from gpuq.base.text import printable

MAX_NAME = 100

# Where a run gives several, the first of these is its step.
STEP_NAMES = ("step", "global_step", "_step", "iteration", "iter", "update", "episode", "round", "batch")
# A field with one of these names may say when its record was written.
TIME_NAMES = ("timestamp", "_timestamp", "wall_time", "wall time", "walltime", "time")
# Each of these numbers one of several trainings in a run.
FOLD_NAMES = ("fold", "cv", "split", "seed", "repeat", "repetition", "run")


class Split(enum.StrEnum):
    TRAIN = "train"
    VALIDATION = "val"
    EVALUATION = "eval"  # of data that is not trained on, with no word on which
    TEST = "test"


_SPLITS = {
    **dict.fromkeys(["train", "training", "trn", "learn"], Split.TRAIN),
    **dict.fromkeys(["val", "valid", "validation", "validating", "validate", "dev", "holdout"], Split.VALIDATION),
    **dict.fromkeys(["eval", "evaluation", "evaluating", "evaluate"], Split.EVALUATION),
    **dict.fromkeys(["test", "testing"], Split.TEST),
}
SPLIT_WORDS = tuple(_SPLITS)
# Words that leave a metric what it is, as in avg_loss.
_NEUTRAL = frozenset({"avg", "average", "mean", "epoch", "step", "set"})
# Words of a number that repeats another, as in "best so far".
RECAP_WORDS = frozenset({"best", "final", "lowest", "highest", "min", "max", "saved", "saving", "previous", "prev"})

_WORD = re.compile(r"[^\W\d_]+|\d+")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])|'s\b")
_LOSS_OR_SCORE = re.compile(
    r"\w*loss(?:es)?|acc|accuracy|err|error|score|rew|reward|return|metric|objective|cost|ppl|perplexity|bpc|bpb"
    r"|precision|recall|auc|auroc|ap|ar|map|iou|miou|dice|mse|rmse|mae|mape|nll|elbo|kl|entropy|bleu|rouge|wer|cer"
    r"|psnr|ssim|fid|mrr|ndcg"
)
_SCORE_WITH_DIGIT = re.compile(r"(?i)(?<![a-z])(?:[frl]|top[- ]?)\d(?![a-z\d])")
_TIME = r"time|runtime|timestamp|date|elapsed|eta|dur|duration|took|seconds?|secs?|ms|speed|throughput|fps|timeout"
_SIZE = r"size|bytes|[kmg]i?b|mem|memory|num|params|parameters|flops|flos|epochs|steps|workers|threads"
_IDENTITY = r"version|line|lineno|levelno|pid|port|rank|seed|id|cuda|gpu|device|errno|code|exitcode|status|py|cc|cpp"
_TENSOR = re.compile(r"tensor\((-?\d+\.?\d*(?:e[-+]\d+)?)[,)]")
_NO_METRIC = re.compile(f"{_TIME}|{_SIZE}|{_IDENTITY}")


@functools.lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """A name's words in lower case: `ValLoss`, `val/loss` and `val_loss` have the same."""
    return tuple(_WORD.findall(_WORD_BOUNDARY.sub(" ", name).lower()))


def plain_words(name: str) -> tuple[str, ...]:
    """A name's words, with one spelling for each split."""
    return tuple(_SPLITS.get(word, word) for word in words(name))


def split_of(name: str) -> Split | None:
    """The split that a word of the name stands for. `eval` yields to any that says more."""
    found = [_SPLITS[word] for word in words(name) if word in _SPLITS]
    return next((split for split in reversed(found) if split is not Split.EVALUATION), found[0] if found else None)


def is_split(word: str) -> bool:
    return word.lower() in _SPLITS


@functools.lru_cache(maxsize=4096)
def core_words(name: str) -> frozenset[str]:
    """The words that say what is measured: `loss` for `val/loss` and `lm loss`, but not for `loss scale`."""
    for part in reversed(re.split("[ /]", re.split(r" @|#\d+$", name)[0])):
        if found := frozenset(words(part)).difference(_NEUTRAL, _SPLITS):
            return found
    return frozenset(words(name))


@functools.lru_cache(maxsize=1024)
def is_loss_or_score(name: str) -> bool:
    """Whether it has a word such as loss or accuracy in it, by which runs are ranked."""
    return any(map(_LOSS_OR_SCORE.fullmatch, words(name))) or bool(_SCORE_WITH_DIGIT.search(name))


def is_usual_metric(name: str) -> bool:
    return is_loss_or_score(name) or not {"lr", "norm"}.isdisjoint(words(name))


@functools.lru_cache(maxsize=1024)
def is_no_metric(name: str) -> bool:
    """Whether it names a time, a rate, a size or an identity, of which logs are full."""
    return not is_usual_metric(name) and any(map(_NO_METRIC.fullmatch, words(name)))


def column_name(title: str) -> str:
    """The usual name of a table's column that holds a position, and else its title."""
    plain = "_".join(words(title.rpartition("/")[2]))
    return {"epochs": "epoch", "steps": "step", "total_timesteps": "step", "fold_idx": "fold"}.get(plain, title)


def is_rank(label: str) -> bool:
    """Whether it numbers one of the processes of a training."""
    return bool(re.fullmatch(r"(?i)rank ?\d+", label))


def is_position(name: str) -> bool:
    return name.lower() == "epoch" or name.lower() in STEP_NAMES


def is_spelled_like(name: str, wanted: str | None) -> bool:
    """Whether they differ only in the case of letters, or in spaces for underscores."""
    return wanted is not None and name.lower().replace(" ", "_") == wanted.lower().replace(" ", "_")


def as_wanted(name: str, wanted: str | None) -> str:
    """Spells the name as the user spelled the ranking metric, if it is that."""
    return wanted if wanted and is_spelled_like(name, wanted) and name != wanted.replace("_", " ") else name


def safe_name(name: str) -> str:
    return printable(name[:MAX_NAME])[:MAX_NAME]


def number_or_text(text: str) -> float | str:
    """The number that the text spells, or else the text. Python alone would take 20240101_1200 for a number."""
    try:
        return text if "_" in text and "(" not in text else float(text.strip().removesuffix("%"))
    except ValueError:
        return float(tensor[1]) if (tensor := _TENSOR.match(text)) else text


def timestamp(value: float) -> float | None:
    """Seconds since 1970, from those or from milliseconds. None for any other number, such as a duration."""
    return value if 1e9 < value < 1e10 else value / 1000 if 1e12 < value < 1e13 else None


def position(value: float) -> float | None:
    """The number as an epoch or a step: whole where it is, and None if it is not finite."""
    if not -(2**53) < value < 2**53:
        return None
    return int(value) if value.is_integer() else value
