"""C expressions, with GDB's `$register`, `a@n` and `{type} address`, parsed to a tree."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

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

_TOKEN = re.compile(
    r"""\s*( (?:0[xX][\da-fA-F]+ | \.?\d[\d.]*(?:[eE][-+]?\d+)?)\w* | \$\$?\w* | [^\W\d][\w$]* | '(?:\\.|[^'])+'
    | -> | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=? | \S )""",
    re.VERBOSE,
)
# Loosest first.
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "@", "+ -", "* / %")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_ASSIGNMENTS = {f"{operator}=" for operator in ("", *"+-*/%&|^", "<<", ">>")}
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}
_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\r": "\r", "\\0": "\0", "\\\\": "\\", "\\'": "'"}
_MOST_TOKENS = 2000
_DEEPEST = 40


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


def parse(text: str, find_type: Callable[[str], Type | None]) -> Node:
    """`find_type` gives the program's own types, and None for a name that is a variable's."""
    parser = _Parser(text, find_type)
    node = parser.expression()
    parser.expect("")
    return node


def parse_list(text: str, find_type: Callable[[str], Type | None]) -> tuple[Node, ...]:
    """Expressions with commas between them."""
    return _Parser(text, find_type).items("")


def parse_type(text: str, find_type: Callable[[str], Type | None]) -> Type | None:
    parser = _Parser(text, find_type)
    type = parser.type_name()
    return type if parser.take("") else None


class _Parser:
    def __init__(self, text: str, find_type: Callable[[str], Type | None]) -> None:
        self._text = text
        self._find_type = find_type
        self._tokens: list[str] = _TOKEN.findall(text.rstrip())
        self._at = self._depth = 0
        if len(self._tokens) > _MOST_TOKENS:
            raise CoralsimError(f"the expression has more than {_MOST_TOKENS:,} parts, which is the limit")

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[self._at + ahead] if self._at + ahead < len(self._tokens) else ""

    def _next(self) -> str:
        self._at += 1
        return self._peek(-1)

    def take(self, token: str) -> bool:
        found = self._peek() == token
        self._at += found
        return found

    def expect(self, token: str) -> None:
        if not self.take(token):
            raise self._error(f"'{token}'" if token else "an operator")

    def _error(self, wanted: str) -> CoralsimError:
        where = f"at '{self._peek()}'" if self._peek() else "at its end"
        return CoralsimError(f"cannot read '{self._text.strip()}': {wanted} is needed {where}")

    def expression(self) -> Node:
        node = self._binary(0)
        if self.take("?"):
            chosen = self.expression()
            self.expect(":")
            return Node("?", (node, chosen, self.expression()))
        return Node(self._next(), (node, self.expression())) if self._peek() in _ASSIGNMENTS else node

    def items(self, closer: str) -> tuple[Node, ...]:
        items = [self.expression()]
        while self.take(","):
            items.append(self.expression())
        self.expect(closer)
        return tuple(items)

    def _binary(self, loosest: int) -> Node:
        node = self._unary()
        while _PRECEDENCE.get(self._peek(), -1) >= loosest:
            operator = self._next()
            node = Node(operator, (node, self._binary(_PRECEDENCE[operator] + 1)))
        return node

    def _unary(self) -> Node:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise CoralsimError(f"the expression is nested more than {_DEEPEST} deep, which is the limit")
        node = self._prefixed()
        self._depth -= 1
        return node

    def _prefixed(self) -> Node:
        if self._peek() in ("-", "+", "!", "~", "*", "&"):
            return Node(f"u{self._next()}", (self._unary(),))
        if self.take("sizeof"):
            type = self._bracketed_type("(", ")")
            return Node("literal", literal=constant(UNSIGNED, type.size)) if type else Node("sizeof", (self._unary(),))
        if type := self._bracketed_type("(", ")"):
            return Node("cast", (self._unary(),), type=type)
        if type := self._bracketed_type("{", "}"):
            return Node("at-address", (self._unary(),), type=type)
        node = self._primary()
        while True:
            if self.take("["):
                node = Node("[]", (node, self.expression()))
                self.expect("]")
            elif self.take(".") or self.take("->"):
                if not self._peek().isidentifier():
                    raise self._error("a member's name")
                node = Node("member", (node,), self._next())
            elif self._peek() == "(":
                raise CoralsimError("an expression cannot call the program's functions")
            else:
                return node

    def _primary(self) -> Node:
        token = self._peek()
        if self.take("("):
            node = self.expression()
            self.expect(")")
            return node
        if self.take("{"):
            return Node("list", self.items("}"))
        if token.startswith("$"):
            return Node("dollar", name=self._next()[1:])
        if token.lstrip(".")[:1].isdigit():
            return Node("literal", literal=_number(self._next()))
        if token[:1].isidentifier():
            return Node("name", name=self._next())
        if token.startswith("'") and len(token) > 2:
            quoted = self._next()[1:-1]
            letter = _ESCAPES.get(quoted, quoted)
            return (
                Node("literal", literal=constant(CHAR, ord(letter))) if len(letter) == 1 else Node("name", name=quoted)
            )
        raise self._error("a value")

    def _bracketed_type(self, opener: str, closer: str) -> Type | None:
        start = self._at
        if self.take(opener) and (type := self.type_name()) and self.take(closer):
            return type
        self._at = start
        return None

    def type_name(self) -> Type | None:
        while self.take("const") or self.take("volatile"):
            pass
        type = self._base_type()
        if type is None:
            return None
        while self.take("*"):
            type = pointer_to(type)
        counts = []
        while self._peek() == "[" and self._peek(1)[:1].isdigit() and self._peek(2) == "]":
            counts.append(_number(self._peek(1)).whole)
            self._at += 3
        for count in reversed(counts):
            type = array_of(type, count)
        return type

    def _base_type(self) -> Type | None:
        words = []
        while self._peek() in _INTEGER_WORDS:
            words.append(self._next())
        if words:
            size = 1 if "char" in words else 2 if "short" in words else 8 if words.count("long") > 1 else 4
            return CHAR if words == ["char"] else integer(size, "unsigned" not in words)
        name = self._next()
        if name in ("struct", "union", "enum"):
            name += f" {self._next()}"
        return self._find_type(name) or {"void": VOID, "double": DOUBLE, **ELEMENT_TYPES}.get(name)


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
