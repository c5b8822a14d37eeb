"""The article's matrix engine: how it is told what to multiply, and how long it takes."""

from collections.abc import Sequence
from typing import NamedTuple

from coralsim.compiler.sizes import ceil_div
from coralsim.config import Config
from coralsim.engines.matrix import BLOCK

ACCUMULATE, UNSIGNED_A, UNSIGNED_B = 4, 8, 16
"""Bits of KISA."""

_SUMS_PER_ROW = 4


class ProductCost(NamedTuple):
    cycles: float
    """Without bank conflicts."""
    least: int
    """It is never more than the engine takes."""
    accesses: float
    """To the bank of the sums."""


def product_cost(config: Config, shape: Sequence[int], accumulating: float) -> ProductCost:
    """Of M x N x K. `accumulating` is the part of such products that add to their sums."""
    if config["whatif.free_matrix"]:
        return ProductCost(0, 0, 0)
    m, n, k = shape
    tiles, start = ceil_div(m, BLOCK) * ceil_div(n, BLOCK), config["matrix.start_cycles"]
    computing = tiles * ceil_div(k, BLOCK) * config["matrix.block_cycles"]
    rows = m * ceil_div(n, _SUMS_PER_ROW)
    writing = rows * (1 + accumulating * config["matrix.accumulate_reads"])
    # The first tile is computed and the last written with nothing to overlap them.
    cycles = max(computing, writing) + min(computing, writing) / tiles
    return ProductCost(start + cycles, start + max(computing, rows), writing)
