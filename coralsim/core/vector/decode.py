"""From a vector row to its semantics."""

from mypy_extensions import i64

from coralsim.core.instruction import Instruction
from coralsim.isa.row import Row


def decode_vector(pc: i64, word: i64, row: Row) -> Instruction:
    return Instruction(pc, word, row)
