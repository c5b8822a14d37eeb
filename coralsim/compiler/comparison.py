"""Follows a call with the reference of the graph as it was given, and compares all that reaches memory."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from coralsim.compiler.graph import Array, External, Layer, Reduce, Tensor, reference
from coralsim.compiler.graph.expression import tensors_of
from coralsim.compiler.steps import Jump, Step

# Of the largest result, and of the largest that a sum's terms could add up to.
_FLOAT_TOLERANCE, _SUM_TOLERANCE = 1e-4, 1e-6


class Comparison:
    """Each step starts from what the guest really has, so that one wrong layer does not mark all that follow."""

    def __init__(self, given: Sequence[Layer], read: Callable[[Tensor], Array]) -> None:
        self.values = reference.Values()
        self._given, self._read, self._next = given, read, 0
        self._positions = {layer: index for index, layer in enumerate(given)}

    def after(self, step: Step) -> str | None:
        """What is wrong with the step that has just run."""
        self.run_until(step.position + 1)
        layer = step.layer
        if isinstance(layer, Jump) and not (layer.flag and self._read(layer.flag).item()):
            self._next = self._positions[layer.target]
        if isinstance(layer, External):
            meanings, is_known = self._given[step.position].writes, bool(layer.expected)
        else:
            meanings, is_known = [step.meaning] if step.meaning else [], True
        problem = None
        for written, meaning in zip(layer.writes, meanings, strict=False):
            if written == meaning and written.size > written.storage.size:
                # The rows of a scatter's table may overlap many times over.
                written = meaning = Tensor.over(written.storage)
            found, expected = self._read(written), self.values.of(meaning)
            if is_known and not problem and difference(found, expected):
                problem = difference(found, expected, self._rounding(layer))
            expected[...] = found
        return problem

    def run_until(self, position: int) -> None:
        for layer in self._given[self._next : position]:
            reference.run(layer, self.values)
        self._next = max(self._next, position)

    def _rounding(self, layer: Layer) -> float:
        """How far the order of a sum of floats can move a result."""
        if not isinstance(layer, Reduce) or layer.term.dtype.kind != "f":
            return 0
        if layer.output.dtype.kind != "f":
            return 1
        largest = [float(np.abs(self._read(each.distinct()).astype(float)).max()) for each in tensors_of(layer.term)]
        return _SUM_TOLERANCE * prod(largest) * prod(layer.depth)


def difference(found: Array, expected: Array, allowed: float = 0) -> str | None:
    """Floats may differ by rounding beyond what is allowed."""
    if np.array_equal(found, expected):
        return None
    first, second = (np.atleast_1d(each).astype(np.float64) for each in (found, expected))
    if expected.dtype.kind == "f":
        allowed += _FLOAT_TOLERANCE * np.abs(second[np.isfinite(second)]).max(initial=0) + np.finfo("f4").tiny
    wrong = ~np.isclose(first, second, 0, allowed, equal_nan=True) if allowed else np.atleast_1d(found != expected)
    if not wrong.any():
        return None
    index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    count = f"{wrong.sum():,} of {wrong.size:,} elements differ from the reference"
    return f"{count}; at {index} it has {np.atleast_1d(found)[index]} for {np.atleast_1d(expected)[index]}"
