"""Matrices in int8 or int4, laid out in panels so that the prompt and each later token read the same copy."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from coralsim.compiler.graph import Array, Tensor
from coralsim.compiler.graph.panels import GROUP, PANEL, pack_nibbles
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.errors import CoralsimError
from coralsim.language.checkpoint import Checkpoint
from coralsim.language.floating import Forward

Precision = Literal["int8", "int4"]
BYTES_A_WEIGHT: Mapping[Precision, float] = {"int8": 1, "int4": 1 / 2 + 1 / GROUP}

# The search for a group's scale makes its largest weight each of these many steps.
_STEPS = (7, 7.5, 8, 8.5, 9)
_TINY = np.float32(1e-30)
_CALIBRATION = """When the rain stopped, Maria walked to the market and bought three apples, some bread, and a \
newspaper. "Is the train late again?" she asked. Scientists have shown that water boils at 100 degrees Celsius, \
although the exact temperature depends on pressure. To sort a list in Python, write:

def sort(items):
    return sorted(items)

In 1969 the government passed a new law, and prices rose by 12%. What should I cook tonight? First, chop an onion; \
then fry it gently until it is soft."""


@dataclass(frozen=True)
class Matrix:
    """A weight is its integer times the `scales` of its output, and in int4 times the scale of its group too."""

    outputs: int
    integers: Tensor
    """By panel, input and lane; or in int4 by panel, group, pair of inputs and lane."""
    group_scales: Tensor | None
    scales: Tensor
    bias: Tensor | None
    most_input: int
    """The largest activation with which no sum can overflow 32 bits."""

    @property
    def depth(self) -> int:
        return self.integers.shape[1] * (GROUP if self.group_scales else 1)

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in (self.integers, self.group_scales, self.scales, self.bias) if each)


class Weights:
    """Each matrix is quantised once, a panel at a time."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision) -> None:
        self.checkpoint, self.precision = checkpoint, precision
        self._matrices: dict[tuple[str, ...], Matrix] = {}
        self._gains: dict[str, Tensor] = {}

    @cached_property
    def _importance(self) -> dict[str, Array]:
        return _Calibration(self.checkpoint).measure() if self.precision == "int4" else {}

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for kind in (self._matrices, self._gains) for each in kind.values())

    def gain(self, norm: str) -> Tensor:
        if norm not in self._gains:
            self._gains[norm] = _stored(self.checkpoint.gain(norm), norm)
        return self._gains[norm]

    def matrix(self, *names: str) -> Matrix:
        """Matrices that take the same input, with the outputs of one after those of another."""
        if names not in self._matrices:
            self._matrices[names] = self._quantised(names)
        return self._matrices[names]

    def _quantised(self, names: Sequence[str]) -> Matrix:
        name, shapes = names[0], [self.checkpoint.architecture.tensors[f"{each}.weight"] for each in names]
        outputs, inputs = sum(shape[0] for shape in shapes), shapes[0][1]
        count, depth, is_int4 = ceil_div(outputs, PANEL), round_up(inputs, GROUP), self.precision == "int4"
        integers = np.empty((count, depth // GROUP, GROUP // 2, PANEL) if is_int4 else (count, depth, PANEL), np.int8)
        group_scales, scales = np.empty((count, depth // GROUP, PANEL), np.int8), np.empty((count, PANEL), np.float32)
        importance = np.pad(self._importance.get(name, np.ones(inputs, np.float32)), (0, depth - inputs))
        largest_sum = 1
        for index, panel in enumerate(self._panels(names, [shape[0] for shape in shapes], depth)):
            if is_int4:
                nibbles, group_scales[index], scales[index] = _in_four_bits(panel, importance)
                integers[index] = pack_nibbles(nibbles)
                whole = (nibbles * group_scales[index][:, None].astype(np.int16)).reshape(depth, PANEL)
            else:
                scales[index] = np.abs(panel).max(0) / 127 + _TINY
                integers[index] = whole = np.rint(panel / scales[index]).astype(np.int8)
            largest_sum = max(largest_sum, int(np.abs(whole).sum(0, np.int32).max()))
        biases = [bias for each in names if (bias := self.checkpoint.bias(each)) is not None]
        bias = np.pad(np.concatenate(biases), (0, -outputs % PANEL)).reshape(count, PANEL) if biases else None
        return Matrix(
            outputs,
            _stored(integers, name),
            _stored(group_scales, name) if is_int4 else None,
            _stored(scales, name),
            None if bias is None else _stored(bias, name),
            min(np.iinfo(np.int16).max, np.iinfo(np.int32).max // largest_sum),
        )

    def _panels(self, names: Sequence[str], heights: Sequence[int], depth: int) -> Iterator[Array]:
        """By input and lane. Spare lanes repeat the last output, so that none can have the highest score alone."""
        firsts = np.cumsum([0, *heights]).tolist()
        for start in range(0, firsts[-1], PANEL):
            rows = np.concatenate(
                [
                    self.checkpoint.rows(name, slice(max(start - first, 0), start + PANEL - first))
                    for name, first, end in zip(names, firsts, firsts[1:], strict=False)
                    if first < start + PANEL and start < end
                ]
            )
            panel = np.zeros((depth, PANEL), np.float32)
            panel[: rows.shape[1], : len(rows)], panel[: rows.shape[1], len(rows) :] = rows.T, rows[-1, :, None]
            yield panel


def _stored(values: Array, name: str) -> Tensor:
    return Tensor.constant(values, name, is_opaque=True)


def _in_four_bits(panel: Array, importance: Array) -> tuple[Array, Array, Array]:
    """Integers from -8 to 7 by group, and the two kinds of scale that make their weighted squared error least."""
    groups, importance = panel.reshape(-1, GROUP, PANEL), importance.reshape(-1, GROUP, 1)
    highest, lowest = groups.max(1), groups.min(1)
    # A scale has a sign, so that the largest weight lies on the side that has eight steps.
    inverse_peak = -1 / (np.where(highest > -lowest, highest, lowest) + _TINY)
    best_fit, best_scale = np.zeros_like(highest), np.zeros_like(highest)
    for steps in _STEPS:
        integers = np.rint(groups * (inverse_peak * steps)[:, None]).clip(-8, 7)
        weighted = integers * importance
        agreement = np.einsum("gkl,gkl->gl", weighted, groups)
        scale = agreement / (np.einsum("gkl,gkl->gl", weighted, integers) + _TINY)
        best_scale = np.where(scale * agreement > best_fit, scale, best_scale)
        best_fit = np.maximum(best_fit, scale * agreement)
    scales = np.abs(best_scale).max(0) / 127 + _TINY
    group_scales = np.copysign(np.rint(np.abs(best_scale) / scales).clip(1), best_scale)
    return np.rint(groups / (group_scales * scales)[:, None]).clip(-8, 7).astype(np.int8), group_scales, scales


class _Calibration(Forward):
    """An error in a weight costs by the mean square of the input that it multiplies, here on a fixed text."""

    def measure(self) -> dict[str, Array]:
        self._squares: dict[str, Array] = {}
        try:
            tokens = [each for each in self.checkpoint.codec.encode(_CALIBRATION, True) if each < self.model.vocabulary]
        except CoralsimError:
            tokens = []
        if len(tokens) > 1:
            self.logits(tokens[:256])
        return self._squares

    def project(self, x: Array, matrix: str) -> Array:
        # The first token's activations are like no other's. An input that the text leaves idle keeps some weight.
        squares = np.square(x[1:]).mean(0)
        self._squares[matrix] = squares / (squares.mean() + _TINY) + 0.01
        return super().project(x, matrix) if matrix != self.model.head else x
