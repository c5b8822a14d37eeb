"""What the matrix engine's routine works on: the factors as the engine takes them, the constants, and room for sums."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import Array, Shape, Tensor
from coralsim.compiler.graph.expression import rewritten
from coralsim.compiler.graph.tensor import dense_strides
from coralsim.compiler.kernels.engine.routine import AHEAD, LINE, PIXEL_BYTES, Design
from coralsim.compiler.kernels.formula import Split, split
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.walk import Access
from coralsim.compiler.sizes import ceil_div
from coralsim.compiler.stages import Operand
from coralsim.engines.matrix import BLOCK

CENTRES = ("left centre", "right centre")

_DEPTH_GRAIN = 4 * BLOCK


class Pass(NamedTuple):
    """The operands of a product on the engine, by name."""

    a: str
    b: str
    sums: str


@dataclass(frozen=True)
class Way:
    """The stage's axes are the output's and then the run, which is the last axis of the depth.

    If it `gathers`, the core first copies each pixel's window into one run. If it `cuts`, a tile takes part of a run.

    The engine cannot take zero points off. But the sum of (a + p)(b + q) is that of ab, plus p times the sum of b's
    column, plus q times the sum of a's row, plus a constant. The columns' terms go into the start of the sums, and
    the rows' terms are added as the sums are finished. The engine works out both, with a factor that is all p or q.
    """

    product: Product
    gathers: bool = False
    cuts: bool = False

    @cached_property
    def finish(self) -> Split:
        finish = self.product.finish
        if self.addends[1]:
            finish = rewritten(finish, lambda node: node + self._row_terms if node.operation == "total" else node)
        return split(finish)

    @cached_property
    def _row_terms(self) -> Tensor:
        *shape, columns = self.product.output.shape
        return Tensor.empty((*shape, 1), np.int32).broadcast_to((*shape, columns))

    @cached_property
    def depth(self) -> Shape:
        return (prod(self.product.depth),) if self.gathers else self.product.depth

    @cached_property
    def extents(self) -> Shape:
        return (*self.product.output.shape, self.depth[-1])

    @cached_property
    def grains(self) -> Shape:
        *outer, pixels = self.product.batch + self.product.rows
        pixels = min(pixels, BLOCK) if len(self.product.rows) == 1 else 1
        return (*[1] * len(outer), pixels, BLOCK, _DEPTH_GRAIN if self.cuts else self.depth[-1])

    @cached_property
    def addends(self) -> tuple[int, int]:
        """What is still to be added to each factor. Constant weights are packed as signed."""
        left, right = self.product.left, self.product.right
        if self.product.weights is None:
            return -left.centre, -right.centre
        return 0, 128 * (right.tensor.dtype.kind == "u") - right.centre

    @cached_property
    def turns(self) -> bool:
        """Whether the core first copies the right factor, so that its columns are neighbours."""
        strides = self.product.right.tensor.strides
        is_direct = strides[len(self.extents) - 2] in (0, 1) and strides[-1] >= 0 and not self.gathers
        return not is_direct and self.product.weights is None

    @cached_property
    def is_plain(self) -> bool:
        """Whether the output is the sums and nothing else, and so the engine can write it."""
        product, (*rows, lane) = self.product, self.product.output.strides
        is_matrix = lane in (0, 1) and min(rows) >= 0
        return product.result.operation == "total" and product.weights is None and not any(self.addends) and is_matrix

    @cached_property
    def main(self) -> Pass:
        a, b = "windows" if self.gathers else "input", "turned" if self.turns else "weights"
        return Pass(a, b, "output" if self.is_plain else "sums")

    @cached_property
    def terms(self) -> list[Pass]:
        """For the columns and for the rows, as far as they have any."""
        passes = [Pass(CENTRES[0], self.main.b, "record")] if self.addends[0] else []
        if self.addends[1]:
            passes.append(Pass(self.main.a, CENTRES[1], f"input{self.finish.loads.index(self._row_terms)}"))
        return passes

    def _is_in_record(self, tensor: Tensor) -> bool:
        """The engine can add to the starts only if they follow each other."""
        return self.product.is_per_column(tensor) and not self.addends[0]

    @cached_property
    def design(self) -> Design:
        product = self.product
        loads = [
            each.dtype if self._is_in_record(each) else Access.of(f"input{index}", each.dtype, each.strides[-1])
            for index, each in enumerate(self.finish.loads)
        ]
        output = Access.of("output", product.output.dtype, product.output.strides[-1] or 1)
        return Design(self.finish.formula, tuple(loads), output, len(self.depth) - 1)

    @cached_property
    def operands(self) -> dict[str, Operand]:
        if self.is_plain:
            others = [Operand("output", self._along_run(self.product.output), use="written", near=True)]
        else:
            others = [*self._finishing(), Operand("sums", self._sums(), use="scratch", by_grain=True)]
        return {each.name: each for each in (*self._factors(), *others)}

    def _factors(self) -> Iterator[Operand]:
        product, rank, (*runs, run), grain = self.product, len(self.extents), self.depth, self.grains[-1]
        left, right = self._with_run(product.left.tensor), self._with_run(product.right.tensor)
        rows = prod(self.extents[:-2]) * prod(product.depth[:-1]) * ceil_div(product.depth[-1], BLOCK)
        yield Operand("input", left, rows, near=not self.gathers)
        if self.gathers:
            yield _scratch("windows", left, range(len(left.shape)))
        if product.weights is None:
            yield Operand("weights", right, right.distinct().size, near=not self.turns)
        else:
            shape = (*self._chunks, *runs, ceil_div(run, grain), grain * BLOCK)
            packed = Tensor.packed(shape, np.int8, ("engine", product.key), self._packed_weights)
            packed = packed.transposed(*range(len(self._chunks)), len(shape) - 2)
            yield Operand("weights", self._with_rows(packed), near=True, by_grain=True)
        if self.turns:
            yield _scratch("turned", right, [*range(rank - 2), *range(rank, len(right.shape)), rank - 1, rank - 2])
        yield from (self._filled(name, addend) for name, addend in zip(CENTRES, self.addends, strict=True) if addend)

    def _finishing(self) -> Iterator[Operand]:
        product, design = self.product, self.design
        constants = tuple(product.without_rows(each) for each in self.finish.loads if self._is_in_record(each))
        size, key = BLOCK * sum([each.dtype.itemsize for each in constants], 4), ("engine", product.key, constants)
        records = Tensor.packed((*self._chunks, 1, size), np.uint8, key, lambda: self._packed_records(constants))
        strips = prod(product.rows + self._chunks)
        if self.addends[0]:
            yield Operand("start", self._with_rows(records), records.nbytes / BLOCK, by_grain=True)
            yield Operand("record", self._with_rows(Tensor.empty(records.shape, np.uint8)), 0, "scratch", by_grain=True)
        else:
            yield Operand("record", self._with_rows(records), ceil_div(strips, 8) * size / BLOCK, by_grain=True)
        yield Operand("output", self._along_run(product.output), strips * design.output.rows(BLOCK), "written")
        for access, tensor in zip(design.loads, self.finish.loads, strict=True):
            if isinstance(access, Access):
                operand = Operand(access.name, self._along_run(tensor), strips * access.rows(BLOCK))
                yield operand._replace(use="scratch") if tensor == self._row_terms else operand
        for name, table in self.finish.tables.items():
            yield Operand(name, table.broadcast_to((*self.extents, table.size)), product.output.size / 2)

    def _sums(self) -> Tensor:
        """Room for two lines, or if it cuts for all of a tile."""
        shape, pixels = tuple(map(ceil_div, self.extents[:-1], self.grains)), self.grains[-3]
        strides = [each * pixels * PIXEL_BYTES * self.cuts for each in dense_strides(shape)]
        size = PIXEL_BYTES * (pixels + AHEAD if self.cuts else 2 * (min(max(self.product.rows), LINE) + AHEAD))
        return Tensor(Tensor.empty((size,), np.uint8).storage, (*shape, 1, size), (*strides, 0, 1))

    def _filled(self, name: str, value: int) -> Operand:
        """One row or one column."""
        dtype, size = np.dtype("u1" if value > 0 else "i1"), self.depth[-1]
        tensor = Tensor.packed((size,), dtype, ("filled", value), lambda: np.full(size, value, dtype))
        return Operand(name, tensor.broadcast_to((*self.extents, size)), near=True)

    @property
    def _chunks(self) -> Shape:
        return (*self.product.batch, ceil_div(self.extents[-2], BLOCK))

    def _along_run(self, like_output: Tensor) -> Tensor:
        return like_output[(*[slice(None)] * len(like_output.shape), None)].broadcast_to(self.extents)

    def _with_run(self, factor: Tensor) -> Tensor:
        rank = len(self.extents) - 1
        if not self.gathers:
            return factor.transposed(*range(rank), len(factor.shape) - 1)
        return factor[(*[slice(None)] * rank, None)].broadcast_to(self.extents + self.product.depth)

    def _with_rows(self, packed: Tensor) -> Tensor:
        return packed[(*[slice(None)] * len(self.product.batch), *[None] * len(self.product.rows))]

    def _by_chunk(self, values: Array) -> Array:
        """Reshape `batch + columns + any` to `batch + chunks + any + (16,)`."""
        axis = len(self.product.batch)
        padded = np.pad(values, [(0, -size % BLOCK * (at == axis)) for at, size in enumerate(values.shape)])
        return np.moveaxis(padded.reshape(*self._chunks, BLOCK, *values.shape[axis + 1 :]), axis + 1, -1)

    def _packed_weights(self) -> Array:
        weights = np.asarray(self.product.weights)
        signed = (weights ^ 128 if weights.dtype.kind == "u" else weights).view(np.int8)
        chunks = self._by_chunk(signed.reshape(*self.product.batch, -1, *self.depth))
        return np.pad(chunks, [*[(0, 0)] * (chunks.ndim - 2), (0, -self.depth[-1] % self.grains[-1]), (0, 0)])

    def _packed_records(self, constants: Sequence[Tensor]) -> Array:
        start = self.product.start().astype(np.int64) + prod(self.depth) * prod(self.addends)
        arrays = [start.astype(np.int32), *(np.asarray(each.data) for each in constants)]
        return np.concatenate([np.ascontiguousarray(self._by_chunk(each)).view(np.uint8) for each in arrays], -1)


def _scratch(name: str, like: Tensor, order: Sequence[int]) -> Operand:
    """Dense over the axes on which `like` depends, in that order."""
    dense = Tensor.empty([like.distinct().shape[axis] for axis in order], like.dtype)
    return Operand(name, dense.transposed(*np.argsort(order).tolist()).broadcast_to(like.shape), use="scratch")
