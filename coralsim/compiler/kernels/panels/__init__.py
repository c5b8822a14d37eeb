"""Products whose weights are too many to keep near: a language model's, and a fully connected layer's for one row.

One job leaves int32 sums in the DTCM, and the general kernel makes the layer's result of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from coralsim.compiler.builder import Kernel
from coralsim.compiler.graph import Array, Expression, Layer, Reduce, Shape, Tensor, load, total
from coralsim.compiler.graph.expression import INT8, INT16, INT32, rewritten, tensors_of, with_loads
from coralsim.compiler.graph.panels import GROUP, PANEL
from coralsim.compiler.jobs import Address, Job
from coralsim.compiler.kernels.general import mapping
from coralsim.compiler.kernels.panels import routines
from coralsim.compiler.kernels.products.product import Product
from coralsim.compiler.sizes import ROW_BYTES, ceil_div, round_up
from coralsim.compiler.stages import Operand, Stage
from coralsim.compiler.targets import Target

# A slab has at most so many inputs, and takes at most one of so many parts of the DTCM.
_DEEPEST_SLAB, _SLAB_SHARE = 256, 4
# Of the wait for 16 bytes of weights, so much passes while the last ones are multiplied.
_HIDDEN_CYCLES = 1.5


@dataclass(frozen=True)
class _Panels:
    """`inputs`, `output` and what `result` loads have a row for each row of the product."""

    inputs: Tensor
    weights: tuple[Tensor, ...]
    """With a row for each panel. In int4 the scales of the groups follow."""
    output: Tensor
    result: Expression


def offer(layer: Layer, target: Target) -> Iterator[Stage]:
    if not isinstance(layer, Reduce) or layer.term.dtype != INT32:
        return
    if not (product := _in_panels(layer) or _repacked(layer)):
        return
    (rows, depth), is_int4 = product.inputs.shape, len(product.weights) > 1
    if rows == 1:
        kernel, waiting = (
            routines.one_row(is_int4, product.inputs.dtype.itemsize),
            target.core.read_cycles(target.config.ddr) - 1,
        )
        yield from _stages(
            "panels for one row", product, kernel, exposed=1 - _HIDDEN_CYCLES / max(waiting, _HIDDEN_CYCLES)
        )
        return
    most = min(_DEEPEST_SLAB, target.config.dtcm.size // _SLAB_SHARE // (2 * PANEL))
    slab = max((size for size in range(GROUP, most + 1, GROUP) if depth % size == 0), default=GROUP)
    has_zvt = "Zvt unit" in target.multipliers
    kernel = routines.many_rows(is_int4, routines.tiles if has_zvt else routines.vectors)
    # Each block of rows reads the weights again, so there are several only if the sums of all find no room.
    for block in dict.fromkeys(ceil_div(rows, count) for count in (1, 2, 4)):
        yield from _stages(
            f"panels on {'Zvt' if has_zvt else 'vectors'} for {block} rows", product, kernel, slab, block
        )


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


def _stages(
    name: str, product: _Panels, kernel: Kernel, slab: int = 0, block: int = 1, exposed: float = 1
) -> Iterator[Stage]:
    """With no `slab`, the weights go straight to the multipliers. `exposed` is the share of waiting that costs time."""
    extents, depth = product.output.shape, product.inputs.shape[1]
    rows, panels = extents[0], ceil_div(extents[1], PANEL)
    blocks = ceil_div(rows, block)
    sums = Tensor.empty((blocks, block, panels, PANEL), INT32, "sums").transposed(0, 2)
    totals = load(_as_rows(sums, extents))
    result = rewritten(product.result, lambda node: totals if node.operation == "total" else node)
    if not (finish := mapping(product.output, result)):
        return
    later = [each for each in finish.operands if each.tensor.storage is not sums.storage]
    sums_at = next(index for index, each in enumerate(finish.operands) if each.tensor.storage is sums.storage)
    operands = [
        Operand("sums", sums, use="scratch", by_grain=True),
        Operand("input", product.inputs[:, None].broadcast_to((*extents, depth)), rows * panels * depth / 2),
        *(
            Operand(
                label,
                each.broadcast_to((blocks, *each.shape)),
                exposed * blocks * each.nbytes / ROW_BYTES,
                by_grain=True,
            )
            for label, each in zip(("weights", "group_scales"), product.weights, strict=False)
        ),
    ]
    if slab:
        widened = Tensor.empty((slab * PANEL,), INT16, "slab")
        operands.append(Operand("slab", widened.broadcast_to((*extents, widened.size)), use="scratch"))

    def counts(shape: Shape) -> dict[str, int]:
        run = slab or depth
        turns = {"pairs": ceil_div(run, 2), "quads": run // 4, "groups": run // GROUP, "slabs": depth // run}
        return {"rows": shape[0], "panels": ceil_div(shape[1], PANEL), **turns}

    def cycles(shape: Shape) -> float:
        return kernel.cycles(counts(shape)) + finish.cycles(shape)

    def jobs(shape: Shape, parts: Sequence[Tensor]) -> Iterator[Job]:
        own, others = dict(zip((each.name for each in operands), parts, strict=False)), list(parts[len(operands) :])
        own["sums"] = _as_rows(own["sums"], shape)
        steps = {f"{label}.rows": part.byte_strides[0] for label, part in own.items()}
        yield kernel.routine.job({label: Address.of(part) for label, part in own.items()}, **steps, **counts(shape))
        others.insert(sums_at, own["sums"])
        yield from finish.jobs(shape, others)

    all_routines = kernel.routine, *finish.routines
    yield Stage(
        name, extents, (block, PANEL), (*operands, *later), cycles, jobs, all_routines, kernel.bound(counts(extents))
    )


def _as_rows(sums: Tensor, shape: Shape) -> Tensor:
    """From blocks of rows, panels, rows of a block, and lanes."""
    return replace(sums, shape=shape, strides=(sums.strides[2] or sums.strides[0], 1))
