"""Observers that stream a run to a file."""

from collections.abc import Iterable
from typing import BinaryIO

from coralsim.core.causes import CAUSE_NAMES, FETCH_FAULT, ILLEGAL_INSTRUCTION, INTERRUPT_BIT, MISALIGNED_TARGET
from coralsim.core.csr_file import read_csr
from coralsim.core.hart import HUNG
from coralsim.core.instruction import Instruction
from coralsim.core.vector.instruction import VectorInstruction
from coralsim.core.vector.legality import register_groups
from coralsim.events import CORE, Observer
from coralsim.isa import kinds
from coralsim.isa.registers import F_NAMES, X_NAMES
from coralsim.isa.traits import CLASSES
from coralsim.machine.machine import Machine
from coralsim.memory.memory import UNMAPPED
from coralsim.program import disassemble
from coralsim.program.disassembly import csr_name

_CSR_REPLACE = 1


class DispatchTrace(Observer):
    """A line for each cycle that dispatched: the cycle, then each pc in hex. Call `finish` after the run."""

    def __init__(self, stream: BinaryIO) -> None:
        super().__init__()
        self._write = stream.write
        self._cycle = -1
        self._is_refused = False

    def on_trap(self, cycle: int, pc: int, cause: int) -> None:
        self._is_refused = cause in (ILLEGAL_INSTRUCTION, MISALIGNED_TARGET, FETCH_FAULT)

    def on_instruction(self, cycle: int, pc: int, word: int, kind: int) -> None:
        is_refused, self._is_refused = self._is_refused, False
        # As on the RTL, what the dispatch stage itself finds fault with does not dispatch.
        if is_refused and not CLASSES[kind].is_vector:
            return
        if cycle == self._cycle:
            self._write(b" %x" % pc)
        else:
            self._write((b"%d %x" if self._cycle < 0 else b"\n%d %x") % (cycle, pc))
            self._cycle = cycle

    def finish(self) -> None:
        if self._cycle >= 0:
            self._write(b"\n")


class InstructionTrace(Observer):
    """A line for each instruction: its cycle, pc, word and disassembly, then what it wrote."""

    def __init__(self, stream: BinaryIO, machine: Machine) -> None:
        super().__init__()
        self._write = stream.write
        self._machine = machine
        self._timed = machine.cycles is not None
        self._texts: dict[tuple[int, int], str] = {}
        self._stores: list[tuple[int, int]] = []

    def on_access(self, cycle: int, agent: int, pc: int, address: int, size: int, is_write: bool) -> None:
        if agent == CORE and is_write:
            if self._stores and sum(self._stores[-1]) == address:
                address, earlier = self._stores.pop()
                size += earlier
            self._stores.append((address, size))

    def on_trap(self, cycle: int, pc: int, cause: int) -> None:
        if cause & INTERRUPT_BIT:
            self._line(cycle, f"{pc:08x} {CAUSE_NAMES[cause]}")

    def on_instruction(self, cycle: int, pc: int, word: int, kind: int) -> None:
        machine = self._machine
        text = self._texts.get((pc, word))
        if text is None:
            text = self._texts[pc, word] = (
                f"{pc:08x} {word:08x} {disassemble(word, pc, machine.program, machine.config):36}"
            )
        instruction = machine.inspect.instruction_at(pc)
        if machine.hart.state == HUNG:
            effects = ["erratum"]
        elif machine.hart.trapped:
            effects = [f"trap: {CAUSE_NAMES[machine.hart.trap_cause]}"]
        else:
            effects = self._registers(instruction) if instruction.word == word else []
        effects += [self._stored(address, size, instruction) for address, size in self._stores]
        self._stores.clear()
        self._line(cycle, f"{text} {' '.join(effects)}".rstrip())

    def _line(self, cycle: int, text: str) -> None:
        self._write(f"{cycle if self._timed else '-':>8} {text}\n".encode())

    def _registers(self, instruction: Instruction) -> list[str]:
        hart = self._machine.hart
        effects = []
        if instruction.x_writes:
            effects.append(f"{X_NAMES[instruction.rd]}={hart.read_x(instruction.rd):#010x}")
        if instruction.f_writes:
            effects.append(f"{F_NAMES[instruction.rd]}={hart.read_f(instruction.rd):#010x}")
        if instruction.kind == kinds.VECTOR_CONFIGURE:
            effects.append(f"vl={hart.vector.vl} vtype={hart.vector.vtype:#x}")
        elif instruction.kind == kinds.CSR:
            if instruction.word >> 12 & 3 == _CSR_REPLACE or instruction.rs1 or instruction.imm:
                name = csr_name(instruction.csr, self._machine.config)
                effects.append(f"{name}={read_csr(hart, instruction.csr):#010x}")
        else:
            for register in self._vector_results(instruction):
                effects.append(f"v{register}=0x{hart.vector.read_register(register)[::-1].hex()}")
        return effects

    def _vector_results(self, instruction: Instruction) -> Iterable[int]:
        if instruction.layout.is_plugged and instruction.is_vector:
            group = register_groups(instruction.row, instruction.word, self._machine.hart.vector.vtype).get("rd")
            return range(group.first, group.end) if group and group.operand.writes else ()
        return instruction.written_registers() if isinstance(instruction, VectorInstruction) else ()

    def _stored(self, address: int, size: int, instruction: Instruction) -> str:
        memory = self._machine.memory
        if memory.region(address, size) != UNMAPPED:
            return f"[{address:#x}]=0x{memory.read(address, size)[::-1].hex()}"
        if instruction.kind == kinds.STORE:
            return f"[{address:#x}]={self._machine.hart.read_x(instruction.rs2):#010x}"
        return f"[{address:#x}]"
