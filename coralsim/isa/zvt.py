"""Rows of Zvt, the matrix extension. Its versions differ in the words of the five configuration instructions."""

from collections.abc import Iterator

from coralsim.isa import kinds
from coralsim.isa.operands import BASE, RD, RS1, RS2, VD, VS1, VS2, Operand, Syntax
from coralsim.isa.row import Row
from coralsim.isa.scalar import LOAD_FP, STORE_FP

ZVT = "Zvt"
# A machine that has this too takes its rows in place of those with the same mnemonic.
ZVT_0_3 = "Zvt0p3"

_TILE = Operand("mtd", Syntax.TILE, ((8, 4, 0),))
_EVEN_TILE = _TILE._replace(slices=((9, 3, 1),))
_WIDENING = Operand("widening", Syntax.WIDENING, ((15, 2, 0),))
_WIDTH = Operand("format", Syntax.FORMAT, ((23, 2, 0),))
_WIDTH_AND_ALTFMT = _WIDTH._replace(slices=((23, 2, 0), (28, 1, 2)))


def _row(mnemonic: str, match: int, operands: tuple[Operand, ...], kind: int, element_bits: int = 0) -> Row:
    return Row(mnemonic, match, operands, kind, ZVT, mnemonic, element_bits, from_start=kind == kinds.TILE_MULTIPLY)


def _configuration(set_type: int, set_size: int, set_immediate: int, element_format: Operand) -> Iterator[Row]:
    yield _row("msetmtype", set_type, (RS1, RS2), kinds.VECTOR_CONFIGURE)
    yield _row("msetmtypei", set_immediate, (element_format, _WIDENING), kinds.VECTOR_CONFIGURE)
    for code, size in enumerate("nmk"):
        yield _row(f"msett{size}", set_size | code << 20, (RD, RS1), kinds.VECTOR_CONFIGURE)


def _transfers() -> Iterator[Row]:
    for code, bits in enumerate((8, 16, 32)):
        match = 0x1200_7000 | code << 29
        yield _row(f"vtle{bits}", match | LOAD_FP, (RS2, BASE), kinds.TILE_LOAD, bits)
        yield _row(f"vtse{bits}", match | STORE_FP, (RS2, BASE), kinds.TILE_STORE, bits)


ZVT_ROWS = (
    *_configuration(0x8400_7057, 0x8800_7057, 0x8840_7057, _WIDTH_AND_ALTFMT),
    *_transfers(),
    _row("vtmv.v.t", 0x43F0_6057, (VD, RS1), kinds.TILE_READ),
    _row("vtmv.t.v", 0x5E00_6057, (RS1, VS2), kinds.TILE_WRITE),
    _row("vtzero", 0x43E0_6057, (_TILE,), kinds.TILE_ZERO),
    _row("vtdiscard", 0x43C0_6057, (), kinds.TILE_DISCARD),
    _row("vtmmu.tvv", 0xF200_0077, (_EVEN_TILE, VS2, VS1), kinds.TILE_MULTIPLY),
    _row("vtmms.tvv", 0xF200_00F7, (_EVEN_TILE, VS2, VS1), kinds.TILE_MULTIPLY),
    _row("vtfmm.tvv", 0xF200_1077, (_EVEN_TILE, VS2, VS1), kinds.TILE_MULTIPLY),
    _row("vtfmm.alt.tvv", 0xF200_10F7, (_EVEN_TILE, VS2, VS1), kinds.TILE_MULTIPLY),
)
ZVT_0_3_ROWS = tuple(_configuration(0x8200_7057, 0x8400_7057, 0x8430_7057, _WIDTH))
