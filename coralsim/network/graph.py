"""A network as code generation sees it: a few kinds of layer, with every scale already turned into integers.

Tensors are dense and row-major. A layer reads `inputs`, which may be constants, and writes all of `output`.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

ADD_HEADROOM = 20
"""The bits that `Add` shifts each operand left by, before it scales it."""


@dataclass(frozen=True, eq=False)
class Tensor:
    """An array of the network: int8, or uint8 or float32 at its ends. It equals only itself."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    scale: float = 0.0
    zero_point: int = 0
    data: Array | None = None
    """The value of a constant, in `shape`."""

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Rescale:
    """Multiplication of an int32 by `multiplier * 2 ** (shift - 31)`, rounded twice as TFLite Micro does it.

        high = ((x << max(shift, 0)) * multiplier + 2 ** 30) >> 31      the left shift wraps at 32 bits
        result = high / 2 ** max(-shift, 0), to nearest, ties away from zero

    `multiplier` is in [0, 2 ** 31), and `shift` in [-31, 30].
    """

    multiplier: int
    shift: int


@dataclass(frozen=True)
class Window:
    """How a kernel slides over NHWC. Pairs are (rows, columns). A tap in the padding contributes nothing."""

    size: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, bottom, left and right: as far as the windows reach past the input, and never negative."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer:
    operator: str
    """TFLite's name, such as CONV_2D."""
    name: str
    """From the file, and so untrusted text."""
    inputs: tuple[Tensor, ...]
    output: Tensor

    @property
    def macs(self) -> int:
        return 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Clamped(Layer):
    """A layer whose last step is to clamp to `clamp`, both ends included, which is its fused activation."""

    clamp: tuple[int, int] = (-128, 127)


@dataclass(frozen=True, eq=False, kw_only=True)
class Weighted(Clamped):
    """output = rescale(bias + sum of (input - its zero point) * weight) + the output's zero point.

    `bias`, `multipliers` and `shifts` are int32, one for each output channel. The last two mean what `Rescale` does.
    """

    input_shape: tuple[int, int, int, int]
    output_shape: tuple[int, int, int, int]
    """NHWC views of the two tensors, whose own shapes may have another rank."""
    window: Window
    weights: NDArray[np.int8]
    bias: NDArray[np.int32]
    multipliers: NDArray[np.int32]
    shifts: NDArray[np.int32]
    groups: int = 1
    """It only counts the MACs: a grouped convolution's `weights` has zeros for the channels of other groups."""

    @property
    def macs(self) -> int:
        return prod(self.output_shape[:3]) * self.weights.size // self.groups


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Weighted):
    """`weights` is OHWI. A product of M rows with constant weights is a 1x1 convolution of (1, 1, M, K)."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Depthwise(Weighted):
    """`weights` is HWO, and output channel `o` reads input channel `o // depth_multiplier`."""

    @property
    def depth_multiplier(self) -> int:
        return self.output_shape[3] // self.input_shape[3]


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Clamped):
    """output[b] = rescale((left[i] - its zero point) @ (right[j] - its zero point)) + the output's zero point.

    `batches[b]` is (i, j). A left matrix is (rows, depth) and a right one (depth, columns), unless it is stored
    transposed. An output matrix is (rows, columns).
    """

    rows: int
    depth: int
    columns: int
    batches: tuple[tuple[int, int], ...]
    left_transposed: bool
    right_transposed: bool
    rescale: Rescale

    @property
    def macs(self) -> int:
        return self.output.size * self.depth


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Clamped):
    """The maximum or the average of the taps that lie inside the NHWC input. Zero points play no part.

    An average is divided by the number of those taps, to nearest, ties away from zero.
    """

    window: Window
    average: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class Mean(Clamped):
    """output = rescale(sum over `axes` of (input - its zero point)) + the output's zero point."""

    axes: tuple[int, ...]
    """Ascending, and not negative."""
    rescale: Rescale
    """It includes the division."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(Clamped):
    """output = rescale(a + b, or a - b) + the output's zero point, with NumPy's broadcasting.

    a and b are `input_rescales[i]((inputs[i] - its zero point) << ADD_HEADROOM)`. No shift is positive.
    """

    input_rescales: tuple[Rescale, Rescale]
    rescale: Rescale
    subtract: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class Multiply(Clamped):
    """output = rescale((a - its zero point) * (b - its zero point)) + the output's zero point, with broadcasting."""

    rescale: Rescale


@dataclass(frozen=True, eq=False, kw_only=True)
class Softmax(Layer):
    """Along the last axis, in fixed point. `reference.softmax` spells out the sum and its reciprocal."""

    exponentials: NDArray[np.int32]
    """256 values in Q0.31, indexed by the row's maximum less the element."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Layer):
    """Any function from a byte to a byte."""

    table: Array
    """256 values of the output's type, indexed by the input's byte, read as unsigned."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Quantize(Layer):
    """float32 to bytes: the float32 quotient input / output.scale, rounded away from zero at ties, plus the zero point.

    With no division, that is the least value of the output's type plus the number of `thresholds` <= input.
    """

    thresholds: NDArray[np.float32]
    """255 values, ascending."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Dequantize(Layer):
    """Bytes to float32."""

    table: NDArray[np.float32]
    """256 values, indexed by the input's byte, read as unsigned."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reshape(Layer):
    """The same bytes under another shape."""


@dataclass(frozen=True)
class Piece:
    """A strided copy. For each index below `extents`, with offsets and strides in elements:

        output[offset + index . strides] = source[source_offset + index . source_strides]

    There is at least one axis, and the outermost comes first. A source stride may be zero or negative.
    """

    extents: Shape
    source: Tensor
    source_offset: int
    source_strides: tuple[int, ...]
    offset: int
    strides: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Rearrange(Layer):
    """Movement of bytes. The pieces do not overlap, and what they leave out is `fill`."""

    pieces: tuple[Piece, ...]
    fill: int | None = None
    """None if the pieces cover the output."""


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in an order in which they can run. Each tensor is an input, a constant, or the output of one layer."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    layers: tuple[Layer, ...]

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)
