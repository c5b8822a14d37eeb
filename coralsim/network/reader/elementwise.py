"""Sums, products and means of elements.

Where TFLite Micro derives a factor in float32 rather than in double, so does this: the last bits reach the results.
"""

from dataclasses import replace
from math import prod

import numpy as np

from coralsim.network.graph import ADD_HEADROOM, Add, Layer, Mean, Multiply, Rescale, Shape, Tensor
from coralsim.network.reader.node import Node, Unsupported, require, rescale_by


def broadcast(a: Shape, b: Shape) -> Shape:
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        raise Unsupported(f"the shapes {a} and {b} do not broadcast") from None


def binary(node: Node) -> Layer | Tensor:
    if node.input().dtype == np.int32:
        return _fold_integers(node)
    a, b = node.quantized(0), node.quantized(1)
    output = node.quantized_output(broadcast(a.shape, b.shape))
    ends, clamp = node.ends(output, a, b), node.clamp(output)
    if node.operator == "MUL":
        return Multiply(**ends, clamp=clamp, rescale=rescale_by(a.scale * b.scale / output.scale))
    real = np.float32 if node.operator == "SUB" else np.float64
    common = 2 * real(max(a.scale, b.scale))
    rescale = rescale_by(common / (real(output.scale) * 2**ADD_HEADROOM))
    require(rescale.shift <= 0, f"its output's scale, {output.scale:g}, is too small beside its inputs'")
    return Add(
        **ends,
        clamp=clamp,
        input_rescales=(rescale_by(real(a.scale) / common), rescale_by(real(b.scale) / common)),
        rescale=rescale,
        subtract=node.operator == "SUB",
    )


def _fold_integers(node: Node) -> Tensor:
    """Arithmetic on sizes, such as the converter puts before a resize."""
    a, b = (node.constant(index, "int32 operands", "int32") for index in (0, 1))
    output = node.output(broadcast(a.shape, b.shape))
    require(output.dtype == np.int32 and not node.option("FusedActivationFunction"), "it must make plain int32")
    return replace(
        output, data=np.asarray(a * b if node.operator == "MUL" else a + b if node.operator == "ADD" else a - b)
    )


def mean(node: Node) -> Layer:
    source = node.quantized()
    axes = tuple(sorted({node.axis(axis, len(source.shape)) for axis in node.integers(1, "list of axes")}))
    kept = node.option("KeepDims")
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape) if kept or axis not in axes)
    output = node.quantized_output(shape, any_layout=True)
    count = prod(source.shape[axis] for axis in axes)
    ratio = rescale_by(source.scale / output.scale)
    headroom = min(count.bit_length() - 1, 31 + ratio.shift)
    rescale = Rescale((ratio.multiplier << headroom) // count, ratio.shift - headroom)
    return Mean(**node.ends(output, source), axes=axes, rescale=rescale)
