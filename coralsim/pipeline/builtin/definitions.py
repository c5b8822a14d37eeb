"""The built-in operators: each is a description of a loop, the same as a layer, and the same in NumPy."""

from collections.abc import Callable, Mapping
from math import log2, prod, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralsim.compiler.graph import Draft, Expression, Tensor, load, total
from coralsim.engines.matrix import BLOCK
from coralsim.pipeline.language.loop import Loop
from coralsim.pipeline.language.spans import Span
from coralsim.pipeline.language.storage import Buffer, Window

Array = NDArray[Any]
Shape = tuple[int, ...]

MOST_SHIFT = 31
# The standard deviation of the product of two random int8 values.
_PRODUCT_SPREAD = 256 * 256 / 12

_REQUANTIZE = """
    vadd.vv v8, v8, v16                     # the bias
    vsetvli zero, zero, e16, m4, ta, ma
    vnclip.wi v0, v8, {shift:<2}                    # shift, round to nearest, and saturate
    vsetvli zero, zero, e8, m2, ta, ma
    vnclip.wi v8, v0, 0
    vmax.vx v8, v8, zero                    # ReLU
"""


class Problem(NamedTuple):
    """What to compute. `shift` is None unless bias, ReLU and requantize are fused."""

    shape: Shape
    shift: int | None
    padding: int


class Definition(NamedTuple):
    dimensions: str
    # The name of each tiled axis, in the order of `tile`, and its extent.
    extents: Callable[[Problem], dict[str, int]]
    # The orders in which the axes of the output may nest.
    orders: tuple[str, ...]
    describe: Callable[[Loop, Problem, Mapping[str, int], str], None]
    as_layer: Callable[[Problem, Draft, Mapping[str, Tensor]], object]
    reference: Callable[[Array, Array, Problem], Array]
    # The products in each sum, or None for an operator that has none.
    depth: Callable[[Shape], int] | None
    granule: int = BLOCK


def spread_of_sums(depth: int) -> float:
    return _PRODUCT_SPREAD * sqrt(depth)


def default_shift(depth: int) -> int:
    """The shift that spreads sums of random operands over the range of int8."""
    return round(log2(spread_of_sums(depth) / 64))


def requantize(sums: Array, bias: Array, shift: int) -> Array:
    rounded: Array = ((sums + bias).astype(np.int64) + (1 << shift >> 1)) >> shift
    return rounded.clip(0, 127).astype(np.int8)


def _load(loop: Loop, source: Window, pad: bool = False) -> Buffer:
    buffer = loop.buffer(f"{source.storage.name}_tile", source.storage.dtype, source.spans)
    loop.copy(source, buffer, pad=pad)
    return buffer


def _finish(loop: Loop, sums: Buffer, shape: Shape, shift: int | None) -> None:
    if shift is not None:
        bias = _load(loop, loop.tensor("bias", "int32", shape[-1])[sums.spans[-1]])
        result = loop.buffer("c_tile", "int8", sums.spans)
        loop.vector("requantize", _REQUANTIZE.format(shift=shift), [sums, bias], result)
        sums = result
    loop.copy(sums, loop.tensor("c", sums.dtype, shape)[sums.spans])


def _axes(loop: Loop, extents: Mapping[str, int], tile: Mapping[str, int], order: str) -> dict[str, Span]:
    return {name: loop.axis(name, extents[name], tile.get(name, 1)) for name in order}


def _describe_gemm(loop: Loop, problem: Problem, tile: Mapping[str, int], order: str) -> None:
    rows, columns, depth = problem.shape
    axes = _axes(loop, {"m": rows, "n": columns, "k": depth}, tile, order + "k")
    m, n, k = axes["m"], axes["n"], axes["k"]
    a = _load(loop, loop.tensor("a", "int8", (rows, depth))[m, k])
    b = _load(loop, loop.tensor("b", "int8", (depth, columns))[k, n])
    sums = loop.buffer("sums", "int32", (m, n))
    loop.matmul(a, b, sums)
    _finish(loop, sums, (rows, columns), problem.shift)


def _product_layer(problem: Problem, draft: Draft, tensors: Mapping[str, Tensor], a: Tensor, b: Tensor) -> None:
    """`b` has the columns first, and then the axes that are summed over."""
    result: Expression = total(np.int32)
    if problem.shift is not None:
        result = (result + load(tensors["bias"])).shift_nearest(problem.shift).saturate(np.int8).maximum(0)
    draft.reduce("add", load(a).cast(np.int32) * load(b).cast(np.int32), len(b.shape) - 1, result, tensors["c"])


def _gemm_layer(problem: Problem, draft: Draft, tensors: Mapping[str, Tensor]) -> None:
    _product_layer(problem, draft, tensors, tensors["a"][:, None], tensors["b"].transposed(1))


def _convolution_layer(problem: Problem, draft: Draft, tensors: Mapping[str, Tensor]) -> None:
    padded = draft.pad(tensors["a"], [(problem.padding, problem.padding)] * 2 + [(0, 0)], 0)
    windows = padded.windows(0, 3).windows(1, 3).transposed(0, 1, 3, 4, 2)
    _product_layer(problem, draft, tensors, windows[:, :, None], tensors["b"].transposed(3))


def _as_gemm(problem: Problem) -> Problem:
    height, width, channels, filters = problem.shape
    return problem._replace(shape=(height * width, filters, channels))


def _gemm_extents(problem: Problem) -> dict[str, int]:
    return dict(zip("mnk", problem.shape, strict=True))


def _multiply(a: Array, b: Array) -> Array:
    # Doubles hold these sums exactly, and NumPy multiplies them far faster than integers.
    product: Array = a.astype(np.float64) @ b.astype(np.float64)
    return product.astype(np.int64).astype(np.int32)


def _convolution_extents(problem: Problem) -> dict[str, int]:
    _, width, channels, filters = problem.shape
    return {"x": width + 2 * problem.padding - 2, "n": filters, "k": channels}


def _describe_convolution(loop: Loop, problem: Problem, tile: Mapping[str, int], order: str) -> None:
    """A tile is a piece of one output row. Its three input rows are loaded once, and multiplied where they lie."""
    height, width, channels, filters = problem.shape
    extents = {"y": height + 2 * problem.padding - 2, **_convolution_extents(problem)}
    axes = _axes(loop, extents, tile, order + "k")
    y, x, n, k = (axes[name] for name in "yxnk")
    halo = range(-problem.padding, 3 - problem.padding)
    a = _load(loop, loop.tensor("a", "int8", (height, width, channels))[y + halo, x + halo, k], pad=True)
    b = _load(loop, loop.tensor("b", "int8", (3, 3, channels, filters))[:, :, k, n])
    sums = loop.buffer("sums", "int32", (y, x, n))
    dy = loop.axis("dy", 3)
    row = y + dy - problem.padding
    if k.ragged:
        dx = loop.axis("dx", 3)
        loop.matmul(a[row, x + dx - problem.padding, k], b[dy, dx, k, n], sums)
    else:
        loop.matmul(a[row, :, k], b[dy, :, k, n], sums, taps=3)
    _finish(loop, sums, (extents["y"], extents["x"], filters), problem.shift)


def _convolve(a: Array, b: Array, problem: Problem) -> Array:
    padded = np.pad(a, [(problem.padding,) * 2] * 2 + [(0, 0)])
    height, width = padded.shape[0] - 2, padded.shape[1] - 2
    sums = np.zeros((height, width, b.shape[-1]), np.int32)
    for dy, dx in np.ndindex(3, 3):
        sums += _multiply(padded[dy : dy + height, dx : dx + width], b[dy, dx])
    return sums


def _describe_add(loop: Loop, problem: Problem, tile: Mapping[str, int], _order: str) -> None:
    count = prod(problem.shape)
    i = loop.axis("i", count, tile["i"])
    a, b = (_load(loop, loop.tensor(name, "int8", count)[i]) for name in "ab")
    result = loop.buffer("c_tile", "int8", i)
    loop.vector("add_tiles", "vsadd.vv v8, v8, v16", [a, b], result)
    loop.copy(result, loop.tensor("c", "int8", count)[i])


DEFINITIONS = {
    "gemm": Definition(
        "M N K",
        _gemm_extents,
        ("mn", "nm"),
        _describe_gemm,
        _gemm_layer,
        lambda a, b, _: _multiply(a, b),
        lambda shape: shape[2],
    ),
    "conv3x3": Definition(
        "H W C F",
        _convolution_extents,
        ("nyx", "yxn"),
        _describe_convolution,
        _convolution_layer,
        _convolve,
        lambda shape: 9 * shape[2],
    ),
    "pointwise": Definition(
        "H W C F",
        lambda problem: _gemm_extents(_as_gemm(problem)),
        ("mn", "nm"),
        lambda loop, problem, tile, order: _describe_gemm(loop, _as_gemm(problem), tile, order),
        _gemm_layer,
        lambda a, b, _: _multiply(a, b),
        lambda shape: shape[2],
    ),
    "add": Definition(
        "",
        lambda problem: {"i": prod(problem.shape)},
        ("i",),
        _describe_add,
        lambda _, draft, tensors: draft.map(load(tensors["a"]).add_saturating(tensors["b"]), tensors["c"]),
        lambda a, b, _: np.clip(a.astype(np.int16) + b, -128, 127).astype(np.int8),
        None,
        granule=128,
    ),
}
