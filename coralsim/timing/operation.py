"""What the dispatch stage knows of an instruction: its hazards and the lanes that can take it."""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.isa import csrs, kinds
from coralsim.isa.operands import Syntax
from coralsim.timing.plan import Plan
from coralsim.timing.retirement import FLOAT_WRITE, NOTHING

_FENCES: Final = (kinds.FENCE_I, kinds.EBREAK, kinds.WFI, kinds.MPAUSE)
_FIRST_LANE: Final = (kinds.DIVIDE, kinds.FENCE, kinds.ECALL, kinds.MRET, kinds.ILLEGAL)
_JUMPS: Final = (kinds.BRANCH, kinds.JAL, kinds.JALR, kinds.ECALL, kinds.MRET)
_MEMORY: Final = (
    kinds.LOAD, kinds.STORE, kinds.FLOAT_LOAD, kinds.FLOAT_STORE, kinds.VECTOR_LOAD, kinds.VECTOR_STORE,
)  # fmt: skip


def is_predicted_taken(instruction: Instruction) -> bool:
    return instruction.kind == kinds.JAL or (instruction.kind == kinds.BRANCH and instruction.imm < 0)


@final
class Operation:
    def __init__(self, instruction: Instruction) -> None:
        kind, row = instruction.kind, instruction.row
        self.instruction: Final = instruction
        self.plans: Final[dict[int, Plan]] = {}
        self.kind: Final[i64] = kind
        self.is_memory: Final = kind in _MEMORY
        self.is_vector: Final = kind >= kinds.VECTOR_CONFIGURE
        self.is_fence: Final = kind in _FENCES
        self.is_jump: Final = kind in _JUMPS
        self.uses_float_unit: Final = kinds.FLOAT_ARITHMETIC <= kind <= kinds.FLOAT_MOVE
        self.reads_vxsat: Final = kind == kinds.CSR and instruction.csr == csrs.VXSAT
        writes_csr = kind == kinds.CSR and (instruction.word >> 12 & 3 == 1 or instruction.word >> 15 & 31 != 0)
        self.changes_vector_csr: Final = writes_csr and instruction.csr in (csrs.VSTART, csrs.VXSAT, csrs.VXRM)
        self.has_scalar_result: Final = any(
            operand.writes and operand.syntax is not Syntax.V for operand in row.operands
        )

        # Within one cycle x0 is a register like any other: a read of it waits for a write in an earlier lane.
        sources = [operand for operand in row.operands if operand.syntax is Syntax.X and operand.reads]
        reads_zero = any(operand.decode(instruction.word) == 0 for operand in sources)
        self.reads: Final[i64] = instruction.x_reads | (1 if reads_zero else 0)
        # Addresses and store data go to their bus straight from the register file, without the write bypass.
        base: i64 = 1 << instruction.rs1 if self.is_memory or kind == kinds.JALR else 0
        self.reads_unbypassed: Final[i64] = self.reads if kind == kinds.STORE else base
        # The hazard check takes bits 11:7 for an x register in all but branches and integer stores.
        destination: i64 = 1 << (instruction.word >> 7 & 31)
        self.claims: Final[i64] = 0 if kind == kinds.BRANCH or kind == kinds.STORE else destination
        self.float_registers: Final[i64] = (
            instruction.f_reads | instruction.f_writes | (destination if kind == kinds.FLOAT_STORE else 0)
        )

        self.alone: Final = self.is_fence or kind == kinds.CSR or self.float_registers != 0
        self.first_lane_only: Final = self.alone or kind in _FIRST_LANE
        # These read vtype, vl or vstart as they dispatch. The decoder takes the widening adds for the widening sums,
        # whose function codes they share.
        checks_vstart = row.mnemonic in ("vwadd.vv", "vwaddu.vv") or (row.from_start and "vwred" not in row.operation)
        self.needs_vector_config: Final = self.is_vector and (self.is_memory or checks_vstart)
        # The retirement event of the x or f register that it writes.
        self.write: Final[i64] = (
            FLOAT_WRITE + instruction.rd
            if instruction.f_writes
            else instruction.rd
            if instruction.x_writes
            else NOTHING
        )
