"""Whether the condition of an #if holds, in C's arithmetic of 64 bits, signed or not."""

import operator
from collections.abc import Callable, Container
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.preprocessor.tokens import IDENTIFIER, Token
from coralsim.assembler.syntax import parse_expression, parse_number

_BITS = 64
_COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_, "^": operator.xor,
}  # fmt: skip


class _Value(NamedTuple):
    number: int
    is_unsigned: bool = False
    # A division by zero is an error only if the result depends on it.
    is_undefined: bool = False


def _value(number: int, is_unsigned: bool, is_undefined: bool = False) -> _Value:
    least = 0 if is_unsigned else -1 << _BITS - 1
    return _Value((number - least) % (1 << _BITS) + least, is_unsigned, is_undefined)


class _Evaluator:
    def number(self, children: list[Any]) -> _Value:
        number = parse_number(text := str(children[0]))
        if number is None or number >> _BITS:
            raise Problem(f"'{text}' is not an integer of {_BITS} bits", text)
        return _Value(number, "u" in text.lower() or bool(number >> _BITS - 1))

    def last(self, children: list[_Value]) -> _Value:
        return children[1]

    def choice(self, children: list[_Value]) -> _Value:
        test, yes, no = children
        chosen = yes if test.number else no
        return _value(chosen.number, yes.is_unsigned or no.is_unsigned, test.is_undefined or chosen.is_undefined)

    def prefixed(self, children: list[Any]) -> _Value:
        sign, (number, is_unsigned, is_undefined) = children
        result = {"+": number, "-": -number, "~": ~number, "!": int(not number)}[sign]
        return _value(result, is_unsigned and sign != "!", is_undefined)

    def binary(self, children: list[Any]) -> _Value:
        left, sign, right = children
        is_unsigned, is_undefined = left.is_unsigned or right.is_unsigned, left.is_undefined or right.is_undefined
        a, b = (_value(each.number, is_unsigned).number for each in (left, right))
        if sign in ("&&", "||"):
            is_decided = bool(a) == (sign == "||")
            return _Value(int(bool(a if is_decided else b)), False, left.is_undefined if is_decided else is_undefined)
        if sign in _COMPARISONS:
            return _Value(int(_COMPARISONS[sign](a, b)), False, is_undefined)
        if sign in ("<<", ">>"):
            count = min(right.number % (1 << _BITS), _BITS - (sign == ">>"))
            return _value(
                left.number << count if sign == "<<" else left.number >> count, left.is_unsigned, is_undefined
            )
        if sign in _ARITHMETIC:
            return _value(_ARITHMETIC[sign](a, b), is_unsigned, is_undefined)
        quotient = abs(a) // abs(b or 1) * (-1 if (a < 0) != (b < 0) else 1)
        return _value(quotient if sign == "/" else a - quotient * b, is_unsigned, is_undefined or not b)


@cache
def _parser() -> Any:
    from lark import Lark

    grammar = Path(__file__).with_name("condition.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", transformer=_Evaluator())


def holds(tokens: list[Token], defined: Container[str]) -> bool:
    """`tokens` are expanded already."""
    words = []
    texts = (token.text for token in tokens)
    for text in texts:
        if text == "defined":
            name = next(texts, "")
            name, closing = (next(texts, ""), next(texts, "")) if name == "(" else (name, ")")
            if not IDENTIFIER.fullmatch(name) or closing != ")":
                raise Problem("'defined' needs a macro's name", "defined")
            text = str(int(name in defined))
        elif text[0] == "'":
            text = f"{parse_expression(text)}u"
        words.append("0" if IDENTIFIER.fullmatch(text) else text)
    # Most conditions are this simple, and then Lark need not be loaded.
    if words in (["0"], ["1"], ["!", "0"], ["!", "1"]):
        return words in (["1"], ["!", "0"])
    from lark import UnexpectedInput

    try:
        value: _Value = _parser().parse(" ".join(words))
    except UnexpectedInput:
        raise Problem("cannot evaluate this condition") from None
    if value.is_undefined:
        raise Problem("this condition divides by zero")
    return bool(value.number)
