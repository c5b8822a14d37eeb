"""Typed arithmetic on elements. `reference.py` has the meaning of each operation, in one line of NumPy.

The types are bool, integers of 8 to 64 bits, and float32. Both operands of an operation have one type, which a Python
number takes on, and only `cast`, `saturate`, `nearest` and `bits_as` change it. Integers wrap.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from coralsim.compiler.graph.tensor import Array, DType, Tensor

BOOL, INT8, UINT8, INT16, INT32, INT64, FLOAT32 = map(np.dtype, ("?", "i1", "u1", "i2", "i4", "i8", "f4"))

Operand: TypeAlias = "Expression | Tensor | Array | np.generic | int | float"


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """It equals only itself. Where one is used twice, it is computed once."""

    operation: str
    dtype: DType
    operands: tuple["Expression", ...] = ()
    value: Any = None
    """The tensor of a `load`, the table of a `lookup`, or a `number`."""

    # Otherwise NumPy would treat it as an element, in `array * expression`.
    __array_ufunc__ = None

    def __repr__(self) -> str:
        return f"<{self.operation} of {self.dtype}>"

    def apply(self, operation: str, *others: Operand, dtype: DTypeLike | None = None) -> "Expression":
        operands = (self, *(as_expression(each, self.dtype) for each in others))
        if any(each.dtype != self.dtype for each in operands):
            raise TypeError(f"{operation} of {', '.join(str(each.dtype) for each in operands)}: cast them to one type")
        return Expression(operation, self.dtype if dtype is None else np.dtype(dtype), operands)

    def __add__(self, other: Operand) -> "Expression":
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> "Expression":
        return self.apply("subtract", other)

    def __rsub__(self, other: Operand) -> "Expression":
        return as_expression(other, self.dtype) - self

    def __mul__(self, other: Operand) -> "Expression":
        return self.apply("multiply", other)

    def __truediv__(self, other: Operand) -> "Expression":
        """Integers divide toward zero, as in C, and give -1 for a divisor of 0."""
        return self.apply("divide", other)

    def __rtruediv__(self, other: Operand) -> "Expression":
        return as_expression(other, self.dtype) / self

    def __neg__(self) -> "Expression":
        return self * -1.0 if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> "Expression":
        return self.apply("absolute")

    def __and__(self, other: Operand) -> "Expression":
        return self.apply("and", other)

    def __or__(self, other: Operand) -> "Expression":
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> "Expression":
        return self.apply("xor", other)

    def __lshift__(self, bits: Operand) -> "Expression":
        """Every shift is by less than the type's width."""
        return self.apply("shift_left", bits)

    def __rshift__(self, bits: Operand) -> "Expression":
        return self.apply("shift_right", bits)

    def __lt__(self, other: Operand) -> "Expression":
        return self.apply("less", other, dtype=BOOL)

    def __le__(self, other: Operand) -> "Expression":
        return self.apply("less_or_equal", other, dtype=BOOL)

    def __gt__(self, other: Operand) -> "Expression":
        return as_expression(other, self.dtype) < self

    def __ge__(self, other: Operand) -> "Expression":
        return as_expression(other, self.dtype) <= self

    __radd__, __rmul__ = __add__, __mul__

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value yet: use `where`")

    def equals(self, other: Operand) -> "Expression":
        return self.apply("equal", other, dtype=BOOL)

    def differs(self, other: Operand) -> "Expression":
        return self.apply("unequal", other, dtype=BOOL)

    def minimum(self, other: Operand) -> "Expression":
        return self.apply("minimum", other)

    def maximum(self, other: Operand) -> "Expression":
        return self.apply("maximum", other)

    def clip(self, least: Operand, most: Operand) -> "Expression":
        return self.maximum(least).minimum(most)

    def sqrt(self) -> "Expression":
        return self.apply("square_root")

    def add_saturating(self, other: Operand) -> "Expression":
        return self.apply("add_saturating", other)

    def multiply_high(self, other: Operand) -> "Expression":
        """The upper half of the product."""
        return self.apply("multiply_high", other)

    def multiply_fraction(self, other: Operand) -> "Expression":
        """The product of two signed fractions in [-1, 1), such as Q0.31.

        It rounds to nearest, ties up, and saturates.
        """
        return self.apply("multiply_fraction", other)

    def shift_nearest(self, bits: Operand) -> "Expression":
        """Shift right, and round to nearest with ties up."""
        return self.apply("shift_nearest", bits)

    def shift_away(self, bits: Operand) -> "Expression":
        """Shift right, and round to nearest with ties away from zero."""
        return self.apply("shift_away", bits)

    def cast(self, dtype: DTypeLike) -> "Expression":
        """An integer wraps. A float goes toward zero, saturates at int32, and then wraps. All but 0 is true."""
        if dtype == self.dtype:
            return self
        return self.differs(0) if dtype == BOOL else self.apply("cast", dtype=dtype)

    def saturate(self, dtype: DTypeLike) -> "Expression":
        """An integer as the nearest of a type that is no wider."""
        return self if dtype == self.dtype else self.apply("saturate", dtype=dtype)

    def nearest(self) -> "Expression":
        """A float as the nearest int32, ties to even."""
        return self.apply("nearest", dtype=INT32)

    def bits_as(self, dtype: DTypeLike) -> "Expression":
        """The same bits, as another type of the same size."""
        assert np.dtype(dtype).itemsize == self.dtype.itemsize
        return self if dtype == self.dtype else self.apply("bits", dtype=dtype)

    @cached_property
    def nodes(self) -> list["Expression"]:
        return in_order([self])


def number(value: int | float, dtype: DTypeLike) -> Expression:
    return Expression("number", np.dtype(dtype), value=np.array(value, dtype).item())


def load(tensor: Tensor) -> Expression:
    """It broadcasts, as in NumPy, to the shape of the layer."""
    return Expression("load", tensor.dtype, value=tensor)


def total(dtype: DTypeLike) -> Expression:
    """What the terms of a `Reduce` came to. Only its result may use this."""
    return Expression("total", np.dtype(dtype))


def lookup(table: Tensor | Array, index: Expression) -> Expression:
    """The index is read as unsigned, and must lie inside the table, which is dense and has one axis."""
    table = table if isinstance(table, Tensor) else Tensor.constant(table)
    return Expression("lookup", table.dtype, (index,), table)


def where(condition: Expression, chosen: Operand, otherwise: Operand) -> Expression:
    """`chosen` where the condition holds, and else `otherwise`. At least one of the two must have a type."""
    typed = otherwise if isinstance(chosen, int | float) else chosen
    assert not isinstance(typed, int | float) and condition.dtype == BOOL
    first, second = (as_expression(each, typed.dtype) for each in (chosen, otherwise))
    assert first.dtype == second.dtype
    return Expression("where", first.dtype, (condition, first, second))


def as_expression(operand: Operand, dtype: DType) -> Expression:
    """A number or an array takes on the type. An array is a constant, which broadcasts as a load does."""
    if isinstance(operand, Expression):
        return operand
    if isinstance(operand, Tensor):
        return load(operand)
    values = np.asarray(operand)
    if values.size == 1 or (values == values.flat[0]).all():
        return number(values.flat[0].item(), dtype)
    return load(Tensor.constant(values.astype(dtype)))


def in_order(roots: Iterable[Expression]) -> list[Expression]:
    """Each node once, after its operands."""
    done: dict[Expression, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        node, is_ready = pending.pop()
        if is_ready:
            done[node] = None
        elif node not in done:
            pending += [(node, True), *((each, False) for each in reversed(node.operands))]
    return list(done)


def rewritten(root: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """`change` sees each node once, with its operands changed already."""
    changed: dict[Expression, Expression] = {}
    for node in root.nodes:
        operands = tuple(changed[each] for each in node.operands)
        is_same = all(new is old for new, old in zip(operands, node.operands, strict=True))
        changed[node] = change(node if is_same else Expression(node.operation, node.dtype, operands, node.value))
    return changed[root]


def with_loads(root: Expression, view: Callable[[Tensor], Tensor]) -> Expression:
    return rewritten(root, lambda node: load(view(node.value)) if node.operation == "load" else node)


def tensors_of(root: Expression, operation: str = "load") -> list[Tensor]:
    """The tensors that an expression loads, or with "lookup" its tables."""
    return list(dict.fromkeys(node.value for node in root.nodes if node.operation == operation))
