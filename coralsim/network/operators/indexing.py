"""Parts of a tensor, at constant places or those that the guest computes. A place outside it is clipped to it."""

from math import prod

import numpy as np

from coralsim.compiler.graph import Array, Draft, Expression, Shape, Tensor, load, number, where
from coralsim.compiler.graph.expression import FLOAT32, INT32
from coralsim.compiler.graph.tensor import dense_strides
from coralsim.network.operators.conversions import channel_scales
from coralsim.network.operators.movement import with_axis
from coralsim.network.operators.node import INDICES, Node, operator
from coralsim.network.operators.values import require


def taken(draft: Draft, source: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As `numpy.take`, with int32 indices along one axis. Constants that are evenly spaced give a view."""
    if (places := indices.data) is not None:
        places = places.clip(0, source.shape[axis] - 1)
        if len(steps := np.unique(np.diff(places))) <= 1:
            strides = [
                stride * int(steps.sum()) if each == axis else stride for each, stride in enumerate(source.strides)
            ]
            shape = (*source.shape[:axis], len(places), *source.shape[axis + 1 :])
            return Tensor(source.storage, shape, tuple(strides), source.offset + int(places[0]) * source.strides[axis])
    if axis == 0 or (places is not None and source.data is not None):
        return draft.gather(source.transposed(axis), indices).transposed(*range(1, axis + 1), 0)
    output = Tensor.empty((*source.shape[:axis], indices.size, *source.shape[axis + 1 :]), source.dtype)
    draft.gather(source.transposed(axis), indices, output.transposed(axis))
    return output


def _indices(node: Node, index: int, rank: int | None = None) -> Tensor:
    indices = node.input(index, ("int16", *INDICES), rank)
    return indices.tensor if indices.dtype == INT32 else node.draft.map(indices.raw.cast(INT32))


def _flat(node: Node, indices: Tensor) -> Tensor:
    return node.draft.reshape(indices, [indices.size])


@operator("GATHER", options="Gather")
def gather(node: Node) -> Tensor:
    source, indices = node.input().tensor, _indices(node, 1)
    axis, batches = node.axis(node.option("Axis"), len(source.shape)), node.option("BatchDims")
    batches += len(indices.shape) * (batches < 0)
    require(
        0 <= batches <= min(axis, len(indices.shape)) and source.shape[:batches] == indices.shape[:batches],
        f"indices of {indices.shape} do not suit an input of {source.shape}",
    )
    shape = node.shape((*source.shape[:axis], *indices.shape[batches:], *source.shape[axis + 1 :]))
    if not batches:
        return node.draft.reshape(taken(node.draft, source, _flat(node, indices), axis), shape)
    # Each index then names a row among those of all batches.
    count, outer, length = prod(source.shape[:batches]), prod(source.shape[batches:axis]), source.shape[axis]
    firsts = Tensor.constant(np.arange(count * outer, dtype=INT32).reshape(count, outer, 1) * length)
    rows = load(node.draft.reshape(indices, (count, 1, indices.size // count))).clip(0, length - 1) + firsts
    table = node.draft.reshape(source, (count * outer * length, *source.shape[axis + 1 :]))
    return node.draft.reshape(taken(node.draft, table, _flat(node, node.draft.map(rows)), 0), shape)


@operator("EMBEDDING_LOOKUP", ("int8", "int16", "float32"))
def embedding_lookup(node: Node) -> Expression | Tensor:
    table, indices = node.input(1), _indices(node, 0, 1)
    require(table.shape, "its table has no axis")
    rows = table.viewed(taken(node.draft, table.tensor, indices, 0))
    if table.is_float or not node.output.is_float:
        return rows.tensor
    scales = Tensor.constant(channel_scales(node, 1).astype(FLOAT32))
    return rows.steps.cast(FLOAT32) * (taken(node.draft, scales, indices, 0) if scales.shape else scales)


def _row_numbers(node: Node, starts: Tensor, shape: Shape, limits: list[int]) -> Expression:
    """Where the points that lie along the last axis of `starts` are in a dense array of that shape."""
    points, rows = starts.transposed(len(starts.shape) - 1), number(0, INT32)
    for axis, (stride, limit) in enumerate(zip(dense_strides(shape), limits, strict=True)):
        rows += load(points[axis]).clip(0, limit) * stride
    return rows


@operator("GATHER_ND")
def gather_points(node: Node) -> Tensor:
    source, indices = node.input().tensor, _indices(node, 1)
    require(indices.shape and indices.shape[-1] <= len(source.shape), f"its indices have the shape {indices.shape}")
    outer, inner = source.shape[: indices.shape[-1]], source.shape[indices.shape[-1] :]
    rows = node.draft.map(_row_numbers(node, indices, outer, [size - 1 for size in outer]))
    found = taken(node.draft, node.draft.reshape(source, (prod(outer), *inner)), _flat(node, rows), 0)
    return node.draft.reshape(found, (*indices.shape[:-1], *inner))


def _box(node: Node, shape: Shape, starts: Tensor, sizes: Shape) -> tuple[Tensor, int]:
    """A box that the guest places, as rows of the whole: their numbers, and their length."""
    fits = starts.shape == (len(shape),) == (len(sizes),) and all(0 < a <= b for a, b in zip(sizes, shape, strict=True))
    require(fits and shape, f"{sizes} is no part of {shape}")
    cut = max((axis + 1 for axis in range(len(shape)) if sizes[axis] < shape[axis]), default=1)
    offsets: Array = np.arange(prod(shape[:cut]), dtype=INT32).reshape(shape[:cut])[tuple(map(slice, sizes[:cut]))]
    first = _row_numbers(node, starts[:cut], shape[:cut], [shape[axis] - sizes[axis] for axis in range(cut)])
    return node.draft.map(first + Tensor.constant(offsets.ravel())), prod(shape[cut:])


def _part(node: Node, source: Tensor, starts: Tensor, sizes: Shape) -> Tensor:
    rows, length = _box(node, source.shape, starts, sizes)
    table = node.draft.reshape(source, (source.size // length, length))
    return node.draft.reshape(taken(node.draft, table, rows, 0), sizes)


@operator("DYNAMIC_UPDATE_SLICE")
def update_slice(node: Node) -> Tensor:
    (source, update), draft = (each.tensor for each in node.inputs(0, 2)), node.draft
    rows, length = _box(node, source.shape, _indices(node, 2), update.shape)
    output = source
    if node.stored(0) not in node.context.overwritable:
        output = draft.copy(source, Tensor.empty(source.shape, source.dtype, node.output.name))
    table = draft.reshape(output, (source.size // length, length))
    draft.scatter(draft.reshape(update, (rows.size, length)), rows, table)
    return output


@operator("SLICE")
def slice_(node: Node) -> Tensor:
    source = node.input().tensor
    sizes = node.integers(2, "size", len(source.shape))
    if node.input(1, INDICES).tensor.data is None:
        # The file's own shape tells how far a size of -1 reaches, unless the start matters to it.
        stored = node.stored_output.shape
        is_whole = all(
            size != -1 or stored[axis : axis + 1] == (source.shape[axis],) for axis, size in enumerate(sizes)
        )
        require(is_whole, "its size depends on its start, which is not constant")
        sizes = [length if size == -1 else size for size, length in zip(sizes, source.shape, strict=True)]
        return _part(node, source, _indices(node, 1), tuple(sizes))
    starts, parts = node.integers(1, "start", len(source.shape)), []
    for start, size, length in zip(starts, sizes, source.shape, strict=True):
        parts.append(slice(start, length if size == -1 else start + size))
        require(0 <= start <= parts[-1].stop <= length, f"it takes {sizes} from {starts}, outside {source.shape}")
    return source[tuple(parts)]


@operator("STRIDED_SLICE", options="StridedSlice")
def strided_slice(node: Node) -> Tensor:
    result, steps = node.input().tensor, node.integers(3, "strides")
    starts, stops = (node.input(index, INDICES, empty=True).tensor for index in (1, 2))
    require(
        all(steps) and starts.shape == stops.shape == (len(steps),), "its limits differ in number, or a stride is 0"
    )

    def marked(mask: str, position: int) -> bool:
        return bool(node.option(f"{mask}Mask") >> position & 1)

    def limit(mask: str, index: int, position: int) -> int | None:
        return None if marked(mask, position) else node.integers(index, mask.lower())[position]

    indexed = sum(not marked("Ellipsis", each) and not marked("NewAxis", each) for each in range(len(steps)))
    require(indexed <= len(result.shape), f"it indexes {indexed} axes of {len(result.shape)}")
    axis, spare = 0, len(result.shape) - indexed
    for position, step in enumerate(steps):
        before, index = [slice(None)] * axis, starts[position : position + 1]
        if marked("Ellipsis", position):
            axis, spare = axis + spare, 0
        elif marked("NewAxis", position):
            result, axis = with_axis(result, axis), axis + 1
        elif marked("ShrinkAxis", position) and index.data is None and not marked("Begin", position):
            place = load(index).cast(INT32)
            place = where(place < 0, place + result.shape[axis], place)
            result = taken(node.draft, result, node.draft.map(place), axis)[(*before, 0)]
        else:
            whole = range(result.shape[axis])
            first = whole[limit("Begin", 1, position) :: step].start
            if marked("ShrinkAxis", position):
                require(first in whole, f"one of its indices is outside an axis of {len(whole)}")
                result = result[(*before, first)]
                continue
            end = limit("End", 2, position)
            end = end if end is None else end + first * node.option("Offset")
            result, axis = result[(*before, slice(limit("Begin", 1, position), end, step))], axis + 1
    return result


@operator("ONE_HOT", options="OneHot")
def one_hot(node: Node) -> Expression:
    indices, (on, off) = _indices(node, 0), node.inputs(2, 2)
    (depth,), axis = node.shape(node.integers(1, "depth", 1)), node.axis(node.option("Axis"), len(indices.shape) + 1)
    require(depth and on.shape == off.shape == (), "it needs a depth, and two single values")
    places = Tensor.constant(np.arange(depth, dtype=INT32).reshape(-1, *[1] * (len(indices.shape) - axis)))
    return where(load(with_axis(indices, axis)).equals(places), on.raw, off.raw)
