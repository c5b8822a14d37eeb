"""The ways to lay a product over the tiles."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod

import numpy as np

from coralsim.compiler.graph import Array, Shape, Tensor
from coralsim.compiler.graph.expression import FLOAT32, INT8, INT16
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Split, split
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.zvt import unit
from coralsim.compiler.kernels.zvt.routine import Turn
from coralsim.compiler.sizes import ceil_div
from coralsim.isa.mtype import EDGE

LINES, WIDTH, COLUMNS = -3, -2, -1

_MOST_TAPS, _MOST_GROUPINGS = 20, 2
# The registers hold one left operand and these.
_HELD_RIGHTS = 3


@dataclass(frozen=True, eq=False)
class Way:
    """Every tensor has some outer axes, then lines, width and columns. The factors then have the depth.

    The last axis of the depth is the run, along which the elements of the left factor are neighbours.
    """

    product: Product
    types: tuple[DType, DType]
    """Of the left operands and of the right."""
    finish: Split
    output: Tensor
    loads: tuple[Tensor, ...]
    left: Tensor
    right: Tensor
    is_packed: bool
    """Whether the panel is a constant. It then has the bias too."""
    group: int = 1
    shift: int = 0
    """So many neighbouring rows count as one with more columns, and the run of each starts this much further on."""

    @property
    def rank(self) -> int:
        return len(self.output.shape)

    @property
    def depth(self) -> Shape:
        return self.left.shape[self.rank :]

    @property
    def terms(self) -> int:
        """Of an operand. Integers past the end of a run meet zeros, but floats there might not be numbers."""
        most = unit.most_terms(self.types[0])
        return gcd(most, self.depth[-1]) if self.types[0] == FLOAT32 else most

    @cached_property
    def taps(self) -> int:
        """The left operands of a turn. They lie as far apart as the rows of a group, so those can share them."""
        if self.group == 1:
            return 1
        apart = gcd(self.shift, self.depth[-1])
        return ceil_div(self.depth[-1], self.terms if apart % self.terms else apart)

    @property
    def loops(self) -> Shape:
        """The counts of those around a turn."""
        return (*self.depth[:-1], ceil_div(self.depth[-1], self.terms * self.taps))

    def turn(self, tiles: int, down: int = 1) -> Turn:
        if self.group > 1:
            return self._sparse[0]
        return tuple(tuple((row * tiles + tile, tile) for tile in range(tiles)) for row in range(down))

    @cached_property
    def _sparse(self) -> tuple[Turn, list[tuple[int, int]]]:
        """A turn that skips operands of zeros and loads equal ones once, and the tap and tile of each that it loads."""
        operands = self._operands(ceil_div(self.output.shape[COLUMNS], EDGE))
        kinds: dict[bytes, int] = {}
        uses = [
            (tap, tile, kinds.setdefault(each.tobytes(), len(kinds)))
            for tap in range(self.taps)
            for tile in reversed(range(operands.shape[-3]))
            if (each := operands[..., tap, tile, :, :]).any()
        ]
        turn, loaded = [list[tuple[int, int]]() for _ in range(self.taps)], list[tuple[int, int]]()
        held: dict[int, int] = {}
        for index, (tap, tile, kind) in enumerate(uses):
            if kind not in held:
                if len(held) == _HELD_RIGHTS:
                    del held[max(held, key=[*(each for *_, each in uses[index:]), *held].index)]
                held[kind] = len(loaded)
                loaded.append((tap, tile))
            turn[tap].append((tile, held[kind]))
        return tuple(map(tuple, turn)), loaded

    @property
    def _varying(self) -> tuple[slice | int, ...]:
        return (*(slice(None if step else 1) for step in self.right.strides[: self.rank + LINES]), 0, 0)

    def _operands(self, tiles: int) -> Array:
        """By outer axes, strip, loops, tap, tile, term and lane."""
        weights = self.right[self._varying].data
        assert weights is not None
        weights = (weights - weights.dtype.type(self.product.right.centre)).astype(self.types[1])
        outer, columns, run = weights.shape[: self.rank + LINES], weights.shape[self.rank + LINES], weights.shape[-1]
        strips, runs = ceil_div(columns * self.group, tiles * EDGE), prod(self.depth[:-1])
        shape = prod(outer), strips * tiles * EDGE, runs, self.taps * self.loops[-1] * self.terms
        matrix = np.zeros(shape, weights.dtype)
        for row in range(self.group):
            place = matrix[:, row * columns :, :, row * self.shift :][:, :columns, :, :run]
            place[...] = weights.reshape(place.shape)
        return matrix.reshape(-1, strips, tiles, EDGE, runs, self.taps, self.loops[-1], self.terms).transpose(
            0, 1, 4, 6, 5, 2, 7, 3
        )

    @cached_property
    def bias(self) -> Array | None:
        """By the batch and the columns of the product."""
        return start if self.is_packed and (start := self.product.start()).any() else None

    def panel(self, tiles: int) -> Tensor:
        """Bytes, with one index for each strip of columns."""
        operands = len({number for tap in self.turn(tiles) for _, number in tap}) * prod(self.loops)
        size = operands * self.terms * EDGE * self.types[1].itemsize
        size += ceil_div(tiles, 2) * unit.OPERAND_BYTES * (self.bias is not None)
        strips = ceil_div(self.output.shape[COLUMNS], tiles * EDGE)
        shape = (*self.right[self._varying].shape[: self.rank + LINES], 1, 1, strips, size)
        if self.is_packed:
            key: Hashable = "zvt", self.product.key, self.types, self.group, self.shift, self.depth, tiles
            panel = Tensor.packed(shape, np.uint8, key, lambda: self._packed(tiles))
        else:
            panel = Tensor.empty(shape, np.uint8)
        return panel.broadcast_to((*self.output.shape[:COLUMNS], strips, size))

    def _packed(self, tiles: int) -> Array:
        operands = self._operands(tiles)
        if self.group > 1:
            operands = np.stack([operands[..., tap, tile, :, :] for tap, tile in self._sparse[1]], -3)
        packed = np.ascontiguousarray(operands).reshape(*operands.shape[:2], -1).view(np.uint8)
        if self.bias is None:
            return packed
        bias = np.tile(self.bias.reshape(len(packed), -1), self.group)
        bias = np.pad(bias, [(0, 0), (0, -bias.shape[1] % (tiles * EDGE))])
        return np.concatenate([unit.packed_bias(bias.reshape(*packed.shape[:2], tiles, EDGE)), packed], -1)

    def is_steady(self, tensor: Tensor) -> bool:
        return not any(tensor.strides[LINES:COLUMNS])

    def upright(self) -> "Way":
        """With lines and width the other way round."""
        order = *range(self.rank + LINES), self.rank + WIDTH, self.rank + LINES
        output, left, right, *loads = (t.transposed(*order) for t in (self.output, self.left, self.right, *self.loads))
        return replace(self, output=output, left=left, right=right, loads=tuple(loads))

    def grouped(self) -> Iterator["Way"]:
        """With few columns, neighbouring rows fill the tiles, and what their windows share is loaded only once."""
        *outer, width, columns = self.output.shape
        shift = self.left.strides[self.rank + WIDTH]

        def follows(tensor: Tensor) -> bool:
            return tensor.strides[WIDTH] == columns * tensor.strides[COLUMNS] or columns == 1

        def joined(tensor: Tensor, group: int) -> Tensor:
            shape = *outer, width // group, columns * group
            if follows(tensor):
                step = tensor.strides[COLUMNS if columns > 1 else WIDTH]
                strides = *tensor.strides[:WIDTH], tensor.strides[WIDTH] * group, step
                return replace(tensor, shape=shape, strides=strides)
            values = np.tile(np.asarray(tensor[(*[slice(None)] * len(outer), slice(1))].distinct().data), group)
            return Tensor.packed(values.shape, values.dtype, values.tobytes(), lambda: values).broadcast_to(shape)

        is_joinable = (follows(t) or (self.is_steady(t) and t.data is not None) for t in (self.output, *self.loads))
        if not self.is_packed or self.types[0] == FLOAT32 or shift <= 0 or not all(is_joinable):
            return
        groups = [group for group in range(2, unit.TILES * EDGE // columns + 1) if width % group == 0]
        ways = []
        for group in groups:
            output, *loads = (joined(each, group) for each in (self.output, *self.loads))
            shape = *output.shape, *self.depth[:-1], self.depth[-1] + (group - 1) * shift
            strides = list(self.left.strides)
            strides[self.rank + WIDTH], strides[-1] = shift * group, 1
            left = replace(self.left, shape=shape, strides=tuple(strides))
            ways.append(replace(self, output=output, loads=tuple(loads), left=left, group=group, shift=shift))
        yield from [each for each in ways if each.taps <= _MOST_TAPS][-_MOST_GROUPINGS:]


def ways_of(product: Product) -> Iterator[Way]:
    if not (plain := _plain(product)):
        return
    for way in plain, *plain.grouped():
        yield way
        if way.output.shape[LINES] > 1:
            yield way.upright()


def _plain(product: Product) -> Way | None:
    if not (types := _types(product)):
        return None
    is_packed = _can_pack(product, types)
    finish = split(product.finish if is_packed else product.result)
    batch, rows, rank = len(product.batch), len(product.rows), len(product.output.shape)
    order = *range(batch), *range(batch + rows, rank - 1), *range(batch, batch + rows), rank - 1
    has_runs = product.left.tensor.strides[-1] == 1 or product.depth == (1,)

    def arranged(tensor: Tensor) -> Tensor:
        tensor = tensor.transposed(*order)
        tensor = tensor[(*[slice(None)] * (rank - 2), None)] if rows == 1 else tensor
        is_factor = len(tensor.shape) > rank + (rows == 1)
        return tensor[(*[slice(None)] * len(tensor.shape), None)] if is_factor and not has_runs else tensor

    output, left, right, *loads = map(arranged, (product.output, product.left[0], product.right[0], *finish.loads))
    return Way(product, types, finish, output, tuple(loads), left, right, is_packed)


def _types(product: Product) -> tuple[DType, DType] | None:
    """Bytes stay bytes if the centres can be taken off in advance."""
    left, right = product.left, product.right
    types = left.tensor.dtype, right.tensor.dtype
    if types == (FLOAT32, FLOAT32):
        return types
    for tensor, centre in left, right:
        if tensor.dtype.itemsize == 1 and tensor.dtype.kind in "iu":
            if not np.iinfo(tensor.dtype).min <= centre <= np.iinfo(tensor.dtype).max:
                return None
        elif tensor.dtype != INT16 or centre:
            return None
    if INT16 not in types:
        if not left.centre and not right.centre:
            return types
        weights = product.weights
        if weights is not None and _can_pack(product, types):
            if not right.centre:
                return types
            if -128 <= int(weights.min()) - right.centre and int(weights.max()) - right.centre < 128:
                return types[0], INT8
    return INT16, INT16


def _can_pack(product: Product, types: tuple[DType, DType]) -> bool:
    """Constants never grow: weights that must be widened are widened as they are needed."""
    if product.weights is None or tuple(each.itemsize for each in types) != (
        product.left.tensor.dtype.itemsize,
        product.weights.itemsize,
    ):
        return False
    return types[0] == FLOAT32 or int(np.abs(product.start().astype(np.int64)).max()) <= unit.LARGEST_BIAS
