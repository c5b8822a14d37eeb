"""One operation of the file while it is turned into layers: its checked operands, options and results."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
from tflite import ActivationFunctionType

from coralsim.errors import CoralsimError
from coralsim.network import fixed_point
from coralsim.network.graph import Array, Rescale, Shape, Tensor
from coralsim.network.model_file import MOST_AXES, Damaged, Operation, StoredTensor

LARGEST_TENSOR = 64 << 20
"""In elements."""

_ACTIVATIONS = {
    ActivationFunctionType.NONE: (-math.inf, math.inf),
    ActivationFunctionType.RELU: (0, math.inf),
    ActivationFunctionType.RELU6: (0, 6),
    ActivationFunctionType.RELU_N1_TO_1: (-1, 1),
}


class Unsupported(CoralsimError):
    """A constraint that one operation breaks."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def rescale_by(factor: float | np.floating[Any]) -> Rescale:
    require(0 <= factor < 2**30 - 1, f"its scales call for a factor of {factor:g}, which is outside 0 to 2^30")
    return fixed_point.split(float(factor))


def check_size(name: str, shape: Shape) -> None:
    if len(shape) > MOST_AXES or min(shape, default=1) < 1:
        raise Unsupported(f"{name!r} has the shape {shape}: it needs at most {MOST_AXES} axes, and none empty")
    if (size := math.prod(shape)) > LARGEST_TENSOR:
        raise CoralsimError(
            f"the model is too large: {name!r} has {size:,} elements, and the limit is {LARGEST_TENSOR:,}"
        )


def declared(stored: StoredTensor) -> Tensor:
    """The tensor as the file describes it."""
    check_size(stored.name, stored.shape)
    require(not stored.sparse, f"{stored.name!r} is stored sparse")
    require(stored.type in ("int8", "uint8", "int32", "int64", "float32"), f"{stored.name!r} is {stored.type}")
    tensor = Tensor(stored.name, stored.shape, np.dtype(stored.type))
    if tensor.dtype.itemsize == 1 and len(stored.scales):
        if len(stored.zero_points) != len(stored.scales):
            raise Damaged(f"{stored.name!r} has {len(stored.scales)} scales and {len(stored.zero_points)} zero points")
        tensor = replace(tensor, scale=float(stored.scales[0]), zero_point=int(stored.zero_points[0]))
        limits = np.iinfo(tensor.dtype)
        require(
            limits.min <= tensor.zero_point <= limits.max,
            f"the zero point of {stored.name!r}, {tensor.zero_point}, is no {stored.type}",
        )
    if not stored.data:
        return tensor
    if len(stored.data) != tensor.nbytes:
        raise Damaged(f"{stored.name!r} has {len(stored.data):,} bytes of data, and its shape needs {tensor.nbytes:,}")
    return replace(tensor, data=np.frombuffer(stored.data, tensor.dtype).reshape(tensor.shape))


class Ends(TypedDict):
    """What every layer is made with."""

    operator: str
    name: str
    inputs: tuple[Tensor, ...]
    output: Tensor


class Node:
    def __init__(self, operation: Operation, known: Mapping[StoredTensor, Tensor]) -> None:
        self.operation = operation
        self.operator = operation.operator
        self._known = known

    def option(self, name: str, default: int = 0) -> Any:
        return self.operation.options.get(name, default)

    def has(self, index: int) -> bool:
        return any(self.operation.inputs[index : index + 1])

    def stored(self, index: int) -> StoredTensor:
        stored = self.operation.inputs[index] if self.has(index) else None
        if stored is None:
            raise Damaged(f"a {self.operator} lacks its input {index}")
        return stored

    def input(self, index: int = 0) -> Tensor:
        stored = self.stored(index)
        if stored in self._known:
            return self._known[stored]
        raise Unsupported(
            f"it reads {stored.name!r}, which is no input or constant, and which nothing before it writes"
        )

    def quantized(self, index: int = 0, types: tuple[str, ...] = ("int8",)) -> Tensor:
        return _quantized(self.input(index), self.stored(index), types)

    def constant(self, index: int, what: str, *types: str) -> Array:
        tensor = self.input(index)
        if tensor.data is None:
            raise Unsupported(f"its {what} must be constant")
        require(tensor.dtype.name in types, f"its {what} must be {' or '.join(types)}, not {tensor.dtype}")
        return tensor.data

    def integers(self, index: int, what: str, count: int | None = None) -> list[int]:
        values = self.constant(index, what, "int32", "int64")
        expected = values.size == count if count is not None else values.size <= 256
        require(expected, f"its {what} has {values.size} values, which does not suit its input")
        return list(values.ravel().tolist())

    def axis(self, axis: int, rank: int) -> int:
        require(-rank <= axis < rank, f"it names axis {axis} of {rank}")
        return axis % rank

    def output(self, shape: Shape, index: int = 0, *, any_layout: bool = False) -> Tensor:
        """The result, whose `shape` follows from the inputs. With `any_layout`, only its size must agree."""
        stored = self.operation.outputs[index]
        tensor = declared(stored)
        if tensor.shape == shape or (any_layout and tensor.size == math.prod(shape)):
            return tensor
        require(stored.dynamic, f"its output has the shape {tensor.shape}, but its inputs make {shape}")
        check_size(stored.name, shape)
        return replace(tensor, shape=shape)

    def quantized_output(self, shape: Shape, types: tuple[str, ...] = ("int8",), *, any_layout: bool = False) -> Tensor:
        return _quantized(self.output(shape, any_layout=any_layout), self.operation.outputs[0], types)

    def ends(self, output: Tensor, *inputs: Tensor) -> Ends:
        return Ends(operator=self.operator, name=output.name, inputs=inputs, output=output)

    def clamp(self, output: Tensor) -> tuple[int, int]:
        activation = self.option("FusedActivationFunction")
        require(activation in _ACTIVATIONS, "its fused activation is none of RELU, RELU6 and RELU_N1_TO_1")
        low, high = quantize(np.array(_ACTIVATIONS[activation], np.float32), output).tolist()
        return low, high


def quantize(values: Array, tensor: Tensor) -> Array:
    """float32 values as `tensor` would hold them."""
    limits = np.iinfo(tensor.dtype)
    steps = fixed_point.nearest(np.clip(values / np.float32(tensor.scale), -512, 512))
    return np.asarray(np.clip(steps + tensor.zero_point, limits.min, limits.max), tensor.dtype)


def _quantized(tensor: Tensor, stored: StoredTensor, types: tuple[str, ...]) -> Tensor:
    require(stored.type in types, f"{tensor.name!r} is {stored.type}, where it takes {' or '.join(types)}")
    require(len(stored.scales) == 1, f"{tensor.name!r} needs one scale, and has {len(stored.scales)}")
    require(0 < tensor.scale < math.inf, f"the scale of {tensor.name!r} is {tensor.scale}")
    return tensor
