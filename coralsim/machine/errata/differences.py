"""Values that the chip would have otherwise, followed until they make a difference or are overwritten.

One passes through integer arithmetic, and through the stack, where compilers save registers. Anything else that it
changes counts: a branch, an address, other memory, or an operand of another unit. An f register can differ in its upper
half, which counts for all but a copy and a vector instruction on bfloat16.
"""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.access import Load, effective_address
from coralsim.core.bits import WORD, extended, trailing_zeros
from coralsim.core.code import Code
from coralsim.core.control import Branch, is_taken
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.integer import Arithmetic
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.state import sew_of
from coralsim.core.vector.transfer import segments_of
from coralsim.isa import kinds
from coralsim.machine.errata.vectors import is_access

# In place of an origin, which is any number that the caller knows a difference by.
NOWHERE: Final = -1

_SP: Final = 2
_FRAME_POINTER: Final = 8
# Past these, the code does not tell where a run goes on.
_OPEN_ENDS: Final = (kinds.JALR, kinds.MRET, kinds.ECALL, kinds.EBREAK, kinds.MPAUSE, kinds.ILLEGAL)
_LONGEST_WALK: Final = 512
_RECENT: Final = 64


@final
class Differences:
    def __init__(self, hart: Hart, code: Code, decoder: DecodeCache) -> None:
        self._hart: Final = hart
        self._code: Final = code
        self._decoder: Final = decoder
        # A bit for each x register that differs, and for those of them that nothing has read.
        self.registers: i64 = 0
        self._unread: i64 = 0
        # The same for the f registers.
        self._floats: i64 = 0
        self._unread_floats: i64 = 0
        self._float_origins: Final = vec[i64]([0] * 32)
        self._wrong_bits: Final = vec[i64]([0] * 32)
        self._origins: Final = vec[i64]([0] * 32)
        # For each byte of the stack that differs, its origin above its wrong bits.
        self.saved: Final[dict[int, int]] = {}
        # Each a pc and registers, from which no sprint can reach an instruction that touches one of those.
        self._fenced: Final[set[tuple[int, int, int]]] = set()
        self._fenced_at: i64 = -1
        # Direct-mapped, in front of that: a pc above the x registers, and the f registers.
        self._recent = vec[i64]([-1] * (2 * _RECENT))

    def is_following(self) -> bool:
        return self.registers | self._floats != 0 or len(self.saved) > 0

    def put(self, register: i64, wrong_bits: i64, origin: i64) -> None:
        bit: i64 = (i64(1) << register) & ~1
        self.registers = self.registers | bit if wrong_bits != 0 else self.registers & ~bit
        self._unread |= bit
        self._wrong_bits[register], self._origins[register] = wrong_bits, origin

    def put_float(self, register: i64, origin: i64) -> None:
        self._floats |= i64(1) << register
        self._unread_floats |= i64(1) << register
        self._float_origins[register] = origin

    def on_chip(self, register: i64) -> i64:
        return self._hart.read_x(register) ^ self._wrong_in(register)

    def _wrong_in(self, register: i64) -> i64:
        return self._wrong_bits[register] if self.registers >> register & 1 else i64(0)

    def origin_if_unread(self, register: i64) -> i64:
        return self._origins[register] if (self.registers & self._unread) >> register & 1 else i64(NOWHERE)

    def origin_of_unread_float(self) -> i64:
        unread: i64 = self._floats & self._unread_floats
        return self._float_origins[trailing_zeros(unread)] if unread != 0 else i64(NOWHERE)

    def follow(self, instruction: Instruction) -> i64:
        """Before it executes. Return the origin of a difference that it lets take effect."""
        origin: i64 = self._follow_floats(instruction) if self._floats != 0 else i64(NOWHERE)
        return self._follow_integers(instruction) if origin == NOWHERE else origin

    def _follow_floats(self, instruction: Instruction) -> i64:
        reads: i64 = instruction.f_reads & self._floats
        self._floats &= ~instruction.f_writes
        self._unread_floats &= ~reads
        if reads == 0 or (instruction.is_vector and sew_of(self._hart.vector.vtype) == 16):
            return NOWHERE
        origin: i64 = self._float_origins[trailing_zeros(reads)]
        if instruction.row.operation != "fsgnj.s" or instruction.rs1 != instruction.rs2:
            return origin
        self.put_float(instruction.rd, origin)
        return NOWHERE

    def _follow_integers(self, instruction: Instruction) -> i64:
        hart, rs1, rs2 = self._hart, instruction.rs1, instruction.rs2
        reads: i64 = instruction.x_reads & self.registers
        origin: i64 = self._origins[rs1 if reads >> rs1 & 1 else rs2] if reads != 0 else i64(NOWHERE)
        self._unread &= ~reads
        if isinstance(instruction, Arithmetic):
            right: i64 = instruction.result(hart.read_x(rs1), hart.read_x(rs2))
            on_chip: i64 = instruction.result(self.on_chip(rs1), self.on_chip(rs2))
            self.put(instruction.rd, (right ^ on_chip) & WORD, origin)
            return NOWHERE
        if isinstance(instruction, Branch):
            taken = is_taken(instruction.test, hart.read_x(rs1), hart.read_x(rs2))
            agrees = taken == is_taken(instruction.test, self.on_chip(rs1), self.on_chip(rs2))
            return i64(NOWHERE) if agrees else origin
        if instruction.kind == kinds.STORE and reads >> rs1 & 1 == 0:
            return self._store(instruction, origin)
        if reads != 0 and self._wrong_in(rs1) & self._bits_used(instruction) == 0 and reads == i64(1) << rs1:
            origin = NOWHERE
        self.registers &= ~instruction.x_writes
        return self._access_saved(instruction) if origin == NOWHERE and len(self.saved) > 0 else origin

    def _bits_used(self, instruction: Instruction) -> i64:
        """The bits of rs1 that the instruction uses."""
        if not isinstance(instruction, VectorInstruction) or is_access(instruction):
            return WORD
        is_offset = instruction.kind == kinds.VECTOR_PERMUTE and not instruction.row.traits.by_one
        return i64(WORD) if is_offset else (i64(1) << sew_of(self._hart.vector.vtype)) - 1

    def _store(self, store: Instruction, origin: i64) -> i64:
        hart, size = self._hart, store.access_size
        address: i64 = effective_address(hart.read_x(store.rs1), store.imm)
        wrong_bits: i64 = self._wrong_in(store.rs2) & (i64(1) << 8 * size) - 1
        is_in_frame = store.rs1 == _SP or (store.rs1 == _FRAME_POINTER and store.imm < 0)
        if wrong_bits != 0 and not (is_in_frame and 0 < hart.read_x(_SP) <= address):
            return origin
        for byte in range(size):
            if wrong_bits >> 8 * byte & 0xFF:
                self.saved[address + byte] = origin << 8 | wrong_bits >> 8 * byte & 0xFF
            elif len(self.saved) > 0:
                self.saved.pop(address + byte, 0)
        return NOWHERE

    def _access_saved(self, instruction: Instruction) -> i64:
        hart, kind = self._hart, instruction.kind
        for address in [each for each in self.saved if each < hart.read_x(_SP)]:
            del self.saved[address]
        start: i64 = effective_address(hart.read_x(instruction.rs1), instruction.imm)
        size: i64 = instruction.access_size
        if isinstance(instruction, VectorInstruction) and not isinstance(plan := instruction.judge(hart), str):
            size = segments_of(plan, hart.vector.vl) * plan.segment_bytes if is_access(instruction) else i64(0)
        reached = [each for each in self.saved if start <= each < start + size]
        if len(reached) == 0:
            return NOWHERE
        origin: i64 = self.saved[reached[0]] >> 8
        if isinstance(instruction, Load) and kind == kinds.LOAD:
            wrong_bits: i64 = sum([(self.saved[each] & 0xFF) << 8 * (each - int(start)) for each in reached])
            self.put(instruction.rd, extended(wrong_bits, instruction.sign_bit) & WORD, origin)
        elif kind == kinds.FLOAT_STORE or kind == kinds.VECTOR_STORE:
            for address in reached:
                del self.saved[address]
        else:
            return origin
        return NOWHERE

    def fence_sprint(self, pc: i64) -> bool:
        """Have a sprint from `pc` stop at any instruction that touches a difference. Return whether that can be."""
        if len(self.saved) > 0:
            return False
        if self._fenced_at != self._hart.memory.code_writes:
            self._fenced.clear()
            self._recent = vec[i64]([-1] * (2 * _RECENT))
            self._fenced_at = self._hart.memory.code_writes
        slot, key = 2 * (pc >> 2 & _RECENT - 1), pc << 30 | self.registers
        if self._recent[slot] != key or self._recent[slot + 1] != self._floats:
            self._recent[slot], self._recent[slot + 1] = key, self._floats
            self._fence(pc, self.registers, self._floats)
        return True

    def _fence(self, pc: i64, registers: i64, floats: i64) -> None:
        pending, budget = [int(pc)], _LONGEST_WALK
        while pending:
            here: i64 = pending.pop()
            if (here, registers, floats) in self._fenced:
                continue
            self._fenced.add((here, registers, floats))
            instruction, budget = self._decoder.at(here), budget - 1
            touches = (instruction.x_reads | instruction.x_writes) & registers != 0
            touches = touches or (instruction.f_reads | instruction.f_writes) & floats != 0
            if touches or instruction.kind in _OPEN_ENDS or budget < 0:
                self._code.take_long_way(here)
            else:
                if instruction.kind != kinds.JAL:
                    pending.append(instruction.next_pc)
                if instruction.kind == kinds.JAL or instruction.kind == kinds.BRANCH:
                    pending.append((here + instruction.imm) & WORD)

    def save(self) -> dict[str, Any]:
        numbers = [number for number in range(32) if self.registers >> number & 1]
        floats = [number for number in range(32) if self._floats >> number & 1]
        return {
            "registers": [[each, self._wrong_bits[each], self._origins[each]] for each in numbers],
            "floats": [[each, self._float_origins[each]] for each in floats],
            "unread": [self._unread & self.registers, self._unread_floats & self._floats],
            "saved": [[address, value] for address, value in self.saved.items()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.registers = self._floats = 0
        for register, origin in state.get("floats", ()):
            self.put_float(register, origin)
        for register, wrong_bits, origin in state.get("registers", ()):
            self.put(register, wrong_bits, origin)
        self._unread, self._unread_floats = state.get("unread", (0, 0))
        self.saved.clear()
        self.saved.update(state.get("saved", ()))
