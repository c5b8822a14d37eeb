"""The tensors of a model, with the real numbers that their elements stand for."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coralsim.compiler.graph import Array, Expression, Shape, Tensor, load
from coralsim.compiler.graph.expression import FLOAT32
from coralsim.compiler.graph.functions import centred, nearest_away, to_quantized
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.sizes import ceil_div
from coralsim.errors import CoralsimError
from coralsim.network.model_file import MOST_AXES, Damaged, StoredTensor

LARGEST_TENSOR = 64 << 20
"""In elements."""

TYPES = ("int8", "int16", "int32", "uint32", "int64", "float32", "bool")
# The handle of a variable is its number.
_HELD_AS = {"uint8": "int8", "int4": "int8", "float16": "float32", "resource": "int32"}


class Unsupported(CoralsimError):
    """A constraint that one operation breaks."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def check_size(name: str, shape: Shape) -> None:
    if len(shape) > MOST_AXES or min(shape, default=0) < 0:
        raise Unsupported(f"{name!r} has the shape {shape}: it needs at most {MOST_AXES} axes, and none negative")
    if (size := math.prod(each or 1 for each in shape)) > LARGEST_TENSOR:
        raise CoralsimError(
            f"the model is too large: {name!r} has {size:,} elements, and the limit is {LARGEST_TENSOR:,}"
        )


@dataclass(frozen=True)
class Format:
    """How a tensor holds numbers. One of uint8 is held as int8, less 128, so that operators need not know that type."""

    name: str
    dtype: DType
    scales: Array
    zero_point: int = 0
    was_unsigned: bool = False

    @classmethod
    def of(cls, stored: StoredTensor) -> "Format":
        require(stored.type in (*TYPES, *_HELD_AS), f"{stored.name!r} is {stored.type}")
        dtype, was_unsigned = np.dtype(_HELD_AS.get(stored.type, stored.type)), stored.type == "uint8"
        if dtype.kind != "i":
            return cls(stored.name, dtype, np.empty(0))
        zero_point = sum(stored.zero_points[:1].tolist()) - 128 * was_unsigned
        fits = np.iinfo(dtype).min <= zero_point <= np.iinfo(dtype).max
        require(fits, f"the zero point of {stored.name!r} is no {stored.type}")
        return cls(stored.name, dtype, stored.scales.astype(np.float64), zero_point, was_unsigned)

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def is_quantized(self) -> bool:
        return self.dtype.kind == "i" and self.dtype.itemsize <= 2

    @property
    def scale(self) -> float:
        require(self.scales.size, f"{self.name!r} has no scale")
        scale = float(self.scales.flat[0])
        require(0 < scale < math.inf, f"the scale of {self.name!r} is {scale}")
        return scale

    def is_like(self, other: "Format") -> bool:
        mine, others = ((each.dtype, each.zero_point, each.scales[:1].tolist()) for each in (self, other))
        return mine == others

    def holding(self, tensor: Tensor) -> "Value":
        return Value(self.name, self.dtype, self.scales, self.zero_point, self.was_unsigned, tensor=tensor)

    def from_steps(self, steps: Expression) -> Expression:
        """This tensor's stored value, from an int32 that counts steps of its scale."""
        return to_quantized(steps, self.zero_point, self.dtype)

    def from_real(self, real: Expression) -> Expression:
        return real if self.is_float else self.from_steps(nearest_away(real / self.scale))

    def nearest(self, real: Array) -> Array:
        """`from_real`, of constants."""
        limits = np.iinfo(self.dtype)
        steps = nearest(np.clip(real.astype(np.float32) / np.float32(self.scale), -(2**17), 2**17))
        return np.asarray(np.clip(steps + self.zero_point, limits.min, limits.max), self.dtype)


@dataclass(frozen=True, kw_only=True)
class Value(Format):
    tensor: Tensor

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def raw(self) -> Expression:
        return load(self.tensor)

    @property
    def steps(self) -> Expression:
        """Less the zero point, as int32."""
        return centred(self.tensor, self.zero_point)

    @property
    def real(self) -> Expression:
        return self.raw if self.is_float else self.steps.cast(FLOAT32) * self.scale

    def viewed(self, tensor: Tensor) -> Self:
        return replace(self, tensor=tensor)


def nearest(values: Array) -> Array:
    """C's `round`, whose ties go away from zero. NumPy's go to even."""
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * (values - whole)))


def constant_of(stored: StoredTensor) -> Value:
    held = Format.of(stored)
    check_size(stored.name, stored.shape)
    require(not stored.sparse, f"{stored.name!r} is stored sparse: convert the model without EXPERIMENTAL_SPARSITY")
    require(stored.type != "resource", f"the variable {stored.name!r} has no VAR_HANDLE")
    size = math.prod(stored.shape)
    needed = ceil_div(size, 2) if stored.type == "int4" else size * np.dtype(stored.type).itemsize
    if len(stored.data) != needed:
        raise Damaged(f"{stored.name!r} has {len(stored.data):,} bytes of data, and its shape needs {needed:,}")
    if stored.type == "int4":
        pairs = np.frombuffer(stored.data, np.int8)
        values = np.stack([pairs << 4, pairs], -1).ravel()[:size] >> 4
    else:
        values = np.frombuffer(stored.data, "u1" if stored.type == "bool" else stored.type)
        values = (values ^ 128 if held.was_unsigned else values).astype(held.dtype, copy=False)
    # The converter gives a constant of int16 zeros the scale 0.
    held = replace(held, scales=np.where(held.scales == 0, 1e-30, held.scales))
    return held.holding(Tensor.constant(values.reshape(stored.shape), stored.name))


def random_elements(dtype: DType, shape: Shape, random: np.random.Generator, span: tuple[float, float]) -> Array:
    """Any value of a type that may be quantized. A float is within `span`, and a wide integer is a small index."""
    if dtype.kind == "f":
        return np.asarray(random.uniform(*span, shape), dtype)
    if dtype.kind == "b" or dtype.itemsize > 2:
        return np.asarray(random.integers(0, 2 if dtype.kind == "b" else 10, shape), dtype)
    return np.asarray(random.integers(0, 256**dtype.itemsize, shape, f"u{dtype.itemsize}")).view(dtype)
