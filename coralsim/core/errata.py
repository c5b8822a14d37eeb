"""Where the measured RTL does not do what the specification says. Each case was seen on it under Verilator."""

from typing import TYPE_CHECKING, Final, NamedTuple

from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.core.vector.legality import broken_rule
from coralsim.core.vector.state import sew_of
from coralsim.isa import kinds
from coralsim.isa.operands import Syntax, Width
from coralsim.isa.traits import Addressing
from coralsim.isa.vtype import VILL

if TYPE_CHECKING:
    from coralsim.core.hart import Hart


class Erratum(NamedTuple):
    case: str
    effect: str
    remedy: str
    # The result may well be right.
    is_doubt: bool = False

    def explain(self, mnemonic: str, detail: str = "") -> str:
        return f"on the chip, {mnemonic} {self.effect}{detail}; {self.remedy}"


SHORTEST_INDEXED: Final = 3
_DROPPED: Final = "is never retired, and the core hangs once its retirement buffer is full or must drain"

# On a chip, these end the run, checked or not.
EMPTY_VECTOR: Final = Erratum("vl-zero", f"with vl = 0 {_DROPPED}", "branch around it when there is no element")
PAST_THE_END: Final = Erratum("vstart-past-vl", f"with vstart >= vl {_DROPPED}", "clear vstart first")
ILLEGAL_VECTOR: Final = Erratum("illegal-vector", f"does not trap: it {_DROPPED}", "mend the instruction")
WHOLE_WITHOUT_TYPE: Final = Erratum(
    "whole-register-vill", "traps or hangs while vtype.vill is set, as it is from reset", "run any vsetvli first"
)
HALF_CONVERSION: Final = Erratum(
    "16-bit-conversion",
    f"between float32 and 16-bit integers {_DROPPED}",
    "convert at 32 bits, and widen with vsext or vzext or narrow with vnsrl",
)
_FEW_INDICES: Final = "with vl of 1 or 2 and elements of 16 or 32 bits"
_MORE_INDICES: Final = "raise vl to 3 for it, or use scalar accesses"
SHORT_SCATTER: Final = Erratum("short-indexed-store", f"{_FEW_INDICES} {_DROPPED}", _MORE_INDICES)
FENCE_TSO: Final = Erratum("fence-tso", "traps as an illegal instruction", "use fence rw, rw")

# These only the checker finds.
SHORT_GATHER: Final = Erratum("short-indexed-load", f"{_FEW_INDICES} gives a wrong result", _MORE_INDICES)
UNSIGNED_MOVE: Final = Erratum(
    "vmv-x-s-sign", "does not extend the sign of an 8- or 16-bit element", "follow it with sext.b or sext.h"
)
HALF_ACCESS: Final = Erratum(
    "half-access", "moves four bytes, not two", "go through an x register, with lhu and fmv.h.x, or fmv.x.h and sh"
)
STALE_START: Final = Erratum(
    "vstart-stays", "leaves vstart set for the next vector instruction", "write 0 to vstart after it"
)
LATE_TRAP: Final = Erratum(
    "late-store-fault",
    "traps late when it faults, after some instructions behind it have executed",
    "do not resume from that trap, or put a CSR read straight after the store",
)
LOW_QUOTIENT: Final = Erratum(
    "inexact-division",
    "is one unit in the last place low on some inputs whose result is inexact",
    "allow for that, or use the vector instruction",
    is_doubt=True,
)
LEFT_OVER_MASK: Final = Erratum(
    "masked-load-tail",
    "under a mask, with a register of its group that is all tail, spoils the next vector store or masked access",
    "choose vl or LMUL so that the group's last register has an element, or load unmasked and merge",
)
SILENT_FLAGS: Final = Erratum(
    "vector-flags", "misses the flags that vector instructions raised", "test the results themselves", is_doubt=True
)


def vector_hang(hart: "Hart", instruction: Instruction, vstart: i64) -> Erratum | None:
    """Of an instruction with micro-ops, other than Zvt's. `vstart` is what it begins with."""
    row, state = instruction.row, hart.vector
    is_whole_access = row.traits.addressing is Addressing.WHOLE_REGISTERS
    if state.vtype == VILL:
        return WHOLE_WITHOUT_TYPE if is_whole_access else None
    if broken_rule(row, instruction.word, state.vtype) is not None:
        return ILLEGAL_VECTOR
    if instruction.kind == kinds.VECTOR_FLOAT_CONVERT and sew_of(state.vtype) == 16 and "bf16" not in row.mnemonic:
        return HALF_CONVERSION
    if instruction.kind == kinds.VECTOR_STORE and has_few_indices(hart, instruction):
        return SHORT_SCATTER
    ignores_length = is_whole_access or row.operands[0].width is Width.WHOLE or row.operands[0].syntax is not Syntax.V
    if ignores_length or vstart < state.vl or (row.from_start and vstart != 0):
        return None
    return EMPTY_VECTOR if state.vl == 0 else PAST_THE_END


def has_few_indices(hart: "Hart", instruction: Instruction) -> bool:
    """The RTL shrinks LMUL to fit vl, and cannot decode an indexed access under what that leaves."""
    is_short = 0 < hart.vector.vl < SHORTEST_INDEXED and sew_of(hart.vector.vtype) > 8
    return is_short and instruction.row.traits.addressing in (Addressing.UNORDERED_INDEXED, Addressing.ORDERED_INDEXED)


def leaves_mask_over(hart: "Hart", instruction: Instruction) -> bool:
    """Of a masked load. The RTL works on the smallest power of two of registers that holds vl elements."""
    if instruction.row.traits.addressing not in (Addressing.UNIT_STRIDE, Addressing.STRIDED):
        return False
    registers: i64 = (hart.vector.vl * instruction.access_size + 15) >> 4
    return registers & (registers - 1) != 0
