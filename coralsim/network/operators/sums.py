"""Sums of products in each kind of number, which convolutions, matrices and recurrent layers share."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from coralsim.compiler.graph import Array, Draft, Expression, Tensor, load, total, where
from coralsim.compiler.graph.expression import FLOAT32, INT32, INT64
from coralsim.compiler.graph.functions import centred, nearest_away
from coralsim.network.operators.fixed_point import scaled
from coralsim.network.operators.node import Node
from coralsim.network.operators.values import Format, Value, require


@dataclass(frozen=True, kw_only=True)
class Ranged(Value):
    """Floats that the guest has quantized, with a scale and perhaps a zero point for each index of the first axes."""

    row_scales: Tensor
    row_zero_points: Tensor | None


def matched(draft: Draft, source: Value, weights: Format, axes: int, is_asymmetric: bool) -> Value:
    """The source as the weights need it. For dynamic-range weights, that is by its range over its last `axes` axes."""
    if not source.is_float or weights.is_float:
        return source
    x, zero_points = source.raw, None

    def spread(rows: Tensor) -> Expression:
        return load(rows[(*[slice(None)] * len(rows.shape), *[None] * axes)])

    if is_asymmetric:
        low = draft.reduce("minimum", x, axes, total(FLOAT32).minimum(0.0))
        span = draft.reduce("maximum", x, axes, total(FLOAT32).maximum(0.0) - low)
    else:
        span = draft.reduce("maximum", abs(x), axes)
    count = 255.0 if is_asymmetric else 127.0
    inverses = draft.map(where(load(span) > 1e-35, count / load(span), 1.0))
    steps = x * spread(inverses)
    if is_asymmetric:
        zero_points = draft.map(nearest_away(-128.0 - load(low) * inverses))
        steps += spread(zero_points).cast(FLOAT32)
    return Ranged(
        source.name,
        np.dtype(np.int8),
        np.ones(1),
        tensor=draft.map(nearest_away(steps).saturate(np.int8)),
        row_scales=draft.map(load(span) * (1 / count)),
        row_zero_points=zero_points,
    )


def weights_of(node: Node, index: int, source: Value, rank: int | None = None, centre: bool = False) -> Value:
    """Unless an operator takes their `centre`, TFLite Micro ignores the zero point of int8 weights."""
    weights = node.input(index, ["int8", source.dtype.name], rank)
    if source.is_float and weights.was_unsigned:
        # Old converters marked signed dynamic-range weights as uint8.
        return Value(weights.name, weights.dtype, weights.scales, tensor=node.draft.map(weights.raw ^ -128))
    if weights.was_unsigned or (centre and weights.scales.size == 1 and not source.is_float):
        return weights
    return Value(weights.name, weights.dtype, weights.scales, tensor=weights.tensor)


def bias_of(node: Node, index: int, source: Value, channels: int) -> Tensor | None:
    if not node.has(index):
        return None
    bias = node.input(index, ["float32"] if source.is_float else ["int32", "int64", "int16"]).tensor
    require(bias.size == channels, f"it has {bias.size} biases for {channels} channels")
    return node.draft.reshape(bias, [channels])


def sum_of_products(
    draft: Draft,
    source: Value,
    weights: Value,
    axes: int,
    bias: Tensor | None,
    output: Format,
    then: Callable[[Expression], Expression],
    *,
    is_wide: bool = True,
    channel_axes: int = 1,
    into: Tensor | None = None,
) -> Tensor:
    """Over the last `axes` axes. The bias and the weights' scales follow the `channel_axes` axes before those.

    If it `is_wide`, an int16 source has sums of int64. `then` is given the result in the output's format.
    """
    kept = np.broadcast_shapes(source.shape, weights.shape)[:-axes]
    channels = kept[len(kept) - channel_axes :]
    dtype = FLOAT32 if source.is_float else INT64 if is_wide and source.dtype == np.int16 else INT32
    require(output.is_float == (source.is_float or isinstance(source, Ranged)), f"its output is {output.dtype}")
    result = total(dtype)
    if isinstance(source, Ranged):
        rows = (*[slice(None)] * len(source.row_scales.shape), *[None] * (len(kept) - len(source.row_scales.shape)))
        if source.row_zero_points:
            result -= load(source.row_zero_points[rows]) * draft.reduce("add", weights.steps, axes)
        result = result.cast(FLOAT32) * source.row_scales[rows] * _scales(weights, channels)
    if bias and (bias.data is None or bias.data.any()):
        result += load(draft.reshape(bias, channels)).cast(result.dtype)
    if not output.is_float:
        require(output.is_quantized, f"its output is {output.dtype}")
        result = output.from_steps(scaled(result, source.scale * _scales(weights, channels) / output.scale))
    term = centred(source.tensor, source.zero_point, dtype) * centred(weights.tensor, weights.zero_point, dtype)
    return draft.reduce("add", term, axes, then(result), into)


def _scales(weights: Value, channels: tuple[int, ...]) -> Array:
    require(
        weights.scales.size in (1, prod(channels)),
        f"its weights need one scale, or one for each of the {prod(channels)} output channels",
    )
    return weights.scales.reshape(channels if weights.scales.size > 1 else ())


def for_each_row(source: Value) -> Value:
    """With an axis before the last, so that its sums of products with a matrix are `source @ matrix.T`."""
    return source.viewed(source.tensor[(*[slice(None)] * (len(source.shape) - 1), None)])
