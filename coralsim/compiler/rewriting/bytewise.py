"""A function of one byte or two can be tried on every input, and replaced by anything that gives the same."""

from contextlib import suppress
from itertools import product

import numpy as np

from coralsim.compiler.graph import Array, Expression, lookup, reference
from coralsim.compiler.graph.expression import INT32
from coralsim.compiler.rewriting.ranges import range_of_type

# The time of an operation, for each byte of its result, and that of a lookup.
_SLOW = {"divide": 16, "square_root": 16, "shift_away": 3, "number": 0}
_LOOKUP_TIME = 21


def _is_byte(node: Expression) -> bool:
    return node.dtype.itemsize == 1 and node.dtype.kind != "b"


def _values(node: Expression, known: dict[Expression, Array]) -> Array:
    with np.errstate(all="ignore"):
        return reference.evaluate(node, reference.Values(), known)


def with_tables(root: Expression) -> Expression:
    """Each longest part that depends on a single byte becomes a table, if that is quicker."""
    sources: dict[Expression, frozenset[Expression]] = {}
    times: dict[Expression, int] = {}
    for node in root.nodes:
        found = frozenset[Expression]().union(*(sources[each] for each in node.operands))
        is_open = node.operation in ("load", "total") or (node.operation == "lookup" and node.value.data is None)
        is_own = is_open or (_is_byte(node) and not (len(found) == 1 and _is_byte(*found)))
        sources[node] = frozenset([node]) if is_own and node.operation != "number" else found
        times[node] = _LOOKUP_TIME if node.operation == "lookup" else _SLOW.get(node.operation, 1) * node.dtype.itemsize
    ends = {root, *(each for node in root.nodes for each in node.operands if sources[each] != sources[node])}
    changed: dict[Expression, Expression] = {}
    for node in root.nodes:
        changed[node] = Expression(node.operation, node.dtype, tuple(changed[e] for e in node.operands), node.value)
        if node in ends and len(sources[node]) == 1 and _is_byte(source := min(sources[node], key=id)):
            time = sum(times[each] for each in node.nodes if each is not source and sources[each] == sources[node])
            if time > _LOOKUP_TIME + 3 * (node.dtype.itemsize - 1):
                # A table inside it may be too short for bytes that never come.
                with suppress(IndexError):
                    table = _values(node, {source: np.arange(256, dtype=np.uint8).view(source.dtype)})
                    changed[node] = lookup(table, changed[source])
    return changed[root]


def as_linear(node: Expression) -> Expression:
    """TFLite Micro rounds a sum of two bytes six times. Two factors and one rounding mostly give the same."""
    if node.operation != "saturate" or not _is_byte(node) or node.operands[0].dtype != INT32:
        return node
    slopes = _slopes(node.operands[0])
    if not slopes or len(slopes) != 2 or not (0 < (right := _most_fraction_bits(slopes))):
        return node
    first, second = slopes
    x, y = (
        np.arange(least, most + 1, dtype=each.dtype) for each in slopes for least, most in [range_of_type(each.dtype)]
    )
    wanted = _values(node, {first: x[:, None], second: y[None, :]}).astype(np.int64)
    bottom, top = range_of_type(node.dtype)
    lowest = (wanted << right) - (1 << right - 1)
    highest = np.where(wanted == top, 1 << 40, lowest + (1 << right) - 1)
    lowest = np.where(wanted == bottom, -1 << 40, lowest)
    for errors in product((0, 1, -1), repeat=2):
        a, b = (round(slope * 2**right) + error for slope, error in zip(slopes.values(), errors, strict=True))
        sums = a * x[:, None].astype(np.int64) + b * y[None, :].astype(np.int64)
        low, high = int((lowest - sums).max()), int((highest - sums).min())
        offset = min(max(low, 0), high)
        if low <= high and int(np.abs(sums + offset).max()) < 1 << 31:
            total: Expression = second.cast(INT32) * b + (first.cast(INT32) * a + int(np.int64(offset).astype(INT32)))
            return total.shift_nearest(right).saturate(node.dtype)
    return node


def _most_fraction_bits(slopes: dict[Expression, float]) -> int:
    return 31 - (int(256 * sum(map(abs, slopes.values()))) + 256).bit_length()


def _slopes(node: Expression) -> dict[Expression, float] | None:
    """If it is linear in some bytes but for its roundings, the factor of each."""
    if node.operation == "number":
        return {}
    if _is_byte(node):
        return {node: 1.0}
    parts = [_slopes(each) for each in node.operands[:2]]
    if not parts or node.dtype.kind == "f" or (first := parts[0]) is None or (last := parts[-1]) is None:
        return None
    if node.operation in ("add", "add_saturating", "subtract"):
        sign = -1 if node.operation == "subtract" else 1
        return {each: first.get(each, 0) + sign * last.get(each, 0) for each in first | last}
    if node.operation == "cast":
        return first
    if node.operands[-1].operation != "number":
        return None
    value = node.operands[-1].value
    if node.operation in ("shift_left", "shift_away", "shift_nearest"):
        factor = 2.0 ** (value if node.operation == "shift_left" else -value)
    elif node.operation == "multiply_fraction":
        factor = value / 2 ** (8 * node.dtype.itemsize - 1)
    elif node.operation == "multiply":
        factor = value
    else:
        return None
    return {each: slope * factor for each, slope in first.items()}
