"""Operators that only move elements, as strided copies."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from coralsim.network.fixed_point import nearest
from coralsim.network.graph import Layer, Piece, Rearrange, Reshape, Shape, Tensor
from coralsim.network.reader.node import Node, require


def _strides(shape: Shape) -> tuple[int, ...]:
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _offset(index: Sequence[int], shape: Shape) -> int:
    return sum(each * stride for each, stride in zip(index, _strides(shape), strict=True))


def _piece(
    extents: Shape, source: Tensor, source_offset: int, source_strides: Shape, offset: int, strides: Shape
) -> Piece:
    """The copy with the fewest axes: those of one element are dropped, and those that follow on are joined."""
    axes: list[tuple[int, int, int]] = []
    for extent, read, written in zip(extents, source_strides, strides, strict=True):
        if axes and axes[-1][1:] == (extent * read, extent * written):
            axes[-1] = axes[-1][0] * extent, read, written
        elif extent > 1:
            axes.append((extent, read, written))
    extents, source_strides, strides = zip(*(axes or [(1, 1, 1)]), strict=True)
    return Piece(extents, source, source_offset, source_strides, offset, strides)


def _rearrange(node: Node, output: Tensor, pieces: Sequence[Piece], fill: int | None = None) -> Layer:
    sources = tuple(dict.fromkeys(piece.source for piece in pieces))
    for source in sources:
        require(source.dtype == output.dtype, f"its input is {source.dtype}, and its output {output.dtype}")
        require(
            source.dtype.itemsize == 1 or source.data is not None, f"it moves {source.dtype}, which is not constant"
        )
    return Rearrange(**node.ends(output, *sources), pieces=tuple(pieces), fill=fill)


def _select(node: Node, source: Tensor, ranges: Sequence[range], output: Tensor) -> Layer:
    extents = tuple(map(len, ranges))
    steps = tuple(each.step * stride for each, stride in zip(ranges, _strides(source.shape), strict=True))
    first = _offset([each.start for each in ranges], source.shape)
    return _rearrange(node, output, [_piece(extents, source, first, steps, 0, _strides(extents))])


def shape_of(node: Node) -> Tensor:
    shape = node.input().shape
    output = node.output((len(shape),))
    require(output.dtype.kind == "i" and output.dtype.itemsize >= 4, f"its output is {output.dtype}")
    return replace(output, data=np.array(shape, output.dtype))


def reshape(node: Node) -> Layer:
    """RESHAPE, SQUEEZE and EXPAND_DIMS. As in TFLite Micro, the output's own shape is the new one."""
    source, stored = node.input(), node.operation.outputs[0]
    shape = stored.shape
    if prod(shape) != source.size and node.operator == "RESHAPE" and node.has(1):
        wanted = node.integers(1, "new shape")
        shape = tuple(source.size // max(-prod(wanted), 1) if size == -1 else size for size in wanted)
    output = node.output(shape)
    require(
        (source.size, source.dtype) == (output.size, output.dtype),
        f"it cannot turn {source.dtype} of {source.shape} into {output.dtype} of {output.shape}",
    )
    return Reshape(**node.ends(output, source))


def pad(node: Node) -> Layer:
    source = node.input()
    amounts = node.integers(1, "padding", 2 * len(source.shape))
    require(min(amounts) >= 0, "its padding is negative")
    before, after = amounts[::2], amounts[1::2]
    output = node.output(tuple(map(sum, zip(before, source.shape, after, strict=True))))
    fill = output.zero_point
    if node.has(2):
        value = node.constant(2, "padding value", output.dtype.name)
        require(value.size == 1 and value.dtype.kind != "f", "it must pad with one integer")
        fill = value.item()
    piece = _piece(
        source.shape, source, 0, _strides(source.shape), _offset(before, output.shape), _strides(output.shape)
    )
    return _rearrange(node, output, [piece], fill if output.size > source.size else None)


def concatenation(node: Node) -> Layer:
    """CONCATENATION, and PACK, which joins along a new axis."""
    sources = [node.input(index) for index in range(max(len(node.operation.inputs), 1))]
    packs = node.operator == "PACK"
    axis = node.axis(node.option("Axis"), len(sources[0].shape) + packs)
    shapes = [(*each.shape[:axis], 1, *each.shape[axis:]) if packs else each.shape for each in sources]
    require(
        len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) == 1,
        f"it cannot join {', '.join(str(each.shape) for each in sources)} along axis {axis}",
    )
    require(not node.option("FusedActivationFunction"), "it must have no fused activation")
    output = node.output((*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]))
    require(
        all((each.scale, each.zero_point) == (output.scale, output.zero_point) for each in sources),
        "its inputs and output must have the same scale and zero point",
    )
    pieces, offset = [], 0
    for source, shape in zip(sources, shapes, strict=True):
        pieces.append(_piece(shape, source, 0, _strides(shape), offset, _strides(output.shape)))
        offset += prod(shape[axis:])
    return _rearrange(node, output, pieces)


def transpose(node: Node) -> Layer:
    source = node.input()
    rank = len(source.shape)
    order = [node.axis(axis, rank) for axis in node.integers(1, "permutation", rank)]
    require(len(set(order)) == rank, f"{order} is no permutation")
    output = node.output(tuple(source.shape[axis] for axis in order))
    steps = tuple(_strides(source.shape)[axis] for axis in order)
    return _rearrange(node, output, [_piece(output.shape, source, 0, steps, 0, _strides(output.shape))])


def slice_(node: Node) -> Layer:
    source = node.input()
    starts, sizes = (node.integers(index, what, len(source.shape)) for index, what in ((1, "start"), (2, "size")))
    ranges = []
    for start, size, length in zip(starts, sizes, source.shape, strict=True):
        ranges.append(range(start, length if size == -1 else start + size))
        require(0 <= start < ranges[-1].stop <= length, f"it takes {sizes} from {starts}, outside {source.shape}")
    return _select(node, source, ranges, node.output(tuple(map(len, ranges))))


def strided_slice(node: Node) -> Layer:
    source, starts = node.input(), node.integers(1, "start")
    stops, steps = node.integers(2, "end", len(starts)), node.integers(3, "strides", len(starts))
    require(all(steps), "a stride is zero")

    def marked(mask: str, position: int) -> bool:
        return bool(node.option(f"{mask}Mask") >> position & 1)

    indexed = sum(not marked("Ellipsis", each) and not marked("NewAxis", each) for each in range(len(starts)))
    require(indexed <= len(source.shape), f"it indexes {indexed} axes of {len(source.shape)}")
    spare = len(source.shape) - indexed
    ranges: list[range] = []
    shape: list[int] = []
    for position, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        if marked("Ellipsis", position):
            skipped, spare = source.shape[len(ranges) :][:spare], 0
            ranges += map(range, skipped)
            shape += skipped
        elif marked("NewAxis", position):
            shape.append(1)
        else:
            whole = range(source.shape[len(ranges)])
            first = whole[None if marked("Begin", position) else start :: step].start
            if marked("ShrinkAxis", position):
                require(first in whole, f"its index {start} is outside an axis of {len(whole)}")
                ranges.append(range(first, first + 1))
                continue
            end = None if marked("End", position) else stop + first * node.option("Offset")
            ranges.append(range(first, whole[:end:step].stop, step))
            shape.append(len(ranges[-1]))
    rest = source.shape[len(ranges) :]
    return _select(node, source, [*ranges, *map(range, rest)], node.output((*shape, *rest)))


def split(node: Node) -> list[Layer]:
    """SPLIT and SPLIT_V, as a layer for each output."""
    count, even = len(node.operation.outputs), node.operator == "SPLIT"
    source = node.input(1 if even else 0)
    axis = node.axis(node.integers(0 if even else 2, "axis", 1)[0], len(source.shape))
    length = source.shape[axis]
    sizes = [length // count] * count if even else node.integers(1, "list of sizes", count)
    sizes = [length - sum(sizes) - 1 if size == -1 else size for size in sizes]
    require(sum(sizes) == length and min(sizes) > 0, f"it cannot split {length} into {sizes}")
    layers, ranges = [], list(map(range, source.shape))
    for index, size in enumerate(sizes):
        ranges[axis] = range(sum(sizes[:index]), sum(sizes[:index]) + size)
        layers.append(_select(node, source, ranges, node.output(tuple(map(len, ranges)), index)))
    return layers


_Run = tuple[Shape, int, Shape, int, Shape]
"""A piece along one axis: extents, where it reads and its strides, where it writes and its strides."""


def _runs(node: Node, inputs: int, outputs: int) -> list[_Run]:
    """Few strided copies that give each output along an axis its nearest input, found in float32."""
    corners = bool(node.option("AlignCorners"))
    ends = corners and outputs > 1
    places = np.arange(outputs, dtype=np.float32) + np.float32(0.5 * node.option("HalfPixelCenters"))
    places *= np.float32(inputs - ends) / np.float32(outputs - ends)
    read = np.minimum(nearest(places) if corners else np.floor(places), inputs - 1).astype(int).tolist()
    if read == [each // max(outputs // inputs, 1) for each in range(outputs)] and outputs % inputs == 0:
        return [((inputs, outputs // inputs), 0, (1, 0), 0, (outputs // inputs, 1))]
    runs: list[_Run] = []
    left = set(range(outputs))
    for first in range(outputs):
        if first in left:
            count, gap, step = max(_run(read, left, first, gap) for gap in range(1, 17))
            left -= set(range(first, first + count * gap, gap))
            runs.append(((count,), read[first], (step,), first, (gap,)))
    return runs


def _run(read: list[int], left: set[int], first: int, gap: int) -> tuple[int, int, int]:
    """How many outputs, `gap` apart from `first` on, are still left and read inputs evenly apart; `gap`; how far."""
    step = read[first + gap] - read[first] if first + gap in left else 0
    count = 1
    while first + count * gap in left and read[first + count * gap] == read[first] + count * step:
        count += 1
    return count, gap, step


def resize(node: Node) -> Layer:
    source = node.input()
    require(len(source.shape) == 4, f"its input must have four axes, not the shape {source.shape}")
    batch, rows, columns, channels = source.shape
    height, width = node.integers(1, "new size", 2)
    output = node.output((batch, height, width, channels))
    require(max(height, width) <= 8192, "it makes more than 8,192 rows or columns")
    reads, writes = _strides(source.shape), _strides(output.shape)
    vertical, horizontal = _runs(node, rows, height), _runs(node, columns, width)
    require(len(vertical) * len(horizontal) <= 1 << 16, "its ratio is too irregular for so large an image")
    pieces = [
        _piece(
            (batch, *down[0], *across[0], channels),
            source,
            down[1] * reads[1] + across[1] * channels,
            (reads[0], *(each * reads[1] for each in down[2]), *(each * channels for each in across[2]), 1),
            down[3] * writes[1] + across[3] * channels,
            (writes[0], *(each * writes[1] for each in down[4]), *(each * channels for each in across[4]), 1),
        )
        for down, across in product(vertical, horizontal)
    ]
    return _rearrange(node, output, pieces)
