"""The unit's instructions, for a builder.

An operand is a group of registers with 16 lanes for each of a few terms. The right factor lies down a tile and the left
across it, so the vector length is the count of rows both when they are loaded and when they are multiplied.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import numpy as np

from coralsim.compiler.builder import ZERO, Builder, Length, Scalar, Vector
from coralsim.compiler.builder.values import Argument
from coralsim.compiler.graph import Array
from coralsim.compiler.graph.expression import FLOAT32, INT16
from coralsim.compiler.graph.tensor import DType
from coralsim.isa.mtype import EDGE, SUBSET_COLUMN, SUBSET_TILE_SHIFT, TK_SHIFT, TM_SHIFT
from coralsim.isa.vtype import ALTFMT, SEW_SHIFT

TILES = 4
OPERAND_BYTES = 128
SHIFTED_OPERANDS = 4
"""With a single row only the first lane counts, so each byte of the first word can be an operand in its turn."""
FIRST_ROW, NEXT_TILE = SUBSET_COLUMN, 4 << SUBSET_TILE_SHIFT
"""What names the first row of sums, and what moves that to the next tile."""

# An integer bias is two terms of a product in 16 bits: 1 times one number, and this times another.
_BIAS_FACTOR = 0xFFFF
LARGEST_BIAS = _BIAS_FACTOR * 0x7FFF


def most_terms(dtype: DType) -> int:
    """The most terms that one operand can have. Two multiplies take them."""
    return OPERAND_BYTES // EDGE // dtype.itemsize


def packed_bias(bias: Array) -> Array:
    """Its last axis becomes the bytes of operands, each of which serves two tiles."""
    pairs = bias.reshape(*bias.shape[:-1], -1, 2 * EDGE)
    if bias.dtype != FLOAT32:
        high, low = np.divmod(pairs.astype(np.int64) + 0x7FFF, _BIAS_FACTOR)
        pairs = np.stack([low - 0x7FFF, high], -2).astype(INT16)
    return np.ascontiguousarray(pairs).reshape(*bias.shape[:-1], -1).view(np.uint8)


@contextmanager
def _configured(build: Builder, length: Length, *setting: Argument) -> Iterator[Callable[[], None]]:
    """Any other setting of the vector type turns the unit off, so the builder makes none. It gives a way back."""

    def configure() -> None:
        build.do("msetmtype" if isinstance(setting[0], Scalar) else "msetmtypei", *setting)
        build.do("msettn", ZERO, length)
        build.sets_types = False

    configure()
    yield configure
    build.sets_types = True


def multiplying(build: Builder, left: DType, terms: int, rows: Length) -> AbstractContextManager[Callable[[], None]]:
    """Configure the unit for operands of so many terms."""
    width = left.itemsize.bit_length() - 1
    mtype = build.constant(EDGE << TM_SHIFT | (terms + 1) // 2 << TK_SHIFT | 3 - width)
    return _configured(build, rows, mtype, build.constant(width << SEW_SHIFT | ALTFMT * (left.kind == "i")))


def multiply(build: Builder, tile: int, left: Vector, right: Vector) -> None:
    """The even terms, and then the odd ones."""
    for half in range(min(2, right.lanes // EDGE)):
        _multiply(build, tile, left, right, half, half)


def _multiply(build: Builder, tile: int, left: Vector, right: Vector, left_half: int, right_half: int) -> None:
    mnemonic = {"i": "vtmms.tvv", "u": "vtmmu.tvv", "f": "vtfmm.tvv"}[right.dtype.kind]
    build.do(mnemonic, f"mt{4 * tile}", right.part(right_half, EDGE), left.part(left_half, EDGE)).reads = left, right


def start_sums(build: Builder, across: int, down: int, dtype: DType, bias: Scalar | None) -> None:
    """Start the sums at 0, or at the bias, which a multiply adds far sooner than the ALUs could.

    That pointer moves past it.
    """
    tiles = across * down
    kind = dtype if dtype == FLOAT32 else np.dtype(np.uint16)
    with multiplying(build, kind, most_terms(kind), EDGE):
        for tile in range(tiles):
            build.do("vtzero", f"mt{4 * tile}")
        if not bias:
            return
        factors = build.new(kind, most_terms(kind) * EDGE)
        for term, bits in [(0, int(np.float32(1).view(np.int32)))] if kind == FLOAT32 else [(0, 1), (2, -1)]:
            build.vector("vmv.v", bits, into=factors.part(term, EDGE))
            build.last.writes = build.last.writes if term else (factors,)
        for tile in range(tiles):
            if tile % 2 == 0 and tile < across:
                pair = next_operand(build, bias, FLOAT32 if kind == FLOAT32 else INT16, most_terms(kind))
            _multiply(build, tile, factors, pair, 0, tile % 2)


def next_operand(build: Builder, pointer: Scalar, dtype: DType, terms: int) -> Vector:
    """Load the next operand from a panel."""
    operand = build.load_whole(build.new(dtype, terms * EDGE), pointer)
    build.advance(pointer, terms * EDGE * dtype.itemsize)
    return operand


def store_operand(build: Builder, operand: Vector, pointer: Scalar, step: Scalar | int) -> None:
    build.do(f"vs{operand.registers}r.v", operand, pointer).transactions = operand.registers
    build.advance(pointer, step)


def turned_operand(build: Builder, pointer: Scalar, lane_step: Scalar, dtype: DType, terms: int) -> Vector:
    """Load an operand from a tensor in which the terms of a lane are neighbours."""
    return build.load_segments(dtype, EDGE, terms, pointer, lane_step)[0]._replace(lanes=terms * EDGE)


def widened(build: Builder, operand: Vector, dtype: DType, centre: Scalar) -> Vector:
    """Less its centre, if it must take a wider type."""
    if operand.dtype == dtype:
        return operand
    length, build.length = build.length, None
    wide = build.vector("vwsub" if operand.dtype.kind == "i" else "vwsubu", operand, centre, dtype=dtype)
    build.length = length
    return wide


def read_sums(build: Builder, sums: Vector, row: Scalar, next_tile: Scalar, length: Scalar) -> None:
    """Read that row of one tile, or of two, into vector registers."""
    with _configured(build, length, "e32", "w1"):
        for tile in range(sums.lanes // EDGE):
            build.do("vtmv.v.t", sums.part(tile, EDGE), build.add(row, next_tile) if tile else row).unsettles = True
