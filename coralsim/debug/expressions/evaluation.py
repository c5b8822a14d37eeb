"""The value of an expression, by C's rules."""

import math
import operator
from collections.abc import Callable
from typing import Any

from coralsim.debug.control.frames import Frame
from coralsim.debug.expressions.names import Names
from coralsim.debug.expressions.syntax import Node
from coralsim.debug.values import (
    DOUBLE,
    ELEMENT_TYPES,
    FLOAT,
    INT,
    UNSIGNED,
    VOID,
    Constant,
    Type,
    Value,
    array_of,
    constant,
    encode,
    integer,
    pointer_to,
)
from coralsim.errors import CoralsimError, suggest
from coralsim.isa.vtype import VLENB

_Operators = dict[str, Callable[[Any, Any], Any]]
_COMPARISONS: _Operators = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge,
}  # fmt: skip
_ARITHMETIC: _Operators = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_INTEGER_ARITHMETIC: _Operators = {
    **_ARITHMETIC,
    "/": lambda a, b: abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1),
    "%": lambda a, b: abs(a) % abs(b) * (-1 if a < 0 else 1),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda a, b: a << b if 0 <= b < 64 else 0,
    ">>": lambda a, b: a >> (b if b >= 0 else 64),
}
# GDB calls the lanes of a vector register b, s and w.
_VIEWS = {**ELEMENT_TYPES, "b": integer(1, True), "s": integer(2, True), "w": INT}


class Evaluator:
    def __init__(self, names: Names, frame: Frame) -> None:
        self._names = names
        self._frame = frame

    def evaluate(self, node: Node) -> Value:
        evaluate, operands = self.evaluate, node.operands
        if node.literal is not None:
            return node.literal
        match node.operator:
            case "name":
                return self._names.look_up(node.name, self._frame)
            case "dollar":
                return self._names.dollar(node.name, self._frame)
            case "&&" | "||":
                combine = all if node.operator == "&&" else any
                return constant(INT, combine(evaluate(each).number for each in operands))
            case "?":
                return evaluate(operands[1 if evaluate(operands[0]).number else 2])
            case "list":
                values = [evaluate(each) for each in operands]
                type = _common_type(*values)
                data = b"".join(encode(type, value.number) for value in values)
                return Value(array_of(type, len(values)), Constant(data))
            case "=":
                return self._assign(operands[0], evaluate(operands[1]))
            case name if name.endswith("=") and name not in _COMPARISONS:
                result = self._binary(name[:-1], _content(evaluate(operands[0])), evaluate(operands[1]))
                return self._assign(operands[0], result)
            case name if len(operands) == 2:
                left, right = evaluate(operands[0]), evaluate(operands[1])
                if name in _COMPARISONS:
                    self._refuse_label_against_count(operands[0].name, left, operands[1].literal)
                return self._binary(name, left, right)
        return self._unary(node, evaluate(operands[0]))

    def _refuse_label_against_count(self, name: str, label: Value, literal: Value | None) -> None:
        """`count == 5` would silently never hold."""
        region = self._names.debugger.machine.config.region_at
        if label.type.kind == "label" and literal is not None and region(literal.whole % 2**32) != region(label.offset):
            raise CoralsimError(f"the label {name} stands for its address; the word there is *{name}")

    def _unary(self, node: Node, value: Value) -> Value:
        match node.operator:
            case "u*":
                return self.dereference(value)
            case "u&":
                _require_memory(value, "&")
                return constant(pointer_to(VOID if value.type.kind == "label" else value.type), value.offset)
            case "u!":
                return constant(INT, not value.number)
            case "sizeof":
                return constant(UNSIGNED, value.type.size)
            case "at-address":
                return self._names.memory.at(node.type, value.whole)
            case "cast":
                return _cast(value, node.type)
            case "member":
                return _member(self.dereference(value) if value.type.kind == "pointer" else value, node.name)
        number = ~value.whole if node.operator == "u~" else -value.number if node.operator == "u-" else value.number
        return constant(_common_type(value), number)

    def dereference(self, value: Value) -> Value:
        """An address without a type leads to a word."""
        if value.type.has_elements:
            return value.element(0)
        if value.type.kind == "label":
            return _content(value)
        return self._names.memory.at(INT if value.type.element.kind == "void" else value.type.element, value.whole)

    def _binary(self, name: str, left: Value, right: Value) -> Value:
        if name == "[]":
            return self._index(left, right.whole)
        if name == "@":
            _require_memory(left, "@")
            if right.whole < 1:
                raise CoralsimError(f"the count after @ must be positive, and is {right.whole}")
            return left.part(array_of(_content(left).type, right.whole))
        if name in ("+", "-") and _is_address(left):
            step = max(left.type.element.size, 1)
            if name == "-" and _is_address(right):
                return constant(INT, (left.whole - right.whole) // step)
            target = left.type if left.type.kind == "function" else left.type.element
            return constant(pointer_to(target), _ARITHMETIC[name](left.whole, right.whole * step))
        if name == "+" and _is_address(right):
            return self._binary(name, right, left)
        type = _common_type(left) if name in ("<<", ">>") else _common_type(left, right)
        a, b = constant(type, left.number).number, constant(type, right.number).number
        if name in _COMPARISONS:
            return constant(INT, _COMPARISONS[name](a, b))
        if name in ("/", "%") and b == 0:
            if type.kind != "float":
                raise CoralsimError("division by zero")
            return constant(type, a * math.copysign(math.inf, b))
        if type.kind == "float" and name not in _ARITHMETIC:
            raise CoralsimError(f"{name} takes integers, not floats")
        return constant(type, (_ARITHMETIC if type.kind == "float" else _INTEGER_ARITHMETIC)[name](a, b))

    def _index(self, value: Value, index: int) -> Value:
        if value.type.has_elements and not value.in_memory and not 0 <= index < value.type.count:
            raise CoralsimError(f"there is no element {index}: the value has {value.type.count}")
        first = self.dereference(value)
        return first.part(first.type, index * first.type.size)

    def _assign(self, target: Node, value: Value) -> Value:
        names = self._names
        if target.operator == "dollar" and target.name.isidentifier() and not names.is_register(target.name):
            if target.name in names.counters:
                raise CoralsimError(f"${target.name} cannot be set; to move in time, use goto")
            names.convenience[target.name] = frozen(value)
            return value
        place = _content(self.evaluate(target))
        place.write(_converted(value, place.type))
        return place


def frozen(value: Value) -> Value:
    """A copy that later changes to the machine leave alone. A symbol stays the address that it stands for."""
    return value if value.type.kind in ("function", "label") else Value(value.type, Constant(value.read()))


def _content(value: Value) -> Value:
    """A label's first word, or its byte or halfword if that is all it has."""
    if value.type.kind != "label":
        return value
    return value.part(integer(value.type.size, True) if value.type.size in (1, 2) else INT)


def _is_address(value: Value) -> bool:
    return value.type.kind in ("pointer", "array", "function", "label")


def _require_memory(value: Value, name: str) -> None:
    if not value.in_memory:
        raise CoralsimError(f"{name} needs a value that is in memory, such as *address")


def _common_type(*values: Value) -> Type:
    types = [UNSIGNED if _is_address(value) else value.type for value in values]
    floats = [each.size for each in types if each.kind == "float"]
    if floats:
        return DOUBLE if max(floats) > FLOAT.size else FLOAT
    size = 8 if any(each.size == 8 for each in types) else 4
    return integer(size, all(each.is_signed or each.size < size for each in types))


def _cast(value: Value, type: Type) -> Value:
    """As in GDB, a cast gives a label's data its type."""
    if value.type.kind == "label" and type.kind != "pointer":
        return value.part(type)
    if type.has_elements or type.kind in ("struct", "void"):
        if type.size != value.type.size or not value.type.has_elements:
            raise CoralsimError(
                f"cannot cast {value.type.name} to {type.name}; for memory, write {{{type.name}}} ADDRESS"
            )
        return value.part(type)
    return constant(type, value.number)


def _converted(value: Value, type: Type) -> bytes:
    if type.has_elements and value.type.has_elements:
        if value.type.count > type.count:
            raise CoralsimError(f"{value.type.count} elements do not fit in {type.name}")
        return b"".join(_converted(value.element(index), type.element) for index in range(value.type.count))
    if type.kind == "struct" and value.type.name == type.name:
        return value.read()
    if type.has_elements or type.kind in ("struct", "function", "void"):
        raise CoralsimError(f"cannot assign {value.type.name} to {type.name}; set an element, or give a list: {{1, 2}}")
    return encode(type, value.number)


def _member(value: Value, name: str) -> Value:
    type = value.type
    if type.kind == "vector":
        if name not in _VIEWS:
            raise CoralsimError(
                f"a vector register has no view {name}; there are i8, u8, i16, u16, i32, u32, f32, bf16"
            )
        lane = _VIEWS[name]
        return value.part(array_of(lane, (type.size if lane.size == type.element.size else VLENB) // lane.size))
    members = value.members()
    if name not in members:
        raise CoralsimError(f"{type.name} has no member {name}{suggest(name, members)}")
    return members[name]
