"""A run's text, spelled so that no chat takes it for a mention, a link or markup."""

import re

_FULLWIDTH_OFFSET = 0xFEE0
# An underscore between letters, as in val_loss, is markup nowhere.
_MARKUP = re.compile(r"[@<>\[\]*~`|\\#&]|(?<![^\W_])_|_(?![^\W_])")
# Chats make links of addresses with a scheme, of bare domains and of IP addresses.
_IN_A_LINK = re.compile(r":(?=//)|\.(?=[^\W\d]|\d+\.\d)")


def defused(text: str) -> str:
    """Puts look-alikes in the place of markup, and a space of no width into what would be a link.

    Escaping would not do: each chat has its own rules, and Apprise itself turns `@name` into a mention.
    """
    text = _MARKUP.sub(lambda match: chr(ord(match[0]) + _FULLWIDTH_OFFSET), text)
    return _IN_A_LINK.sub("\\g<0>\N{ZERO WIDTH SPACE}", text)
