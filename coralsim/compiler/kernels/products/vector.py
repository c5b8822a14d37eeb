"""Which designs are worth trying for a product on the vector unit, by the kind of layer that it is."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import product
from math import prod

import numpy as np

from coralsim.compiler.graph import Layer, Reduce, Tensor
from coralsim.compiler.graph.expression import FLOAT32, INT8, INT16, INT32, UINT8
from coralsim.compiler.graph.layers import Factor
from coralsim.compiler.graph.tensor import DType
from coralsim.compiler.kernels.formula import Split, split
from coralsim.compiler.kernels.products.blocks import stage_for
from coralsim.compiler.kernels.products.design import Design, Load, Side, Turn
from coralsim.compiler.kernels.products.panel import fits_in_groups
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.kernels.products.way import LINES, ROWS, WIDTH, Way, ways
from coralsim.compiler.kernels.walk import Access
from coralsim.compiler.sizes import ROOMY_ITCM, ROW_BYTES, round_up
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

_MOST_UNROLLED_TAPS, _LONGEST_UNROLLED_RUN = 25, 10


def offer(layer: Layer, target: Target) -> list[Stage]:
    return stages_by_way(
        layer, partial(_stages, target.config.dtcm.size), wants_small=target.config.itcm.size < ROOMY_ITCM
    )


def _stages(dtcm_bytes: int, way: Way, finish: Split) -> list[tuple[Design, Stage]]:
    """An epilogue that is short of registers leaves room for only a small block."""
    turn, small = _turn(way), [(16, min(3, way.shape[ROWS]))] * (way.taps == 1)
    for blocks in _blocks(way, dtcm_bytes), small:
        stages = {each: stage_for(way, each, finish) for each in designs(way, finish, turn, blocks)}
        if found := [(design, stage) for design, stage in stages.items() if stage]:
            return found
    return []


def stages_by_way(
    layer: Layer, offered: Callable[[Way, Split], Iterable[tuple[Design, Stage]]], wants_small: bool = True
) -> list[Stage]:
    """For each design the quickest way, and the quickest of all first.

    A depthwise routine that shares no taps is only ever smaller, and takes time to build.
    """
    whole = Product.of(layer)
    if not whole or not isinstance(layer, Reduce) or not _has_kernel(whole, layer.term.dtype):
        return []
    first = np.expand_dims(whole.start(), tuple(range(len(whole.batch), len(whole.batch + whole.rows))))
    start = Tensor.constant(first if first.any() else np.zeros((), first.dtype)).broadcast_to(whole.output.shape)
    finish, stages = split(whole.finish), dict[Design, Stage]()
    for way in sorted(ways(whole, [start, *finish.loads]), key=lambda way: -way.taps):
        is_needless = way.taps == 1 and way.lane_stride(way.own.tensor) and any(e.turn.taps > 1 for e in stages)
        for design, stage in offered(way, finish) if wants_small or not is_needless else ():
            stages[design] = min(stages.get(design, stage), stage, key=_cycles)
    return sorted(stages.values(), key=_cycles)


def _cycles(stage: Stage) -> float:
    return stage.cycles(stage.extents)


def _has_kernel(whole: Product, sums: DType) -> bool:
    def fits(factor: Factor, is_folded: bool) -> bool:
        dtype = factor.tensor.dtype
        if sums != INT32:
            return sums == dtype == FLOAT32
        if dtype in (INT8, UINT8):
            return is_folded or np.iinfo(dtype).min <= factor.centre <= np.iinfo(dtype).max
        return dtype == INT16 and (is_folded or not factor.centre)

    has_total = any(node.operation == "total" for node in whole.finish.nodes)
    factors = whole.left.tensor, whole.right.tensor
    moves = all(all(each.strides[-len(whole.depth) :]) for each in factors) or whole.depth == (1,)
    return has_total and moves and fits(whole.left, whole.weights is not None) and fits(whole.right, False)


def designs(way: Way, finish: Split, turn: Turn, blocks: Iterable[tuple[int, int]]) -> Iterator[Design]:
    has_weights, (*outer, lines, rows, _) = way.shared.tensor.data is not None, way.shape
    gather = _gather(way) if way.gathers else None
    own, shared = _side(way, "own", turn.elements), _side(way, "shared", gather[0] if gather else turn.elements)
    forms = list(product(_weight_bits(way, turn), _groups(way, turn)))
    depth = sum(size > 1 for size in way.depth[:-1]) + (way.depth[-1] > turn.elements)
    output = Access.of("output", way.output.dtype, way.lane_stride(way.output) or 1)
    # Layers with weights have the loop over lines whether they need it or not, so as to share their routines.
    has_lines = lines > 1 or has_weights and rows > 1
    levels = *(f"outer{axis}" for axis in range(len(outer))), "width", *["lines"] * has_lines, *["rows"] * (rows > 1)
    start, *loads = (_load(way, f"input{index}", each, has_lines) for index, each in enumerate(way.loads))
    for lanes, block in blocks:
        # With 32 lanes, integer scalars keep up even if rows share none.
        if way.taps > 1 and depth and not (own.access.spacing or lanes == 16 or own.access.dtype == FLOAT32):
            continue
        are_neighbours = not has_lines and way.output.strides[ROWS] == 1
        for weight_bits, group in forms:
            yield Design(
                lanes, block, levels, depth, turn, own, shared, gather, weight_bits, group,
                start, tuple(loads), finish.formula, output, are_neighbours,
            )  # fmt: skip


def _side(way: Way, name: str, elements: int) -> Side:
    tensor, centre = way.own if name == "own" else way.shared
    if name == "shared" and tensor.data is not None:
        return Side(Access(name, tensor.dtype, 1), bool(centre), False)
    stride = way.lane_stride(tensor)
    spacing = 1 if stride == 1 else min(round_up(abs(stride), 2), ROW_BYTES) or 2 * (name == "shared")
    return Side(Access(name, tensor.dtype, spacing), bool(centre), tensor.strides[-2] == 1 and elements > 1)


def _load(way: Way, name: str, tensor: Tensor, has_lines: bool) -> Load:
    is_steady, stride = way.is_steady(tensor), way.lane_stride(tensor)
    if tensor.data is not None and is_steady:
        return Load(Access(name, tensor.dtype, 1), "panel", True)
    is_in_records = tensor.data is not None and not stride and not has_lines
    return Load(Access.of(name, tensor.dtype, stride), "records" if is_in_records else "tensor", is_steady)


def _blocks(way: Way, dtcm_bytes: int) -> list[tuple[int, int]]:
    """Lanes and rows. The sums take half the registers. Floats take more, since their scalars are slow to load."""
    width, rows = way.shape[WIDTH], way.shape[ROWS] if way.taps > 1 else prod(way.shape[LINES:WIDTH])
    sums = 96 if way.own.tensor.dtype == FLOAT32 and not way.lane_stride(way.own.tensor) else 64
    # The weights of a narrower strip may find room in the DTCM where those of a wide one do not.
    is_large = rows > 1 and 32 * prod(way.depth) * way.taps * way.shared.tensor.dtype.itemsize > dtcm_bytes / 4
    lanes = [16] if width <= 16 else [32, 16] if is_large or width < 64 and 0 < width % 32 <= 16 else [32]
    return [(each, sums // each if rows >= sums // each else min(rows, 2)) for each in lanes]


def _turn(way: Way) -> Turn:
    """A short run is a single turn, and a single row needs a long turn to keep two groups going."""
    own, run = way.own.tensor, way.depth[-1]
    if way.lane_stride(own):
        elements = run if way.taps > 1 and run * way.taps <= _MOST_UNROLLED_TAPS else 1
        return Turn(elements, way.taps, way.stride)
    # One word brings four bytes. Zeros among the weights can fill a run up.
    usual = 4 if own.dtype.itemsize == 1 and own.strides[-2] == 1 else 2
    can_fill = usual == 4 and run > usual and way.shared.tensor.data is not None
    if run * way.taps <= _LONGEST_UNROLLED_RUN and (run % usual or run == prod(way.depth)) and own.dtype != FLOAT32:
        elements = run
    elif way.shape[ROWS] == 1 and usual == 4 and not run % 8:
        elements = 8
    else:
        elements = usual if can_fill else next(each for each in (usual, 3, 2, 1) if not run % each)
    return Turn(elements, way.taps, way.stride)


def _gather(way: Way) -> tuple[int, int]:
    *outer, run = way.shared.tensor.shape[len(way.shape) : -1]
    elements = run if run <= _LONGEST_UNROLLED_RUN else next(each for each in (4, 3, 2, 1) if not run % each)
    return elements, len(outer) + (run > elements)


def _weight_bits(way: Way, turn: Turn) -> list[int]:
    """Weights of four bits take longer to multiply if they stay packed, and half as long to bring."""
    if (weights := way.shared.tensor.distinct().data) is None:
        return [0]
    has_pairs = weights.dtype == INT8 and not way.shared.centre and len(turn.steps) % 2 == 0
    return [8, 4] if has_pairs and weights.max() < 8 and weights.min() >= -8 else [8 * weights.itemsize]


def _groups(way: Way, turn: Turn) -> list[int]:
    """A single row gains nothing from long groups: it waits for its loads."""
    for constant, other in (way.shared, way.own), (way.own, way.shared):
        weights = constant.tensor.distinct().data
        if weights is not None and weights.dtype == other.tensor.dtype == INT8 and not constant.centre:
            sizes = [4, 2] if len(turn.steps) >= 4 and way.shape[ROWS] > 1 else [2]
            return [size for size in sizes if fits_in_groups(weights, turn, size)] or [0]
    return [0]
