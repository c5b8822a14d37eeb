"""A network's inputs and outputs: their names, and inputs that are checked if given, and seeded and random if not."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from coralsim.compiler.graph import Array
from coralsim.errors import CoralsimError, suggest
from coralsim.network.operators.values import nearest, random_elements
from coralsim.network.reading import Model
from coralsim.text import printable

Inputs = Array | Sequence[Array] | Mapping[str, Array] | None


class End(NamedTuple):
    """An input or an output, at `symbol`. An integer stands for the real number `scale * (integer - zero_point)`.

    `name` is from the model's signature, or else the tensor's own. `scale` is 0 if it is not quantized.
    """

    symbol: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    scale: float
    zero_point: int

    def real(self, values: Array) -> Array:
        real = values.astype(np.float64)
        return (real - self.zero_point) * self.scale if self.scale else real

    def quantized(self, real: Array) -> Array:
        """The nearest values of its type."""
        if self.dtype.kind == "f":
            return real.astype(self.dtype)
        if not self.scale or np.isnan(real).any():
            raise CoralsimError(
                f"the input {self.name!r} {'holds a NaN' if self.scale else 'has no scale to quantize by'}"
            )
        return self._steps(real).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max).astype(self.dtype)

    def count_clipped(self, real: Array) -> int:
        return int((self.quantized(real) != self._steps(real)).sum()) if self.scale else 0

    def _steps(self, real: Array) -> Array:
        return nearest(np.clip(real.astype(np.float64) / self.scale, -(2.0**40), 2.0**40)) + self.zero_point


def place_of(name: str, ends: Sequence[End], kind: str) -> int:
    """The index of the input or output that has this name, or else this symbol."""
    for names in [end.name for end in ends], [end.symbol for end in ends]:
        if names.count(name) == 1:
            return names.index(name)
    known = [printable(end.name) for end in ends]
    raise CoralsimError(f"no one {kind} is named {name!r}: the model has {', '.join(known)}{suggest(name, known)}")


def random_inputs(model: Model, seed: int = 0) -> list[Array]:
    random, ends = np.random.default_rng(seed), zip(model.graph.inputs, model.spans, strict=True)
    return [random_elements(end.tensor.dtype, end.tensor.shape, random, span) for end, span in ends]


def checked_calls(ends: Sequence[End], given: Inputs) -> tuple[list[list[Array]], bool]:
    """The inputs of each call, and whether they came with a leading axis, as a stream. Nothing is cast."""
    if isinstance(given, Mapping):
        placed = {place_of(name, ends, "input"): array for name, array in given.items()}
        given = [placed[index] for index in sorted(placed)]
    arrays = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(each, np.ndarray | np.generic) for each in arrays):
        raise CoralsimError("an input must be a NumPy array, and several inputs a list or a dict of arrays")
    if len(arrays) != len(ends):
        wanted = "; ".join(f"{each.name!r}, {each.dtype} of {each.shape}" for each in ends)
        raise CoralsimError(f"the model takes {len(ends)} input(s), and got {len(arrays)}: {wanted}")
    checked = [_checked(end, np.asarray(array)) for end, array in zip(ends, arrays, strict=True)]
    counts = {array.shape[: array.ndim - len(end.shape)] for end, array in zip(ends, checked, strict=True)}
    if len(counts) > 1 or (0,) in counts:
        shapes = "; ".join(f"{end.name!r} has {array.shape}" for end, array in zip(ends, checked, strict=True))
        raise CoralsimError(f"in a stream every input needs a leading axis of one length, which is not 0: {shapes}")
    if counts <= {()}:
        return [checked], False
    return [[np.asarray(each) for each in call] for call in zip(*checked, strict=True)], True


def _checked(end: End, array: Array) -> Array:
    same_type = array.dtype.newbyteorder("=") == end.dtype
    if not same_type or end.shape not in (array.shape, array.shape[1:]):
        message = f"the input {end.name!r} is {end.dtype} of {end.shape}, and got {array.dtype} of {array.shape}"
        if not same_type and end.scale:
            message += (
                f". To quantize a real x: round(x / {end.scale:.9g}) + {end.zero_point}, clipped, as --quantize does"
            )
        elif (1, *array.shape) == end.shape:
            message += ". Add the batch axis, as in x[None]"
        elif (1, *array.shape[1:]) == end.shape:
            message += ". For a stream of calls, keep the batch axis, as in x[:, None]"
        raise CoralsimError(message)
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise CoralsimError(f"the input {end.name!r} holds a NaN")
    return np.asarray(array, end.dtype, order="C")


def as_held(arrays: Sequence[Array]) -> list[Array]:
    """The arrays as generated code holds them. It has an int64 in two halves."""
    return [each[..., None].view(np.int32) if each.dtype == np.int64 else each for each in arrays]
