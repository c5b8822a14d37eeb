"""The kinds of layer. Layers run in order, and each reads and writes views of storage.

Several layers may write parts of one storage, and one operator of a model may be any number of layers. No layer writes
what it reads, but for the very element that it is computing.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Literal, NamedTuple, Self

from coralsim.compiler.graph.expression import Expression, tensors_of, with_loads
from coralsim.compiler.graph.panels import as_unpacked
from coralsim.compiler.graph.tensor import Shape, Tensor

Combination = Literal["add", "maximum", "minimum", "multiply"]


@dataclass(frozen=True, eq=False)
class Origin:
    """The operator of the model that some layers stand for, which is a row of the report. `name` is untrusted text."""

    operator: str
    name: str = ""
    shape: Shape = ()


@dataclass(frozen=True, eq=False)
class Layer:
    origin: Origin

    @property
    def reads(self) -> list[Tensor]:
        raise NotImplementedError

    @property
    def writes(self) -> list[Tensor]:
        raise NotImplementedError

    @property
    def macs(self) -> int:
        return 0

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        """The same layer on other views."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Map(Layer):
    """output[i] = result[i]. All that `result` loads has the output's shape. A copy is a map, and so is a fill."""

    output: Tensor
    result: Expression

    @cached_property
    def reads(self) -> list[Tensor]:
        return tensors_of(self.result) + self.tables

    @property
    def tables(self) -> list[Tensor]:
        return tensors_of(self.result, "lookup")

    @property
    def writes(self) -> list[Tensor]:
        return [self.output]

    @property
    def source(self) -> Tensor | None:
        """What it copies, if that is all that it does."""
        return self.result.value if self.result.operation == "load" else None

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        """A table stays as it is."""
        return replace(self, output=view(self.output), result=with_loads(self.result, view))


class Factor(NamedTuple):
    """tensor - centre, in the type of the sum."""

    tensor: Tensor
    centre: int


@dataclass(frozen=True, eq=False)
class Reduce(Map):
    """A map whose `total` combines term[i, k] over all k. What `term` loads has the shape `output.shape + depth`.

    Over sliding windows this is a pool, and with a product as its term a convolution or a product of matrices. The
    order in which floats are combined is left open.
    """

    combine: Combination
    term: Expression

    @cached_property
    def depth(self) -> Shape:
        return tensors_of(self.term)[0].shape[len(self.output.shape) :]

    @cached_property
    def factors(self) -> tuple[Factor, Factor] | None:
        """If it is a sum of products, each side being `load(tensor).cast(type) - centre`, or less."""
        if self.combine != "add" or self.term.operation != "multiply":
            return None
        left, right = map(_as_factor, self.term.operands)
        return (left, right) if left and right else None

    @cached_property
    def in_nibbles(self) -> tuple[Factor, Tensor, Tensor] | None:
        """If it is a sum of products with int4 weights: the other factor, and the weights' pairs and scales."""
        if self.combine != "add" or self.term.operation != "multiply":
            return None
        left, right = _as_factor(self.term.operands[0]), as_unpacked(self.term.operands[1])
        return (left, *right) if left and right else None

    @cached_property
    def reads(self) -> list[Tensor]:
        return [*tensors_of(self.term), *tensors_of(self.result), *self.tables]

    @property
    def tables(self) -> list[Tensor]:
        return tensors_of(self.term, "lookup") + super().tables

    @property
    def macs(self) -> int:
        multiplies = self.factors[0] != self.factors[1] if self.factors else self.in_nibbles
        return self.output.size * prod(self.depth) if multiplies else 0

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        return replace(super().moved(view), term=with_loads(self.term, view))


def _as_factor(node: Expression) -> Factor | None:
    centre = 0
    if node.operation == "subtract" and node.operands[1].operation == "number" and node.dtype.kind == "i":
        node, centre = node.operands[0], node.operands[1].value
    if node.operation == "cast" and node.operands[0].dtype.itemsize < node.dtype.itemsize:
        node = node.operands[0]
    return Factor(node.value, centre) if node.operation == "load" else None


@dataclass(frozen=True, eq=False)
class Gather(Layer):
    """rows[i] = table[indices[i]], or if it `scatters` table[indices[i]] = rows[i].

    `indices` is int32 with one axis. An index outside the table is clipped to it.
    """

    table: Tensor
    indices: Tensor
    rows: Tensor
    scatters: bool = False

    @property
    def reads(self) -> list[Tensor]:
        return [self.rows if self.scatters else self.table, self.indices]

    @property
    def writes(self) -> list[Tensor]:
        return [self.table if self.scatters else self.rows]

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, table=view(self.table), indices=view(self.indices), rows=view(self.rows))


@dataclass(frozen=True, eq=False)
class External(Layer):
    """A call of a user's C function, with a pointer to each input and then to each output. All are dense.

    An input of None is a null pointer. `expected` has layers that give the right outputs, if those are known.
    """

    function: str
    inputs: tuple[Tensor | None, ...]
    outputs: tuple[Tensor, ...]
    expected: tuple[Layer, ...] = ()

    @property
    def reads(self) -> list[Tensor]:
        return list(filter(None, self.inputs))

    @property
    def writes(self) -> list[Tensor]:
        return list(self.outputs)

    @property
    def macs(self) -> int:
        return sum(each.macs for each in self.expected)

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        inputs = tuple(each and view(each) for each in self.inputs)
        return replace(self, inputs=inputs, outputs=tuple(map(view, self.outputs)))


@dataclass(frozen=True, eq=False)
class Control(Layer):
    """`flag` is one bool. Values pass in and out through storage that the layers on both sides know."""

    flag: Tensor
    blocks: tuple[tuple[Layer, ...], tuple[Layer, ...]]

    @cached_property
    def reads(self) -> list[Tensor]:
        return [self.flag, *(each for block in self.blocks for layer in block for each in layer.reads)]

    @cached_property
    def writes(self) -> list[Tensor]:
        return [each for block in self.blocks for layer in block for each in layer.writes]

    def moved(self, view: Callable[[Tensor], Tensor]) -> Self:
        first, second = (tuple(layer.moved(view) for layer in block) for block in self.blocks)
        return replace(self, flag=view(self.flag), blocks=(first, second))


class If(Control):
    """The first block if the flag is set, and otherwise the second."""


class While(Control):
    """The first block, which sets the flag. While that is true, the second block and then the first again."""


def flattened(layers: Iterable[Layer]) -> Iterator[Layer]:
    """The layers, with those inside each `If` and `While` following it."""
    for layer in layers:
        yield layer
        if isinstance(layer, Control):
            yield from flattened(each for block in layer.blocks for each in block)


class End(NamedTuple):
    """An input or an output, which is dense. An integer in it stands for `scale * (integer - zero_point)`."""

    name: str
    tensor: Tensor
    scale: float = 0.0
    zero_point: int = 0


@dataclass(frozen=True, eq=False)
class Graph:
    """One call runs the layers once. The layers of one `Origin` follow each other."""

    inputs: tuple[End, ...]
    outputs: tuple[End, ...]
    layers: tuple[Layer, ...] = field(repr=False)
    operators: tuple[Origin, ...] = field(default=(), repr=False)
    """A front end lists them if some have no layers, as a reshape has none."""

    @property
    def origins(self) -> list[Origin]:
        return list(dict.fromkeys([*self.operators, *(layer.origin for layer in flattened(self.layers))]))

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)
