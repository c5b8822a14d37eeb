"""C expressions, with GDB's `$register`, `a@n` and `{type} address`, parsed to a tree."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError

from coralsim.debug.values import (
    CHAR,
    DOUBLE,
    ELEMENT_TYPES,
    INT,
    LONG,
    UNSIGNED,
    VOID,
    Type,
    Value,
    array_of,
    constant,
    integer,
    pointer_to,
)
from coralsim.errors import CoralsimError

_ASSIGNMENTS = {f"{operator}=" for operator in ("", *"+-*/%&|^", "<<", ">>")}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r", "\\0": "\0", "\\\\": "\\", "\\'": "'"}
_TYPE = re.compile(r"(?:(?:const|volatile) )*([\w: ]+?)((?: \*)*)((?: \[ \d\w* \])*)")
_TYPE_BRACKETS = {"(": (")", "CAST"), "{": ("}", "AT_ADDRESS")}
_MOST_TOKENS = 2000
_DEEPEST = 60
_LONGEST_TYPE = 32
# What to ask for, by the first of these terminals that the grammar would take.
_WANTED = {
    "NUMBER": "a value",
    "NAME": "a member's name",
    "RPAR": "')'",
    "RSQB": "']'",
    "RBRACE": "'}'",
    "COLON": "':'",
}


class Node(NamedTuple):
    """`operator` is as in C, or one of literal, name, dollar, cast, at-address, list, member, and u- for unary -."""

    operator: str
    operands: tuple["Node", ...] = ()
    name: str = ""
    literal: Value | None = None
    type: Type = VOID

    def walk(self) -> Iterator["Node"]:
        yield self
        for operand in self.operands:
            yield from operand.walk()

    @property
    def assigns(self) -> bool:
        return any(node.operator in _ASSIGNMENTS for node in self.walk())


FindType = Callable[[str], Type | None]


def parse(text: str, find_type: FindType) -> Node:
    """`find_type` gives the program's own types, and None for a name that is a variable's."""
    node: Node = _parse(text, find_type, "expression")
    return node


def parse_list(text: str, find_type: FindType) -> tuple[Node, ...]:
    """Expressions with commas between them."""
    return tuple(_parse(text, find_type, "items"))


def parse_type(text: str, find_type: FindType) -> Type | None:
    try:
        return _type_of(list(_grammar().lex(text)), find_type)
    except UnexpectedInput:
        return None


@cache
def _grammar() -> Lark:
    return Lark.open("grammar.lark", __file__, parser="lalr", lexer="basic", start=["expression", "items"])


def _parse(text: str, find_type: FindType, start: str) -> Any:
    parser, types = _grammar().parse_interactive(start=start), dict[str, Type]()
    try:
        tokens = list(islice(_grammar().lex(text), _MOST_TOKENS + 1))
        if len(tokens) > _MOST_TOKENS:
            raise CoralsimError(f"the expression has more than {_MOST_TOKENS:,} parts, which is the limit")
        for token in _with_types(tokens, find_type, types):
            parser.feed_token(token)
            if len(parser.parser_state.state_stack) > _DEEPEST:
                raise CoralsimError(f"the expression is nested more than {_DEEPEST} deep, which is the limit")
        tree = parser.feed_token(Token("$END", ""))
    except UnexpectedInput as error:
        found = error.token if isinstance(error, UnexpectedToken) else text[error.pos_in_stream or 0]
        raise _complaint(
            text, found, set(parser.parser_state.parse_conf.states[parser.parser_state.position])
        ) from None
    try:
        return _Builder(types).transform(tree)
    except VisitError as error:
        raise error.orig_exc from None


def _complaint(text: str, found: str, expected: set[str]) -> CoralsimError:
    if found == "(":
        return CoralsimError("an expression cannot call the program's functions")
    wanted = next((words for name, words in _WANTED.items() if name in expected), "an operator")
    where = f"at '{found}'" if found else "at its end"
    return CoralsimError(f"cannot read '{text.strip()}': {wanted} is needed {where}")


def _with_types(tokens: list[Token], find_type: FindType, types: dict[str, Type]) -> Iterator[Token]:
    """A type in brackets becomes one token, whose text is its key in `types`."""
    at = 0
    while at < len(tokens):
        token = tokens[at]
        closer, kind = _TYPE_BRACKETS.get(str(token), ("", ""))
        ahead = [str(each) for each in tokens[at : at + _LONGEST_TYPE]] if closer else []
        if closer in ahead and (type := _type_of(ahead[1 : (end := ahead.index(closer))], find_type)):
            token = Token(kind, " ".join(ahead[: end + 1]))
            types[str(token)] = type
            at += end
        at += 1
        yield token


def _type_of(words: Sequence[str], find_type: FindType) -> Type | None:
    match = _TYPE.fullmatch(" ".join(words))
    if match is None:
        return None
    name, parts = match[1], match[1].split()
    type: Type | None
    if _INTEGER_WORDS.issuperset(parts):
        size = 1 if "char" in parts else 2 if "short" in parts else 8 if parts.count("long") > 1 else 4
        type = CHAR if name == "char" else integer(size, "unsigned" not in parts)
    elif (type := find_type(name) or {"void": VOID, "double": DOUBLE, **ELEMENT_TYPES}.get(name)) is None:
        return None
    for _ in range(match[2].count("*")):
        type = pointer_to(type)
    for count in reversed(match[3].split()[1::3]):
        type = array_of(type, _number(count).whole)
    return type


@v_args(inline=True)
class _Builder(Transformer_NonRecursive[Token, Any]):
    """Each method is a rule of the grammar."""

    def __init__(self, types: dict[str, Type]) -> None:
        super().__init__()
        self._types = types

    def items(self, *items: Node) -> tuple[Node, ...]:
        return items

    def conditional(self, *operands: Node) -> Node:
        return Node("?", operands)

    def binary(self, left: Node, operator: str, right: Node) -> Node:
        return Node(str(operator), (left, right))

    def prefix(self, operator: str) -> str:
        return operator

    assign = prefix

    def prefixed(self, operator: str, operand: Node) -> Node:
        return Node(f"u{operator}", (operand,))

    def converted(self, type: str, operand: Node) -> Node:
        return Node("cast", (operand,), type=self._types[str(type)])

    def at_address(self, type: str, operand: Node) -> Node:
        return Node("at-address", (operand,), type=self._types[str(type)])

    def size_of_value(self, operand: Node) -> Node:
        return Node("sizeof", (operand,))

    def size_of_type(self, type: str) -> Node:
        return Node("literal", literal=constant(UNSIGNED, self._types[str(type)].size))

    def index(self, *operands: Node) -> Node:
        return Node("[]", operands)

    def member(self, owner: Node, name: str) -> Node:
        return Node("member", (owner,), str(name))

    def list(self, items: tuple[Node, ...]) -> Node:
        return Node("list", items)

    def dollar(self, text: str) -> Node:
        return Node("dollar", name=text[1:])

    def number(self, text: str) -> Node:
        return Node("literal", literal=_number(str(text)))

    def name(self, text: str) -> Node:
        return Node("name", name=str(text))

    def quoted(self, text: str) -> Node:
        letter = _ESCAPES.get(text[1:-1], text[1:-1])
        return Node("literal", literal=constant(CHAR, ord(letter))) if len(letter) == 1 else self.name(letter)


def _number(token: str) -> Value:
    digits = token.rstrip("uUlL")
    try:
        if not token.lower().startswith("0x") and re.search("[.eE]", token):
            return constant(DOUBLE, float(token.rstrip("fF")))
        number = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0)
    except ValueError:
        raise CoralsimError(f"{token[:40]} is not a number") from None
    if number >> 64:
        raise CoralsimError(f"{token[:40]} does not fit in 64 bits")
    suffix = token[len(digits) :].lower()
    if number >> 32 or "ll" in suffix:
        return constant(integer(8, False) if number >> 63 or "u" in suffix else LONG, number)
    return constant(UNSIGNED if number >> 31 or "u" in suffix else INT, number)
