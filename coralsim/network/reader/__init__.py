"""From a .tflite file to a graph: checks it, folds what is constant, and derives each layer's integers."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from os import PathLike
from pathlib import Path

import numpy as np

from coralsim.errors import CoralsimError
from coralsim.network import reference
from coralsim.network.formats import flatbuffer_in
from coralsim.network.graph import Array, Graph, Layer, Pool, Tensor, Weighted
from coralsim.network.model_file import Damaged, Operation, StoredTensor, Subgraph, parse
from coralsim.network.reader import elementwise, kinds, movement, tables, windows
from coralsim.network.reader.node import Node, Unsupported, declared, require
from coralsim.text import printable

LARGEST_FILE = 256 << 20
MOST_BYTES = 512 << 20
"""Of all the constants that layers read and all the tensors that they write."""
MOST_MACS = 20_000_000_000

OPERATORS: dict[str, Callable[[Node], Layer | list[Layer] | Tensor]] = {
    "ADD": elementwise.binary,
    "AVERAGE_POOL_2D": windows.pool,
    "BATCH_MATMUL": windows.batch_matmul,
    "CONCATENATION": movement.concatenation,
    "CONV_2D": windows.convolution,
    "DEPTHWISE_CONV_2D": windows.convolution,
    "DEQUANTIZE": tables.dequantization,
    "EXPAND_DIMS": movement.reshape,
    "FULLY_CONNECTED": windows.fully_connected,
    "HARD_SWISH": tables.hard_swish,
    "LEAKY_RELU": tables.leaky_relu,
    "LOGISTIC": tables.sigmoid,
    "MAX_POOL_2D": windows.pool,
    "MEAN": elementwise.mean,
    "MUL": elementwise.binary,
    "PACK": movement.concatenation,
    "PAD": movement.pad,
    "PADV2": movement.pad,
    "QUANTIZE": tables.quantization,
    "RELU": tables.relu,
    "RELU6": tables.relu6,
    "RELU_0_TO_1": tables.relu,
    "RELU_N1_TO_1": tables.relu,
    "RESHAPE": movement.reshape,
    "RESIZE_NEAREST_NEIGHBOR": movement.resize,
    "SHAPE": movement.shape_of,
    "SLICE": movement.slice_,
    "SOFTMAX": tables.softmax,
    "SPLIT": movement.split,
    "SPLIT_V": movement.split,
    "SQUEEZE": movement.reshape,
    "STRIDED_SLICE": movement.strided_slice,
    "SUB": elementwise.binary,
    "TANH": tables.sigmoid,
    "TRANSPOSE": movement.transpose,
}
"""Each makes a layer, a layer for each output, or a constant."""

_MOST_LISTED = 20


def read(source: str | PathLike[str] | bytes) -> Graph:
    """The graph of a .tflite file, or of its contents. Raises `CoralsimError` with every reason why it cannot run."""
    if isinstance(source, bytes):
        return lower(parse(flatbuffer_in(source)).subgraphs[0])
    try:
        with Path(source).open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise CoralsimError(f"the file is too large: the limit is {LARGEST_FILE >> 20} MiB")
        return read(content)
    except OSError as error:
        raise CoralsimError(f"cannot read {source}: {error.strerror}") from None
    except CoralsimError as error:
        raise CoralsimError(f"{source}: {error}") from None


def lower(model: Subgraph) -> Graph:
    lowering = _Lowering(model)
    problems = kinds.objections(model, OPERATORS)
    # Absurd scales overflow to infinity, which is refused where it matters.
    with np.errstate(all="ignore"):
        if not problems or problems[0].startswith("unsupported"):
            problems += lowering.run()
    if len(problems) > _MOST_LISTED:
        problems[_MOST_LISTED:] = [f"and {len(problems) - _MOST_LISTED} more"]
    if problems:
        raise CoralsimError("\n  ".join(map(printable, problems)))
    return lowering.graph()


class _Lowering:
    def __init__(self, model: Subgraph) -> None:
        self.model = model
        self.known: dict[StoredTensor, Tensor] = {}
        self.layers: list[Layer] = []
        self.bytes = self.macs = 0

    def run(self) -> list[str]:
        """Lowers every operation that it can, and says what is wrong with the others."""
        problems = []
        for stored in self.model.inputs:
            try:
                require(stored not in self.known and not stored.data, f"{stored.name!r} is listed twice, or constant")
                require(stored.type in ("int8", "uint8", "float32"), f"{stored.name!r} is {stored.type}")
                self.known[stored] = declared(stored)
                self.spend(self.known[stored].nbytes, 0)
            except Unsupported as error:
                return [f"the input {error}"]
        for index, operation in enumerate(self.model.operations):
            try:
                if operation.operator in OPERATORS:
                    self.add(operation)
            except Unsupported as error:
                problems.append(f"operator {index}, {operation.operator}: {error}")
            # So that those that follow one that failed are judged by themselves.
            for stored in operation.outputs:
                if stored not in self.known:
                    try:
                        self.known[stored] = declared(stored)
                    except Unsupported:
                        return problems
        return problems

    def add(self, operation: Operation) -> None:
        outputs = operation.outputs
        if not outputs or (len(outputs) > 1 and not operation.operator.startswith("SPLIT")):
            raise Damaged(f"a {operation.operator} has {len(outputs)} outputs")
        for stored in filter(None, operation.inputs):
            if stored.data and stored not in self.known:
                self.known[stored] = declared(stored)
        made = OPERATORS[operation.operator](Node(operation, self.known))
        results: list[Layer | Tensor] = [*made] if isinstance(made, list) else [made]
        for stored, result in zip(outputs, results, strict=True):
            require(stored not in self.known and not stored.data, f"it writes {stored.name!r}, which has a value")
            if isinstance(result, Tensor):
                self.spend(result.nbytes, 0)
                self.known[stored] = result
            else:
                self.known[stored] = self.keep_or_fold(result, stored in self.model.outputs)

    def keep_or_fold(self, layer: Layer, is_output: bool) -> Tensor:
        constants = [each.data for each in layer.inputs if each.data is not None]
        weights: list[Array] = [layer.weights, layer.bias] if isinstance(layer, Weighted) else []
        taps = layer.output.size * prod(layer.window.size) if isinstance(layer, Pool) else 0
        read = sum(each.size for each in layer.inputs)
        self.spend(
            layer.output.nbytes + sum(each.nbytes for each in (*constants, *weights)), max(layer.macs, taps, read)
        )
        if len(constants) == len(layer.inputs) and not (is_output and layer.output.dtype.itemsize == 1):
            return replace(layer.output, data=reference.apply(layer, constants))
        self.layers.append(layer)
        return layer.output

    def spend(self, size: int, macs: int) -> None:
        self.bytes += size
        self.macs += macs
        if self.bytes > MOST_BYTES:
            raise CoralsimError(f"the model is too large: its tensors take more than {MOST_BYTES >> 20} MiB in all")
        if self.macs > MOST_MACS:
            raise CoralsimError(f"the model is too large: it takes more than {MOST_MACS:,} MACs")

    def graph(self) -> Graph:
        if not self.model.inputs or not self.model.outputs:
            raise CoralsimError("the model has no input or no output")
        written = {layer.output for layer in self.layers}
        for stored in self.model.outputs:
            if self.known.get(stored) not in written:
                raise CoralsimError(f"the output {stored.name!r} is not computed from an input by any operator")
        inputs, outputs = (tuple(self.known[each] for each in ends) for ends in (self.model.inputs, self.model.outputs))
        return Graph(inputs, outputs, tuple(self.layers))
