"""Operators that only rearrange elements. Most are views, and cost nothing."""

from itertools import accumulate, pairwise
from math import prod

import numpy as np
from tflite import MirrorPadMode

from coralsim.compiler.graph import Expression, Tensor, lookup
from coralsim.network.operators.conversions import requantized
from coralsim.network.operators.node import INDICES, Node, operator
from coralsim.network.operators.values import Format, Unsupported, Value, nearest, require


@operator("SHAPE", options="Shape")
@operator("RANK")
def shape_of(node: Node) -> Tensor:
    shape = node.input(empty=True).shape
    require(node.output.dtype.name in INDICES, f"its output is {node.output.dtype}")
    return Tensor.constant(np.array(shape if node.operator == "SHAPE" else len(shape), node.output.dtype))


@operator("BROADCAST_ARGS", INDICES)
def broadcast_shapes(node: Node) -> Tensor:
    shapes = (node.shape(node.integers(index, "shape")) for index in (0, 1))
    return Tensor.constant(np.array(node.broadcast(*shapes), node.input(empty=True).dtype))


@operator("RANGE", ("int32", "int64", "float32"))
def range_(node: Node) -> Tensor:
    limits = [node.constant(index, "limits") for index in range(3)]
    require(all(each.size == 1 and np.isfinite(each) for each in limits), "its limits must be single numbers")
    start, stop, step = (each.item() for each in limits)
    require(step, "its step is zero")
    (count,) = node.shape([int(-((start - stop) // step))])
    return Tensor.constant((start + step * np.arange(count)).astype(limits[0].dtype))


@operator("RESHAPE", options="Reshape")
def reshape(node: Node) -> Tensor:
    """As in TFLite Micro the output's own shape is the new one, unless that is a placeholder."""
    source, stored = node.input(empty=True).tensor, node.stored_output
    asked = node.input(1, INDICES, empty=True).tensor.data if node.has(1) else np.array(node.option("NewShape", []))
    shapes = [stored.shape]
    if asked is not None and asked.ndim == 1 and asked.size <= 8:
        shapes.insert(0 if stored.dynamic and asked.size else 1, tuple(asked.tolist()))
    for sizes in shapes:
        shape = [source.size // max(-prod(sizes), 1) if size == -1 else size for size in sizes]
        if prod(shape) == source.size and min(shape, default=0) >= 0:
            return node.draft.reshape(source, node.shape(shape)) if source.size else Tensor.empty(shape, source.dtype)
    raise Unsupported(f"it cannot turn {source.shape} into {shapes[0]}")


@operator("SQUEEZE", options="Squeeze")
def squeeze(node: Node) -> Tensor:
    source = node.input().tensor
    axes = [node.axis(axis, len(source.shape)) for axis in node.option("SqueezeDims", [])]
    return source[
        tuple(0 if size == 1 and (axis in axes or not axes) else slice(None) for axis, size in enumerate(source.shape))
    ]


@operator("EXPAND_DIMS")
def expand_dims(node: Node) -> Tensor:
    source = node.input().tensor
    return with_axis(source, node.axis(node.integers(1, "axis", 1)[0], len(source.shape) + 1))


def with_axis(source: Tensor, axis: int) -> Tensor:
    return source[(*[slice(None)] * axis, None)]


@operator("TRANSPOSE")
def transpose(node: Node) -> Tensor:
    source = node.input().tensor
    order = [node.axis(axis, len(source.shape)) for axis in node.integers(1, "permutation", len(source.shape))]
    require(len(set(order)) == len(order), f"{order} is no permutation")
    return source.transposed(*order)


@operator("REVERSE_V2")
def reverse(node: Node) -> Tensor:
    source = node.input().tensor
    axes = [node.axis(axis, len(source.shape)) for axis in node.integers(1, "list of axes")]
    return source[tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(len(source.shape)))]


@operator("BROADCAST_TO")
def broadcast_to(node: Node) -> Tensor:
    source, shape = node.input().tensor, node.shape(node.integers(1, "shape"))
    require(node.broadcast(source.shape, shape) == shape, f"{source.shape} does not broadcast to {shape}")
    return source.broadcast_to(shape)


@operator("FILL")
def fill(node: Node) -> Tensor:
    return node.input(1, rank=0).tensor.broadcast_to(node.shape(node.integers(0, "shape")))


@operator("ZEROS_LIKE")
def zeros_like(node: Node) -> Tensor:
    """TFLite Micro fills an int8 with 0, whatever its zero point."""
    source = node.input()
    return Tensor.constant(np.array(source.zero_point * source.was_unsigned, source.dtype)).broadcast_to(source.shape)


@operator("TILE")
def tile(node: Node) -> Tensor:
    source = node.input().tensor
    pairs = list(zip(node.integers(1, "multiples", len(source.shape)), source.shape, strict=True))
    shape = node.shape([count * size for count, size in pairs])
    require(all(shape), "it makes nothing")
    repeated = source[(None, slice(None)) * len(pairs)].broadcast_to(sum(pairs, ()))
    return node.draft.reshape(repeated, shape)


def _widths(node: Node, index: int, axes: int) -> list[tuple[int, int]]:
    amounts = node.integers(index, "padding", 2 * axes)
    require(min(amounts, default=0) >= 0, "its padding is negative")
    return list(zip(amounts[::2], amounts[1::2], strict=True))


@operator("PAD")
@operator("PADV2")
def pad(node: Node) -> Tensor:
    source, fill = node.input(), node.output.zero_point
    if node.has(2):
        value = node.constant(2, "padding value", [source.dtype.name])
        require(value.size == 1, "it must pad with one value")
        fill = value.item()
    node.output_like(source)
    return node.draft.pad(source.tensor, _widths(node, 1, len(source.shape)), fill)


@operator("MIRROR_PAD", options="MirrorPad")
def mirror_pad(node: Node) -> Tensor:
    result, skipped = node.input().tensor, int(node.option("Mode") == MirrorPadMode.REFLECT)
    for axis, (before, after) in enumerate(_widths(node, 1, len(result.shape))):
        length, mirrored = result.shape[axis], result[(*[slice(None)] * axis, slice(None, None, -1))]
        require(max(before, after) <= length - skipped, "its padding is wider than what it mirrors")
        if before or after:
            edges = (
                mirrored.sliced(axis, length - skipped - before, length - skipped),
                mirrored.sliced(axis, skipped, skipped + after),
            )
            result = node.draft.concatenate([each for each in (edges[0], result, edges[1]) if each.size], axis)
    return result


@operator("CONCATENATION", options="Concatenation")
@operator("PACK", options="Pack")
def concatenate(node: Node) -> Tensor:
    sources, packs = node.inputs(empty=True), node.operator == "PACK"
    output = node.output_like(sources[0])
    sources = [each for each in sources if each.tensor.size] or sources[:1]
    axis = node.axis(node.option("Axis"), len(sources[0].shape) + packs)
    require(
        len({(len(each.shape), each.shape[:axis], each.shape[axis + (not packs) :]) for each in sources}) == 1,
        f"it cannot join {', '.join(str(each.shape) for each in sources[:8])} along axis {axis}",
    )
    require(not node.option("FusedActivationFunction"), "it must have no fused activation")
    # TFLite Micro packs, and joins int16, whatever the scales are.
    is_raw = packs or output.dtype != np.int8 or not output.scales.size
    parts = [
        each.tensor if is_raw or each.is_like(output) else node.draft.map(_rescaled(each, output)) for each in sources
    ]
    parts = [with_axis(each, axis) for each in parts] if packs else parts
    return parts[0] if len(parts) == 1 else node.draft.concatenate(parts, axis)


def _rescaled(part: Value, output: Format) -> Expression:
    if not part.was_unsigned:
        return requantized(part, output)
    # LiteRT works this out in floats.
    factor = np.float32(part.scale) * (1 / np.float32(output.scale))
    require(factor < 2**20, f"its scales call for a factor of {factor:g}")
    offset = np.float32(-128 - part.zero_point) * factor
    unsigned = np.arange(256, dtype=np.uint8) ^ 128
    steps = nearest(unsigned.astype(np.float32) * factor + offset)
    return lookup(np.clip(steps + output.zero_point, -128, 127).astype(np.int8), part.raw)


@operator("SPLIT", options="Split")
@operator("SPLIT_V", options="SplitV")
def split(node: Node) -> list[Tensor]:
    count, is_even = max(len(node.operation.outputs), 1), node.operator == "SPLIT"
    source = node.input(1 if is_even else 0).tensor
    axis = node.axis(node.integers(0 if is_even else 2, "axis", 1)[0], len(source.shape))
    length = source.shape[axis]
    sizes = [length // count] * count if is_even else node.integers(1, "list of sizes", count)
    sizes = [length - sum(sizes) - 1 if size == -1 else size for size in sizes]
    require(sum(sizes) == length and min(sizes) >= 0, f"it cannot split {length} into {sizes}")
    return [source.sliced(axis, start, stop) for start, stop in pairwise(accumulate(sizes, initial=0))]


@operator("UNPACK", options="Unpack")
def unpack(node: Node) -> list[Tensor]:
    source = node.input().tensor
    rows = source.transposed(node.axis(node.option("Axis"), len(source.shape)))
    require(
        rows.shape[0] == len(node.operation.outputs), f"it has {len(node.operation.outputs)} outputs for {source.shape}"
    )
    return [rows[index] for index in range(rows.shape[0])]


@operator("SPACE_TO_DEPTH", options="SpaceToDepth")
@operator("DEPTH_TO_SPACE", options="DepthToSpace")
def space_and_depth(node: Node) -> Tensor:
    source, side = node.input(rank=4).tensor, node.option("BlockSize")
    batch, rows, columns, channels = source.shape
    require(side > 0, f"its block is {side} wide")
    if node.operator == "SPACE_TO_DEPTH":
        parts = batch, rows // side, side, columns // side, side, channels
        shape = batch, rows // side, columns // side, channels * side**2
    else:
        parts = batch, rows, columns, side, side, channels // side**2
        shape = batch, rows * side, columns * side, channels // side**2
    require(prod(parts) == source.size, f"blocks of {side} do not divide {source.shape}")
    return node.draft.reshape(node.draft.reshape(source, parts).transposed(0, 1, 3), shape)


def _blocks(node: Node) -> tuple[list[int], list[tuple[int, int]]]:
    """For each axis of the image: the block's size, and the padding or the crop."""
    sizes = node.integers(1, "block")
    require(0 < len(sizes) < len(node.input().shape) and min(sizes) > 0, f"its block {sizes} does not suit its input")
    return [1] * len(sizes) if node.option("IsUndone") else sizes, _widths(node, 2, len(sizes))


@operator("SPACE_TO_BATCH_ND", options="SpaceToBatchND")
def space_to_batch(node: Node) -> Tensor:
    source, (sizes, widths) = node.input(), _blocks(node)
    count, rest = len(sizes), source.shape[len(sizes) + 1 :]
    image = node.draft.pad(source.tensor, [(0, 0), *widths, *[(0, 0)] * len(rest)], node.output_like(source).zero_point)
    pairs = [(length // size, size) for length, size in zip(image.shape[1:], sizes, strict=False)]
    parts = (image.shape[0], *sum(pairs, ()), *rest)
    require(prod(parts) == image.size, f"blocks of {sizes} do not divide {image.shape}")
    phases = node.draft.reshape(image, parts).transposed(*range(2, 2 * count + 1, 2))
    return node.draft.reshape(phases, (prod(phases.shape[: count + 1]), *phases.shape[count + 1 :]))


@operator("BATCH_TO_SPACE_ND", options="BatchToSpaceND")
def batch_to_space(node: Node) -> Tensor:
    source, (sizes, crops) = node.input().tensor, _blocks(node)
    count, batch = len(sizes), source.shape[0] // prod(sizes)
    require(batch * prod(sizes) == source.shape[0], f"blocks of {sizes} do not divide a batch of {source.shape[0]}")
    phases = node.draft.reshape(source, (*sizes, batch, *source.shape[1:]))
    phases = phases.transposed(count, *(each for axis in range(count) for each in (count + 1 + axis, axis)))
    lengths = [length * size for length, size in zip(source.shape[1:], sizes, strict=False)]
    image = node.draft.reshape(phases, (batch, *lengths, *source.shape[count + 1 :]))
    return image[(slice(None), *(slice(before, -after or None) for before, after in crops))]
