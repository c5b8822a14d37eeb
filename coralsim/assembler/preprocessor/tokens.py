"""Preprocessing tokens. `1b` and `0x1e+2` are each one number, and neither `.` nor `$` is part of a name."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from coralsim.assembler.text import QUOTED

IDENTIFIER = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(
    rf"(\s*)({QUOTED}|\.?\d(?:[eEpP][-+]|[\w.])*|\w+|\.\.\.|<<=|>>=|##|<<|>>|&&|\|\||\+\+|--|->|[-+*/%<>=!&|^]=|\S)"
)


class Token(NamedTuple):
    text: str
    follows_space: bool = False
    # It named a macro while that was being expanded, and so never expands.
    is_spent: bool = False


def tokenize(text: str) -> list[Token]:
    return [Token(word, bool(space)) for space, word in _TOKEN.findall(text.rstrip())]


def spell(tokens: Iterable[Token]) -> str:
    """The tokens as text, with a space added wherever two would otherwise run together."""
    pieces, last = [], ""
    for text, follows_space, _ in tokens:
        joined = not follows_space and last and _TOKEN.match(last + text)
        pieces.append(" " + text if follows_space or (joined and joined[2] != last) else text)
        last = text
    return "".join(pieces)


def stringized(tokens: Iterable[Token]) -> str:
    pieces = (
        " " * token.follows_space + (re.sub(r'(["\\])', r"\\\1", token.text) if token.text[0] in "\"'" else token.text)
        for token in tokens
    )
    return f'"{"".join(pieces).strip()}"'
