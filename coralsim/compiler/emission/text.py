"""Functions as assembly that stock clang takes too."""

import re
from collections.abc import Iterable, Iterator

from coralsim.compiler.jobs import Routine

_INSTRUCTION = re.compile(r"\s*([a-z][\w.]*|\.word)\s*([^#]*?)\s*(#.*)?")
_LONG = re.compile(r"\s*(la|li)\s")


def function_lines(label: str, lines: Iterable[str], comment: str = "", is_global: bool = False) -> Iterator[str]:
    yield from ["", f"# {comment}"][: 1 + bool(comment)]
    yield from [f"    .globl {label}"] * is_global
    yield f"{label}:"
    for line in lines:
        found = None if line.startswith(" ") or line.endswith(":") else _INSTRUCTION.fullmatch(line)
        yield f"    {found[1]:7} {found[2]} {found[3] or ''}".rstrip() if found else line
    yield f"    .type {label}, @function; .size {label}, . - {label}"


def body_of(routine: Routine, label: str) -> list[str]:
    """The routine's lines, with its labels renamed so that no other routine has them."""
    return [line.replace(".L", f".L{label}.") for line in routine.lines]


def most_bytes(lines: Iterable[str]) -> int:
    return sum(0 if line.endswith(":") else 8 if _LONG.match(line) else 4 for line in lines)


def as_comment(untrusted: str) -> str:
    return ascii(untrusted[:100]).replace("/*", "/ *").replace("*/", "* /")
