"""Weights in panels: for each input, those of `PANEL` outputs lie together, so that a product reads them in order.

In int4 a byte has the weights of two inputs, and each `GROUP` inputs of an output have an int8 scale.
"""

import numpy as np

from coralsim.compiler.graph.expression import INT8, INT32, Expression, load
from coralsim.compiler.graph.tensor import Array, Tensor

PANEL, GROUP = 64, 16

_SHIFTS = Tensor.constant(np.array([4, 0], INT8), "nibbles")


def pack_nibbles(integers: Array) -> Array:
    """Pack int8 values by group, input and lane, two to a byte. The first of two inputs gets the low bits."""
    return np.asarray(integers[:, ::2] & 15 | integers[:, 1::2] << 4)


def unpacked(pairs: Tensor, scales: Tensor) -> Expression:
    """The int32 weights. Both tensors end in an axis of one element, which becomes that of a pair's two inputs."""
    return (load(pairs) << _SHIFTS >> 4).cast(INT32) * load(scales).cast(INT32)


def as_unpacked(weights: Expression) -> tuple[Tensor, Tensor] | None:
    """The pairs and the scales, if `unpacked` made this."""
    match weights:
        case Expression(
            "multiply",
            operands=(
                Expression(
                    "cast",
                    operands=(
                        Expression(
                            "shift_right",
                            operands=(Expression("shift_left", operands=(pairs, shifts)), Expression(value=4)),
                        ),
                    ),
                ),
                Expression("cast", operands=(Expression("load", value=scales),)),
            ),
        ) if pairs.operation == shifts.operation == "load" and shifts.value.storage is _SHIFTS.storage:
            return pairs.value, scales
    return None
