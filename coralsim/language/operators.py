"""The parts of a transformer as layers. Activations are float32, with a row for each token."""

import math
from functools import cache

import numpy as np

from coralsim.compiler.graph import Draft, Expression, Tensor, While, load, number, total, where
from coralsim.compiler.graph.expression import FLOAT32, INT16, INT32
from coralsim.compiler.graph.functions import centred, exp, logistic
from coralsim.compiler.graph.panels import GROUP, PANEL, unpacked
from coralsim.compiler.sizes import ceil_div
from coralsim.language.architecture import Activation
from coralsim.language.weights import Matrix

CACHE_BLOCK = 32
"""Attention takes the cache this many positions at a time."""

_NO_SCORE = -1e30


@cache
def counting(count: int, step: int = 1) -> Tensor:
    return Tensor.constant(np.arange(count, dtype=INT32) * step, "counting")


class Cache:
    """Keys and values in bfloat16. Each lies with the axis last along which its product has its outputs."""

    def __init__(self, positions: int, groups: int, head_size: int) -> None:
        blocks = positions // CACHE_BLOCK
        self.keys = Tensor.state(np.zeros((blocks, groups, head_size, CACHE_BLOCK), INT16), "keys")
        self.values = Tensor.state(np.zeros((blocks, CACHE_BLOCK, groups, head_size), INT16), "values")


class Operators(Draft):
    def variable(self, value: Expression, *shape: int) -> Tensor:
        """Unlike a constant, later layers may write it."""
        return self.map(value, Tensor.empty(shape or (1,), value.dtype, self.origin.name))

    def norm(self, x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
        mean_square = total(FLOAT32) * (1 / x.shape[-1]) + epsilon
        inverse = self.reduce("add", load(x) * x, 1, 1.0 / mean_square.sqrt())
        return self.map(load(x) * self.reshape(inverse, (*inverse.shape, 1)) * gain)

    def project(self, x: Tensor, matrix: Matrix) -> Tensor:
        """Each token's row becomes int16, with a scale of its own. The result has the panels' spare lanes too."""
        rows, inputs = x.shape
        inverse = self.reduce("maximum", abs(load(x)), 1, matrix.most_input / total(FLOAT32).maximum(1e-30))
        integers = self.map((load(x) * inverse[:, None]).nearest().cast(INT16))
        integers = self.pad(integers, [(0, 0), (0, matrix.depth - inputs)], 0)
        if matrix.group_scales:
            pairs, scales = matrix.integers.transposed(0, 3), matrix.group_scales.transposed(0, 2)
            weights = unpacked(pairs[:, :, :, :, None], scales[:, :, :, None, None])
            integers = self.reshape(integers, (rows, ceil_div(inputs, GROUP), GROUP // 2, 2))
        else:
            weights = centred(matrix.integers.transposed(0, 2))
        result = total(INT32).cast(FLOAT32) * matrix.scales * self.map(1.0 / load(inverse))[:, None, None]
        term = centred(integers[:, None, None]) * weights
        y = self.reduce("add", term, len(integers.shape) - 1, result + matrix.bias if matrix.bias else result)
        return self.reshape(y, (rows, y.size // rows))

    def look_up(self, matrix: Matrix, tokens: Tensor, factor: float) -> Tensor:
        """The matrix's row for each token, times `factor`."""

        rows = self.gather(*self._lanes(matrix.integers, tokens))
        scales = self.gather(self.reshape(matrix.scales, (matrix.scales.size,)), tokens)
        if matrix.group_scales:
            group_scales = self.gather(*self._lanes(matrix.group_scales, tokens))
            pairs = self.reshape(rows, (*group_scales.shape, GROUP // 2, 1))
            integers, scales = unpacked(pairs, group_scales[:, :, None, None]), scales[:, None, None]
        else:
            integers = centred(rows)
        rows = self.map(integers.cast(FLOAT32) * (load(scales[:, None]) * factor))
        return self.reshape(rows, (tokens.size, matrix.depth))

    def _lanes(self, blocks: Tensor, lanes: Tensor) -> tuple[Tensor, Tensor]:
        """A table and its indices, for these lanes of blocks whose last axis has the lanes.

        The table has an entry at every element, so that one index reaches any lane of any block.
        """
        width, apart = blocks.shape[-1], blocks.size // blocks.shape[0]
        table = Tensor(blocks.storage, (blocks.size - apart + width, apart // width), (1, width))
        return table, self.map((load(lanes) >> width.bit_length() - 1) * apart + (load(lanes) & width - 1))

    def rotated(self, x: Tensor, turns: Tensor) -> Expression:
        """x is by token, group, head and element, and `turns` has each token's cosines and signed sines."""
        halves = self.reshape(x, (*x.shape[:3], 2, x.shape[3] // 2))
        return load(halves) * turns[:, None, None, 0] + load(halves[:, :, :, ::-1]) * turns[:, None, None, 1]

    def remember(self, keys: Expression, values: Expression, cache: Cache, positions: Tensor) -> None:
        by_position = self.reshape(
            cache.values, (cache.values.shape[0] * CACHE_BLOCK, math.prod(cache.values.shape[2:]))
        )
        for entries, (table, indices) in (keys, self._lanes(cache.keys, positions)), (values, (by_position, positions)):
            rounded = self.map((entries.bits_as(INT32) + 0x8000 >> 16).cast(INT16))
            self.scatter(self.reshape(rounded, (positions.size, table.shape[1])), indices, table)

    def attend(self, queries: Tensor, cache: Cache, positions: Tensor, window: int | None) -> Tensor:
        """`queries` is by group, token, head and element. Only the blocks of the cache that they can see are read.

        The softmax runs along with the blocks: what is summed so far shrinks whenever the highest score rises.
        """
        groups, rows, heads, size = queries.shape
        shift = CACHE_BLOCK.bit_length() - 1
        block = self.variable((load(positions[:1]) - (window - 1)).maximum(0) >> shift if window else number(0, INT32))
        highest = self.variable(number(_NO_SCORE / 2, FLOAT32), groups, rows, heads)
        weight = self.variable(number(0, FLOAT32), groups, rows, heads)
        mixed = self.variable(number(0, FLOAT32), *queries.shape)
        goes_on = Tensor.empty((1,), bool)
        with self.block() as layers:
            keys = self._recall(cache.keys, block).transposed(0, 2)
            values = self._recall(cache.values, block)
            age = load(positions[:, None]) - (load(block) << shift) - counting(CACHE_BLOCK)
            is_seen = (age >= 0) & (age < window) if window else age >= 0
            mask = self.map(where(is_seen, number(0, FLOAT32), _NO_SCORE))
            term = load(queries[:, :, :, None]) * keys[:, None, None]
            scores = self.reduce("add", term, 1, total(FLOAT32) + mask[:, None])
            peak = self.reduce("maximum", load(scores), 1, total(FLOAT32).maximum(highest))
            shares = self.map(exp(load(scores) - peak[:, :, :, None]))
            kept = self.map(exp(load(highest) - peak))
            self.map(load(peak), highest)
            self.reduce("add", load(shares), 1, total(FLOAT32) + load(weight) * kept, weight)
            term = load(shares[:, :, :, None]) * values.transposed(1, 2)[:, None, None]
            self.map(load(mixed) * kept[:, :, :, None] + self.reduce("add", term, 1), mixed)
            self.map(load(block) + 1, block)
            self.map(load(block) <= load(positions[-1:]) >> shift, goes_on)
        self.layers.append(While(self.origin, goes_on, (tuple(layers), ())))
        inverse = self.map(1.0 / load(weight))
        result = self.map(load(mixed.transposed(1)) * inverse.transposed(1)[:, :, :, None])
        return self.reshape(result, (rows, groups * heads * size))

    def _recall(self, blocks: Tensor, block: Tensor) -> Tensor:
        return self.map((centred(self.gather(blocks, block)[0]) << 16).bits_as(FLOAT32))

    def gated(self, gate: Tensor, up: Tensor, activation: Activation) -> Tensor:
        x = inner = load(gate)
        if activation == "gelu_pytorch_tanh":
            inner = x * (x * x * 0.044715 + 1.0) * math.sqrt(8 / math.pi)
        return self.map(x * logistic(inner) * up)

    def first_highest(self, scores: Tensor) -> Tensor:
        """Its index, among whole panels of scores."""
        panels = self.reshape(scores, (1, scores.size // PANEL, PANEL))
        highest = self.reduce("maximum", load(panels), 2)
        index = load(counting(panels.shape[1], PANEL)[:, None]) + counting(PANEL)
        return self.reduce("minimum", where(load(panels).equals(highest), index, scores.size), 2)
