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

_FEW = 8
_MOST_TAPS = 7
_SHORT_DEPTH = 32
# The share of the time that it takes.
_GATHERING = 0.1


@dataclass(frozen=True)
class Way:
    """After the output's axes, the factors have at least one of the depth, and then one of the taps that rows share."""

    output: Tensor
    loads: tuple[Tensor, ...]
    """The start of the sums, and then what the epilogue loads."""
    own: Factor
    shared: Factor
    stride: int = 1
    """From one row's taps to the next's."""
    period: int = 0
    """If the width runs on from pixel to pixel, the channels of each. Constants then have only those."""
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

    def with_shared_taps(self) -> "Way | None":
        """If the weights are constant, and the windows of neighbouring rows overlap."""
        own, rank = self.own.tensor, len(self.shape)
        for axis, stride in product(range(rank, len(own.shape) - 1), (1, 2)):
            inner, rest = divmod(own.strides[rank + ROWS], stride * own.strides[axis] or 1)
            if inner > 0 and not rest and not own.shape[axis] % inner and self.shared.tensor.data is not None:
                if stride < own.shape[axis] // inner <= _MOST_TAPS:
                    first, second = (self._split(each, axis, inner) for each in (self.own, self.shared))
                    return replace(self, own=first, shared=second, stride=stride)
        return None

    def gathered(self) -> "Way | None":
        """If the shared factor is scattered, and several blocks load it."""
        (own, centre), shared, depth = self.own, self.shared.tensor, prod(self.depth)
        is_scattered = shared.data is None and (self.lane_stride(shared) != 1 or len(self.depth) > 1)
        if not is_scattered or prod(self.shape[LINES:WIDTH]) < _FEW / 2 or self.lane_stride(own):
            return None
        if own.data is not None:
            weights = distinct(own, len(self.shape))
            run = weights.reshape(*weights.shape[: len(self.shape)], depth)
            filled = np.pad(
                run, [*[(0, 0)] * len(self.shape), (0, -depth % 4 * (own.dtype.kind != "f"))], constant_values=centre
            )
            own = Tensor.constant(filled[..., None]).broadcast_to((*self.shape, filled.shape[-1], 1))
            return replace(self, own=Factor(own, centre), gathers=True)
        flat = own.reshaped((*self.shape, depth, 1))
        return replace(self, own=Factor(flat, centre), gathers=True) if flat else None

    def _split(self, factor: Factor, axis: int, inner: int) -> Factor:
        """That axis keeps `inner` elements, and the taps count such runs."""
        tensor = factor.tensor
        axes = list(zip(tensor.shape, tensor.strides, strict=True))
        size, stride = axes[axis]
        axes[-1] = size // inner, stride * inner
        axes[axis : axis + 1] = [(inner, stride)] * (inner > 1 or len(self.depth) == 1)
        shape, strides = zip(*axes, strict=True)
        return factor._replace(tensor=replace(tensor, shape=shape, strides=strides))


def distinct(tensor: Tensor, rank: int) -> Array:
    """A constant, with one element along each of its first axes that it does not depend on."""
    data = tensor[tuple(slice(None if stride else 1) for stride in tensor.strides[:rank])].data
    assert data is not None
    return data


def _filled(width: int) -> float:
    """The share of the lanes that do useful work."""
    return width / round_up(width, 4 * _FEW)


def ways(whole: Product, loads: Sequence[Tensor]) -> Iterator[Way]:
    """Those that can fill a fair share of the lanes."""
    shape, first_row = whole.output.shape, len(whole.batch)
    first_column = first_row + len(whole.rows)
    rows, columns = range(first_row, first_column), range(first_column, len(shape))
    # A constant factor leaves the other's zero point to the start of the sums.
    left, right = whole.left if whole.weights is None else whole.left._replace(centre=0), whole.right

    def arranged(
        lanes: int, across: Sequence[int], own: Factor, shared: Factor, runs_on: bool = False
    ) -> Iterator[Way]:
        def view(inner: Sequence[int], tensor: Tensor) -> Tensor:
            if runs_on:
                sizes = list(tensor.shape)
                sizes[lanes], sizes[rows[-1]] = sizes[lanes] * (sizes[rows[-1]] if tensor.data is None else 1), 1
                tensor = replace(tensor, shape=tuple(sizes))
            # Axes -1 and -2 are new, and stand in for rows and lines that it lacks.
            order = [axis + 2 for axis in (*outer, *inner, lanes, *range(len(shape), len(tensor.shape)))]
            sizes, strides = [1, 1, *tensor.shape], (0, 0, *tensor.strides)
            return replace(tensor, shape=tuple(sizes[a] for a in order), strides=tuple(strides[a] for a in order))

        used = [axis for axis in range(len(shape)) if shape[axis] > 1 and not (runs_on and axis == rows[-1])]
        across = [axis for axis in across if axis in used][-2:]
        outer = [axis for axis in used if axis not in (lanes, *across)]
        for inner in permutations(across) if len(across) == 2 else [[-2, -1, *across][-2:]]:
            first, second = (each._replace(tensor=view(inner, each.tensor).windows(-1, 1)) for each in (own, shared))
            way = Way(
                view(inner, whole.output),
                tuple(view(inner, e) for e in loads),
                first,
                second,
                period=shape[lanes] * runs_on,
            )
            gathered = way.gathered()
            yield from filter(None, (gathered, way.with_shared_taps()))
            # Scratch that is so small is always to be had.
            if (
                not gathered
                or way.shape[ROWS] < _FEW
                or prod(way.depth) * way.shared.tensor.dtype.itemsize > _SHORT_DEPTH
            ):
                yield way

    longest = max(rows, key=lambda axis: (min(shape[axis], 2 * _FEW), axis))
    is_depthwise = bool(whole.batch) and shape[-1] == 1 and left.tensor.strides[first_row - 1] == 1
    if shape[-1] > _FEW / 2 or shape[longest] < _FEW and not is_depthwise:
        yield from arranged(columns[-1], rows, left, right)
    is_better_across = shape[-1] < 2 * _FEW or _filled(shape[longest]) > _filled(shape[-1]) + _GATHERING
    if shape[longest] >= _FEW and (is_better_across or whole.weights is None) and not is_depthwise:
        yield from arranged(longest, columns, right, left)
    if whole.batch and shape[-1] < _FEW:
        lanes, tensors = first_row - 1, [left.tensor, whole.output, *loads, right.tensor]
        can_run_on = whole.weights is not None and all(
            each.strides[rows[-1]] == each.strides[lanes] * shape[lanes]
            if each.data is None
            else whole.is_per_column(each)
            for each in tensors
        )
        yield from arranged(lanes, rows, left, right, can_run_on and shape[lanes] <= 2 * _FEW)
