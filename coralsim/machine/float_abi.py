"""Whether a function takes its floats in the f registers (ilp32f), or among its integers (ilp32)."""

import re

from coralsim.errors import CoralsimError
from coralsim.isa.operands import Syntax
from coralsim.isa.table import find_row
from coralsim.machine.loader import HardFloatProgram
from coralsim.memory.memory import BUS_ERROR, Memory
from coralsim.program import Program

_ARGUMENT_REGISTERS = frozenset(range(10, 18))
_COMPILERS_SIGNATURE = re.compile(rb"GCC: \(|clang version ")
_ENDS = ("ebreak", "mpause", "mret")


def uses_float_registers(program: Program, memory: Memory, function: int, abi: str | None = None) -> bool:
    """A compiler states its ABI in the ELF file. Assembly cannot, so it is judged by what it reads."""
    if abi not in (None, "ilp32", "ilp32f"):
        raise CoralsimError(f"abi is 'ilp32' or 'ilp32f', not {abi!r}")
    if abi is not None:
        return abi == "ilp32f"
    if isinstance(program, HardFloatProgram):
        return True
    return _reads_a_float_argument(memory, function) and _is_assembly(program, function)


def _is_assembly(program: Program, function: int) -> bool:
    """A compiler's code may read an unset register, on a path that is never taken."""
    if not _COMPILERS_SIGNATURE.search(program.image):
        return True
    line = program.line_at(function)
    return line is not None and line.file.lower().endswith(".s")


def _reads_a_float_argument(memory: Memory, function: int) -> bool:
    """Whether some path reads one of fa0 to fa7 before it writes it. A path goes into a call, and does not return."""
    followed: dict[int, frozenset[int]] = {}
    paths = [(function, _ARGUMENT_REGISTERS)]
    while paths:
        pc, unwritten = paths.pop()
        unwritten -= followed.get(pc, frozenset())
        word = memory.peek(pc, 4)
        row = find_row(word) if unwritten and word != BUS_ERROR else None
        if row is None or row.mnemonic in _ENDS:
            continue
        followed[pc] = unwritten.union(followed.get(pc, ()))
        operands = list(zip(row.operands, row.decode(word), strict=True))
        floats = [(operand, number) for operand, number in operands if operand.syntax is Syntax.F]
        if any(operand.reads and number in unwritten for operand, number in floats):
            return True
        unwritten -= {number for operand, number in floats if operand.writes}
        successors = [pc + distance for operand, distance in operands if operand.syntax is Syntax.TARGET]
        if row.mnemonic == "jalr":
            successors += _far_target(memory, pc, *row.decode(word)[1:])
        elif row.mnemonic != "jal":
            successors.append(pc + 4)
        paths += [(successor % 2**32, unwritten) for successor in successors]
    return False


def _far_target(memory: Memory, pc: int, offset: int, base: int) -> list[int]:
    """Where the jalr of a `call` or a `tail` leads."""
    word = memory.peek((pc - 4) % 2**32, 4)
    row = None if word == BUS_ERROR else find_row(word)
    if row is None or row.mnemonic != "auipc" or row.decode(word)[0] != base:
        return []
    return [pc - 4 + (word & 0xFFFFF000) + offset]
