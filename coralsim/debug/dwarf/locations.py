"""DWARF's location expressions: a stack machine that says where a variable is, or what it holds."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from coralsim.core.bits import quotient, signed
from coralsim.debug.values import UNSIGNED, Constant, Type, Unavailable, Value, constant
from coralsim.isa.registers import F_NAMES, V_NAMES, X_NAMES
from coralsim.isa.vtype import VLENB

_REGISTERS = {**dict(enumerate(X_NAMES + F_NAMES)), **dict(enumerate(V_NAMES, 96))}
_VLENB = 4096 + 0xC22
_BINARY: dict[str, Callable[[int, int], int]] = {
    "plus": operator.add,
    "minus": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: quotient(signed(a), signed(b)),
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda a, b: a << min(b, 32),
    "shr": operator.rshift,
    "shra": lambda a, b: signed(a) >> b,
}


class Context:
    """What an expression can ask of its frame. This base has no frame, and so serves for constants."""

    def register(self, name: str, type: Type) -> Value:
        raise Unavailable

    def register_at_entry(self, name: str) -> int:
        raise Unavailable

    def memory(self, type: Type, address: int) -> Value:
        raise Unavailable

    def frame_base(self) -> int:
        raise Unavailable

    def stack_pointer_at_call(self) -> int:
        raise Unavailable


def locate(entry: Any, code: list[int], type: Type, context: Context) -> Value:
    """The value that an expression of `entry` describes. It is unavailable if the expression is beyond this reader."""
    from elftools.dwarf.dwarf_expr import DWARFExprParser

    pieces: list[Value] = []
    waiting: list[Any] = []
    with suppress(Unavailable, LookupError, ZeroDivisionError):
        for operation in DWARFExprParser(entry.unit.header.structs).parse_expr(code):
            if operation.op_name == "DW_OP_piece":
                pieces.append(_run(entry, waiting, Type("int", "", operation.args[0]), context))
                waiting = []
            else:
                waiting.append(operation)
        if not pieces:
            return _run(entry, waiting, type, context)
    return Value(type, _Pieces(pieces) if pieces else Constant(None))


def compute_constant(entry: Any, code: list[int]) -> int | None:
    stack_value = 0x9F
    with suppress(Unavailable):
        return locate(entry, [*code, stack_value], UNSIGNED, Context()).whole
    return None


class _Pieces:
    """A variable that the compiler has split over registers and memory."""

    def __init__(self, pieces: list[Value]) -> None:
        self._pieces = pieces

    def _part(self, offset: int, size: int) -> list[Value]:
        parts = []
        for piece in self._pieces:
            first, end = max(offset, 0), min(offset + size, piece.type.size)
            if first < end:
                parts.append(piece.part(Type("int", "", end - first), first))
            offset -= piece.type.size
        return parts if sum(part.type.size for part in parts) == size else [Value(UNSIGNED, Constant(None))]

    def read(self, offset: int, size: int) -> bytes:
        return b"".join(part.read() for part in self._part(offset, size))

    def write(self, offset: int, data: bytes) -> None:
        for part in self._part(offset, len(data)):
            part.write(data[: part.type.size])
            data = data[part.type.size :]


def _run(entry: Any, operations: list[Any], type: Type, context: Context) -> Value:
    stack: list[int] = []
    for operation in operations:
        name, arguments = _split(operation)
        if name in ("reg", "regx", "stack_value", "implicit_value") and operation is not operations[-1]:
            # What follows, such as DW_OP_bit_piece, would change its meaning.
            raise Unavailable
        if name in ("reg", "regx"):
            return context.register(_REGISTERS[arguments[0]], type)
        if name == "stack_value":
            return Value(type, Constant(constant(UNSIGNED, stack[-1]).read()))
        if name == "implicit_value":
            return Value(type, Constant(bytes(arguments[0])))
        stack.append(_compute(entry, name, arguments, stack, context) & 0xFFFFFFFF)
    return context.memory(type, stack[-1]) if stack else Value(type, Constant(None))


def _split(operation: Any) -> tuple[str, list[Any]]:
    """DW_OP_breg2 becomes breg, with 2 as its first argument."""
    name = operation.op_name.removeprefix("DW_OP_").removeprefix("GNU_")
    numbered = re.fullmatch(r"(lit|reg|breg)(\d+)", name)
    return (numbered[1], [int(numbered[2]), *operation.args]) if numbered else (name, operation.args)


def _compute(entry: Any, name: str, arguments: list[Any], stack: list[int], context: Context) -> int:
    if name in _BINARY:
        right = stack.pop()
        return _BINARY[name](stack.pop(), right)
    if name in ("lit", "addr") or re.fullmatch(r"const\d?[us]", name):
        return int(arguments[0])
    match name, arguments:
        case "addrx", [index]:
            return int(entry.unit.address(index))
        case "breg" | "bregx", [number, int(offset)]:
            return offset + (VLENB if number == _VLENB else context.register(_REGISTERS[number], UNSIGNED).whole)
        case "fbreg", [int(offset)]:
            return context.frame_base() + offset
        case "call_frame_cfa", _:
            return context.stack_pointer_at_call()
        case "entry_value", [[inner]] if _split(inner)[0] in ("reg", "regx"):
            return context.register_at_entry(_REGISTERS[_split(inner)[1][0]])
        case "plus_uconst", [int(offset)]:
            return stack.pop() + offset
        case "deref" | "deref_size", _:
            return context.memory(Type("int", "", arguments[0] if arguments else 4), stack.pop()).whole
        case "neg", _:
            return -stack.pop()
        case "not", _:
            return ~stack.pop()
    raise Unavailable
