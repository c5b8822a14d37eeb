"""The CSRs by number. As on the RTL, a write to a read-only CSR or bit is ignored and does not trap."""

from typing import Final

from mypy_extensions import i64

from coralsim.core.bits import WORD
from coralsim.core.hart import MSTATUS_MIE, MSTATUS_MPIE, Hart
from coralsim.isa import csrs
from coralsim.isa.vtype import VLEN, VLENB

NO_SUCH_CSR: Final = -1

# Of mstatus: MPP, and the FS and VS that a core without Zvt always shows.
_MACHINE_MODE: Final = 0x1800
_UNITS_INITIAL: Final = 0x2200
_MIE_WRITABLE: Final = 0x888
_TDATA1_TYPE: Final = 0x6000_0000
_TDATA1_WRITABLE: Final = 0x0800_1044


def _by_number(values: dict[str, int]) -> dict[int, int]:
    return {csrs.CORE_CSRS[name]: value for name, value in values.items()}


_CONSTANTS: Final = _by_number(
    {"mvendorid": 0x426, "tinfo": 0x0100_0040}
    | dict.fromkeys(("mstatush", "tselect", "marchid", "mimpid", "mhartid", "kisa"), 0)
    | {f"kscm{index}": 0 for index in range(5)}
)
_READ_ONLY: Final = frozenset((csrs.MISA, csrs.MIP, csrs.VL, csrs.VLENB, csrs.VTYPE, csrs.MTYPE, *_CONSTANTS))
_RESET_VALUES: Final = dict.fromkeys(csrs.CORE_CSRS.values(), 0) | _CONSTANTS | {csrs.TDATA1: _TDATA1_TYPE}


def _half(counter: int, is_high: bool) -> int:
    return (counter >> 32 if is_high else counter) & WORD


def _with_half(counter: int, is_high: bool, value: int) -> int:
    return value << 32 | _half(counter, False) if is_high else _half(counter, True) << 32 | value


def read_csr(hart: Hart, number: i64) -> i64:
    """The value, or NO_SUCH_CSR. Reading changes nothing."""
    if len(hart.plugins.csrs) > 0 and number in hart.plugins.csrs:
        return hart.plugins.csrs[number]
    if csrs.DMA_CTRL <= number < csrs.MCYCLE:
        return hart.engine_csrs.read(number)
    if number == csrs.MCYCLE or number == csrs.MCYCLEH:
        return _half(int(hart.cycle) + hart.mcycle_offset, number == csrs.MCYCLEH)
    if number == csrs.MINSTRET or number == csrs.MINSTRETH:
        return _half(int(hart.instructions) + hart.minstret_offset, number == csrs.MINSTRETH)
    if number == csrs.FFLAGS:
        return hart.fflags
    if number == csrs.FRM:
        return hart.frm
    if number == csrs.FCSR:
        return hart.frm << 5 | hart.fflags
    if number == csrs.VSTART:
        return hart.vector.vstart
    if number == csrs.VXSAT:
        return hart.vector.vxsat
    if number == csrs.VXRM:
        return hart.vector.vxrm
    if number == csrs.VL:
        return hart.vector.vl
    if number == csrs.VLENB:
        return VLENB
    if number == csrs.VTYPE:
        return hart.vector.vtype
    if number == csrs.MTYPE:
        return hart.vector.mtype
    if number == csrs.MSTATUS:
        tiles = hart.tiles
        return hart.mstatus | _MACHINE_MODE | (i64(_UNITS_INITIAL) if tiles is None else tiles.status.read(hart))
    if number == csrs.MISA:
        return hart.misa
    if number == csrs.MIE:
        return hart.mie
    if number == csrs.MIP:
        return hart.mip
    return hart.stored_csrs.get(number, _RESET_VALUES.get(number, NO_SUCH_CSR))


def write_csr(hart: Hart, number: i64, value: i64) -> None:
    """Write a 32-bit value to a CSR that exists."""
    if len(hart.plugins.csrs) > 0 and number in hart.plugins.csrs:
        hart.plugins.csrs[number] = value
    elif csrs.DMA_CTRL <= number < csrs.MCYCLE:
        hart.engine_csrs.write(number, value)
    elif number == csrs.MCYCLE or number == csrs.MCYCLEH:
        cycle = int(hart.cycle)
        hart.mcycle_offset = _with_half(cycle + hart.mcycle_offset, number == csrs.MCYCLEH, value) - cycle
    elif number == csrs.MINSTRET or number == csrs.MINSTRETH:
        count = int(hart.instructions)
        hart.minstret_offset = _with_half(count + hart.minstret_offset, number == csrs.MINSTRETH, value) - count
    elif number == csrs.FFLAGS:
        hart.fflags = hart.scalar_fflags = value & 0x1F
    elif number == csrs.FRM:
        hart.frm = value & 7
    elif number == csrs.FCSR:
        hart.fflags = hart.scalar_fflags = value & 0x1F
        hart.frm = value >> 5 & 7
    elif number == csrs.VSTART:
        hart.vector.vstart = value & (VLEN - 1)
    elif number == csrs.VXSAT:
        hart.vector.vxsat = value & 1
    elif number == csrs.VXRM:
        hart.vector.vxrm = value & 3
    elif number == csrs.MSTATUS:
        hart.mstatus = value & (MSTATUS_MIE | MSTATUS_MPIE)
        if hart.tiles is not None:
            hart.tiles.status.write(hart, value)
        hart.review_interrupts()
    elif number == csrs.MIE:
        hart.mie = value & _MIE_WRITABLE
        hart.review_interrupts()
    elif number == csrs.MTVEC:
        hart.stored_csrs[number] = value
        hart.handler_installed = True
    elif number == csrs.TDATA1:
        hart.stored_csrs[number] = _TDATA1_TYPE | value & _TDATA1_WRITABLE
    elif number not in _READ_ONLY:
        hart.stored_csrs[number] = value
