"""The vector unit's architectural state, and what the last vector instruction leaves for timing and tools to read."""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.vector.registers import REGISTER_BYTES, mask_bit, new_registers
from coralsim.isa.vtype import ALTFMT, ELEN, LMUL_MASK, SEW_MASK, SEW_SHIFT, VILL, VLEN, VLENB
from coralsim.memory.pages import read_bytes, write_bytes

# In place of a requested vtype.
NEVER_CONFIGURED: Final = -1
UNSUPPORTED_MTYPE: Final = -2


def sew_of(vtype: i64) -> i64:
    return i64(8) << ((vtype & SEW_MASK) >> SEW_SHIFT)


def lmul_eighths_of(vtype: i64) -> i64:
    """Eight times LMUL, or 0 for the reserved encoding."""
    return i64(1) << ((vtype + 4) & LMUL_MASK) >> 1


def vlmax_of(vtype: i64) -> i64:
    """The most elements that a vtype allows, or 0 if no machine supports it."""
    sew: i64 = sew_of(vtype)
    eighths: i64 = lmul_eighths_of(vtype)
    if vtype > (ALTFMT | 0xFF if sew < ELEN else 0xFF) or sew > ELEN or 8 * sew > eighths * ELEN:
        return 0
    return eighths * (VLEN // 64) >> ((vtype & SEW_MASK) >> SEW_SHIFT)


@final
class VectorState:
    def __init__(self) -> None:
        # A setting: fill agnostic elements with ones instead of leaving them undisturbed.
        self.agnostic_ones = False
        # As the measured RTL does, go on into the tail in mask logic, vmsbf, vmsif and vmsof.
        self.computes_whole_masks = False
        self.has_altfmt = False
        self.registers: Final = new_registers()
        self.vl: i64 = 0
        self.vtype: i64 = VILL
        self.mtype: i64 = 0
        self.vstart: i64 = 0
        self.vxrm: i64 = 0
        self.vxsat: i64 = 0
        # What the program last asked for, kept to explain vill.
        self.requested_vtype: i64 = NEVER_CONFIGURED

        # How many elements, or segments, the last instruction worked on.
        self.active_elements: i64 = 0
        # The base address of the last load or store. If that was strided or indexed, `addresses` holds the address of
        # every element or segment below vl, masked-off ones included.
        self.base_address: i64 = 0
        self.addresses: Final = vec[i64]([0] * VLEN)

    def configure(self, vtype: i64, application_length: i64) -> None:
        """Do what vsetvl does."""
        vlmax: i64 = vlmax_of(vtype) if self.has_altfmt or vtype & ALTFMT == 0 else i64(0)
        self.configure_with_vlmax(vtype, vlmax, application_length)

    def set_length(self, application_length: i64) -> None:
        """Set `vl` for this length, and leave vtype and mtype as they are."""
        self.vl = min(application_length, vlmax_of(self.vtype))
        self.vstart = 0

    def configure_with_vlmax(self, vtype: i64, vlmax: i64, application_length: i64) -> None:
        self.requested_vtype = vtype
        self.vtype = vtype if vlmax != 0 else i64(VILL)
        self.vl = min(application_length, vlmax)
        self.mtype = 0
        self.vstart = 0

    def mask_bit(self, index: i64) -> bool:
        """One bit of v0."""
        return mask_bit(self.registers, 0, index)

    def read_register(self, register: int) -> bytes:
        return read_bytes(self.registers, register * VLENB, VLENB)

    def write_register(self, register: int, content: bytes) -> None:
        if not 0 <= register < 32 or len(content) != VLENB:
            raise ValueError(f"v0 to v31 take {VLENB} bytes each, not {len(content)} bytes for v{register}")
        write_bytes(self.registers, register * VLENB, content, 0, VLENB)

    def save(self) -> dict[str, Any]:
        """The architectural state as plain data: integers, and the registers as one hexadecimal string."""
        return {
            "registers": read_bytes(self.registers, 0, REGISTER_BYTES).hex(),
            "vl": self.vl,
            "vtype": self.vtype,
            "vstart": self.vstart,
            "vxrm": self.vxrm,
            "vxsat": self.vxsat,
            "requested_vtype": self.requested_vtype,
        }

    def restore(self, saved: dict[str, Any]) -> None:
        content = bytes.fromhex(saved["registers"])
        for register in range(32):
            self.write_register(register, content[register * VLENB : (register + 1) * VLENB])
        self.configure(saved["vtype"], saved["vl"])
        self.vstart = saved["vstart"]
        self.vxrm = saved["vxrm"]
        self.vxsat = saved["vxsat"]
        self.requested_vtype = saved["requested_vtype"]
