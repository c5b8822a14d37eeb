"""From one type or scale to another."""

import numpy as np

from coralsim.compiler.graph import Array, Expression, Tensor, where
from coralsim.compiler.graph.expression import FLOAT32, INT32
from coralsim.network.operators.fixed_point import scaled
from coralsim.network.operators.node import REAL, Node, operator
from coralsim.network.operators.values import Format, Value, require


def requantized(source: Value, output: Format) -> Expression:
    return output.from_steps(scaled(source.steps, source.scale / output.scale))


@operator("QUANTIZE", ("int8", "int16", "int32", "float32"))
def quantize(node: Node) -> Expression | Tensor:
    source, output = node.input(), node.output
    require(output.dtype.name in ("int8", "int16", "int32"), f"its output is {output.dtype}")
    if source.is_like(output):
        return source.tensor
    return output.from_real(source.raw) if source.is_float else requantized(source, output)


@operator("DEQUANTIZE", REAL)
def dequantize(node: Node) -> Expression | Tensor:
    source = node.input()
    return source.tensor if source.is_float else source.steps.cast(FLOAT32) * channel_scales(node, 0)


def channel_scales(node: Node, index: int) -> Array:
    """The scales of an input, in a shape that broadcasts to it."""
    source, axis = node.input(index), node.stored(index).channel_axis
    if source.scales.size <= 1:
        return np.array(source.scale)
    fits = axis >= 0 and source.shape[axis : axis + 1] == source.scales.shape
    require(fits, f"{source.name!r} needs one scale, or one for each channel")
    return source.scales.reshape([-1 if each == axis else 1 for each in range(len(source.shape))])


@operator("CAST")
def cast(node: Node) -> Expression:
    source, output = node.input(), node.output
    x = source.raw.cast(INT32) + 128 if source.was_unsigned else source.raw
    if x.dtype == np.uint32 and output.is_float:
        return (x >> 16).bits_as(INT32).cast(FLOAT32) * 65536.0 + (x & 65535).bits_as(INT32).cast(FLOAT32)
    if x.dtype == FLOAT32 and output.dtype == np.uint32:
        return where(x < 2.0**31, x.cast(INT32), (x - 2.0**32).cast(INT32)).bits_as(np.uint32)
    return x.cast(output.dtype) ^ -128 if output.was_unsigned else x.cast(output.dtype)
