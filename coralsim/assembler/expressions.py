"""Expression trees, and the 64-bit arithmetic of GNU syntax."""

import operator
from collections.abc import Callable
from ctypes import c_int64
from typing import NamedTuple, TypeAlias

from coralsim.assembler.diagnostics import Line, Problem
from coralsim.assembler.sections import Location
from coralsim.program.model import SymbolKind

MAX_DEPTH = 200


class Name(NamedTuple):
    """A name as written. `Scope.bind` replaces it with what it means at that point of the source."""

    text: str


class Symbol:
    __slots__ = ("definition", "evaluating", "is_global", "is_local", "is_used", "is_weak", "kind", "line", "name")

    def __init__(self, name: str, definition: "Expression | Location | None" = None) -> None:
        self.name = name
        self.definition = definition
        self.line: Line | None = None
        self.kind: SymbolKind = "label"
        self.is_global = self.is_weak = self.is_local = False
        # Code or loaded data refers to it.
        self.is_used = False
        self.evaluating = False


class Binary:
    __slots__ = ("depth", "left", "operator", "right")

    def __init__(self, operator: str, left: "Expression", right: "Expression") -> None:
        self.operator = operator
        self.left = left
        self.right = right
        self.depth: int = _deeper(left, right)


class Modified:
    """`%hi(value)` and its kin."""

    __slots__ = ("depth", "modifier", "value")

    def __init__(self, modifier: str, value: "Expression") -> None:
        self.modifier = modifier
        self.value = value
        self.depth: int = _deeper(value)


Expression: TypeAlias = int | Name | Symbol | Binary | Modified


def _deeper(*children: Expression) -> int:
    depth = 1 + max(getattr(child, "depth", 0) for child in children)
    if depth > MAX_DEPTH:
        raise Problem(f"this expression is more than {MAX_DEPTH} operators deep; name its parts with .equ")
    return depth


def high_part(value: int) -> int:
    return value + 0x800 >> 12 & 0xFFFFF


def low_part(value: int) -> int:
    return (value + 0x800 & 0xFFF) - 0x800


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise Problem("division by zero")
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


# A true comparison is -1, as in GNU as and clang.
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - right * _divide(left, right),
    "<<": lambda left, right: left << right if 0 <= right < 64 else 0,
    ">>": lambda left, right: (left & (1 << 64) - 1) >> right if 0 <= right < 64 else 0,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
    "!": lambda left, right: left | ~right,
    "==": lambda left, right: -(left == right),
    "!=": lambda left, right: -(left != right),
    "<>": lambda left, right: -(left != right),
    "<": lambda left, right: -(left < right),
    "<=": lambda left, right: -(left <= right),
    ">": lambda left, right: -(left > right),
    ">=": lambda left, right: -(left >= right),
    "&&": lambda left, right: int(bool(left and right)),
    "||": lambda left, right: int(bool(left or right)),
}


def calculate(sign: str, left: int, right: int) -> int:
    return c_int64(_OPERATORS[sign](left, right)).value


def combine(sign: str, left: Expression, right: Expression) -> Expression:
    if isinstance(left, int) and isinstance(right, int):
        return calculate(sign, left, right)
    return Binary(sign, left, right)
