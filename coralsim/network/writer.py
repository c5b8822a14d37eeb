"""Writes a model as a .tflite file."""

from collections.abc import Iterable, Mapping
from typing import Any

import flatbuffers
import numpy as np
import tflite

from coralsim.network.model_file import OPTIONS, ModelFile, Operation, StoredTensor


def serialize(model: ModelFile) -> bytes:
    used = [*model.inputs, *model.outputs]
    for operation in model.operations:
        used += [*filter(None, operation.inputs), *operation.outputs]
    tensors = {tensor: index for index, tensor in enumerate(dict.fromkeys(used))}
    operators = list(dict.fromkeys(operation.operator for operation in model.operations))

    out = _Writer(tensors)
    graph = out.table(
        "SubGraph",
        Tensors=out.tables([out.tensor(tensor) for tensor in tensors]),
        Inputs=out.indices(model.inputs),
        Outputs=out.indices(model.outputs),
        Operators=out.tables([out.operation(each, operators.index(each.operator)) for each in model.operations]),
    )
    root = out.table(
        "Model",
        Version=3,
        OperatorCodes=out.tables([out.operator(each) for each in operators]),
        Subgraphs=out.tables([graph]),
        Buffers=out.tables([out.buffer(b""), *(out.buffer(tensor.data) for tensor in tensors)]),
    )
    out.builder.Finish(root, b"TFL3")
    return bytes(out.builder.Output())


class _Writer:
    """Each method adds something to the FlatBuffer, and returns its offset."""

    def __init__(self, tensors: Mapping[StoredTensor, int]) -> None:
        self.builder = flatbuffers.Builder()
        self.tensors = tensors

    def table(self, kind: str, **fields: Any) -> int:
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
            Name=self.builder.CreateString(tensor.name),
            Shape=self.numbers(tensor.shape, np.int32),
            Type=getattr(tflite.TensorType, tensor.type.upper()),
            Buffer=self.tensors[tensor] + 1,
            **optional,
        )

    def operator(self, operator: str) -> int:
        builtin, _, custom = operator.partition(" ")
        number = getattr(tflite.BuiltinOperator, builtin)
        optional = {"CustomCode": self.builder.CreateString(custom)} if custom else {}
        return self.table("OperatorCode", BuiltinCode=number, DeprecatedBuiltinCode=min(number, 127), **optional)

    def operation(self, operation: Operation, code: int) -> int:
        optional = {}
        if operation.operator in OPTIONS:
            kind = OPTIONS[operation.operator][0]
            optional["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
            optional["BuiltinOptions"] = self.table(kind, **operation.options)
        return self.table(
            "Operator",
            OpcodeIndex=code,
            Inputs=self.indices(operation.inputs),
            Outputs=self.indices(operation.outputs),
            **optional,
        )
