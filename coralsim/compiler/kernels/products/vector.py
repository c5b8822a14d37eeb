"""Which designs are worth trying for a product on the vector unit, by the kind of layer that it is."""

from collections.abc import Iterator
from math import prod

import numpy as np

from coralsim.compiler.graph import Layer, Reduce, Tensor
from coralsim.compiler.graph.expression import FLOAT32, INT8, INT16, INT32, UINT8
from coralsim.compiler.graph.layers import Factor
from coralsim.compiler.kernels.formula import Split, split
from coralsim.compiler.kernels.products.blocks import stage_for
from coralsim.compiler.kernels.products.design import Design, Load, Side, Turn
from coralsim.compiler.kernels.products.panel import fits_in_groups
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.products.way import LINES, ROWS, WIDTH, Way, ways
from coralsim.compiler.kernels.walk import Access
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

_MOST_UNROLLED_TAPS, _LONGEST_UNROLLED_RUN = 25, 10
_MOST_OFFERED = 4


def offer(layer: Layer, target: Target) -> list[Stage]:
    product = Product.of(layer)
    if not product or not isinstance(layer, Reduce) or not _has_kernel(product, layer):
        return []
    first = np.expand_dims(product.start(), tuple(range(len(product.batch), len(product.batch + product.rows))))
    start = Tensor.constant(first if first.any() else np.zeros((), first.dtype)).broadcast_to(product.output.shape)
    finish, stages = split(product.finish), dict[object, Stage]()
    for plain in ways(product, [start, *finish.loads]):
        for way in filter(None, (plain, plain.with_shared_taps())):
            for design in _designs(way, finish):
                if stage := stage_for(way, design, finish):
                    stages[design] = min(stages.get(design, stage), stage, key=_cycles)
    return sorted(stages.values(), key=_cycles)[:_MOST_OFFERED]


def _cycles(stage: Stage) -> float:
    return stage.cycles(stage.extents)


def _has_kernel(product: Product, layer: Reduce) -> bool:
    def fits(factor: Factor, is_folded: bool) -> bool:
        dtype = factor.tensor.dtype
        if layer.term.dtype != INT32:
            return layer.term.dtype == dtype == FLOAT32
        if dtype in (INT8, UINT8):
            return is_folded or np.iinfo(dtype).min <= factor.centre <= np.iinfo(dtype).max
        return dtype == INT16 and (is_folded or not factor.centre)

    has_total = any(node.operation == "total" for node in product.finish.nodes)
    factors = product.left.tensor, product.right.tensor
    moves = all(all(each.strides[-len(product.depth) :]) for each in factors) or product.depth == (1,)
    return has_total and moves and fits(product.left, product.weights is not None) and fits(product.right, False)


def _designs(way: Way, finish: Split) -> Iterator[Design]:
    def side(name: str, factor: Factor) -> Side:
        tensor = factor.tensor
        has_runs = tensor.strides[-2] == 1 and elements > 1
        spacing = min(abs(way.lane_stride(tensor)) + 1 & ~1, 16)
        spacing = 1 if way.lane_stride(tensor) == 1 else spacing or 2 * (name == "shared")
        return Side(Access(name, tensor.dtype, spacing), bool(factor.centre), has_runs)

    def load(name: str, tensor: Tensor) -> Load:
        is_packed = way.is_steady(tensor) and tensor.data is not None
        return Load(
            Access.of(name, tensor.dtype, is_packed or way.lane_stride(tensor)), is_packed, way.is_steady(tensor)
        )

    if not (turn := _turn(way)):
        return
    elements = turn.elements
    own, shared = side("own", way.own), side("shared", way.shared)
    start, *loads = (load(f"input{index}", each) for index, each in enumerate(way.loads))
    weights, groups = way.shared.tensor.distinct().data, _groups(way, turn)
    weight_bits = 0
    if weights is not None:
        shared, weight_bits = (
            shared._replace(access=shared.access._replace(spacing=1), has_runs=False),
            8 * weights.itemsize,
        )
        if weights.dtype == INT8 and len(turn.steps) % 2 == 0 and weights.max() < 8 and weights.min() >= -8:
            weight_bits = 4 if not way.shared.centre else 8
    depth = sum(size > 1 for size in way.depth[:-1]) + (way.depth[-1] > turn.elements)
    output = Access.of("output", way.output.dtype, way.lane_stride(way.output) or 1)
    for lanes, rows in _blocks(way):
        # Otherwise the scalars keep up anyway.
        if way.taps > 1 and not (own.access.spacing or lanes == 16 or own.access.dtype == FLOAT32):
            continue
        strip = lanes // way.period * way.period if way.period else lanes
        levels = (*(f"outer{axis}" for axis in range(len(way.shape) + LINES)), "width")
        levels += ("lines",) * (way.shape[LINES] > 1 or rows > 1 and weights is not None) + ("rows",) * (
            way.shape[ROWS] > 1
        )
        for group in groups:
            yield Design(
                lanes, strip, rows, levels, depth, turn, own, shared, weight_bits, group, start, tuple(loads),
                finish.formula, output,
            )  # fmt: skip


def _blocks(way: Way) -> list[tuple[int, int]]:
    """Lanes and rows. The sums take half the registers. Floats take more, since their scalars are slow to load."""
    width, rows = way.shape[WIDTH], way.shape[ROWS] if way.taps > 1 else prod(way.shape[LINES:WIDTH])
    sums = 96 if way.own.tensor.dtype == FLOAT32 and not way.lane_stride(way.own.tensor) else 64
    is_scattered = abs(way.lane_stride(way.shared.tensor)) > 8 and way.shared.tensor.data is None
    lanes = [16] if width <= 16 else [32, 16] if is_scattered or width < 64 and 0 < width % 32 <= 16 else [32]
    return [(each, sums // each if rows >= sums // each else min(rows, 2)) for each in lanes]


def _turn(way: Way) -> Turn | None:
    own, run = way.own.tensor, way.depth[-1]
    if way.lane_stride(own):
        is_unrolled = way.taps > 1 and run * way.taps <= _MOST_UNROLLED_TAPS
        return Turn(run if is_unrolled else 1, way.taps, way.stride)
    usual = 4 if own.dtype.itemsize == 1 and own.strides[-2] == 1 else 2
    if way.shape[ROWS] == 1 and usual == 4 and run % 8 == 0:
        usual = 8
    can_fill = usual == 4 and way.shared.tensor.data is not None
    if run * way.taps <= _LONGEST_UNROLLED_RUN and (run % usual or run == prod(way.depth)) and own.dtype != FLOAT32:
        elements = run
    else:
        elements = usual if can_fill and run > usual else next(each for each in (usual, 3, 2, 1) if not run % each)
    # Taps that rows share save scalars, but not if they leave too few elements to a word.
    if way.taps > 1 and (elements % usual and usual == 4 or elements * way.taps > 20):
        return None
    return Turn(elements, way.taps, way.stride)


def _groups(way: Way, turn: Turn) -> list[int]:
    for constant, other in (way.shared, way.own), (way.own, way.shared):
        weights = constant.tensor.distinct().data
        if weights is not None and weights.dtype == other.tensor.dtype == INT8 and not constant.centre:
            sizes = [size for size in (4, 2) if size == 2 or size <= len(turn.steps) and way.shape[ROWS] > 1]
            return [size for size in sizes if fits_in_groups(weights, turn, size)] or [0]
    return [0]
