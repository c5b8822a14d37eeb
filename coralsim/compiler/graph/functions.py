"""Functions that front ends share, as expressions."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from coralsim.compiler.graph.expression import INT32, Expression, load
from coralsim.compiler.graph.tensor import Tensor


def centred(tensor: Tensor, zero_point: int = 0, dtype: DTypeLike = INT32) -> Expression:
    """The product of two of these is the term that the fast kernels take."""
    wide = load(tensor).cast(dtype)
    return wide - zero_point if zero_point else wide


def rescale(values: Expression, multiplier: ArrayLike, shift: ArrayLike) -> Expression:
    """An int32 times `multiplier * 2 ** (shift - 31)`, rounded twice as TFLite Micro rounds it.

    `multiplier` is in [0, 2 ** 31) and `shift` in [-31, 30]. Arrays give one of each for each channel.
    """
    left, right = np.maximum(shift, 0), np.maximum(np.negative(shift), 0)
    high = (values << left if left.any() else values).multiply_fraction(np.asarray(multiplier))
    return high.shift_away(right) if right.any() else high


def to_quantized(
    values: Expression, zero_point: int, dtype: DTypeLike, clamp: tuple[int, int] | None = None
) -> Expression:
    """An int32 plus the zero point, as the nearest value of the type within `clamp`."""
    result = (values.add_saturating(zero_point) if zero_point else values).saturate(dtype)
    return result if clamp is None else result.clip(*clamp)
