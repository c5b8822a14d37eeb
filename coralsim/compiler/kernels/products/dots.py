"""The vector unit's template for products, around a plug-in's code for a dot product of four bytes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from math import prod

import numpy as np

from coralsim.compiler.graph import Layer, Tensor
from coralsim.compiler.graph.expression import INT8, INT32
from coralsim.compiler.kernels.formula import Split
from coralsim.compiler.kernels.products.blocks import stage_for
from coralsim.compiler.kernels.products.design import Design, Dot, DotCode, Side, Turn
from coralsim.compiler.kernels.products.vector import designs, stages_by_way
from coralsim.compiler.kernels.products.way import LINES, WIDTH, Way
from coralsim.compiler.kernels.walk import Access
from coralsim.compiler.stages import Stage
from coralsim.compiler.targets import Target

_WORD_BYTES = 4
# Lanes, and the most rows that leave registers for the weights.
_BLOCKS = ((32, 2), (16, 4), (16, 6))


def dot_products(layer: Layer, target: Target, code: DotCode) -> list[Stage]:
    """The stages for a convolution or a fully connected layer in int8. Any other layer has none.

    `code(build, sums, weights, inputs)` adds to each lane of `sums` the four products of that lane's bytes in `weights`
    with the bytes of the scalar `inputs`.
    """
    return stages_by_way(layer, partial(_stages, Dot(code, target.config.added_rows)))


def _has_dots(way: Way) -> bool:
    own, shared = way.own.tensor, way.shared.tensor
    are_bytes = own.dtype == shared.dtype == INT8 and not (way.own.centre or way.shared.centre)
    return are_bytes and shared.data is not None and not way.lane_stride(own) and own.strides[-2] == 1


def _stages(dot: Dot, way: Way, finish: Split) -> Iterator[tuple[Design, Stage]]:
    """To the template, four neighbouring bytes are one element."""
    if not _has_dots(way):
        return
    own, shared = _every_word(way.own.tensor), _as_words(way.shared.tensor.distinct())
    words = replace(
        way, own=way.own._replace(tensor=own), shared=way.shared._replace(tensor=shared.broadcast_to(own.shape))
    )
    run, rows = words.depth[-1], prod(way.shape[LINES:WIDTH])
    turns = [Turn(each, way.taps, way.stride) for each in (4, 3, 2, 1) if not run % each and each * way.taps <= 7]
    blocks = {(lanes, min(most, rows)) for lanes, most in _BLOCKS if lanes < 2 * max(way.shape[WIDTH], 16)}
    for usual in designs(words, finish, turns[0], sorted(blocks)):
        design = usual._replace(own=Side(Access("own", INT32, 0), False, True), dot=dot)
        if stage := stage_for(words, design, finish):
            yield design, _on_bytes(stage, way.own.tensor)


def _on_bytes(stage: Stage, own: Tensor) -> Stage:
    """The planner must move all the bytes, and not only the first of each word."""
    operands = tuple(each._replace(tensor=own) if each.name == "own" else each for each in stage.operands)
    return replace(
        stage,
        kernel=f"dot {stage.kernel}",
        operands=operands,
        jobs=lambda shape, parts: stage.jobs(
            shape,
            [_every_word(part) if each.name == "own" else part for each, part in zip(operands, parts, strict=True)],
        ),
    )


def _every_word(tensor: Tensor) -> Tensor:
    return tensor.sliced(-2, 0, tensor.shape[-2], _WORD_BYTES)


# The stripes of a layer then share their panel.
@lru_cache(256)
def _as_words(weights: Tensor) -> Tensor:
    """A last word is filled up with zeros, which cancel whatever follows the inputs."""
    assert weights.data is not None
    runs = weights.data.swapaxes(-1, -2)
    filled = np.pad(runs, [*[(0, 0)] * (runs.ndim - 1), (0, -runs.shape[-1] % _WORD_BYTES)])
    return Tensor.constant(np.ascontiguousarray(filled).view(INT32).swapaxes(-1, -2))
