"""From a file's text to statements: comments, odd spaces, `;` separators, labels, and the commas between operands."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from coralsim.assembler.diagnostics import Line, Problem, error_at
from coralsim.errors import CoralsimError
from coralsim.program import read_program_file
from coralsim.text import text_of_file

MAX_SOURCE_BYTES = 128 << 20
MAX_EXPANDED_LENGTH = 100_000
CACHED_LINES = 1 << 16

STRING = r'"(?:[^"\\\n]|\\.)*+"'
CHARACTER = r"'(?:[^\\\n]|\\(?:x[0-9a-fA-F]{1,2}|[0-7]{1,3}|.))'|'(?:\w(?!\w)|\\.)"
# A string that never closes takes the rest of the line: trying each later quote again would take quadratic time.
QUOTED = rf"{STRING}?|{CHARACTER}"
NAME = r"(?:[^\W\d]|[.$])[\w.$]*+"

# Text copied from a web page brings non-breaking and zero-width spaces with it.
_ODD_SPACE = r"[^\S \t\n]|[\u200b-\u200d\u2060\ufeff\x1a]"
_NOT_CODE = re.compile(rf"{QUOTED}|(?P<comment>\#|//)|(?P<block>/\*)|(?P<space>{_ODD_SPACE})")
_NEEDS_CLEANING = re.compile(r"[^\t -~]|[#/]")
# A label inside a macro may hold parameters, as in `loop\@:` or `\name\():`.
_LABEL = re.compile(rf"\s*+((?:[\w.$]|\\\(\)|\\[@+]?)++|{STRING})\s*+:")
_FIRST_WORD = re.compile(r"([\w.$]*+)\s*+(.*)", re.DOTALL)
_UP_TO = {separator: re.compile(rf"(?:{QUOTED}|[^{separator}])*+") for separator in ",;"}


class Statement(NamedTuple):
    text: str
    # The mnemonic, directive or macro, in lower case; ":" for a label and "=" for an assignment.
    keyword: str
    rest: str


def read_source(path: Path) -> str:
    data = read_program_file(path)
    if len(data) > MAX_SOURCE_BYTES:
        raise CoralsimError(f"{path} is larger than {MAX_SOURCE_BYTES >> 20} MiB; bring large data in with .incbin")
    return text_of_file(data, path)


def split_lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


class Cleaner:
    """Blanks the comments of a file, line by line, so that what is left keeps its columns."""

    def __init__(self) -> None:
        self.open_comment: Line | None = None

    def clean(self, line: Line, *, keep_hashes: bool = False) -> str:
        text = line.text
        if self.open_comment is None and not _NEEDS_CLEANING.search(text):
            return text
        pieces = []
        position = 0
        while True:
            if self.open_comment is not None:
                end = text.find("*/", position)
                if end < 0:
                    break
                pieces.append(" " * (end + 2 - position))
                position, self.open_comment = end + 2, None
            found = _NOT_CODE.search(text, position)
            if found is None:
                pieces.append(text[position:])
                break
            pieces.append(text[position : found.start()])
            position = found.end()
            if found["comment"] and not (keep_hashes and found[0] == "#"):
                break
            if found["block"]:
                self.open_comment = line
            pieces.append(" " * len(found[0]) if found["block"] or found["space"] else found[0])
        return "".join(pieces)

    def finish(self) -> None:
        if self.open_comment is not None:
            raise error_at(Problem("this comment never ends: */ is missing", "/*"), self.open_comment)


def code_lines(text: str, file: str, caller: Line | None) -> Iterator[tuple[str, Line]]:
    """Each line without its comments."""
    cleaner = Cleaner()
    for number, original in enumerate(split_lines(text), 1):
        line = Line(file, number, original, caller)
        yield cleaner.clean(line), line
    cleaner.finish()


def split_outside_quotes(text: str, separator: str) -> list[str]:
    if '"' not in text and "'" not in text:
        return [piece.strip() for piece in text.split(separator)]
    pieces = []
    position = 0
    while position <= len(text):
        found = _UP_TO[separator].match(text, position)
        assert found is not None
        pieces.append(found[0].strip())
        position = found.end() + 1
    return pieces


def split_operands(text: str) -> list[str]:
    return split_outside_quotes(text, ",") if text else []


@lru_cache(CACHED_LINES)
def split_statements(code: str) -> tuple[Statement, ...]:
    statements = []
    for text in split_outside_quotes(code, ";"):
        if ":" in text:
            position = 0
            while label := _LABEL.match(text, position):
                statements.append(Statement(label[0].strip(), ":", label[1]))
                position = label.end()
            text = text[position:].lstrip()
        if text:
            words = _FIRST_WORD.match(text)
            assert words is not None
            word, rest = words.groups()
            if word and rest.startswith("=") and not rest.startswith("=="):
                statements.append(Statement(text, "=", f"{word},{rest[1:]}"))
            else:
                statements.append(Statement(text, word.lower(), rest))
    return tuple(statements)
