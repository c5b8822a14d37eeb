"""Convolutions and products of matrices."""

from dataclasses import replace
from itertools import product

import numpy as np
from tflite import TensorType

from coralsim.compiler.graph import Tensor
from coralsim.compiler.sizes import ceil_div
from coralsim.network.operators.node import REAL, Node, operator
from coralsim.network.operators.sums import bias_of, for_each_row, matched, sum_of_products, weights_of
from coralsim.network.operators.values import require
from coralsim.network.operators.windows import Slide, padded, slides, windows


def _is_wide(node: Node, bias: Tensor | None) -> bool:
    return bias.dtype != np.int32 if bias else bool(node.option("QuantizedBiasType") != TensorType.INT32)


@operator("CONV_2D", REAL, "Conv2D")
@operator("DEPTHWISE_CONV_2D", REAL, "DepthwiseConv2D")
def convolution(node: Node) -> Tensor:
    source, draft = node.input(rank=4), node.draft
    weights, is_depthwise = weights_of(node, 1, source, 4), node.operator == "DEPTHWISE_CONV_2D"
    filters = weights.tensor.transposed(3, 1, 2, 0) if is_depthwise else weights.tensor
    channels, rows, columns, depth = filters.shape
    groups = source.shape[3] // depth
    require(
        source.shape[3] % depth == 0 and channels % groups == 0 and (depth == 1 or not is_depthwise),
        f"weights of {weights.shape} do not suit an input of {source.shape}",
    )
    along, bias = slides(node, source.shape[1:3], (rows, columns)), bias_of(node, 2, source, channels)
    image = source.viewed(padded(draft, source.tensor, along, source.zero_point))
    image = matched(draft, image, weights, 3, is_depthwise or len(np.unique(weights.scales)) > 1)
    taps = windows(image.tensor, along).transposed(0, 1, 2, 4, 5).windows(5, depth, depth).transposed(0, 1, 2, 5)
    # The channels take two axes only where several groups have several each.
    if 1 < groups < channels:
        taps, filters = taps[:, :, :, :, None], draft.reshape(filters, (groups, channels // groups, *filters.shape[1:]))
    result = sum_of_products(
        draft,
        image.viewed(taps),
        weights.viewed(filters),
        3,
        bias,
        node.output,
        node.activated,
        is_wide=is_depthwise or _is_wide(node, bias),
        channel_axes=len(filters.shape) - 3,
    )
    return draft.reshape(result, (*result.shape[:3], channels))


@operator("TRANSPOSE_CONV", REAL, "TransposeConv")
def transposed_convolution(node: Node) -> Tensor:
    """Outputs that lie a stride apart meet the same taps, so each such phase is a plain convolution."""
    source, draft = node.input(2, rank=4), node.draft
    weights, sizes = weights_of(node, 1, source, 4), node.input(0, ["int32"]).tensor.data
    lengths = node.stored_output.shape[1:3] if sizes is None else tuple(sizes.ravel()[1:3].tolist())
    require(
        len(lengths) == 2 and min(lengths) > 0 and weights.shape[3] == source.shape[3],
        f"weights of {weights.shape} do not make {lengths} of an input of {source.shape}",
    )
    shape = node.shape((source.shape[0], *lengths, weights.shape[0]))
    places = output = Tensor.empty(shape, node.output.dtype, node.output.name)
    along, bias = slides(node, lengths, weights.shape[1:3]), bias_of(node, 3, source, weights.shape[0])
    # Where windows only abut, the phases along a row meet the same input, and so are more channels of one product.
    if 1 < (side := along[1].taps) == along[1].stride == lengths[1] / source.shape[2]:
        places = draft.reshape(output, (*shape[:2], source.shape[2], side * shape[3]))
        filters = draft.reshape(weights.tensor.transposed(2), (places.shape[3], along[0].taps, 1, source.shape[3]))
        weights = replace(
            weights, tensor=filters, scales=np.tile(weights.scales, side if weights.scales.size > 1 else 1)
        )
        along[1], lengths, bias = Slide(1, 1, 1, 0, 0), places.shape[1:3], bias and draft.concatenate([bias] * side, 0)
    # Zeros give a tap to each phase that has none.
    lacking = [
        (0, max(min(each.stride, length + each.before) - each.taps, 0))
        for each, length in zip(along, lengths, strict=True)
    ]
    filters = draft.pad(weights.tensor, [(0, 0), *lacking, (0, 0)], weights.zero_point)
    margins, phases = [], []
    for each, length, known, taps in zip(along, lengths, source.shape[1:3], filters.shape[1:3], strict=True):
        before = ceil_div(taps, each.stride) - 1 - each.before // each.stride
        after = (length - 1 + each.before) // each.stride + 1 - known
        margins.append(Slide(1, 1, 1, max(before, 0), max(after, 0)))
        phases.append([_phase(first, length, taps, each, max(before, 0)) for first in range(min(each.stride, length))])
    image = matched(draft, source.viewed(padded(draft, source.tensor, margins, source.zero_point)), weights, 3, True)
    is_wide = not bias or bias.dtype != np.int32
    for down, across in product(*phases):
        written, read, met = ((slice(None), *pair) for pair in zip(down, across, strict=True))
        taken = filters[met]
        seen = image.tensor[read].windows(1, taken.shape[1]).windows(2, taken.shape[2]).transposed(0, 1, 2, 4, 5)
        sides = image.viewed(seen[:, :, :, None]), weights.viewed(taken)
        sum_of_products(draft, *sides, 3, bias, node.output, node.activated, is_wide=is_wide, into=places[written])
    return output


def _phase(first: int, length: int, taps: int, slide: Slide, margin: int) -> tuple[slice, slice, slice]:
    """Along one axis: the outputs from `first` on, the padded inputs that they read, and the taps that those meet."""
    newest, tap = divmod(first + slide.before, slide.stride)
    met, count = range(tap, taps, slide.stride), len(range(first, length, slide.stride))
    read = slice(margin + newest - len(met) + 1, margin + newest + count)
    return slice(first, None, slide.stride), read, slice(met[-1], None, -slide.stride)


@operator("FULLY_CONNECTED", REAL, "FullyConnected")
def fully_connected(node: Node) -> Tensor:
    source, draft = node.input(), node.draft
    weights = weights_of(node, 1, source, 2, centre=True)
    channels, depth = weights.shape
    require(not node.option("WeightsFormat"), "its weights are shuffled")
    require(source.tensor.size % depth == 0, f"weights of {weights.shape} do not suit an input of {source.shape}")
    rows = source.viewed(draft.reshape(source.tensor, (source.tensor.size // depth, depth)))
    rows = for_each_row(matched(draft, rows, weights, 1, node.option("AsymmetricQuantizeInputs")))
    bias = bias_of(node, 2, source, channels)
    result = sum_of_products(draft, rows, weights, 1, bias, node.output, node.activated, is_wide=_is_wide(node, bias))
    is_kept = node.option("KeepNumDims") and source.shape[-1:] == (depth,)
    return draft.reshape(result, (*source.shape[:-1], channels)) if is_kept else result


@operator("BATCH_MATMUL", REAL, "BatchMatMul")
def batch_matmul(node: Node) -> Tensor:
    left = node.input()
    right = weights_of(node, 1, left, centre=True)
    mismatch = f"it cannot multiply {left.shape} by {right.shape}"
    require(len(left.shape) >= 2 and len(right.shape) >= 2, mismatch)
    rows = _swapped(left.tensor) if node.option("AdjX") else left.tensor
    columns = right.tensor if node.option("AdjY") else _swapped(right.tensor)
    require(rows.shape[-1] == columns.shape[-1], mismatch)
    stacks = node.broadcast(rows.shape[:-2], columns.shape[:-2])
    rows = rows[(None,) * (len(stacks) + 2 - len(rows.shape))]
    left = for_each_row(matched(node.draft, left.viewed(rows), right, 1, node.option("AsymmetricQuantizeInputs")))
    right = right.viewed(columns[(*[slice(None)] * (len(columns.shape) - 2), None)])
    return sum_of_products(node.draft, left, right, 1, None, node.output, node.activated)


def _swapped(matrices: Tensor) -> Tensor:
    last = len(matrices.shape) - 1
    return matrices.transposed(*range(last - 1), last)
