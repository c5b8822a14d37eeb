"""Cheaper ways to the very same values."""

from dataclasses import replace
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from coralsim.compiler.graph import Array, Expression, Map, Reduce, Tensor, load, number, reference, total
from coralsim.compiler.graph.expression import INT16, INT32, rewritten
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.rewriting.bytewise import as_linear, with_tables
from coralsim.compiler.rewriting.ranges import Range, Ranges, fits, range_of_type

_NEUTRAL = {"add": 0, "subtract": 0, "add_saturating": 0, "multiply": 1, "shift_left": 0, "shift_right": 0}
_NEUTRAL |= {"shift_nearest": 0, "shift_away": 0}
_QUARTER_LESS_TIES = (1 << 30) + 1


def simplified_layer(layer: Map) -> Map:
    """The term of a sum of products stays in the form that kernels know."""
    if not isinstance(layer, Reduce):
        return replace(layer, result=simplified(layer.result))
    if layer.term.dtype.kind != "i" or layer.combine != "add":
        return replace(layer, result=simplified(layer.result))
    term, result, count = layer.term, layer.result, prod(layer.depth)
    least, most = Ranges()[term]
    if (
        term.operation == "subtract"
        and term.operands[1].operation == "number"
        and abs(term.operands[1].value) < 1 << 16
    ):
        term, centre = term.operands
        result = _with_total(result, total(term.dtype) - int(np.int64(centre.value * count).astype(term.dtype)))
        least, most = Ranges()[term]
    totals = min(least, 0) * count, max(most, 0) * count
    if (
        term.dtype == INT32
        and term.operation == "cast"
        and term.operands[0].dtype.itemsize == 1
        and fits(totals, INT16)
    ):
        term, result = term.operands[0].cast(INT16), _with_total(result, total(INT16).cast(INT32))
    return replace(layer, term=term, result=simplified(result, totals))


def _with_total(result: Expression, value: Expression) -> Expression:
    return rewritten(result, lambda node: value if node.operation == "total" else node)


def simplified(root: Expression, totals: Range | None = None) -> Expression:
    ranges = Ranges(totals)
    root = _shared(rewritten(root, lambda node: _folded(node, ranges)))
    root = with_tables(rewritten(root, as_linear))
    root = rewritten(rewritten(root, _without_division), _without_hidden_ties)
    root = rewritten(root, lambda node: _narrowed_early(node, ranges))
    return _shared(rewritten(root, lambda node: _in_halves(node, ranges)))


def _shared(root: Expression) -> Expression:
    """Equal nodes become one, but for numbers: routines are shared between layers whose numbers differ."""
    seen: dict[object, Expression] = {}

    def first(node: Expression) -> Expression:
        operands = tuple(repr(each.value) if each.operation == "number" else each for each in node.operands)
        key = node.operation, node.dtype, operands, node.value
        return seen.setdefault(key, node) if any(map(_varies, node.operands or [node])) else node

    return rewritten(root, first)


def _varies(node: Expression) -> bool:
    return node.operation != "number"


def _folded(node: Expression, ranges: Ranges) -> Expression:
    operands = node.operands
    if operands and not any(map(_varies, operands)) and node.operation != "lookup":
        with np.errstate(all="ignore"):
            return number(reference.evaluate(node, reference.Values()).item(), node.dtype)
    if not operands or "f" in (node.dtype.kind, operands[0].dtype.kind):
        return node
    first, last = operands[0], operands[-1]
    is_neutral = not _varies(last) and _NEUTRAL.get(node.operation) == last.value
    is_above = node.operation == "maximum" and ranges[first][0] >= ranges[last][1]
    is_below = node.operation == "minimum" and ranges[first][1] <= ranges[last][0]
    if is_neutral or is_above or is_below:
        return first
    if node.operation == "saturate" and fits(ranges[first], node.dtype):
        return _folded(first.cast(node.dtype), ranges)
    if node.operation == first.operation == "cast" and first.operands[0].dtype.kind != "f":
        return first.operands[0].cast(node.dtype) if fits(ranges[first.operands[0]], first.dtype) else node
    return node


def _without_division(node: Expression) -> Expression:
    """Of twice a float over a number, made whole, which is how a float is quantised. The core divides slowly.

    By Markstein's theorem, one fused correction of the product with the reciprocal gives the very quotient.
    """
    doubled = node.operands[0] if node.operation == "cast" and node.dtype == INT32 else node
    if doubled.operation != "multiply" or doubled is node or doubled.operands[1].value != 2.0:
        return node
    quotient = doubled.operands[0]
    if quotient.operation != "divide" or quotient.dtype.kind != "f" or _varies(quotient.operands[1]):
        return node
    divisor = np.float32(quotient.operands[1].value) / np.float32(2)
    has_every_bit = int(divisor.view(INT32)) & 0x7FFFFF == 0x7FFFFF
    if has_every_bit or not 2.0**-60 < divisor < 2.0**60:
        return node
    # What lies beyond saturates anyway, and must not overflow on the way.
    value, reciprocal = quotient.operands[0].minimum(divisor * 2.0**32).maximum(divisor * -(2.0**32)), 1 / divisor
    guess = value * reciprocal
    return guess.apply("multiply_add", -divisor, value).apply("multiply_add", reciprocal, guess).cast(INT32)


def _quantising(node: Expression) -> tuple[Expression, int] | None:
    """If it saturates a value plus a zero point, those two."""
    if node.operation != "saturate" or node.operands[0].dtype != INT32:
        return None
    (inner,) = node.operands
    if inner.operation == "add_saturating" and not _varies(inner.operands[1]):
        return inner.operands[0], inner.operands[1].value
    return inner, 0


def _without_hidden_ties(node: Expression) -> Expression:
    """Which way a negative tie goes is of no account if a clamp hides all that is below the zero point."""
    is_clamp = node.operation == "maximum" and not _varies(node.operands[1])
    found = _quantising(node.operands[0] if is_clamp else node)
    if not found or found[0].operation != "shift_away":
        return node
    (value, zero_point), least = found, node.operands[1].value if is_clamp else range_of_type(node.dtype)[0]
    if least < zero_point:
        return node
    result = _plus(value.operands[0].shift_nearest(value.operands[1]), zero_point).saturate(node.dtype)
    return result.maximum(least) if is_clamp else result


def _plus(value: Expression, zero_point: int) -> Expression:
    return value.add_saturating(zero_point) if zero_point else value


def _narrowed_early(node: Expression, ranges: Ranges) -> Expression:
    """The core shifts, rounds and saturates to 16 bits in one instruction, after which each takes half the time."""
    found = _quantising(node)
    if not found or node.dtype.itemsize == 4 or abs(found[1]) >= (1 << 14 if node.dtype.itemsize == 1 else 1):
        return node
    value, zero_point = found
    if value.operation in ("shift_away", "shift_nearest") and (bits := _constant(value.operands[1])) is not None:
        shifted, amount = value.operands
        if value.operation == "shift_nearest":
            value = shifted.shift_nearest(_like(amount, bits, INT16))
        elif node.dtype.itemsize == 1 and bits.max() <= 2 and not _varies(amount) and abs(zero_point) < 1 << 12:
            value = shifted.saturate(INT16).shift_away(bits.item())
        elif _ties_can_be_scaled_away(shifted, bits, node.dtype, ranges):
            bits = np.maximum(bits - 2, 0)
            value = shifted.multiply_high(_QUARTER_LESS_TIES).shift_nearest(_like(amount, bits, INT16))
        else:
            # The core takes ties up, so a negative value first loses 1, unless nothing is shifted out.
            sign = shifted >> 31 if bits.min() else shifted.multiply_high(_like(amount, np.minimum(bits, 1), INT32))
            value = shifted.add_saturating(sign).shift_nearest(_like(amount, bits, INT16))
    return _plus(value.saturate(INT16), zero_point).saturate(node.dtype) if node.dtype != "u2" else node


def _ties_can_be_scaled_away(value: Expression, bits: Array, dtype: DType, ranges: Ranges) -> bool:
    """A little over a quarter of a value below 2 ** 30, rounded down, is a quarter of it less 1 if it is negative."""
    factors = _constant(value.operands[1]) if value.operation == "multiply_fraction" else None
    bits = bits if factors is None else np.where(factors == 0, 3, bits)
    saturates_if_larger = bits.max() <= 29 - 8 * dtype.itemsize
    return bool(bits.min() >= 3 and (saturates_if_larger or max(map(abs, ranges[value])) < 1 << 30))


def _constant(node: Expression) -> Array | None:
    if node.operation == "load":
        data: Array | None = node.value.distinct().data
        return data
    return None if _varies(node) else np.array(node.value)


def _like(constant: Expression, values: Array, dtype: DTypeLike) -> Expression:
    """Other values in its shape, which are stored in that type."""
    if not _varies(constant):
        return number(values.item(), constant.dtype)
    return load(Tensor.constant(values.astype(dtype)).broadcast_to(constant.value.shape)).cast(constant.dtype)


def _in_halves(node: Expression, ranges: Ranges) -> Expression:
    """The core widens as it adds or multiplies, and an operation takes time by the size of its result."""
    if node.operation not in ("add", "subtract", "multiply") or node.dtype not in (INT16, INT32):
        return node
    for kind in "iu":
        half = np.dtype(f"{kind}{node.dtype.itemsize // 2}")
        if any(map(_varies, node.operands)) and all(_is_half(each, half, ranges) for each in node.operands):
            left, right = (e.operands[0].cast(half) if _varies(e) else number(e.value, half) for e in node.operands)
            if half == INT16 and fits(ranges[node], half):
                return _in_halves(left.apply(node.operation, right), ranges).cast(node.dtype)
            return left.cast(node.dtype).apply(node.operation, right.cast(node.dtype))
    return node


def _is_half(node: Expression, half: DType, ranges: Ranges) -> bool:
    if node.operation == "cast":
        return np.can_cast(node.operands[0].dtype, half)
    return not _varies(node) and fits(ranges[node], half)
