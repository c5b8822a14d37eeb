"""A sum of products, with its axes sorted by what they are to the two factors."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from coralsim.compiler.graph import Array, Expression, Layer, Reduce, Shape, Tensor
from coralsim.compiler.graph.expression import rewritten, tensors_of, with_loads
from coralsim.compiler.graph.layers import Factor
from coralsim.compiler.graph.tensor import merged_axes


@dataclass(frozen=True)
class Product:
    """total[batch, rows, columns] is the sum over `depth` of left[batch, rows] * right[batch, columns].

    The output and all that `result` loads have the shape `batch + rows + columns`, and the factors have `depth` after
    that. Each of these is as few axes as the views allow, the widest stride first, and only `batch` may have none.
    If one factor is constant, it is the right. So a convolution's pixels are rows, and a depthwise layer's channels
    are a batch.
    """

    output: Tensor
    result: Expression
    left: Factor
    right: Factor
    batch: Shape
    rows: Shape
    columns: Shape
    depth: Shape

    @classmethod
    def of(cls, layer: Layer, swapped: bool = False) -> "Product | None":
        """The layer as a product.

        If neither factor is constant, the right varies along the last axis unless `swapped`.
        """
        if not isinstance(layer, Reduce) or not layer.factors:
            return None
        output, rank = layer.output, len(layer.output.shape)
        order = sorted((axis for axis in range(rank) if output.strides[axis]), key=lambda a: -abs(output.strides[a]))
        left, right = sorted(
            layer.factors,
            key=lambda each: (each.tensor.data is not None, [bool(each.tensor.strides[a]) for a in order[::-1]]),
            reverse=swapped,
        )
        tensors = [left.tensor, right.tensor, output, *tensors_of(layer.result)]

        def merged(axes: list[int], views: list[Tensor]) -> list[tuple[int, Shape]]:
            sizes = tuple(left.tensor.shape[axis] for axis in axes)
            return merged_axes(sizes, [tuple(each.strides[axis] for axis in axes) for each in views])

        single = [(1, (0,) * len(tensors))]
        batch = merged([a for a in order if left.tensor.strides[a] and right.tensor.strides[a]], tensors)
        rows = merged([a for a in order if not right.tensor.strides[a]], tensors) or single
        columns = (
            merged([a for a in order if right.tensor.strides[a] and not left.tensor.strides[a]], tensors) or single
        )
        terms = sorted(range(rank, len(left.tensor.shape)), key=lambda axis: -abs(left.tensor.strides[axis]))
        depth = merged(terms, tensors[:2]) or single

        def view(index: int) -> Tensor:
            axes = batch + rows + columns + depth * (index < 2)
            return replace(tensors[index], shape=tuple(n for n, _ in axes), strides=tuple(s[index] for _, s in axes))

        return cls(
            view(2),
            with_loads(layer.result, lambda tensor: view(tensors.index(tensor, 2))),
            Factor(view(0), left.centre),
            Factor(view(1), right.centre),
            *(tuple(size for size, _ in axes) for axes in (batch, rows, columns, depth)),
        )

    @property
    def weights(self) -> Array | None:
        """The right factor as it is stored, if that is constant, with the shape `batch + columns + depth`."""
        return self.without_rows(self.right.tensor).data

    @property
    def key(self) -> Hashable:
        """What `weights` and `start` depend on, which is the same for all stripes of a layer."""
        addends = tuple(self.without_rows(each) if isinstance(each, Tensor) else each for each in self._biased[0])
        return self.without_rows(self.right.tensor), self.right.centre, self.left.centre, addends

    def without_rows(self, tensor: Tensor) -> Tensor:
        """Its first row."""
        return tensor[(*[slice(None)] * len(self.batch), *[0] * len(self.rows))]

    def is_per_column(self, tensor: Tensor) -> bool:
        """Whether it is a constant that is the same in every row."""
        return tensor.data is not None and not any(tensor.strides[len(self.batch) :][: len(self.rows)])

    @property
    def finish(self) -> Expression:
        """`result`, for a total that began at `start`."""
        return self._biased[1]

    def start(self) -> Array:
        """The bias, with the shape `batch + columns`, in the type of the sum.

        With `weights`, it also stands for the left centre: what remains to add is left * (weights - right centre).
        """
        dtype = next((node.dtype for node in self.result.nodes if node.operation == "total"), np.dtype(np.int32))
        start = np.zeros(self.batch + self.columns, np.float32 if dtype.kind == "f" else np.int64)
        for each in self._biased[0]:
            start += np.asarray(self.without_rows(each).data if isinstance(each, Tensor) else each)
        if self.left.centre and (weights := self.weights) is not None:
            sums = weights.sum(tuple(range(-len(self.depth), 0)), np.int64)
            start -= self.left.centre * (sums - self.right.centre * prod(self.depth))
        return start.astype(dtype)

    @cached_property
    def _biased(self) -> tuple[list[Tensor | float], Expression]:
        """The constants that `result` first adds to the total, and what it does then."""
        addends: list[Tensor | float] = []
        result = self.result
        while True:
            users = [node for node in result.nodes if any(each.operation == "total" for each in node.operands)]
            if len(users) != 1 or users[0].operation != "add":
                return addends, result
            bias, total = sorted(users[0].operands, key=lambda each: each.operation == "total")
            if bias.operation != "number" and not (bias.operation == "load" and self.is_per_column(bias.value)):
                return addends, result
            addends.append(bias.value)
            result = rewritten(result, lambda node: total if node is users[0] else node)  # noqa: B023
