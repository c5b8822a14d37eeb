"""The article's matrix engine: how it is told what to multiply, and how long it takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from coralsim.compiler.builder import ZERO, Builder, Scalar
from coralsim.compiler.sizes import ceil_div
from coralsim.config import Config
from coralsim.engines.matrix import BLOCK
from coralsim.isa.csrs import BUSY_BIT, ENGINE_CSRS, KISA, START_BIT

ACCUMULATE, _UNSIGNED_A, _UNSIGNED_B = 4, 8, 16
"""Bits of KISA."""

_SUMS_PER_ROW = 4
_IMMEDIATES = range(32)


def signs_of(a: DTypeLike, b: DTypeLike) -> int:
    """The bits of KISA for factors of these types."""
    return _UNSIGNED_A * (np.dtype(a).kind == "u") | _UNSIGNED_B * (np.dtype(b).kind == "u")


def write_csrs(build: Builder, **values: Scalar | int) -> None:
    """Write CSRs of the engine or of its DMA, by name."""
    for name, value in values.items():
        mnemonic = "csrrwi" if isinstance(value, int) and value in _IMMEDIATES else "csrrw"
        build.do(mnemonic, ZERO, ENGINE_CSRS[name], value).comment = name


def start_engine(build: Builder) -> None:
    """On the operands and the mode that were written before."""
    build.do("csrrsi", ZERO, KISA, START_BIT).comment = "KISA"


def read_csr(build: Builder, name: str) -> Scalar:
    value = build.scalar("csrrs", ENGINE_CSRS[name], ZERO)
    build.last.comment = name
    return value


def wait_while_busy(build: Builder, status: str) -> None:
    with build.loop(1) as again:
        build.branch("bne", build.scalar("andi", read_csr(build, status), BUSY_BIT), ZERO, again)


class ProductCost(NamedTuple):
    cycles: float
    """Without bank conflicts."""
    least: int
    """It is never more than the engine takes."""
    reading: int
    """The cycles in which it reads the factors."""
    accesses: float
    """To the bank of the sums."""


def product_cost(config: Config, shape: Sequence[int], accumulating: float) -> ProductCost:
    """The cost of M x N x K. `accumulating` is the share of such products that add to their sums."""
    if config["whatif.free_matrix"]:
        return ProductCost(0, 0, 0, 0)
    m, n, k = shape
    tiles, start = ceil_div(m, BLOCK) * ceil_div(n, BLOCK), config["matrix.start_cycles"]
    computing = tiles * ceil_div(k, BLOCK) * config["matrix.block_cycles"]
    rows = m * ceil_div(n, _SUMS_PER_ROW)
    writing = rows * (1 + accumulating * config["matrix.accumulate_reads"])
    # The first tile is computed and the last written with nothing to overlap them.
    cycles = max(computing, writing) + min(computing, writing) / tiles
    return ProductCost(start + cycles, start + max(computing, rows), computing, writing)
