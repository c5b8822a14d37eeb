"""Writes a model as a .tflite file."""

from collections.abc import Iterable, Mapping
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from coralsim.network.model_file import ModelFile, Operation, Signature, StoredTensor, Subgraph


def serialize(model: ModelFile) -> bytes:
    out = _Writer()
    graphs = out.tables([out.subgraph(each) for each in model.subgraphs])
    root = out.table(
        "Model",
        Version=3,
        OperatorCodes=out.tables([out.operator(each) for each in out.operators]),
        Subgraphs=graphs,
        Buffers=out.tables([out.buffer(data) for data in out.buffers]),
        SignatureDefs=out.tables([out.signature(each, model.subgraphs[each.subgraph]) for each in model.signatures]),
    )
    out.builder.Finish(root, b"TFL3")
    return bytes(out.builder.Output())


def _numbered(graph: Subgraph) -> dict[StoredTensor, int]:
    used = [*graph.inputs, *graph.outputs]
    for operation in graph.operations:
        used += [*filter(None, operation.inputs), *operation.outputs]
    return {tensor: index for index, tensor in enumerate(dict.fromkeys(used))}


class _Writer:
    """Each method adds something to the FlatBuffer, and returns its offset."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.tensors: dict[StoredTensor, int] = {}
        self.operators: dict[str, int] = {}
        self.buffers: list[bytes | memoryview] = [b""]

    def subgraph(self, graph: Subgraph) -> int:
        self.tensors = _numbered(graph)
        return self.table(
            "SubGraph",
            Tensors=self.tables([self.tensor(tensor) for tensor in self.tensors]),
            Inputs=self.indices(graph.inputs),
            Outputs=self.indices(graph.outputs),
            Operators=self.tables([self.operation(each) for each in graph.operations]),
        )

    def signature(self, signature: Signature, graph: Subgraph) -> int:
        def ends(names: Mapping[StoredTensor, str]) -> int:
            return self.tables(
                [self.table("TensorMap", Name=name, TensorIndex=_numbered(graph)[each]) for each, name in names.items()]
            )

        return self.table(
            "SignatureDef",
            Inputs=ends(signature.inputs),
            Outputs=ends(signature.outputs),
            SignatureKey=signature.name,
            SubgraphIndex=signature.subgraph,
        )

    def table(self, kind: str, **fields: Any) -> int:
        fields |= {name: self.builder.CreateString(text) for name, text in fields.items() if isinstance(text, str)}
        fields |= {name: self.numbers(each, np.int32) for name, each in fields.items() if isinstance(each, list)}
        getattr(tflite, f"{kind}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self.builder, value)
        return int(self.builder.EndObject())

    def tables(self, offsets: list[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def numbers(self, values: Any, dtype: type) -> int:
        return int(self.builder.CreateNumpyVector(np.asarray(values, dtype)))

    def indices(self, tensors: Iterable[StoredTensor | None]) -> int:
        return self.numbers([self.tensors[each] if each else -1 for each in tensors], np.int32)

    def buffer(self, data: bytes | memoryview) -> int:
        if not data:
            return self.table("Buffer")
        self.builder.Prep(16, len(data))
        return self.table("Buffer", Data=self.builder.CreateByteVector(bytes(data)))

    def tensor(self, tensor: StoredTensor) -> int:
        self.buffers.append(tensor.data)
        optional = {}
        if len(tensor.scales):
            optional["Quantization"] = self.table(
                "QuantizationParameters",
                Scale=self.numbers(tensor.scales, np.float32),
                ZeroPoint=self.numbers(tensor.zero_points, np.int64),
                QuantizedDimension=tensor.channel_axis,
            )
        if tensor.dynamic:
            optional["ShapeSignature"] = self.numbers([-1, *tensor.shape[1:]], np.int32)
        return self.table(
            "Tensor",
            Name=tensor.name,
            Shape=self.numbers(tensor.shape, np.int32),
            Type=getattr(tflite.TensorType, tensor.type.upper()),
            Buffer=len(self.buffers) - 1,
            IsVariable=tensor.is_variable,
            **optional,
        )

    def operator(self, operator: str) -> int:
        builtin, _, custom = operator.partition(" ")
        number = getattr(tflite.BuiltinOperator, builtin)
        optional = {"CustomCode": custom} if custom else {}
        return self.table("OperatorCode", BuiltinCode=number, DeprecatedBuiltinCode=min(number, 127), **optional)

    def operation(self, operation: Operation) -> int:
        optional = {}
        if operation.options_kind == "Custom":
            optional["CustomOptions"] = self.builder.CreateByteVector(flexbuffers.Dumps(dict(operation.options)))
        elif operation.options_kind not in ("", "NONE"):
            kind = f"{operation.options_kind}Options"
            optional["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
            optional["BuiltinOptions"] = self.table(kind, **operation.options)
        return self.table(
            "Operator",
            OpcodeIndex=self.operators.setdefault(operation.operator, len(self.operators)),
            Inputs=self.indices(operation.inputs),
            Outputs=self.indices(operation.outputs),
            **optional,
        )
