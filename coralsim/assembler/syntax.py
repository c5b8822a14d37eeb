"""An operand's text as a tree, by Lark. Trees hold no assembler state, so each distinct text is parsed once."""

import re
from ctypes import c_int64
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.expressions import Expression, Modified, Name, combine
from coralsim.assembler.text import CACHED_LINES, CHARACTER, NAME, STRING

MAX_OPERAND_LENGTH = 10_000

_NAME = re.compile(NAME)
_STRING = re.compile(STRING)
_STRINGS = re.compile(rf"(?:{STRING}\s*)++")
_NUMBER = re.compile(r"(0x[0-9a-f]{1,64}|0b[01]{1,200}|0[0-7]{0,64}|[1-9][0-9]{0,63})(?:u?l{0,2}|l{1,2}u)", re.I)
_LOCAL_LABEL = re.compile(r"[0-9]{1,20}[bf$]")
_SIMPLE_SUM = re.compile(rf"({NAME})[ \t]*([-+])[ \t]*({NAME}|0|[1-9][0-9]{{0,9}})")
_IN_BRACKETS = re.compile(rf"\(({NAME})\)")
_SIMPLE_MEMORY = re.compile(r"(0|-?[1-9][0-9]{0,9})\((\w+)\)")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|[xX]([0-9a-fA-F]+)|(.))", re.DOTALL)
_ESCAPED = dict(zip(b"abefnrtv", b"\a\b\x1b\f\n\r\t\v", strict=True))
_LOOK_ALIKES = dict(zip("，（）：；−–“”‘’", ",():;--\"\"''", strict=True))


class Memory(NamedTuple):
    offset: Expression
    base: str


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def parse_name(text: str) -> str:
    """A symbol's name, bare or in quotes."""
    if _STRING.fullmatch(text):
        return text[1:-1]
    if not is_name(text):
        raise Problem(f"expected a symbol's name, but found '{text}'", text)
    return text


def parse_number(text: str) -> int | None:
    found = _NUMBER.fullmatch(text)
    if found is None:
        return None
    digits = found[1]
    return int(digits, 8) if digits[0] == "0" and digits.isdigit() else int(digits, 0)


def parse_strings(text: str) -> bytes:
    """The bytes of a string, or of several side by side."""
    if not _STRINGS.fullmatch(text):
        raise Problem(f"expected a string in double quotes, but found {text or 'nothing'}", text)
    return b"".join(_unescape(string[1:-1]) for string in _STRING.findall(text))


def parse_text(text: str) -> str:
    return parse_strings(text).decode(errors="surrogateescape")


def _unescape(text: str) -> bytes:
    def replace(found: re.Match[bytes]) -> bytes:
        octal, hexadecimal, letter = found.groups()
        value = int(octal, 8) if octal else int(hexadecimal[-2:], 16) if hexadecimal else letter[0]
        return bytes([_ESCAPED.get(value, value) if letter else value & 0xFF])

    return _ESCAPE.sub(replace, text.encode(errors="surrogateescape"))


@lru_cache(CACHED_LINES)
def parse_operand(text: str) -> Expression | Memory:
    # Nearly every operand is one of these three, and a program that has no others never loads Lark.
    if is_name(text):
        return Name(text)
    if (number := parse_number(text.removeprefix("-"))) is not None:
        return c_int64(-number if text[0] == "-" else number).value
    if memory := _SIMPLE_MEMORY.fullmatch(text):
        return Memory(int(memory[1]), memory[2])
    # With these too, generated code never needs the grammar, which takes a tenth of a second to load.
    if _LOCAL_LABEL.fullmatch(text):
        return Name(text)
    if bracketed := _IN_BRACKETS.fullmatch(text):
        return Name(bracketed[1])
    if terms := _SIMPLE_SUM.fullmatch(text):
        return combine(terms[2], parse_expression(terms[1]), parse_expression(terms[3]))
    return _parse_with_grammar(text)


def parse_expression(text: str) -> Expression:
    operand = parse_operand(text)
    if isinstance(operand, Memory):
        raise Problem(f"expected a value, but '{text}' is an offset and a register", text)
    return operand


def _parse_with_grammar(text: str) -> Expression | Memory:
    from lark import UnexpectedInput

    if not text:
        raise Problem("a value is missing")
    if len(text) > MAX_OPERAND_LENGTH:
        raise Problem(f"this operand is longer than {MAX_OPERAND_LENGTH:,} characters")
    try:
        tree: Expression | Memory = _parser().parse(text)
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", "") == "$END":
            missing = "a ')' is missing" if text.count("(") > text.count(")") else "it ends too soon"
            raise Problem(f"cannot read '{text}': {missing}", text) from None
        rest = text[error.pos_in_stream :]
        hint = look_alike_hint(rest[:1])
        if not hint and rest[:1].isalnum() and text[: error.pos_in_stream].endswith((" ", "\t")):
            hint = "; is a comma missing?"
        raise Problem(f"cannot read '{text}': '{rest[:20]}' is unexpected{hint}", rest) from None
    return tree


def look_alike_hint(text: str) -> str:
    found = next((letter for letter in text if letter in _LOOK_ALIKES), None)
    return f"; write {_LOOK_ALIKES[found]} in place of {found} (U+{ord(found):04X})" if found else ""


class _Builder:
    """Lark calls these as it reduces, so deep nesting needs no recursion."""

    def memory(self, children: list[Any]) -> Memory:
        return Memory(children[0], str(children[1]))

    def binary(self, children: list[Any]) -> Expression:
        return combine(str(children[1]), children[0], children[2])

    def prefixed(self, children: list[Any]) -> Expression:
        sign, value = children
        if sign == "!":
            return combine("-", 0, combine("==", value, 0))
        return combine("^", value, -1) if sign == "~" else combine(str(sign), 0, value)

    def modified(self, children: list[Any]) -> Expression:
        return Modified(children[0][1:].lower(), children[1])

    def name(self, children: list[Any]) -> Expression:
        return Name(str(children[0]))

    def quoted_name(self, children: list[Any]) -> Expression:
        return Name(children[0][1:-1])

    def number(self, children: list[Any]) -> Expression:
        text = str(children[0])
        if _LOCAL_LABEL.fullmatch(text):
            return Name(text)
        number = parse_number(text)
        if number is None:
            hint = "; a leading 0 means octal" if text.isdigit() and text[0] == "0" else ""
            raise Problem(f"'{text}' is not an integer{hint}", text)
        return c_int64(number).value

    def character(self, children: list[Any]) -> Expression:
        text = str(children[0])
        closed = len(text) > 2 and text.endswith("'") and text != "'\\'"
        value = _unescape(text[1:-1] if closed else text[1:])
        if len(value) != 1:
            raise Problem(f"{text} is more than one byte", text)
        return value[0]


@cache
def _parser() -> Any:
    from lark import Lark

    shared = "".join(
        f"{name}: /{pattern}/\n".replace("*+", "*")
        for name, pattern in (("NAME", NAME), ("STRING", STRING), ("CHARACTER", CHARACTER))
    )
    grammar = Path(__file__).with_name("operand.lark").read_text(encoding="utf-8")
    return Lark(grammar + shared, parser="lalr", transformer=_Builder())
