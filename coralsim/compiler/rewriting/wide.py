"""The core has no 64-bit elements, so each int64 becomes one int32 where its bounds allow, and otherwise two."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import Draft, Expression, Gather, Graph, Layer, Map, Reduce, Storage, Tensor, reference
from coralsim.compiler.graph.expression import FLOAT32, INT8, INT32, INT64, load, number, rewritten, total, where
from coralsim.compiler.graph.functions import centred
from coralsim.compiler.graph.layers import Control, Factor
from coralsim.compiler.sizes import ceil_div
from coralsim.errors import CoralsimError

_LEAST, _MOST = -(2**31), 2**31 - 1


def without_int64(graph: Graph) -> Graph:
    """An input or an output of int64 gets a last axis, with its two halves."""

    @cache
    def halved(storage: Storage) -> Storage:
        data = None if storage.data is None else storage.data.view(INT32)
        return replace(storage, dtype=INT32, size=2 * storage.size, data=data)

    def halves(tensor: Tensor) -> Tensor:
        if tensor.dtype != INT64:
            return tensor
        strides = (*(2 * each for each in tensor.strides), 1)
        return Tensor(halved(tensor.storage), (*tensor.shape, 2), strides, 2 * tensor.offset)

    def narrowed(layers: Iterable[Layer]) -> tuple[Layer, ...]:
        draft = Draft()
        for layer in layers:
            draft.origin = layer.origin
            if isinstance(layer, Control):
                draft.layers.append(replace(layer, blocks=(narrowed(layer.blocks[0]), narrowed(layer.blocks[1]))))
            elif isinstance(layer, Map) and any(node.dtype == INT64 for node in layer.result.nodes):
                _Narrowing(draft, layer, halves).add()
            else:
                draft.layers.append(layer.moved(halves) if isinstance(layer, Gather) else layer)
        return tuple(draft.layers)

    inputs, outputs = (
        [end._replace(tensor=halves(end.tensor)) for end in ends] for ends in (graph.inputs, graph.outputs)
    )
    return replace(graph, inputs=tuple(inputs), outputs=tuple(outputs), layers=narrowed(graph.layers))


class _Pair(NamedTuple):
    """An int64 as two int32, and bounds on it."""

    low: Expression
    high: Expression
    least: int
    most: int

    @property
    def is_narrow(self) -> bool:
        return _LEAST <= self.least and self.most <= _MOST

    @property
    def signed_high(self) -> Expression:
        """The upper half that goes with a lower half that is read as signed."""
        return self.high - (self.low >> 31)


def _pair(low: Expression, high: Expression | None, *bounds: int) -> _Pair:
    is_known = bounds and -(2**63) <= min(bounds) and max(bounds) < 2**63
    least, most = (min(bounds), max(bounds)) if is_known else (-(2**63), 2**63 - 1)
    return _Pair(low, low >> 31 if high is None or (_LEAST <= least and most <= _MOST) else high, least, most)


def _is_below(a: Expression, b: Expression) -> Expression:
    return a.bits_as(np.uint32) < b.bits_as(np.uint32)


def _shifted_in_zeros(values: Expression, bits: Expression) -> Expression:
    return (values.bits_as(np.uint32) >> bits.bits_as(np.uint32)).bits_as(INT32)


class _Narrowing:
    """Of one layer. It replaces each node of the result once."""

    def __init__(self, draft: Draft, layer: Map, halves: Callable[[Tensor], Tensor]) -> None:
        self.draft, self.layer, self.halves = draft, layer, halves
        self.pairs: dict[Expression, _Pair] = {}
        self.plain: dict[Expression, Expression] = {}

    def add(self) -> None:
        layer, draft, result = self.layer, self.draft, self.layer.result
        reduction = layer if isinstance(layer, Reduce) else None
        if reduction and reduction.term.dtype == INT64:
            reduction, whole = self._split_sum(reduction)
            result = rewritten(result, lambda node: whole if node.operation == "total" else node)

        def compute(value: Expression, into: Tensor | None) -> Tensor:
            into = into or Tensor.empty(layer.output.shape, value.dtype)
            if reduction:
                return draft.reduce(reduction.combine, reduction.term, len(reduction.depth), value, into)
            return draft.map(value, into)

        if result.dtype != INT64:
            compute(self._plain(result), layer.output)
            return
        pair, (low, high) = self._pair(result), self._sides(layer.output)
        if pair.is_narrow:
            draft.map(load(compute(pair.low, low)) >> 31, high)
        else:
            # The layer may be in place, so the half that comes first waits elsewhere.
            waiting = compute(pair.high, None)
            compute(pair.low, low)
            draft.copy(waiting, high)

    def _sides(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        sides = self.halves(tensor).transposed(len(tensor.shape))
        return sides[0], sides[1]

    def _split_sum(self, layer: Reduce) -> tuple[Reduce, Expression]:
        """Sums that int32 is sure to hold. It makes all but the last, and gives that, and their total."""
        if not layer.factors or max(each.tensor.dtype.itemsize for each in layer.factors) > 2:
            raise CoralsimError(f"{layer.origin.operator} reduces int64, which the core cannot do")
        (left, right), rank = layer.factors, len(layer.output.shape)
        sides = [(right, 0)]
        if left.tensor.dtype.itemsize == right.tensor.dtype.itemsize == 2:
            shorts, shape = load(right.tensor.distinct()), right.tensor.shape
            upper, lower = (self.draft.map(each.cast(INT8)).broadcast_to(shape) for each in (shorts >> 8, shorts ^ 128))
            sides = [(Factor(upper, 0), 8), (Factor(lower, right.centre - 128), 0)]
        parts = [(*part, shift) for side, shift in sides for part in _safe_parts(left, side, rank)]
        sums = []
        for index, (a, b, bound, shift) in enumerate(parts, 1):
            term = centred(*a) * centred(*b)
            part = total(INT32) if index == len(parts) else load(self.draft.reduce("add", term, len(layer.depth)))
            self.pairs[wide := part.cast(INT64)] = _pair(part, None, -bound, bound)
            sums.append(wide * (1 << shift) if shift else wide)
        return replace(layer, term=term), reduce(add, sums)

    def _plain(self, node: Expression) -> Expression:
        """A node of another type, with no int64 beneath it."""
        if node not in self.plain:
            is_boundary = any(each.dtype == INT64 for each in node.operands)
            self.plain[node] = (
                self._from_pairs(node)
                if is_boundary
                else replace(node, operands=tuple(map(self._plain, node.operands)))
            )
        return self.plain[node]

    def _from_pairs(self, node: Expression) -> Expression:
        a, b = self._pair(node.operands[0]), self._pair(node.operands[-1])
        match node.operation:
            case "saturate" if not a.is_narrow:
                return where(a.signed_high.equals(0), a.low, (a.high >> 31) ^ _MOST).saturate(node.dtype)
            case "cast" if node.dtype == FLOAT32 and not a.is_narrow:
                return (a.high.cast(FLOAT32) - (a.low >> 31).cast(FLOAT32)) * 2.0**32 + a.low.cast(FLOAT32)
            case "cast":
                return a.low.cast(node.dtype)
            case "saturate":
                return a.low.saturate(node.dtype)
            case _ if a.is_narrow and b.is_narrow:
                return replace(node, operands=(a.low, b.low)[: len(node.operands)])
            case "equal" | "unequal":
                return ((a.low ^ b.low) | (a.high ^ b.high)).apply(node.operation, 0, dtype=bool)
        if node.operation == "less":
            return (a.high < b.high) | (a.high.equals(b.high) & _is_below(a.low, b.low))
        return self._plain((node.operands[1] < node.operands[0]) ^ True)

    def _pair(self, node: Expression) -> _Pair:
        if node not in self.pairs:
            leaves = [each for each in node.nodes if each.operation in ("load", "total", "lookup")]
            is_constant = all(each.operation == "load" and each.value.storage.is_constant for each in leaves)
            self.pairs[node] = _constant(node) if is_constant else self._computed(node)
        return self.pairs[node]

    def _computed(self, node: Expression) -> _Pair:
        match node.operation, node.operands:
            case "load", _:
                low, high = self._sides(node.value)
                return _pair(load(low), load(high))
            case "cast", [x] if x.dtype == np.uint32:
                return _pair(self._plain(x).bits_as(INT32), number(0, INT32), 0, 2**32 - 1)
            case "cast", [x]:
                limits = np.iinfo(x.dtype if x.dtype.kind in "iu" else INT32)
                return _pair(self._plain(x).cast(INT32), None, limits.min, limits.max)
            case "where", [condition, x, y]:
                chosen, a, b = self._plain(condition), self._pair(x), self._pair(y)
                return _pair(where(chosen, a.low, b.low), where(chosen, a.high, b.high), *a[2:], *b[2:])
            case "minimum" | "maximum", [x, y]:
                return self._pair(where(x < y if node.operation == "minimum" else y < x, x, y))
            case "absolute", [x]:
                return self._pair(where(x < 0, -x, x))
            case "shift_away", [x, bits]:
                return self._pair((x - ((x < 0) & (bits > 0)).cast(INT32).cast(INT64)).shift_nearest(bits))
            case "shift_nearest", [x, bits]:
                return self._scaled(x, bits) or self._pair((x + (number(1, INT64) << bits >> 1)) >> bits)
            case "add" | "subtract" | "multiply" | "and" | "or" | "xor" | "shift_left" | "shift_right", [x, y]:
                return _arithmetic(node.operation, self._pair(x), self._pair(y))
        raise CoralsimError(f"{self.layer.origin.operator} needs '{node.operation}' of int64, which the core lacks")

    def _scaled(self, product: Expression, bits: Expression) -> _Pair | None:
        """A sum times a multiplier of 15 bits, rounded, which is how int16 is requantized, takes two instructions."""
        if product.operation != "multiply":
            return None
        (x, multiplier), count = map(self._pair, product.operands), self._pair(bits)
        if not (
            x.is_narrow and 0 <= multiplier.least <= multiplier.most < 2**15 and 16 < count.least <= count.most < 48
        ):
            return None
        fraction, rest = self._pair(product.operands[1] << 16).low, self._pair(bits - 16).low
        return _pair(x.low.multiply_high(fraction).shift_nearest(rest), None, _LEAST, _MOST)


def _constant(node: Expression) -> _Pair:
    values = reference.evaluate(node, reference.Values())
    low, high = (
        number(int(each.flat[0]), INT32) if (each == each.flat[0]).all() else load(Tensor.constant(each))
        for each in (np.asarray(half).astype(INT32) for half in (values, values >> 32))
    )
    return _pair(low, high, int(values.min()), int(values.max()))


def _arithmetic(operation: str, a: _Pair, b: _Pair) -> _Pair:
    match operation:
        case "add":
            low = a.low + b.low
            return _pair(low, a.high + b.high + _is_below(low, a.low).cast(INT32), a.least + b.least, a.most + b.most)
        case "subtract":
            high = a.high - b.high - _is_below(a.low, b.low).cast(INT32)
            return _pair(a.low - b.low, high, a.least - b.most, a.most - b.least)
        case "multiply":
            crossed = [each.signed_high * other.low for each, other in ((a, b), (b, a)) if not each.is_narrow]
            high = reduce(add, crossed, a.low.multiply_high(b.low))
            return _pair(a.low * b.low, high, *(x * y for x in a[2:] for y in b[2:]))
        case "shift_left" | "shift_right":
            return _shifted(a, b, operation == "shift_left")
    return _pair(a.low.apply(operation, b.low), a.high.apply(operation, b.high))


def _shifted(a: _Pair, count: _Pair, is_left: bool) -> _Pair:
    bits = count.low & 31 if count.most > 31 else count.low
    counts = max(count.least, 0), min(count.most, 63)
    bounds = [x << n if is_left else x >> n for x in a[2:] for n in counts]
    if is_left:
        near = a.low << bits, a.high << bits | _shifted_in_zeros(_shifted_in_zeros(a.low, 31 - bits), number(1, INT32))
        far = number(0, INT32), near[0]
    else:
        near = _shifted_in_zeros(a.low, bits) | a.high << 1 << 31 - bits, a.high >> bits
        far = near[1], a.high >> 31
    low, high = (x if count.most < 32 else where(count.low < 32, x, y) for x, y in zip(near, far, strict=True))
    return _pair(low, high, *bounds)


def _safe_parts(a: Factor, b: Factor, rank: int) -> list[tuple[Factor, Factor, int]]:
    """Slices along the depth, each with a bound on its sums that is within int32."""
    sizes = []
    for tensor, centre in a, b:
        limits, data = np.iinfo(tensor.dtype), tensor.distinct().data
        most = max(limits.max - centre, centre - limits.min)
        sizes.append(np.array(most) if data is None else abs(data.astype(INT32) - centre))
    terms = sizes[0] * sizes[1].astype(INT64)
    depth = a.tensor.shape[rank:]
    terms = np.broadcast_to(terms, (*terms.shape[:rank], *depth))
    bound = int(terms.sum(tuple(range(-len(depth), 0))).max())
    if bound <= _MOST:
        return [(a, b, bound)]
    axis, length = next((axis, size) for axis, size in enumerate(depth, rank) if size > 1)
    step = ceil_div(length, min(bound // _MOST + 1, length))
    parts = []
    for start in range(0, length, step):
        left, right = (Factor(tensor.sliced(axis, start, start + step), centre) for tensor, centre in (a, b))
        parts += _safe_parts(left, right, rank)
    return parts
