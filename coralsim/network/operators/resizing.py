"""Images at another size."""

import numpy as np

from coralsim.compiler.graph import Array, Tensor, load
from coralsim.compiler.graph.expression import FLOAT32, INT32, INT64
from coralsim.compiler.graph.tensor import DType
from coralsim.network.operators.indexing import taken
from coralsim.network.operators.movement import with_axis
from coralsim.network.operators.node import REAL, Node, operator
from coralsim.network.operators.values import nearest, require


def _sizes(node: Node) -> list[int]:
    batch, _, _, channels = node.input(rank=4).shape
    sizes = node.integers(1, "new size", 2)
    require(all(node.shape((batch, *sizes, channels))), "it makes nothing")
    return sizes


def _places(node: Node, inputs: int, outputs: int) -> Array:
    """Where the middle or the corner of each output lies among the inputs, found in float32."""
    ends = bool(node.option("AlignCorners")) and outputs > 1
    places = np.arange(outputs, dtype=FLOAT32) + np.float32(0.5 * node.option("HalfPixelCenters"))
    return np.asarray(places * (np.float32(inputs - ends) / np.float32(outputs - ends)))


def _spread(node: Node, image: Tensor, reads: list[Array]) -> Tensor:
    """The pixels at those rows and columns. It takes no copy until the end where each is merely repeated."""
    shape = image.shape[0], len(reads[0]), len(reads[1]), image.shape[3]
    for axis, read in (2, reads[1]), (1, reads[0]):
        length = image.shape[axis]
        repeats = max(len(read) // length, 1)
        if not np.array_equal(read, np.arange(length).repeat(repeats)):
            image, repeats = taken(node.draft, image, Tensor.constant(read.astype(INT32)), axis), 1
        image = with_axis(image, axis + 1)
        image = image.broadcast_to((*image.shape[: axis + 1], repeats, *image.shape[axis + 2 :]))
    return node.draft.reshape(image, shape)


@operator("RESIZE_NEAREST_NEIGHBOR", REAL, "ResizeNearestNeighbor")
def resize_nearest(node: Node) -> Tensor:
    source, whole = node.input(), nearest if node.option("AlignCorners") else np.floor
    pairs = zip(source.shape[1:3], _sizes(node), strict=False)
    return _spread(node, source.tensor, [whole(_places(node, *pair)).clip(0, pair[0] - 1) for pair in pairs])


def _neighbours(node: Node, inputs: int, outputs: int, is_float: bool) -> tuple[Array, Array, Array]:
    """For each output: the inputs before and after it, and the latter's share, which for integers is in 1024ths."""
    is_centred = node.option("HalfPixelCenters")
    if is_float:
        places, unit = _places(node, inputs, outputs) - np.float32(0.5 * is_centred), 1
    else:
        ends = bool(node.option("AlignCorners")) and outputs > 1
        step, unit = (1024 * (inputs - ends) + (outputs - ends) // 2) // (outputs - ends), 1024
        places = np.arange(outputs) * step + (step // 2 - 512) * is_centred
    before, after = (each.clip(0, inputs - 1) for each in (places // unit, -(-places // unit)))
    return before, after, (places - before * unit) * (before != after)


def _pieces(inputs: int, outputs: int) -> list[slice]:
    """Under a small whole ratio, each phase between the edges reads evenly spaced inputs, and so needs no gather."""
    ratio, rest = divmod(outputs, inputs)
    if rest or not 1 < ratio <= 8 or inputs < 4:
        return [slice(None)]
    phases = [slice(ratio + phase, -ratio, ratio) for phase in range(ratio)]
    return [slice(ratio), *phases, slice(-ratio, None)]


@operator("RESIZE_BILINEAR", REAL, "ResizeBilinear")
def resize_bilinear(node: Node) -> Tensor:
    """Along rows, and then down columns."""
    source, (height, width) = node.input(), _sizes(node)
    # For the old uint8 form LiteRT works in floats.
    in_floats = source.is_float or source.was_unsigned

    def blended(image: Tensor, axis: int, outputs: int, dtype: DType, is_last: bool) -> Tensor:
        *reads, shares = _neighbours(node, image.shape[axis], outputs, in_floats)
        shape = (*image.shape[:axis], outputs, *image.shape[axis + 1 :])
        output = Tensor.empty(shape, source.dtype if is_last else dtype, node.output.name)
        for piece in _pieces(image.shape[axis], outputs):
            places = (Tensor.constant(each[piece].astype(INT32)) for each in reads)
            before, after = (load(taken(node.draft, image, each, axis)).cast(dtype) for each in places)
            result = (after - before) * shares[piece].reshape(-1, *[1] * (3 - axis))
            result += before if in_floats else before << 10
            if is_last and not source.is_float:
                result = (result + 128.5).cast(INT32) - 128 if in_floats else result.shift_away(20)
            node.draft.map(result.cast(output.dtype), output[(*[slice(None)] * axis, piece)])
        return output

    rows = blended(source.tensor, 2, width, FLOAT32 if in_floats else INT32, is_last=False)
    return blended(rows, 1, height, INT64 if source.dtype == np.int16 else rows.dtype, is_last=True)
