"""The contents of a .tflite file as plain records, and the parsing of its FlatBuffer."""

import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from coralsim.compiler.graph import Array, Shape
from coralsim.errors import CoralsimError

MOST_OPERATORS = 10_000
MOST_AXES = 8
_MOST_OPERANDS = 20 * MOST_OPERATORS
_MOST_SUBGRAPHS = 1000
_LONGEST_NAME = 1000
_MOST_CUSTOM_BYTES, _MOST_CUSTOM_OPTIONS = 4096, 32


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
    is_variable: bool = False


@dataclass(frozen=True, eq=False)
class Operation:
    operator: str
    """A built-in operator's name, or CUSTOM and the custom one's."""
    inputs: tuple[StoredTensor | None, ...]
    """None stands for an optional input that is left out."""
    outputs: tuple[StoredTensor, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    """By the schema's names."""
    options_kind: str = ""
    """The schema's name of that table, less `Options`, or "Custom"."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    inputs: tuple[StoredTensor, ...]
    outputs: tuple[StoredTensor, ...]
    operations: tuple[Operation, ...]


class Signature(NamedTuple):
    """A subgraph that users may call, with their names for its inputs and outputs."""

    name: str
    subgraph: int
    inputs: Mapping[StoredTensor, str]
    outputs: Mapping[StoredTensor, str]


@dataclass(frozen=True, eq=False)
class ModelFile:
    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...] = ()


class Damaged(CoralsimError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"the file is truncated or damaged: {cause}")


def parse(content: bytes) -> ModelFile:
    try:
        return _Parser(content).parse()
    except (struct.error, TypeError, ValueError, OverflowError):
        # FlatBuffers has no verifier for Python, so a bad offset shows as one of these.
        raise Damaged(f"it refers to data outside its {len(content):,} bytes") from None


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS, _TYPES, _OPTIONS = map(_names, (tflite.BuiltinOperator, tflite.TensorType, tflite.BuiltinOptions))


def _limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise CoralsimError(f"the model is too large: {count:,} {what} are more than the limit of {most:,}")


def _vector(values: Array | int, most: int, what: str) -> Array:
    """The schema's accessors return 0 for a vector that is absent."""
    if isinstance(values, int):
        return np.empty(0, np.int32)
    _limit(len(values), most, what)
    return values


def _tables(get: Callable[[int], Any], count: int, most: int, what: str) -> list[Any]:
    if count:
        get(count - 1)  # A count that is merely damaged points outside the file.
    _limit(count, most, what)
    return [get(index) for index in range(count)]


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
        self.graphs = _tables(self.model.Subgraphs, self.model.SubgraphsLength(), _MOST_SUBGRAPHS, "subgraphs")
        self.tensors: dict[tuple[int, int], StoredTensor] = {}
        self.operators = self.operands = 0

    def parse(self) -> ModelFile:
        if self.model.Version() != 3:
            raise CoralsimError(f"the file has version {self.model.Version()} of the schema, and only 3 is known")
        if not self.graphs:
            raise Damaged("it has no subgraph")
        signatures = _tables(self.model.SignatureDefs, self.model.SignatureDefsLength(), _MOST_SUBGRAPHS, "signatures")
        return ModelFile(tuple(map(self.subgraph, range(len(self.graphs)))), tuple(map(self.signature, signatures)))

    def subgraph(self, graph: int) -> Subgraph:
        stored = self.graphs[graph]
        operators = _tables(stored.Operators, stored.OperatorsLength(), MOST_OPERATORS, "operators")
        self.operators += len(operators)
        _limit(self.operators, MOST_OPERATORS, "operators")
        return Subgraph(
            tuple(self.tensor(graph, index) for index in self.indices(stored.InputsAsNumpy())),
            tuple(self.tensor(graph, index) for index in self.indices(stored.OutputsAsNumpy())),
            tuple(self.operation(graph, each) for each in operators),
        )

    def signature(self, stored: Any) -> Signature:
        graph = stored.SubgraphIndex()
        _element(self.graphs.__getitem__, len(self.graphs), graph, "subgraph")

        def names(get: Callable[[int], Any], count: int) -> dict[StoredTensor, str]:
            ends = _tables(get, count, _MOST_OPERANDS, "operands")
            return {self.tensor(graph, each.TensorIndex()): _text(each.Name()) for each in ends}

        ends = names(stored.Inputs, stored.InputsLength()), names(stored.Outputs, stored.OutputsLength())
        return Signature(_text(stored.SignatureKey()), graph, *ends)

    def indices(self, values: Array | int) -> list[int]:
        return list(_vector(values, _MOST_OPERANDS, "operands").tolist())

    def tensor(self, graph: int, index: int) -> StoredTensor:
        self.operands += 1
        _limit(self.operands, _MOST_OPERANDS, "operands")
        if (graph, index) not in self.tensors:
            stored = _element(self.graphs[graph].Tensors, self.graphs[graph].TensorsLength(), index, "tensor")
            quantization = {}
            if (given := stored.Quantization()) and given.ScaleLength():
                quantization = {
                    "scales": given.ScaleAsNumpy(),
                    "zero_points": _vector(given.ZeroPointAsNumpy(), len(self.content), "zero points"),
                    "channel_axis": given.QuantizedDimension(),
                }
            self.tensors[graph, index] = StoredTensor(
                _text(stored.Name()) or f"tensor {index}",
                tuple(_vector(stored.ShapeAsNumpy(), MOST_AXES, "axes in one tensor").tolist()),
                _TYPES.get(stored.Type(), f"type {stored.Type()}").lower(),
                data=self.buffer(stored.Buffer()),
                dynamic=-1 in _vector(stored.ShapeSignatureAsNumpy(), MOST_AXES, "axes in one tensor"),
                sparse=stored.Sparsity() is not None,
                is_variable=stored.IsVariable(),
                **quantization,
            )
        return self.tensors[graph, index]

    def buffer(self, index: int) -> memoryview:
        stored = _element(self.model.Buffers, self.model.BuffersLength(), index, "buffer")
        if stored.Offset() > 1:  # The data follows the FlatBuffer.
            return np.frombuffer(self.content, np.uint8, stored.Size(), stored.Offset()).data
        return _vector(stored.DataAsNumpy(), len(self.content), "bytes").data

    def operation(self, graph: int, stored: Any) -> Operation:
        code = _element(self.model.OperatorCodes, self.model.OperatorCodesLength(), stored.OpcodeIndex(), "operator")
        # A file may fill in either field, and the package's `BuiltinCode` hides the newer one below 127.
        number = max(code._tab.GetSlot(10, 0, flatbuffers.number_types.Int32Flags), code.DeprecatedBuiltinCode())
        operator = _OPERATORS.get(number, f"operator {number}")
        kind, table = _OPTIONS.get(stored.BuiltinOptionsType(), "NONE"), stored.BuiltinOptions()
        options = _options(getattr(tflite, kind), table) if table and kind != "NONE" else {}
        if operator == "CUSTOM":
            operator += f" {_text(code.CustomCode())}"
            kind, options = "Custom", _custom_options(stored.CustomOptionsAsNumpy())
        return Operation(
            operator,
            tuple(None if index == -1 else self.tensor(graph, index) for index in self.indices(stored.InputsAsNumpy())),
            tuple(self.tensor(graph, index) for index in self.indices(stored.OutputsAsNumpy())),
            options,
            kind.removesuffix("Options"),
        )


def _options(kind: type, table: Any) -> dict[str, Any]:
    stored, options = kind(), dict[str, Any]()
    stored.Init(table.Bytes, table.Pos)
    for name, member in vars(kind).items():
        if name.endswith("AsNumpy"):
            options[name.removesuffix("AsNumpy")] = _vector(member(stored), MOST_OPERATORS, "options").tolist()
        elif callable(member) and member.__code__.co_argcount == 1 and not name.endswith(("Length", "IsNone")):
            options[name] = _text(value) if isinstance(value := member(stored), bytes) else value
    return options


def _custom_options(content: Array | int) -> dict[str, Any]:
    """The numbers in a FlexBuffer's map. An operator may keep any other bytes there, and then has no options."""
    with suppress(Exception):
        stored = flexbuffers.GetRoot(_vector(content, _MOST_CUSTOM_BYTES, "bytes").tobytes()).AsMap
        keys = [stored.Keys[index].AsKey for index in range(min(len(stored), _MOST_CUSTOM_OPTIONS))]
        return {key: stored[key].Value for key in keys if stored[key].IsNumeric or stored[key].IsBool}
    return {}
