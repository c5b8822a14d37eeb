"""From the operations of a file to the compiler's layers, with what is constant folded and all that is wrong listed."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from coralsim.compiler.graph import (
    Draft,
    Expression,
    External,
    If,
    Layer,
    Map,
    Origin,
    Reduce,
    Shape,
    Tensor,
    load,
    number,
)
from coralsim.compiler.kernels.external import MOST_POINTERS
from coralsim.errors import CoralsimError
from coralsim.network.dilations import with_dilations
from coralsim.network.model_file import MOST_OPERATORS, Damaged, ModelFile, Operation, StoredTensor
from coralsim.network.operators import OPERATORS
from coralsim.network.operators.node import Node
from coralsim.network.operators.values import (
    Format,
    Unsupported,
    Value,
    check_size,
    constant_of,
    random_elements,
    require,
)
from coralsim.network.sequences import with_updates

MOST_BYTES = 512 << 20
"""Of all the constants that operators read and all the tensors that they write."""
MOST_MACS = 20_000_000_000
_MOST_STEPS = 5 * MOST_OPERATORS
"""Of operations and of layers, counting a subgraph each time that it is called or unrolled."""
_DEEPEST_CALL = 16


class Problem(NamedTuple):
    operator: str
    place: str
    cause: str
    """It is empty if the operator is unknown."""


class _BoundedDraft(Draft):
    """It refuses a model that is past the limits before it computes any more of it."""

    bytes = macs = steps = 0

    def spend(self, size: int, macs: int = 0) -> None:
        self.bytes, self.macs, self.steps = self.bytes + size, self.macs + macs, self.steps + 1
        if self.bytes > MOST_BYTES:
            raise CoralsimError(f"the model is too large: its tensors take more than {MOST_BYTES >> 20} MiB in all")
        if self.macs > MOST_MACS:
            raise CoralsimError(f"the model is too large: it takes more than {MOST_MACS:,} MACs")
        if self.steps > 3 * _MOST_STEPS:
            raise CoralsimError(f"the model is too large: its loops and calls unfold to over {_MOST_STEPS:,} operators")

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        self.spend(sum(each.nbytes for each in parts if each.storage.is_constant))
        return super().concatenate(parts, axis)

    def pad(self, source: Tensor, widths: Sequence[tuple[int, int]], fill: int | float) -> Tensor:
        shape = tuple(size + sum(added) for size, added in zip(source.shape, widths, strict=True))
        check_size(self.origin.name, shape)
        self.spend(prod(shape) * source.dtype.itemsize * source.storage.is_constant)
        return super().pad(source, widths, fill)

    def _add(self, layer: Layer, into: Tensor | None) -> Tensor:
        (output,) = layer.writes
        self.spend(output.nbytes, output.size * (prod(layer.depth) if isinstance(layer, Reduce) else 1))
        return super()._add(layer, into)


class Lowering:
    """An operation that cannot run is passed over, so that those after it are judged, or timed, by themselves."""

    def __init__(self, model: ModelFile, functions: Mapping[str, str]) -> None:
        self.model, self._functions = model, functions
        self.replaced: set[str] = set()
        self._bounded = _BoundedDraft()
        self.draft: Draft = self._bounded
        self.handles: dict[Hashable, int] = {}
        self.variables: dict[Hashable, Tensor] = {}
        self.is_initializing = False
        self.overwritable: set[StoredTensor] = set()
        self.problems: list[Problem] = []
        self.rows: dict[Origin, Shape] = {}
        """Each operation that was not folded, with the shape of its output."""
        self.orphans: list[Tensor] = []
        """What only the operations that were passed over would read."""
        self._constants: dict[StoredTensor, Value] = {}
        self._operations = [with_updates(with_dilations(each), each.outputs) for each in model.subgraphs]
        self._callers: list[bool] = []
        self._stops: list[tuple[int, Origin, Tensor]] = []
        """How many layers come before each, and its flag."""

    def call(
        self, subgraph: int, arguments: Sequence[Tensor], listed: bool = True, gives: bool = False
    ) -> list[Tensor]:
        require(0 <= subgraph < len(self.model.subgraphs), f"it calls subgraph {subgraph}, which the file lacks")
        require(len(self._callers) < _DEEPEST_CALL, f"its calls nest more than {_DEEPEST_CALL} deep")
        graph = self.model.subgraphs[subgraph]
        require(len(arguments) == len(graph.inputs), f"subgraph {subgraph} takes {len(graph.inputs)} tensors")
        known = {stored: _holding(stored, each) for stored, each in zip(graph.inputs, arguments, strict=True)}
        self._bounded.spend(0)
        self._callers.append(listed)
        operations, outer = self._operations[subgraph], self.overwritable
        reads = Counter(each for operation in filter(None, operations) for each in operation.inputs if gives)
        self.overwritable = {each for each in graph.inputs if reads[each] == 1} - {*graph.outputs}
        try:
            for index, operation in enumerate(operations):
                if operation:
                    self._add(operation, known, f"operator {index}" + f" of subgraph {subgraph}" * (subgraph > 0))
            return [self._find(known, each).tensor for each in graph.outputs]
        finally:
            self._callers.pop()
            self.overwritable = outer

    def attempt(self, lower: Callable[[], list[Tensor]]) -> list[Tensor] | None:
        problems, rows, orphans = len(self.problems), dict(self.rows), len(self.orphans)
        with self.draft.block() as layers:
            try:
                results = lower()
            except Unsupported:
                results = None
        if results is not None and len(self.problems) == problems:
            self.draft.layers += layers
            return results
        self.problems, self.rows, self.orphans = self.problems[:problems], rows, self.orphans[:orphans]
        return None

    def stop_unless(self, flag: Tensor) -> None:
        require(len(self._callers) == 1, "it can end a call only from the main subgraph")
        self._stops.append((len(self.draft.layers), self.draft.origin, flag))

    def with_stops(self, outputs: Sequence[StoredTensor], results: list[Tensor]) -> list[Tensor]:
        """Put the layers between stops into branches. Returns the outputs, which must then outlast a call."""
        if not self._stops:
            return results
        held = []
        for stored, each in zip(outputs, results, strict=True):
            zeros = np.full(each.shape, Format.of(stored).zero_point, each.dtype)
            held.append(each if each.storage.is_state else self.draft.copy(each, Tensor.state(zeros, stored.name)))
        layers, skipped = self.draft.layers, tuple[Layer, ...]()
        stop = len(layers)
        for start, origin, flag in reversed(self._stops):
            layers[start:stop] = [If(origin, flag, (tuple(layers[start:stop]), skipped))]
            stop, skipped = start, (Map(origin, flag, number(False, flag.dtype)),)
        return held

    def _find(self, known: dict[StoredTensor, Value], stored: StoredTensor) -> Value:
        if stored in known:
            if known[stored].tensor.dtype == np.uint8:
                signed = self.draft.map((known[stored].raw ^ 128).bits_as(np.int8))
                known[stored] = known[stored].viewed(signed)
            return known[stored]
        if stored not in self._constants:
            Format.of(stored)
            is_constant = stored.data or 0 in stored.shape
            require(is_constant, f"{stored.name!r} is no input or constant, and nothing has written it")
            self._constants[stored] = constant_of(stored)
            self._bounded.spend(self._constants[stored].tensor.nbytes)
        return self._constants[stored]

    def _add(self, operation: Operation, known: dict[StoredTensor, Value], place: str) -> None:
        name, shape = next(((each.name, each.shape) for each in operation.outputs), ("", ()))
        origin, layers = Origin(operation.operator, name, shape), len(self.draft.layers)
        self._bounded.spend(0)
        if all(self._callers):
            self.draft.origin, self.rows[origin] = origin, shape
        try:
            keys = [str(len(self.rows) - 1)] * (origin in self.rows)
            keys += [operation.operator, operation.operator.removeprefix("CUSTOM ")]
            key = next((each for each in keys if each in self._functions), None)
            require(key or operation.operator in OPERATORS, "")
            results = self._called(operation, known, key) if key else self._results(operation, known)
        except Unsupported as error:
            self.problems.append(Problem(operation.operator, place, str(error)))
            self.orphans += [known[each].tensor for each in operation.inputs if each in known]
            self.rows.pop(origin, None)
            self._stops = [each for each in self._stops if each[1] is not origin]
            self._stand_in(operation, known)
            return
        known.update(zip(operation.outputs, results, strict=True))
        if len(self.draft.layers) == layers and all(each.tensor.storage.is_constant for each in results):
            self.rows.pop(origin, None)
        elif origin in self.rows and results:
            self.rows[origin] = results[0].shape

    def _results(self, operation: Operation, known: dict[StoredTensor, Value]) -> list[Value]:
        made = OPERATORS[operation.operator].lower(Node(operation, partial(self._find, known), self))
        tensors = (
            [self.draft.map(made)] if isinstance(made, Expression) else [made] if isinstance(made, Tensor) else made
        )
        if len(tensors) != len(operation.outputs):
            raise Damaged(f"a {operation.operator} has {len(operation.outputs)} outputs, where it makes {len(tensors)}")
        # Once a shape has proved to be a placeholder, those that follow from it are too.
        is_inferred = "IsUndone" in operation.options or any(
            known[each].shape != each.shape for each in operation.inputs if each in known
        )
        results = []
        for stored, tensor in zip(operation.outputs, tensors, strict=True):
            require(stored not in known and not stored.data, f"it writes {stored.name!r}, which has a value")
            check_size(stored.name, tensor.shape)
            is_open = is_inferred or stored.dynamic or not stored.shape or min(stored.shape) < 0
            if not tensor.size:
                tensor = Tensor.constant(np.empty(tensor.shape, tensor.dtype))
            elif not is_open and tensor.size == prod(stored.shape):
                tensor = self.draft.reshape(tensor, stored.shape)
            else:
                require(is_open, f"its output has the shape {stored.shape}, but its inputs make {tensor.shape}")
            results.append(_holding(stored, tensor))
        return results

    def _called(self, operation: Operation, known: dict[StoredTensor, Value], key: str) -> list[Value]:
        """The user's function takes the operator's place, and the operator becomes its reference."""
        is_known = operation.operator in OPERATORS
        given = [self.as_stored(each, self._find(known, each).tensor) if each else None for each in operation.inputs]
        with self.draft.block() as expected:
            results = self._results(operation, known) if is_known else []
            if results and not expected and all(each.tensor.storage.is_constant for each in results):
                return results
            made = [
                self.as_stored(stored, each.tensor) for stored, each in zip(operation.outputs, results, strict=False)
            ]
            outputs = [self.draft.copy(each, Tensor.empty(each.shape, each.dtype)) for each in made]
        for stored in () if is_known else operation.outputs:
            check_size(stored.name, stored.shape)
            held = Format.of(stored)
            outputs.append(Tensor.empty(stored.shape, np.uint8 if held.was_unsigned else held.dtype, stored.name))
            self._bounded.spend(outputs[-1].nbytes)
        keeps_state = any(each.storage.is_state for layer in expected for each in (*layer.reads, *layer.writes))
        require(outputs and not keeps_state, "a function cannot replace it, since it keeps state")
        require(len(given) + len(outputs) <= MOST_POINTERS, f"a function can take at most {MOST_POINTERS} tensors")
        inputs = tuple(each and self.draft.dense(each) for each in given)
        self.draft.layers.append(External(self.draft.origin, self._functions[key], inputs, (*outputs,), (*expected,)))
        self.replaced.add(key)
        return [_holding(stored, each) for stored, each in zip(operation.outputs, outputs, strict=True)]

    def _stand_in(self, operation: Operation, known: dict[StoredTensor, Value]) -> None:
        for stored in operation.outputs:
            try:
                held, shape = Format.of(stored), tuple(max(size, 1) for size in stored.shape)
                check_size(stored.name, shape)
            except Unsupported:
                continue
            self._bounded.spend(prod(shape) * held.dtype.itemsize)
            values = random_elements(held.dtype, shape, np.random.default_rng(0), (-1, 1))
            known[stored] = held.holding(Tensor.state(values, stored.name))

    def as_stored(self, stored: StoredTensor, tensor: Tensor) -> Tensor:
        return self.draft.map(load(tensor).bits_as(np.uint8) ^ 128) if stored.type == "uint8" else tensor


def _holding(stored: StoredTensor, tensor: Tensor) -> Value:
    held = Format.of(stored)
    fits = tensor.dtype == held.dtype or tensor.dtype.name == stored.type
    require(fits, f"{stored.name!r} is {stored.type}, and gets {tensor.dtype}")
    return held.holding(tensor)
