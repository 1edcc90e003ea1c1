"""Other ways to word a line, put as pairs of a name and a number. Its numbers, each a 0, keep their order."""

import functools
import re

from gpuq.metrics import names

_NAME = r"(?<![\w/@-])[^\W\d][\w@-]{0,40}+"
_SPLIT = "|".join(names.SPLIT_WORDS)
_POSITION = "|".join(["epoch", *names.STEP_NAMES])

_REWORDINGS = [
    # train/val loss: 0.1/0.5
    (rf"\b({_SPLIT}) ?/ ?({_SPLIT})[ _]({_NAME})(:? ?)0 ?/ ?0", r"\1 \3\g<4>0, \2 \3\g<4>0"),
    # loss: 0.1 (train) 0.5 (val)
    (rf"({_NAME}:? ?)0 \(({_SPLIT})\),? 0 \(({_SPLIT})\)", r"\g<1>0 (\2) \g<1>0 (\3)"),
    # loss: 0.9 -> 0.5, and loss: 0.1 + 0.4 = 0.5
    (rf"((?:{_NAME} )?{_NAME}:? ?)0 ?(?:->|→|-->) ?0", r"0, \g<1>0"),
    (rf"((?:{_NAME} )?{_NAME}:? ?)(0(?: ?[+*] ?0){{1,9}}) ?= ?0", r"\2, \g<1>0"),
    # Validation loss at epoch 3: 0.5, and accuracy after 3 epochs: 0.9
    (r"\bafter 0 (epoch|step|iteration)s?\b", r"after \1 0"),
    (
        rf"((?:{_NAME} ){{1,3}}?)(?:(?:at|for|in|of|on|after) )?({_POSITION}) 0(/0)?(?::| is| =) ?0(?!\w)",
        r"\2 0\3, \1: 0",
    ),
    # OrderedDict([('loss', 0.5)])
    (r"\(('[^']{1,100}'), 0\)", r"\1: 0"),
]
_COMPILED = [(re.compile(pattern, re.IGNORECASE), replacement) for pattern, replacement in _REWORDINGS]
# loss/acc: 0.5/0.7
_TWO_NAMES = re.compile(rf"({_NAME}) ?/ ?([^\W\d][\w@-]{{0,40}}+): ?0 ?/ ?0")
MAX_CHARACTERS = 1000


def as_pairs(shape: str) -> str:
    if len(shape) > MAX_CHARACTERS:
        return shape
    for pattern, replacement in _COMPILED:
        shape = pattern.sub(functools.partial(_in_order, form=replacement), shape)
    return _TWO_NAMES.sub(_apart, shape)


def _in_order(match: re.Match[str], form: str) -> str:
    """Rewords the match, unless a name has a digit, such as top5, whose number would move or repeat."""
    names_have_digits = any(re.search(r"[^\W\d]-?@?0", group or "") for group in match.groups())
    return match[0] if names_have_digits else match.expand(form)


def _apart(match: re.Match[str]) -> str:
    is_two = all(names.is_loss_or_score(name) and "0" not in name for name in match.groups())
    return f"{match[1]}: 0, {match[2]}: 0" if is_two else match[0]
