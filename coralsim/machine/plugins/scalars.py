"""Scalar operands on their way to a plug-in's function, and its result on the way back."""

import math
import operator
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from coralsim.core.hart import Hart
from coralsim.isa.operands import Operand, Syntax

_FLOAT, _BITS = struct.Struct("<f"), struct.Struct("<I")


def reader(hart: Hart, operand: Operand, word: int) -> Callable[[], Any]:
    value = operand.decode(word)
    if operand.syntax is Syntax.X:
        return partial(hart.read_x, value)
    if operand.syntax is Syntax.F:
        return lambda: _FLOAT.unpack(_BITS.pack(hart.read_f(value)))[0]
    return lambda: value


def writer(hart: Hart, operand: Operand | None, word: int) -> Callable[[Any], None]:
    if operand is None:
        return _write_nothing
    number, write_x = operand.decode(word), hart.write_x

    def write_integer(result: Any) -> None:
        try:
            write_x(number, operator.index(result) & 0xFFFF_FFFF)
        except TypeError:
            if getattr(result, "dtype", None) != "bool" or result.ndim:
                raise TypeError(f"it must return an integer for rd, and returned {result!r}") from None
            write_x(number, int(result))

    def write_float(result: Any) -> None:
        try:
            packed = _FLOAT.pack(result)
        except OverflowError:
            packed = _FLOAT.pack(math.inf if result > 0 else -math.inf)
        except struct.error:
            raise TypeError(f"it must return a number for fd, and returned {result!r}") from None
        hart.write_f(number, _BITS.unpack(packed)[0])

    return write_integer if operand.syntax is Syntax.X else write_float


def _write_nothing(result: Any) -> None:
    if result is not None:
        raise TypeError(f"it has no rd, fd or vd, and so must return nothing, but returned {result!r}")
