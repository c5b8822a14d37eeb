"""The ways to compute each kind of layer."""

from coralsim.network.codegen.kernels import convolution, elementwise, matmul, products, softmax, tables, windows
from coralsim.network.codegen.stages import Stage
from coralsim.network.graph import (
    Add,
    Convolution,
    Depthwise,
    Dequantize,
    Layer,
    Lookup,
    MatMul,
    Mean,
    Multiply,
    Pool,
    Quantize,
    Reshape,
    Softmax,
)
from coralsim.pipeline.targets import Target


def parts_of(layer: Layer, target: Target) -> list[list[Stage]]:
    """The parts of a simplified layer, each with the stages of which any one computes it."""
    match layer:
        case Reshape():
            return []
        case Convolution():
            return [[*convolution.stages(layer), *products.stages(layer, target)]]
        case Depthwise():
            return [windows.depthwise(layer)]
        case Pool():
            return windows.average(layer) if layer.average else [windows.maximum(layer)]
        case Mean():
            return [windows.mean(layer)]
        case MatMul():
            return [[matmul.stage(layer)]]
        case Add():
            return [[elementwise.add(layer)]]
        case Multiply():
            return [[elementwise.multiply(layer)]]
        case Softmax():
            return [[softmax.stage(layer)]]
        case Lookup():
            return [[tables.lookup(layer)]]
        case Quantize():
            return [[tables.quantize(layer)]]
        case Dequantize():
            return [[tables.dequantize(layer)]]
    raise NotImplementedError(type(layer))
