"""Rows of the vector loads and stores.

Their operations are `load_` or `store_`, then the addressing: unit, first_fault, strided, indexed, mask or whole.
"""

from collections.abc import Iterator

from coralsim.isa import kinds
from coralsim.isa.operands import BASE, RS2, VD, VM, VS2, VS3, Operand, Width
from coralsim.isa.row import Row
from coralsim.isa.scalar import LOAD_FP, STORE_FP
from coralsim.isa.traits import Addressing, Traits
from coralsim.isa.vtype import SEWS

_WIDTH_FIELD = {8: 0 << 12, 16: 5 << 12, 32: 6 << 12}
_UNMASKED = 1 << 25
_UNORDERED, _STRIDED, _ORDERED = (mode << 26 for mode in (1, 2, 3))
_WHOLE, _MASK, _FIRST_FAULT = (variant << 20 for variant in (0x08, 0x0B, 0x10))


def _rows(direction: str, opcode: int, kind: int, data: Operand) -> Iterator[Row]:
    is_load = data.writes
    prefix = "vl" if is_load else "vs"
    unit = (data.sized(Width.ENCODED), BASE, VM)
    strided = (data.sized(Width.ENCODED), BASE, RS2, VM)
    indexed = (data, BASE, VS2.sized(Width.ENCODED), VM)
    patterns = [
        ("{}e{}.v", "unit", Addressing.UNIT_STRIDE, 0, unit),
        ("s{}e{}.v", "strided", Addressing.STRIDED, _STRIDED, strided),
        ("ux{}ei{}.v", "indexed", Addressing.UNORDERED_INDEXED, _UNORDERED, indexed),
        ("ox{}ei{}.v", "indexed", Addressing.ORDERED_INDEXED, _ORDERED, indexed),
        *([("{}e{}ff.v", "first_fault", Addressing.UNIT_STRIDE, _FIRST_FAULT, unit)] if is_load else []),
    ]
    for name, pattern, addressing, mode, operands in patterns:
        operation, traits = f"{direction}_{pattern}", Traits(addressing=addressing)
        for fields in range(1, 9):
            segment = f"seg{fields}" if fields > 1 else ""
            disjoint = is_load and pattern == "indexed" and fields > 1
            for bits, width in _WIDTH_FIELD.items():
                match = opcode | width | mode | fields - 1 << 29
                mnemonic = prefix + name.format(segment, bits)
                yield Row(
                    mnemonic, match, operands, kind, "Zve32x", operation, bits, fields, SEWS, disjoint, traits=traits
                )

    match = opcode | _UNMASKED | _MASK
    mask, traits = (data.sized(Width.MASK), BASE), Traits(addressing=Addressing.MASK)
    yield Row(f"{prefix}m.v", match, mask, kind, "Zve32x", f"{direction}_mask", 8, sews=SEWS, traits=traits)

    whole, traits = (data.sized(Width.WHOLE), BASE), Traits(addressing=Addressing.WHOLE_REGISTERS)
    for count in (1, 2, 4, 8):
        for bits in _WIDTH_FIELD if is_load else (8,):
            mnemonic = f"vl{count}re{bits}.v" if is_load else f"vs{count}r.v"
            match = opcode | _WIDTH_FIELD[bits] | _UNMASKED | _WHOLE | count - 1 << 29
            yield Row(mnemonic, match, whole, kind, "Zve32x", f"{direction}_whole", bits, count, traits=traits)


VECTOR_MEMORY_ROWS = (
    *_rows("load", LOAD_FP, kinds.VECTOR_LOAD, VD),
    *_rows("store", STORE_FP, kinds.VECTOR_STORE, VS3),
)
