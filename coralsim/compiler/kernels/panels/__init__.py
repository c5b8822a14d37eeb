"""Products whose weights are too many to keep near: a language model's, and a fully connected layer's for one row.

One job leaves int32 sums in the DTCM, and the general kernel makes the layer's result of them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from operator import add
from typing import NamedTuple

import numpy as np

from coralsim.compiler.builder import Kernel
from coralsim.compiler.graph import Array, Expression, Layer, Reduce, Shape, Tensor, load, total
from coralsim.compiler.graph.expression import INT8, INT16, INT32, rewritten, tensors_of, with_loads
from coralsim.compiler.graph.panels import GROUP, PANEL
from coralsim.compiler.jobs import Address, Job, Word
from coralsim.compiler.kernels.general import mapping
from coralsim.compiler.kernels.panels import routines
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.sizes import ROW_BYTES, ceil_div, round_up
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Target

# A slab has at most so many inputs, and takes at most one of so many parts of the DTCM.
_DEEPEST_SLAB, _SLAB_SHARE = 256, 4
_LOAD_CYCLES = 1.6
# To fetch a job, and to fill the pipeline again. Other kernels take one job where these take several.
_FURTHER_JOB_CYCLES = 70
_WEIGHTS = "weights", "group_scales"


@dataclass(frozen=True)
class _Panels:
    """`inputs`, `output` and what `result` loads have a row for each row of the product."""

    inputs: Tensor
    weights: tuple[Tensor, ...]
    """With a row for each panel. In int4 the scales of the groups follow."""
    output: Tensor
    result: Expression


class _Span(NamedTuple):
    """Some of the inputs, which have a job and sums of their own."""

    inputs: range
    kernel: Kernel
    load_cycles: float = _LOAD_CYCLES
    """Of the kernel's cycles for 16 bytes of weights, those that a longer wait for them cannot hide."""
    is_late: bool = False

    def name_of(self, operand: str) -> str:
        return f"some {operand}" if self.is_late else operand


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    if not isinstance(layer, Reduce) or layer.term.dtype != INT32:
        return
    if not (product := _in_panels(layer) or _repacked(layer)):
        return
    (rows, depth), is_int4 = product.inputs.shape, len(product.weights) > 1
    if rows == 1:
        yield from _one_row(product)
        return
    most = min(_DEEPEST_SLAB, target.config.dtcm.size // _SLAB_SHARE // (2 * PANEL))
    slab = max((size for size in range(GROUP, most + 1, GROUP) if depth % size == 0), default=GROUP)
    has_zvt = "Zvt unit" in target.multipliers
    kernel = routines.many_rows(is_int4, routines.tiles if has_zvt else routines.vectors)
    # Each block of rows reads the weights again, so there are several only if the sums of all find no room.
    for block in dict.fromkeys(ceil_div(rows, count) for count in (1, 2, 4)):
        name = f"panels on {'Zvt' if has_zvt else 'vectors'} for {block} rows"
        if stage := _stage(name, product, [_Span(range(depth), kernel)], slab, block):
            yield stage


def _one_row(product: _Panels) -> Iterator[Stage]:
    is_int4, size, depth = len(product.weights) > 1, product.inputs.dtype.itemsize, product.inputs.shape[1]
    quickest, for_slow_memory = routines.one_row(is_int4, size), routines.one_row(is_int4, size, is_int4)
    name, step, end = "panels for one row", GROUP if is_int4 else 2, round_up(depth, 2)

    def divided(share: float) -> Stage | None:
        cut = int(share * (depth - 1)) // step * step
        spans = _Span(range(cut, end), for_slow_memory), _Span(range(cut), quickest, is_late=True)
        return _stage(name, product, spans) if cut else None

    if stage := _stage(name, product, [_Span(range(end), quickest, _LOAD_CYCLES + is_int4)]):
        yield replace(stage, divided=divided)
    if is_int4 and (stage := _stage(f"{name}, by halves", product, [_Span(range(end), for_slow_memory)])):
        yield stage


def _in_panels(layer: Reduce) -> _Panels | None:
    """If its weights lie in panels already, and so need no second copy."""
    if layer.in_nibbles:
        left, *weights = layer.in_nibbles
    elif layer.factors and not layer.factors[1].centre:
        left, weights = layer.factors[0], [layer.factors[1].tensor]
    else:
        return None
    shape, depth = layer.output.shape, prod(layer.depth)
    if shape[2:] != (PANEL,) or depth % GROUP or left.centre or left.tensor.dtype != INT16:
        return None
    flat = shape[0], shape[1] * PANEL
    inputs, stored = left.tensor[:, 0, 0].reshaped((shape[0], depth)), [_by_panel(each) for each in weights]
    views = {each: view for each in (layer.output, *tensors_of(layer.result)) if (view := each.reshaped(flat))}
    sizes = [depth * PANEL // 2, depth * PANEL // GROUP] if layer.in_nibbles else [depth * PANEL]
    if not inputs or inputs.strides[1] != 1 or any(left.tensor.strides[1:3]):
        return None
    if [each and each.shape for each in stored] != [(shape[1], size) for size in sizes]:
        return None
    if any(each not in views for each in (layer.output, *tensors_of(layer.result))):
        return None
    return _Panels(
        inputs, tuple(filter(None, stored)), views[layer.output], with_loads(layer.result, views.__getitem__)
    )


def _by_panel(weights: Tensor) -> Tensor | None:
    """From a view by row, panel, lane and depth."""
    stored = weights.distinct().transposed(0, 1, *range(3, len(weights.shape)))
    if weights.dtype != INT8 or weights.strides[0] or not stored.is_dense:
        return None
    return stored.reshaped((stored.shape[1], stored.size // stored.shape[1]))


def _repacked(layer: Reduce) -> _Panels | None:
    """One row of int8 or int16, times constant int8."""
    product = Product.of(layer)
    if not product or product.batch or product.rows != (1,) or len(product.columns + product.depth) != 2:
        return None
    inputs, weights = product.left.tensor[:, 0], product.weights
    if weights is None or weights.dtype != INT8 or product.right.centre or len(weights) < PANEL // 2:
        return None
    if inputs.dtype not in (INT8, INT16) or inputs.strides[1] != 1:
        return None
    columns, depth = weights.shape
    shape = ceil_div(columns, PANEL), round_up(depth, 2) * PANEL

    def pack() -> Array:
        padded = np.pad(weights, [(0, -columns % PANEL), (0, depth % 2)])
        return padded.reshape(shape[0], PANEL, -1).swapaxes(1, 2).reshape(shape)

    key = "panels", product.key
    start = Tensor.packed((1, columns), INT32, (*key, "start"), product.start)
    result = rewritten(product.finish, lambda node: total(INT32) + start if node.operation == "total" else node)
    return _Panels(inputs, (Tensor.packed(shape, INT8, key, pack),), product.output, result)


def _stage(name: str, product: _Panels, spans: Sequence[_Span], slab: int = 0, block: int = 1) -> Stage | None:
    """With no `slab`, the weights go straight to the multipliers."""
    extents, (rows, depth) = product.output.shape, product.inputs.shape
    blocks, panels = ceil_div(rows, block), ceil_div(extents[1], PANEL)
    sums = [Tensor.empty((blocks, block, panels, PANEL), INT32, "sums").transposed(0, 2) for _ in spans]
    totals = reduce(add, (load(_as_rows(each, extents)) for each in sums))
    result = rewritten(product.result, lambda node: totals if node.operation == "total" else node)
    if not (finish := mapping(product.output, result)):
        return None

    def counts(shape: Shape, span: _Span) -> dict[str, int]:
        run = slab or len(span.inputs)
        turns = {"pairs": run // 2, "quads": run // 4, "groups": run // GROUP, "slabs": len(span.inputs) // run}
        return {"rows": shape[0], "panels": ceil_div(shape[1], PANEL), **turns}

    def weights_of(span: _Span) -> Iterator[Operand]:
        ends = span.inputs.start, span.inputs.stop
        parts = [each.sliced(1, *(each.shape[1] * at // round_up(depth, 2) for at in ends)) for each in product.weights]
        row_cycles = span.kernel.cycles(counts(extents, span)) * ROW_BYTES / sum(each.nbytes for each in parts)
        hidden = None if slab else row_cycles - span.load_cycles
        for label, part in zip(map(span.name_of, _WEIGHTS), parts, strict=False):
            part = part.broadcast_to((blocks, *part.shape))
            accesses = part.nbytes / ROW_BYTES
            yield Operand(label, part, accesses, by_grain=True, hidden_cycles=hidden, is_late=span.is_late)

    operands = [Operand("input", product.inputs[:, None].broadcast_to((*extents, depth)), rows * panels * depth / 2)]
    for span, its_sums in zip(spans, sums, strict=True):
        operands += [Operand(span.name_of("sums"), its_sums, use="scratch", by_grain=True), *weights_of(span)]
    if slab:
        widened = Tensor.empty((slab * PANEL,), INT16, "slab")
        operands.append(Operand("slab", widened.broadcast_to((*extents, widened.size)), use="scratch"))
    later = [each for each in finish.operands if all(each.tensor.storage is not own.storage for own in sums)]

    def cycles(shape: Shape) -> float:
        return sum(span.kernel.cycles(counts(shape, span)) + _FURTHER_JOB_CYCLES for span in spans) + finish.cycles(
            shape
        )

    def jobs(shape: Shape, parts: Sequence[Tensor]) -> Iterator[Job]:
        named, others = dict(zip((each.name for each in operands), parts, strict=False)), iter(parts[len(operands) :])
        made = {}
        for span, its_sums in zip(spans, sums, strict=True):
            own = named | {label: named[span.name_of(label)] for label in _WEIGHTS if label in named}
            own["input"] = named["input"][:, :, span.inputs.start :]
            own["sums"] = made[its_sums.storage] = _as_rows(named[span.name_of("sums")], shape)
            yield span.kernel.routine.job(_fields(own), **counts(shape, span))
        yield from finish.jobs(shape, [made.get(each.tensor.storage) or next(others) for each in finish.operands])

    all_routines = *(span.kernel.routine for span in spans), *finish.routines
    bound = spans[0].kernel.bound(counts(extents, spans[0]))
    return Stage(name, extents, (block, PANEL), (*operands, *later), cycles, jobs, all_routines, bound)


def _fields(parts: Mapping[str, Tensor]) -> dict[str, Word]:
    fields: dict[str, Word] = {}
    for name, part in parts.items():
        rows, panels, *_ = part.byte_strides
        fields |= {name: Address.of(part), f"{name}.rows": rows, f"{name}.panels": panels - part.shape[-1]}
    return fields


def _as_rows(sums: Tensor, shape: Shape) -> Tensor:
    """From blocks of rows, panels, rows of a block, and lanes."""
    return replace(sums, shape=shape, strides=(sums.strides[2] or sums.strides[0], 1))
