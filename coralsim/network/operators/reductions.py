"""Pools, and reductions over whole axes."""

from math import prod

import numpy as np

from coralsim.compiler.graph import Array, Expression, Tensor, load, total, where
from coralsim.compiler.graph.expression import FLOAT32, INT32
from coralsim.compiler.graph.functions import rescale
from coralsim.compiler.graph.layers import Combination
from coralsim.network.operators.fixed_point import ONE, split
from coralsim.network.operators.node import NARROW, REAL, Node, operator
from coralsim.network.operators.values import Value, require
from coralsim.network.operators.windows import Slide, padded, slides, windows


def _pool(node: Node) -> tuple[Value, list[Slide]]:
    source = node.input(rank=4)
    output = node.output_like(source)
    require(
        source.is_float or (abs(source.scale - output.scale) <= 1e-6 and source.zero_point == output.zero_point),
        "its input and output must have the same scale and zero point",
    )
    return source, slides(node, source.shape[1:3], (node.option("FilterHeight"), node.option("FilterWidth")))


@operator("MAX_POOL_2D", REAL, "Pool2D")
def max_pool(node: Node) -> Tensor:
    source, along = _pool(node)
    image = padded(node.draft, source.tensor, along, -np.inf if source.is_float else np.iinfo(source.dtype).min)
    down, across = along
    # Large windows that overlap take fewer steps one axis at a time.
    if min(down.taps, across.taps) > 3 and down.stride < across.stride * 2 <= across.taps:
        image = node.draft.reduce("maximum", load(image.windows(1, down.taps, down.stride)), 1)
        along = [Slide(1, 1, 1, 0, 0), across]
    return node.draft.reduce("maximum", load(windows(image, along)), 2, node.activated(total(source.dtype)))


@operator("AVERAGE_POOL_2D", REAL, "Pool2D")
@operator("L2_POOL_2D", ("float32",), "Pool2D")
def average_pool(node: Node) -> Tensor:
    source, along = _pool(node)
    taps = load(windows(padded(node.draft, source.tensor, along, 0), along))
    down, across = (_counts(each, length) for each, length in zip(along, source.shape[1:3], strict=True))
    counts = np.outer(down, across)[:, :, None]
    if node.operator == "L2_POOL_2D":
        return node.draft.reduce("add", taps * taps, 2, node.activated((total(FLOAT32) * (1 / counts)).sqrt()))
    if source.is_float:
        return node.draft.reduce("add", taps, 2, node.activated(total(FLOAT32) * (1 / counts)))
    mean = _divided(total(INT32) + 128 * counts, counts, 256) - 128 if source.was_unsigned else None
    mean = _divided(total(INT32), counts, -np.iinfo(source.dtype).min) if mean is None else mean
    return node.draft.reduce("add", taps.cast(INT32), 2, node.activated(mean.cast(source.dtype)))


def _counts(slide: Slide, length: int) -> Array:
    """How many taps of each window lie inside the image."""
    starts = np.arange(-slide.before, length + slide.after - slide.taps + 1, slide.stride)
    return np.asarray(np.minimum(starts + slide.taps, length) - np.maximum(starts, 0))


def _divided(sums: Expression, counts: Array, largest: int) -> Expression:
    """The sums over the counts, to nearest with ties away from zero. No term of a sum exceeds `largest`."""
    # A reciprocal that is a little too large breaks the ties, and in a small window changes nothing else.
    if largest * int(counts.max()) ** 2 < 2**30:
        return sums.multiply_fraction(np.minimum(2**31 // counts + 1, ONE))
    return where(sums > 0, sums + counts // 2, sums - counts // 2) / counts


def _axes_last(node: Node) -> tuple[Value, int, tuple[int, ...]]:
    """The input with the axes to reduce moved last, how many those are, and the output's shape."""
    source = node.input()
    rank = len(source.shape)
    axes = sorted({node.axis(axis, rank) for axis in node.integers(1, "list of axes") if rank})
    kept = [axis for axis in range(rank) if axis not in axes]
    shape = [
        size if axis in kept else 1 for axis, size in enumerate(source.shape) if axis in kept or node.option("KeepDims")
    ]
    moved = source.tensor.transposed(*kept)
    return source.viewed(moved if axes else moved[(*[slice(None)] * rank, None)]), max(len(axes), 1), tuple(shape)


@operator("MEAN", NARROW, "Reducer")
@operator("SUM", NARROW, "Reducer")
def add_up(node: Node) -> Tensor:
    source, axes, shape = _axes_last(node)
    output, count = node.output_like(source), prod(source.shape[-axes:])
    divisor, term = count if node.operator == "MEAN" else 1, source.raw
    if source.is_quantized:
        multiplier, shift = split(source.scale / output.scale)
        headroom = min(divisor.bit_length() - 1, 31 + int(shift))
        steps = total(INT32) - int(np.int64(source.zero_point * count).astype(INT32))
        term, result = (
            term.cast(INT32),
            output.from_steps(rescale(steps, (multiplier << headroom) // divisor, shift - headroom)),
        )
    else:
        result = total(FLOAT32) * (1 / divisor) if source.is_float else total(source.dtype) / divisor
    return node.draft.reshape(node.draft.reduce("add", term, axes, result), shape)


@operator("REDUCE_MAX", NARROW, "Reducer")
@operator("REDUCE_MIN", NARROW, "Reducer")
@operator("REDUCE_PROD", ("int32", "float32"), "Reducer")
@operator("REDUCE_ALL", ("bool",), "Reducer")
@operator("REDUCE_ANY", ("bool",), "Reducer")
def combine_all(node: Node) -> Tensor:
    source, axes, shape = _axes_last(node)
    require(source.is_like(node.output), "its input and output must have the same type, scale and zero point")
    kinds: dict[str, Combination] = {"MAX": "maximum", "ANY": "maximum", "MIN": "minimum", "ALL": "minimum"}
    term = source.raw.cast(np.int8) if source.dtype == bool else source.raw
    combine = kinds.get(node.operator.removeprefix("REDUCE_"), "multiply")
    return node.draft.reshape(node.draft.reduce(combine, term, axes, total(term.dtype).cast(source.dtype)), shape)


@operator("ARG_MAX", NARROW, "ArgMax")
@operator("ARG_MIN", NARROW, "ArgMin")
def place_of_extreme(node: Node) -> Tensor:
    """The first, if several are equal."""
    source = node.input().tensor
    axis = node.axis(node.integers(1, "axis", 1)[0], len(source.shape))
    rows, count = source.transposed(*(each for each in range(len(source.shape)) if each != axis)), source.shape[axis]
    extremes = node.draft.reduce("maximum" if node.operator == "ARG_MAX" else "minimum", load(rows), 1)
    is_extreme = load(rows).equals(extremes[(*[slice(None)] * len(extremes.shape), None)])
    places = where(is_extreme, load(Tensor.constant(np.arange(count, dtype=INT32))), count - 1)
    require(node.output.dtype.name in ("int32", "int64"), f"its output is {node.output.dtype}")
    return node.draft.reduce("minimum", places, 1, total(INT32).cast(node.output.dtype))
