"""A product, with an axis chosen for the lanes and one for the rows of a block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from math import prod

import numpy as np

from coralsim.compiler.graph import Array, Shape, Tensor
from coralsim.compiler.graph.layers import Factor
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.sizes import round_up

LINES, ROWS, WIDTH = -3, -2, -1
"""The last of the output's axes. Rows make a line, and the lanes lie along the width."""

_LANES, _FEW = 32, 8
_MOST_TAPS, _WIDEST_MERGE = 7, 1024
# The scratch for a depth of so many bytes is always to be had.
_SHORT_DEPTH = 32
# A way must fill this much more of the lanes to be worth a pass or constants of its own.
_WORTHWHILE = 0.1


@dataclass(frozen=True)
class Way:
    """After the output's axes, the factors have at least one of the depth, and then one of the taps that rows share.

    A constant may be shorter than the width, along which it then repeats.
    """

    output: Tensor
    loads: tuple[Tensor, ...]
    """The start of the sums, and then what the epilogue loads."""
    own: Factor
    shared: Factor
    stride: int = 1
    """From one row's taps to the next's."""
    gathers: bool = False
    """Whether the shared factor is first copied to scratch. The own factor's depth is then a single run."""

    @property
    def shape(self) -> Shape:
        return self.output.shape

    @property
    def depth(self) -> Shape:
        return self.own.tensor.shape[len(self.shape) : -1]

    @property
    def taps(self) -> int:
        return self.own.tensor.shape[-1]

    def lane_stride(self, tensor: Tensor) -> int:
        return tensor.strides[len(self.shape) + WIDTH]

    def is_steady(self, tensor: Tensor) -> bool:
        return not any(tensor.strides[: len(self.shape)][LINES:WIDTH])

    def with_pixels_merged(self) -> "Way":
        """In a depthwise layer, neighbouring pixels count as one with more channels if that fills more lanes."""
        lanes, (lines, _, width) = len(self.shape) + WIDTH, self.shape[LINES:]
        axis = len(self.shape) + (LINES if lines > 1 else ROWS)
        can_merge = self.shared.tensor.data is not None and all(
            each.strides[axis] == each.strides[lanes] * width if each.data is None else self.is_steady(each)
            for each in (self.output, self.own.tensor, *self.loads)
        )
        counts = [count for count in range(1, _WIDEST_MERGE // width + 1) if not self.shape[axis] % count]
        if not can_merge or not counts or self.own.tensor.data is not None:
            return self
        most = max(_filled(count * width) for count in counts)
        count = next(count for count in counts if _filled(count * width) > most - _WORTHWHILE)

        def merged(tensor: Tensor) -> Tensor:
            shape, strides = list(tensor.shape), list(tensor.strides)
            shape[axis], strides[axis] = shape[axis] // count, strides[axis] * count
            shape[lanes] *= count if tensor.data is None else 1
            return replace(tensor, shape=tuple(shape), strides=tuple(strides))

        own, shared = (each._replace(tensor=merged(each.tensor)) for each in (self.own, self.shared))
        return Way(merged(self.output), tuple(map(merged, self.loads)), own, shared)

    def with_shared_taps(self) -> "Way | None":
        """If the weights are constant, and the windows of neighbouring rows overlap."""
        own, rank = self.own.tensor, len(self.shape)
        for axis, stride in product(range(rank, len(own.shape) - 1), (1, 2)):
            inner, rest = divmod(own.strides[rank + ROWS], stride * own.strides[axis] or 1)
            is_whole = inner > 0 and not rest and not own.shape[axis] % inner
            if is_whole and stride < own.shape[axis] // inner <= _MOST_TAPS and self.shared.tensor.data is not None:
                first, second = (self._split(each, axis, inner) for each in (self.own, self.shared))
                return replace(self, own=first, shared=second, stride=stride)
        return None

    def _split(self, factor: Factor, axis: int, inner: int) -> Factor:
        """That axis keeps `inner` elements, and the taps count such runs."""
        axes = list(zip(factor.tensor.shape, factor.tensor.strides, strict=True))
        size, stride = axes[axis]
        axes[-1] = size // inner, stride * inner
        axes[axis : axis + 1] = [(inner, stride)] * (inner > 1 or len(self.depth) == 1)
        shape, strides = zip(*axes, strict=True)
        return factor._replace(tensor=replace(factor.tensor, shape=shape, strides=strides))

    def gathered(self) -> "Way | None":
        """If the shared factor is scattered or must be widened, and several blocks load it."""
        (own, centre), shared, depth, rank = self.own, self.shared.tensor, prod(self.depth), len(self.shape)
        is_slow = (
            self.lane_stride(shared) != 1 or len(self.depth) > 1 or own.data is None and shared.dtype.itemsize == 1
        )
        if not is_slow or shared.data is not None or prod(self.shape[LINES:WIDTH]) < _FEW / 2 or self.lane_stride(own):
            return None
        flat = own.reshaped((*self.shape, depth, 1))
        if own.data is not None and own.dtype.kind != "f":
            # Zeros fill the weights up to whole words.
            weights = distinct(own, rank)
            widths = [*[(0, 0)] * rank, (0, -depth % 4), (0, 0)]
            filled = np.pad(weights.reshape(*weights.shape[:rank], depth, 1), widths, constant_values=centre)
            flat = Tensor.constant(filled).broadcast_to((*self.shape, *filled.shape[rank:]))
        return replace(self, own=Factor(flat, centre), gathers=True) if flat else None


def distinct(tensor: Tensor, rank: int) -> Array:
    """A constant, with one element along each of its first axes that it does not depend on."""
    data = tensor[tuple(slice(None if stride else 1) for stride in tensor.strides[:rank])].data
    assert data is not None
    return data


def ways(whole: Product, loads: Sequence[Tensor]) -> Iterator[Way]:
    """The ways to lay the product along the lanes that can fill a fair share of them."""
    for way in _plain_ways(whole, loads):
        way = way.with_pixels_merged() if way.lane_stride(way.own.tensor) else way
        yield from filter(None, (gathered := way.gathered(), way.with_shared_taps()))
        if not gathered or way.shape[ROWS] < _FEW or prod(way.depth) * way.shared.tensor.dtype.itemsize > _SHORT_DEPTH:
            yield way


def _plain_ways(whole: Product, loads: Sequence[Tensor]) -> Iterator[Way]:
    shape, first_row = whole.output.shape, len(whole.batch)
    rows, columns = range(first_row, first_row + len(whole.rows)), range(first_row + len(whole.rows), len(shape))
    # A constant factor leaves the other's zero point to the start of the sums.
    left, right = whole.left if whole.weights is None else whole.left._replace(centre=0), whole.right

    def arranged(lanes: int, across: Sequence[int], own: Factor, shared: Factor) -> Iterator[Way]:
        """Either of the last two axes `across` can have the rows. A new axis stands in for one that is missing."""
        across = [axis for axis in across if shape[axis] > 1][-2:]
        outer = [axis for axis, size in enumerate(shape) if size > 1 and axis not in (lanes, *across)]
        for inner in permutations(across) if len(across) == 2 else [(None, None, *across)[-2:]]:
            views = [whole.output, own.tensor, shared.tensor, *loads]
            output, first, second, *others = (_with_axes(each, (*outer, *inner, lanes), len(shape)) for each in views)
            factors = own._replace(tensor=first.windows(-1, 1)), shared._replace(tensor=second.windows(-1, 1))
            yield Way(output, tuple(others), *factors)

    # Along the last axis of the rows, elements lie nearest each other.
    longest = max(rows, key=lambda axis: _filled(shape[axis]) + _WORTHWHILE * (axis == rows[-1]))
    is_depthwise = bool(whole.batch) and shape[-1] == 1 and left.tensor.strides[first_row - 1] == 1
    is_better_across = shape[-1] < 2 * _FEW or _filled(shape[longest]) > _filled(shape[-1]) + _WORTHWHILE
    if shape[-1] > _FEW / 2 or shape[longest] < _FEW and not is_depthwise:
        yield from arranged(columns[-1], rows, left, right)
    if shape[longest] >= _FEW and (is_better_across or whole.weights is None) and not is_depthwise:
        for axis in {longest, rows[-1] if shape[rows[-1]] >= _FEW else longest}:
            yield from arranged(axis, columns, right, left)
    if whole.batch and shape[-1] < _FEW:
        yield from arranged(first_row - 1, rows, left, right)


def _with_axes(tensor: Tensor, axes: Sequence[int | None], rank: int) -> Tensor:
    """The tensor with these axes in place of its first `rank`."""
    axes = [*axes, *range(rank, len(tensor.shape))]
    shape, strides = zip(*((1, 0) if a is None else (tensor.shape[a], tensor.strides[a]) for a in axes), strict=True)
    return replace(tensor, shape=shape, strides=strides)


def _filled(width: int) -> float:
    """The share of the lanes that do useful work."""
    return width / round_up(width, _LANES)
