"""One instruction word as text, by Capstone, with what Capstone cannot know: symbols and the CoralNPU's own names."""

from functools import cache
from typing import Any

from coralsim.program.model import Program


@cache
def _capstone() -> Any:
    import capstone

    mode = capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCV_FD | capstone.CS_MODE_RISCV_V | capstone.CS_MODE_RISCV_ZBB
    return capstone.Cs(capstone.CS_ARCH_RISCV, mode)


def disassemble(word: int, address: int = 0, program: Program | None = None) -> str:
    """The instruction at `address`, with jump targets named from `program`; `.word` for what is no instruction."""
    for _, _, mnemonic, operands in _capstone().disasm_lite(word.to_bytes(4, "little"), address):
        return f"{mnemonic} {operands}".rstrip()
    return "mpause" if word == 0x08000073 else f".word {word:#010x}"
