"""One instruction word as text, by Capstone, with what Capstone cannot know: symbols and the CoralNPU's own names."""

from functools import cache
from typing import Any

from coralsim.config import Config
from coralsim.isa import kinds
from coralsim.isa.csrs import CSR_NAMES
from coralsim.isa.operands import FENCE_BITS, RD, ROUNDING_MODES, WORDS, Operand, Syntax
from coralsim.isa.registers import F_NAMES, X_NAMES
from coralsim.isa.row import PLUGIN, Row
from coralsim.isa.table import find_row
from coralsim.isa.vtype import VTYPE_WORDS
from coralsim.isa.zvt import ZVT
from coralsim.program.model import Program

_NOP = 0x13


@cache
def _capstone(with_aliases: bool) -> Any:
    import capstone

    mode = capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCV_FD | capstone.CS_MODE_RISCV_V | capstone.CS_MODE_RISCV_ZBB
    engine = capstone.Cs(capstone.CS_ARCH_RISCV, mode)
    if not with_aliases:
        engine.syntax = capstone.CS_OPT_SYNTAX_REAL
    return engine


def disassemble(
    word: int, address: int = 0, program: Program | None = None, config: Config | None = None, *, mangled: bool = False
) -> str:
    """Text that assembles to `word` at `address`: `.word` for what the CoralNPU cannot decode.

    A jump's target is named from `program`, or else given as a distance, such as `.+8`. A C++ name assembles
    only if it is left `mangled`. `config` picks the version of Zvt, and has the plug-ins.
    """
    row = find_row(word, config.extension_names, config.added_rows) if config else find_row(word)
    values = {operand.syntax: operand.decode(word) for operand in row.operands} if row else {}
    if row is None or values.get(Syntax.ROUNDING, 0) not in ROUNDING_MODES.values():
        return f".word {word:#010x}"
    if not row.operands:
        return row.mnemonic
    if row.extension in (ZVT, PLUGIN):
        return f"{row.mnemonic} {_operands(row, word)}".rstrip()
    if Syntax.FENCE_SET in values:
        return f"fence {', '.join(_fence_set(value) for value in row.decode(word))}"
    # Other extensions give names such as `lpad` to instructions that write x0, so Capstone is shown x1.
    is_hint = row.kind == kinds.ALU and row.decode(word)[0] == 0 and word != _NOP
    shown = word | RD.encode(1) if is_hint else word
    decoded = next(_capstone(not is_hint).disasm_lite(shown.to_bytes(4, "little"), address), None)
    if decoded is None:
        return f".word {word:#010x}"
    mnemonic, texts = decoded[2], decoded[3].split(", ")
    if is_hint:
        texts[0] = "zero"
    elif Syntax.TARGET in values:
        texts[-1] = _target(address, values[Syntax.TARGET], program, mangled)
    elif Syntax.VTYPE in values:
        texts[2:] = vtype_words(values[Syntax.VTYPE])
    elif mnemonic.startswith("csr"):
        number = values[Syntax.CSR]
        texts[mnemonic.startswith("csrr")] = csr_name(number, config)
    return f"{mnemonic} {', '.join(texts)}".rstrip()


def csr_name(number: int, config: Config | None) -> str:
    added = config.additions.csrs if config and config.additions else {}
    return next((name for name in added if added[name] == number), None) or CSR_NAMES.get(number, hex(number))


def _operands(row: Row, word: int) -> str:
    text, follows_offset = "", False
    for operand in row.operands:
        if operand.decode(word) != operand.default:
            text += ("" if follows_offset or not text else ", ") + _word_for(operand, word)
        follows_offset = operand.syntax is Syntax.OFFSET
    return text


def _word_for(operand: Operand, word: int) -> str:
    if operand.syntax not in WORDS:
        return str(operand.decode(word))
    names = {Syntax.X: X_NAMES, Syntax.F: F_NAMES}.get(operand.syntax) or list(WORDS[operand.syntax])
    name = names[operand.decode(word)]
    return f"({name})" if operand.is_base else name


def _target(address: int, distance: int, program: Program | None, mangled: bool) -> str:
    target = address + distance & 0xFFFFFFFF
    return program.describe(target, mangled=mangled) if program and program.symbol_at(target) else f".{distance:+}"


def _fence_set(value: int) -> str:
    return "".join(letter for letter, bit in FENCE_BITS.items() if value & bit) or "0"


def vtype_words(value: int) -> list[str]:
    """Capstone 6 prints the element width in hex, as `e0x20`."""
    words = []
    rest = value
    for choices in VTYPE_WORDS:
        field = max(choices.values())
        words += [name for name, bits in choices.items() if bits == value & field]
        rest &= ~field
    return words if len(words) == len(VTYPE_WORDS) and not rest else [hex(value)]
