"""The contents of a .tflite file as plain records, and the parsing of its FlatBuffer."""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tflite

from coralsim.errors import CoralsimError
from coralsim.network.graph import Array, Shape

MOST_OPERATORS = 10_000
MOST_AXES = 8
_LONGEST_NAME = 1000

_WINDOW = ("Padding", "StrideH", "StrideW", "FusedActivationFunction")
_DILATED = (*_WINDOW, "DilationHFactor", "DilationWFactor")
_POOL = ("Pool2DOptions", (*_WINDOW, "FilterHeight", "FilterWidth"))
OPTIONS: Mapping[str, tuple[str, tuple[str, ...]]] = {
    "ADD": ("AddOptions", ("FusedActivationFunction",)),
    "AVERAGE_POOL_2D": _POOL,
    "BATCH_MATMUL": ("BatchMatMulOptions", ("AdjX", "AdjY")),
    "CONCATENATION": ("ConcatenationOptions", ("Axis", "FusedActivationFunction")),
    "CONV_2D": ("Conv2DOptions", _DILATED),
    "DEPTHWISE_CONV_2D": ("DepthwiseConv2DOptions", (*_DILATED, "DepthMultiplier")),
    "FULLY_CONNECTED": ("FullyConnectedOptions", ("FusedActivationFunction", "WeightsFormat", "KeepNumDims")),
    "LEAKY_RELU": ("LeakyReluOptions", ("Alpha",)),
    "MAX_POOL_2D": _POOL,
    "MEAN": ("ReducerOptions", ("KeepDims",)),
    "MUL": ("MulOptions", ("FusedActivationFunction",)),
    "PACK": ("PackOptions", ("Axis", "ValuesCount")),
    "RESIZE_NEAREST_NEIGHBOR": ("ResizeNearestNeighborOptions", ("AlignCorners", "HalfPixelCenters")),
    "SOFTMAX": ("SoftmaxOptions", ("Beta",)),
    "SPLIT": ("SplitOptions", ("NumSplits",)),
    "SPLIT_V": ("SplitVOptions", ("NumSplits",)),
    "STRIDED_SLICE": (
        "StridedSliceOptions",
        ("BeginMask", "EndMask", "EllipsisMask", "NewAxisMask", "ShrinkAxisMask", "Offset"),
    ),
    "SUB": ("SubOptions", ("FusedActivationFunction",)),
}
"""For each operator, the schema's table of options and the fields of it that matter."""


@dataclass(frozen=True, eq=False)
class StoredTensor:
    name: str
    shape: Shape
    type: str
    """The schema's name in lower case, which is NumPy's for the types that can run."""
    scales: Array = field(default_factory=lambda: np.empty(0, np.float32))
    zero_points: Array = field(default_factory=lambda: np.empty(0, np.int64))
    channel_axis: int = 0
    """The axis that `scales` follows, if there are several."""
    data: bytes | memoryview = b""
    dynamic: bool = False
    """Whether `shape` has placeholders for sizes that the converter did not know."""
    sparse: bool = False


@dataclass(frozen=True, eq=False)
class Operation:
    operator: str
    """A built-in operator's name, or CUSTOM and the custom one's."""
    inputs: tuple[StoredTensor | None, ...]
    """None stands for an optional input that is left out."""
    outputs: tuple[StoredTensor, ...]
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class ModelFile:
    """The first subgraph, which is the one that runs."""

    inputs: tuple[StoredTensor, ...]
    outputs: tuple[StoredTensor, ...]
    operations: tuple[Operation, ...]


class Damaged(CoralsimError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the file is truncated or damaged: {cause}")


def parse(content: bytes) -> ModelFile:
    if content[4:8] != b"TFL3":
        raise CoralsimError(_foreign(content))
    try:
        return _Parser(content).parse()
    except (struct.error, TypeError, ValueError, OverflowError):
        # FlatBuffers has no verifier for Python, so a bad offset shows as one of these.
        raise Damaged(f"it refers to data outside its {len(content):,} bytes") from None


def _foreign(content: bytes) -> str:
    if not content:
        return "the file is empty"
    if content.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the model: fetch that with `git lfs pull`"
    if content.startswith(b"\x7fELF"):
        return "this is an ELF program, not a model: `coralsim run` takes it"
    return (
        "this is not a TensorFlow Lite model: it lacks the mark TFL3. "
        "Unpack an archive, and convert a Keras, ONNX or PyTorch model to an int8 .tflite file"
    )


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name.isupper()}


_OPERATORS, _TYPES = _names(tflite.BuiltinOperator), _names(tflite.TensorType)


def _vector(values: Array | int, most: int, what: str) -> Array:
    """The schema's accessors return 0 for a vector that is absent."""
    if isinstance(values, int):
        return np.empty(0, np.int32)
    if len(values) > most:
        raise CoralsimError(f"the model is too large: {len(values):,} {what} are more than the limit of {most:,}")
    return values


def _element(get: Callable[[int], Any], count: int, index: int, what: str) -> Any:
    if not 0 <= index < count:
        raise Damaged(f"it refers to {what} {index}, and has {count}")
    return get(index)


def _text(raw: bytes | None) -> str:
    return (raw or b"")[:_LONGEST_NAME].decode(errors="replace")


class _Parser:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.model = tflite.Model.GetRootAs(content)
        self.graph = _element(self.model.Subgraphs, self.model.SubgraphsLength(), 0, "subgraph")
        self.tensors: dict[int, StoredTensor] = {}

    def parse(self) -> ModelFile:
        if self.model.Version() != 3:
            raise CoralsimError(f"the file has version {self.model.Version()} of the schema, and only 3 is known")
        count = self.graph.OperatorsLength()
        if count > MOST_OPERATORS:
            self.graph.Operators(count - 1)  # A count that is merely damaged points outside the file.
            raise CoralsimError(
                f"the model is too large: it has {count:,} operators, and the limit is {MOST_OPERATORS:,}"
            )
        return ModelFile(
            tuple(map(self.tensor, self.indices(self.graph.InputsAsNumpy()))),
            tuple(map(self.tensor, self.indices(self.graph.OutputsAsNumpy()))),
            tuple(self.operation(self.graph.Operators(index)) for index in range(count)),
        )

    def indices(self, values: Array | int) -> list[int]:
        return list(_vector(values, 256, "tensors in one list").tolist())

    def tensor(self, index: int) -> StoredTensor:
        if index not in self.tensors:
            stored = _element(self.graph.Tensors, self.graph.TensorsLength(), index, "tensor")
            quantization = {}
            if (given := stored.Quantization()) and given.ScaleLength():
                quantization = {
                    "scales": given.ScaleAsNumpy(),
                    "zero_points": _vector(given.ZeroPointAsNumpy(), len(self.content), "zero points"),
                    "channel_axis": given.QuantizedDimension(),
                }
            self.tensors[index] = StoredTensor(
                _text(stored.Name()) or f"tensor {index}",
                tuple(_vector(stored.ShapeAsNumpy(), MOST_AXES, "axes in one tensor").tolist()),
                _TYPES.get(stored.Type(), f"type {stored.Type()}").lower(),
                data=self.buffer(stored.Buffer()),
                dynamic=-1 in _vector(stored.ShapeSignatureAsNumpy(), MOST_AXES, "axes in one tensor"),
                sparse=stored.Sparsity() is not None,
                **quantization,
            )
        return self.tensors[index]

    def buffer(self, index: int) -> memoryview:
        stored = _element(self.model.Buffers, self.model.BuffersLength(), index, "buffer")
        if stored.Offset() > 1:  # The data follows the FlatBuffer.
            return np.frombuffer(self.content, np.uint8, stored.Size(), stored.Offset()).data
        return _vector(stored.DataAsNumpy(), len(self.content), "bytes").data

    def operation(self, stored: Any) -> Operation:
        code = _element(self.model.OperatorCodes, self.model.OperatorCodesLength(), stored.OpcodeIndex(), "operator")
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        operator = _OPERATORS.get(number, f"operator {number}")
        if operator == "CUSTOM":
            operator += f" {_text(code.CustomCode())}"
        return Operation(
            operator,
            tuple(None if index == -1 else self.tensor(index) for index in self.indices(stored.InputsAsNumpy())),
            tuple(map(self.tensor, self.indices(stored.OutputsAsNumpy()))),
            self.options(operator, stored),
        )

    def options(self, operator: str, stored: Any) -> dict[str, Any]:
        if operator not in OPTIONS:
            return {}
        kind, fields = OPTIONS[operator]
        table = stored.BuiltinOptions()
        if table is None or stored.BuiltinOptionsType() != getattr(tflite.BuiltinOptions, kind):
            return {}
        options = getattr(tflite, kind)()
        options.Init(table.Bytes, table.Pos)
        return {name: getattr(options, name)() for name in fields}
