"""A graph while a front end makes it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from coralsim.compiler.graph import reference
from coralsim.compiler.graph.expression import Expression, load, number, tensors_of, total, with_loads
from coralsim.compiler.graph.layers import Combination, End, Gather, Graph, Layer, Map, Origin, Reduce
from coralsim.compiler.graph.tensor import Shape, Tensor


class Draft:
    """New layers get the present `origin`. One that reads only constants is computed at once, and gives a constant.

    A method returns its output: the view `into`, or else a new tensor.
    """

    def __init__(self, origin: Origin | None = None) -> None:
        self.origin = origin or Origin("")
        self.layers: list[Layer] = []

    def map(self, result: Expression, into: Tensor | None = None) -> Tensor:
        output = into or Tensor.empty(_shape_of(result), result.dtype, self.origin.name)
        return self._add(Map(self.origin, output, _broadcast(result, output.shape)), into)

    def reduce(
        self,
        combine: Combination,
        term: Expression,
        axes: int,
        result: Expression | None = None,
        into: Tensor | None = None,
    ) -> Tensor:
        """Over the term's last `axes` axes. `result` is what to make of `total(term.dtype)`."""
        result = total(term.dtype) if result is None else result
        shape = _shape_of(term)
        kept, depth = shape[: len(shape) - axes], shape[len(shape) - axes :]
        output = into or Tensor.empty(kept, result.dtype, self.origin.name)
        term = _broadcast(term, output.shape + depth)
        return self._add(Reduce(self.origin, output, _broadcast(result, output.shape), combine, term), into)

    def gather(self, table: Tensor, indices: Tensor, into: Tensor | None = None) -> Tensor:
        rows = into or Tensor.empty((indices.size, *table.shape[1:]), table.dtype, self.origin.name)
        return self._add(Gather(self.origin, table, indices, rows), into)

    def scatter(self, rows: Tensor, indices: Tensor, table: Tensor) -> None:
        self.layers.append(Gather(self.origin, table, indices, rows, scatters=True))

    def copy(self, source: Tensor, into: Tensor | None = None) -> Tensor:
        """It costs nothing where the source can be written there in the first place."""
        return self.map(load(source), into)

    def dense(self, source: Tensor) -> Tensor:
        return source if source.is_dense else self.copy(source)

    def reshape(self, source: Tensor, shape: Sequence[int]) -> Tensor:
        return source.reshaped(shape) or self.reshape(self.copy(source), shape)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(constants := [data for part in parts if (data := part.data) is not None]) == len(parts):
            return Tensor.constant(np.concatenate(constants, axis), self.origin.name)
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        output, start = Tensor.empty(shape, parts[0].dtype, self.origin.name), 0
        for part in parts:
            if part.size:
                self.copy(part, output.sliced(axis, start, start := start + part.shape[axis]))
        return output

    def pad(self, source: Tensor, widths: Sequence[tuple[int, int]], fill: int | float) -> Tensor:
        """`widths` has the elements before and after, for each axis. A convolution or a pool pads in this way too."""
        if not any(map(any, widths)):
            return source
        if (data := source.data) is not None:
            return Tensor.constant(np.pad(data, widths, constant_values=fill), self.origin.name)
        shape = [size + sum(added) for size, added in zip(source.shape, widths, strict=True)]
        inside = output = Tensor.empty(shape, source.dtype, self.origin.name)
        for axis, (before, after) in enumerate(widths):
            end = shape[axis] - after
            for border in inside.sliced(axis, 0, before), inside.sliced(axis, end, shape[axis]):
                if border.size:
                    self.map(number(fill, source.dtype), border)
            inside = inside.sliced(axis, before, end)
        self.copy(source, inside)
        return output

    @contextmanager
    def block(self) -> Iterator[list[Layer]]:
        """Layers that are made inside go in the list that it gives, for an `If` or a `While`."""
        outer, origin = self.layers, self.origin
        self.layers = []
        try:
            yield self.layers
        finally:
            self.layers, self.origin = outer, origin

    def finish(self, inputs: Sequence[End], outputs: Sequence[End]) -> Graph:
        """Each output is all of a storage that no other has. Only if there are no layers may that be an input's."""
        taken, ends = {end.tensor.storage for end in inputs if self.layers}, []
        for end in outputs:
            tensor = end.tensor
            if tensor.storage in taken or tensor.storage.data is not None or not tensor.is_whole:
                tensor = self.copy(tensor, Tensor.empty(tensor.shape, tensor.dtype, end.name))
            taken.add(tensor.storage)
            ends.append(end._replace(tensor=tensor))
        return Graph(tuple(inputs), tuple(ends), tuple(self.layers))

    def _add(self, layer: Layer, into: Tensor | None) -> Tensor:
        (output,) = layer.writes
        assert not isinstance(layer, Map) or layer.result.dtype == output.dtype
        if into or not all(each.storage.is_constant for each in layer.reads):
            self.layers.append(layer)
            return output
        values = reference.Values()
        reference.run(layer, values)
        return replace(output, storage=replace(output.storage, data=values[output.storage]))


def _shape_of(expression: Expression) -> Shape:
    return np.broadcast_shapes(*(each.shape for each in tensors_of(expression)))


def _broadcast(expression: Expression, shape: Shape) -> Expression:
    return with_loads(expression, lambda tensor: tensor.broadcast_to(shape))
