"""The constants of a product in the order in which its routine reads them: a panel for each strip of lanes."""

from collections.abc import Hashable
from math import prod

import numpy as np

from coralsim.compiler.graph import Array, Tensor
from coralsim.compiler.kernels.products.design import Design, Turn
from coralsim.compiler.kernels.products.way import LINES, WIDTH, Way, distinct
from coralsim.compiler.sizes import ceil_div

# Times a byte, weights whose magnitudes add up to this cannot leave 16 bits.
_MOST_IN_A_GROUP = 255


def in_turns(weights: Array, turn: Turn, fill: int = 0) -> Array:
    """Its last two axes, a run and the taps, become the turns and their steps. A last turn is filled up."""
    if missing := -weights.shape[-2] % turn.elements:
        weights = np.pad(weights, [*[(0, 0)] * (weights.ndim - 2), (0, missing), (0, 0)], constant_values=fill)
    ordered = weights[..., turn.tap_order] if turn.stride > 1 else weights
    return ordered.reshape(*weights.shape[:-2], -1, len(turn.steps))


def fits_in_groups(weights: Array, turn: Turn, group: int) -> bool:
    if max(-int(weights.min()), int(weights.max())) * group <= _MOST_IN_A_GROUP:
        return True
    steps = in_turns(np.abs(weights, dtype=np.int16), turn)
    return bool(np.add.reduceat(steps, range(0, steps.shape[-1], group), -1, np.int16).max() <= _MOST_IN_A_GROUP)


def panel_for(way: Way, design: Design) -> Tensor | None:
    """It has the way's axes, with an index for each grain, and then the bytes of a strip."""
    loads = _at_home("panel", way, design)
    tensors, rank = loads + [way.shared.tensor] * bool(design.weight_bits), len(way.shape)
    if not tensors:
        return None
    *outer, width = np.broadcast_shapes(*(each.distinct().shape[:rank] for each in tensors))
    strips = ceil_div(way.shape[WIDTH], design.lanes) if width > 1 else 1
    steps = prod(way.depth[:-1]) * ceil_div(way.depth[-1], design.turn.elements) * len(design.turn.steps)
    nbytes = design.offsets["weights"] + steps * design.lanes * design.weight_bits // 8

    def in_strips(values: Array) -> Array:
        """From an axis for the width and one for the steps. Lanes past the width repeat those before."""
        lanes = np.arange(strips * design.lanes).reshape(strips, -1) % values.shape[-2]
        values = np.take(values, lanes, -2).swapaxes(-1, -2)
        return np.broadcast_to(values, (*outer, *values.shape[-3:]))

    def make() -> Array:
        parts = [in_strips(np.repeat(distinct(each, rank)[..., None], design.copies, -1)) for each in loads]
        if design.weight_bits:
            weights = in_turns(distinct(way.shared.tensor, rank), design.turn, way.shared.centre)
            weights = in_strips(weights.reshape(*weights.shape[:rank], steps))
            has_nibbles = design.weight_bits == 4
            parts.append(weights[..., ::2, :] & 0xF | weights[..., 1::2, :] << 4 if has_nibbles else weights)
        rows = [np.ascontiguousarray(each).reshape(*outer, strips, -1).view(np.uint8) for each in parts]
        return np.concatenate(rows, -1).ravel()

    weights: Hashable = _first_row(way.shared.tensor, rank) if design.weight_bits else None
    small = tuple((each.dtype, each.distinct().shape, distinct(each, rank).tobytes()) for each in loads)
    key = weights, way.shared.centre, small, design.lanes, design.copies, design.turn, design.weight_bits
    panel = Tensor.packed((*outer, strips, nbytes), np.uint8, key, make)
    grains = (*[1] * (rank + LINES + 1), design.rows, design.lanes)
    return panel.broadcast_to((*map(ceil_div, way.shape, grains), nbytes))


def records_for(way: Way, design: Design) -> Tensor | None:
    """It has the way's axes, and then the words of a row."""
    if not (arrays := [distinct(each, len(way.shape)) for each in _at_home("records", way, design)]):
        return None
    words = [each.view(np.int32) if each.dtype.kind == "f" else each.astype(np.int32) for each in arrays]
    return Tensor.constant(np.stack(np.broadcast_arrays(*words), -1)).broadcast_to((*way.shape, len(words)))


def _at_home(home: str, way: Way, design: Design) -> list[Tensor]:
    return [tensor for tensor, each in zip(way.loads, (design.start, *design.loads), strict=True) if each.home == home]


def _first_row(tensor: Tensor, rank: int) -> Tensor:
    return tensor[(*[slice(None)] * (rank + LINES), *[0] * (WIDTH - LINES))]
