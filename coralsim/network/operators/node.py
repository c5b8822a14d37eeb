"""The record of an operator, and what it is given: one operation, with its checked operands and options."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from tflite import ActivationFunctionType

from coralsim.compiler.graph import Array, Draft, Expression, Shape, Tensor
from coralsim.network.model_file import Damaged, ModelFile, Operation, StoredTensor
from coralsim.network.operators.values import TYPES, Format, Unsupported, Value, check_size, require

REAL = ("int8", "int16", "float32")
"""The types that stand for real numbers."""
NUMBERS = ("int8", "int16", "int32", "int64", "float32")
NARROW = ("int8", "int16", "int32", "float32")
INDICES = ("int32", "int64")

RANGES = {
    ActivationFunctionType.NONE: (-math.inf, math.inf),
    ActivationFunctionType.RELU: (0, math.inf),
    ActivationFunctionType.RELU6: (0, 6),
    ActivationFunctionType.RELU_N1_TO_1: (-1, 1),
}

Lower = Callable[["Node"], Expression | Tensor | Sequence[Tensor]]
AnyLower = TypeVar("AnyLower", bound=Lower)


@dataclass(frozen=True)
class Operator:
    lower: Lower
    """It gives the output, as a tensor or as what each element is, or else a list of outputs."""
    types: tuple[str, ...]
    """Those that its data may have. One that takes int32 also takes constants of int64, as shapes can be."""
    options_kind: str


OPERATORS: dict[str, Operator] = {}


def operator(name: str, types: tuple[str, ...] = TYPES, options: str = "") -> Callable[[AnyLower], AnyLower]:
    """`options` names the schema's table, less `Options`, or is "Custom"."""

    def register(lower: AnyLower) -> AnyLower:
        OPERATORS[name] = Operator(lower, types, options)
        return lower

    return register


class Context(Protocol):
    """The model around an operation."""

    model: ModelFile
    draft: Draft
    handles: dict[Hashable, int]
    variables: dict[Hashable, Tensor]
    is_initializing: bool
    overwritable: set[StoredTensor]
    """The inputs of the present subgraph that nothing needs after their one reader."""

    def call(
        self, subgraph: int, arguments: Sequence[Tensor], listed: bool = True, gives: bool = False
    ) -> list[Tensor]:
        """Add a subgraph's layers. Unless they are `listed` in the report, they count as the present operator's.

        A caller that `gives` its arguments away needs only those that the subgraph passes on.
        """

    def attempt(self, lower: Callable[[], list[Tensor]]) -> list[Tensor] | None:
        """If anything in it is refused, it leaves no trace and gives None."""

    def stop_unless(self, flag: Tensor) -> None:
        """If the flag is false, the call ends after the present operator, with the outputs of the last that did not."""


class Node:
    def __init__(self, operation: Operation, find: Callable[[StoredTensor], Value], context: Context) -> None:
        self.operation, self.operator = operation, operation.operator
        self.context, self.draft = context, context.draft
        self._record, self._find = OPERATORS[operation.operator], find

    def option(self, name: str, default: Any = 0) -> Any:
        is_own = self.operation.options_kind == self._record.options_kind
        return self.operation.options.get(name, default) if is_own else default

    def has(self, index: int) -> bool:
        return any(self.operation.inputs[index : index + 1])

    def stored(self, index: int) -> StoredTensor:
        stored = self.operation.inputs[index] if self.has(index) else None
        if stored is None:
            raise Damaged(f"a {self.operator} lacks its input {index}")
        return stored

    @property
    def stored_output(self) -> StoredTensor:
        if not self.operation.outputs:
            raise Damaged(f"a {self.operator} has no output")
        return self.operation.outputs[0]

    @property
    def output(self) -> Format:
        return Format.of(self.stored_output)

    def input(self, index: int = 0, types: Sequence[str] = (), rank: int | None = None, empty: bool = False) -> Value:
        """One input. By default it must have one of the record's types, and some elements."""
        value = self._find(self.stored(index))
        is_folded = not types and value.dtype == np.int64 and value.tensor.storage.is_constant
        types = types or self._record.types
        require(
            value.dtype.name in types or (is_folded and "int32" in types),
            f"{value.name!r} is {value.dtype}, where it takes {' or '.join(types)}",
        )
        require(empty or value.tensor.size, f"{value.name!r} is empty")
        require(rank in (None, len(value.shape)), f"{value.name!r} has the shape {value.shape}, not {rank} axes")
        return value

    def inputs(self, first: int = 0, count: int | None = None, empty: bool = False) -> list[Value]:
        """Several inputs of one type: by default, all from `first` on."""
        types = [self.input(first, empty=empty).dtype.name]
        end = len(self.operation.inputs) if count is None else first + count
        return [self.input(index, types, empty=empty) for index in range(first, end)]

    def operands(self, first: int = 0) -> tuple[Value, Value]:
        """Two of one type, which broadcast."""
        a, b = self.inputs(first, 2)
        self.broadcast(a.shape, b.shape)
        return a, b

    def output_like(self, source: Format) -> Format:
        require(self.output.dtype == source.dtype, f"its input is {source.dtype}, and its output {self.output.dtype}")
        return self.output

    def constant(self, index: int, what: str, types: Sequence[str] = ()) -> Array:
        if (data := self.input(index, types, empty=True).tensor.data) is None:
            raise Unsupported(f"its {what} must be constant, since no shape may depend on the model's input")
        return data

    def integers(self, index: int, what: str, count: int | None = None) -> list[int]:
        values = self.constant(index, what, INDICES)
        expected = values.size == count if count is not None else values.size <= 256
        require(expected, f"its {what} has {values.size} values, which does not suit its input")
        return list(values.ravel().tolist())

    def axis(self, axis: int, rank: int) -> int:
        require(-rank <= axis < rank, f"it names axis {axis} of {rank}")
        return axis % rank

    def shape(self, sizes: Sequence[int]) -> Shape:
        """Sizes from the file, as a shape within the limits."""
        check_size(self.stored_output.name, tuple(sizes))
        return tuple(sizes)

    def broadcast(self, *shapes: Shape) -> Shape:
        try:
            return self.shape(np.broadcast_shapes(*shapes))
        except ValueError:
            raise Unsupported(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None

    def activated(self, result: Expression) -> Expression:
        """The output, after the fused activation."""
        activation = self.option("FusedActivationFunction")
        require(activation in RANGES, "its fused activation is none of RELU, RELU6 and RELU_N1_TO_1")
        return clamped(result, self.output, RANGES[activation])


def clamped(result: Expression, output: Format, reals: tuple[float, float]) -> Expression:
    require(result.dtype == output.dtype, f"it makes {result.dtype}, and its output is {output.dtype}")
    (low, high), whole = reals, (-math.inf, math.inf)
    if output.is_quantized and reals != whole:
        low, high = output.nearest(np.array(reals)).tolist()
        whole = np.iinfo(output.dtype).min, np.iinfo(output.dtype).max
    result = result.maximum(low) if low > whole[0] else result
    return result.minimum(high) if high < whole[1] else result
