"""From an instruction's syntax and bit pattern, as a user writes them, to the operands and the match of a row."""

import re

from coralsim.errors import CoralsimError
from coralsim.isa.operands import FD, FS1, FS2, FS3, RD, RS1, RS2, VD, VM, VS1, VS2, VS3, Operand, Syntax

REGISTERS = {
    "rd": RD, "rs1": RS1, "rs2": RS2, "rs3": FS3._replace(syntax=Syntax.X),
    "fd": FD, "fs1": FS1, "fs2": FS2, "fs3": FS3,
    "vd": VD, "vs1": VS1, "vs2": VS2, "vs3": VS3, "vm": VM,
}  # fmt: skip
_MNEMONIC = re.compile(r"[a-z][a-z0-9_.]*")
_IMMEDIATE = re.compile(r"u?imm\w*")
_ADDRESS = re.compile(r"(\w*)\s*\(\s*(\w+)\s*\)")
_FIELD = re.compile(r"([a-z]\w*)(?:\[(\d{1,2})(?::(\d{1,2}))?\])?")
_KNOWN = f"{', '.join(REGISTERS)}, or an immediate whose name starts with imm (signed) or uimm"

Slices = tuple[tuple[int, int, int], ...]


def parse_form(syntax: str, encoding: str) -> tuple[str, int, dict[str, Operand]]:
    """The mnemonic, the match, and the operands in assembly order, each by the name that the user gave it."""
    mnemonic, *rest = syntax.split(None, 1) or [""]
    if not _MNEMONIC.fullmatch(mnemonic):
        raise CoralsimError(f"{mnemonic!r} cannot be a mnemonic: use small letters, digits, _ and .")
    match, fields = _parse_bits(encoding)
    operands: dict[str, Operand] = {}
    for text in (text.strip() for each in rest for text in each.split(",")):
        address = _ADDRESS.fullmatch(text)
        for name in filter(None, address.groups()) if address else [text]:
            if name in operands:
                raise CoralsimError(f"the syntax has {name} twice")
            operands[name] = _operand(name, fields)
        if address:
            offset, base = address.groups()
            if operands[base].syntax is not Syntax.X or (offset and not _IMMEDIATE.fullmatch(offset)):
                raise CoralsimError(f"{text} is no address; write imm(rs1) or (rs1)")
            operands[base] = operands[base]._replace(is_base=True)
            if offset:
                operands[offset] = operands[offset]._replace(syntax=Syntax.OFFSET)
    if unwritten := [name for name in fields if name not in operands]:
        raise CoralsimError(f"the encoding has {unwritten[0]}, and the syntax does not")
    if "vm" in list(operands)[:-1]:
        raise CoralsimError("vm may be left out in assembly, so it must be the last operand")
    return mnemonic, match, operands


def _operand(name: str, fields: dict[str, Slices]) -> Operand:
    if name not in REGISTERS and not _IMMEDIATE.fullmatch(name):
        raise CoralsimError(f"the syntax has the operand {name!r}; an operand is {_KNOWN}")
    if name not in fields:
        raise CoralsimError(f"the syntax has {name}, and the encoding does not")
    slices = fields[name]
    if name in REGISTERS:
        ((position, length, _),) = REGISTERS[name].slices
        if slices != REGISTERS[name].slices:
            bits = f"bits {position + length - 1} to {position}" if length > 1 else f"bit {position}"
            raise CoralsimError(f"the core reads {name} from {bits}, so it must stand there in the encoding, once")
        return REGISTERS[name]
    held = sorted(bit for _, length, low in slices for bit in range(low, low + length))
    if held != list(range(held[0], held[-1] + 1)) or held[-1] > 31:
        raise CoralsimError(f"the pieces of {name} must make one run of at most 32 bits, with none twice")
    return Operand(name, Syntax.IMMEDIATE, slices, signed=name.startswith("imm"))


def _parse_bits(encoding: str) -> tuple[int, dict[str, Slices]]:
    match = position = 0
    fields: dict[str, Slices] = {}
    words = re.sub(r"\s*([\[:])\s*", r"\1", encoding).replace("|", " ").split()
    for word in reversed(words):
        if re.fullmatch("[01][01_]*", word):
            bits = word.replace("_", "")
            match |= int(bits, 2) << position
            position += len(bits)
            continue
        name, length, low = _parse_field(word)
        fields[name] = (*fields.get(name, ()), (position, length, low))
        position += length
    if position != 32:
        raise CoralsimError(f"the encoding has {position} bits, and an instruction has 32")
    if match & 3 != 3 or any(start < 7 for slices in fields.values() for start, _, _ in slices):
        raise CoralsimError("the encoding must end in an opcode: seven fixed bits that end in 11, such as 0001011")
    return match, fields


def _parse_field(word: str) -> tuple[str, int, int]:
    """Its name, its length, and the lowest bit of the value that it holds."""
    field = _FIELD.fullmatch(word)
    if field and field[1] in REGISTERS and field[2] is None:
        return field[1], REGISTERS[field[1]].slices[0][1], 0
    if not field or not _IMMEDIATE.fullmatch(field[1]):
        raise CoralsimError(f"the encoding has {word!r}; a field is zeros and ones, {_KNOWN}")
    if field[2] is None or int(field[2]) < int(field[3] or field[2]):
        raise CoralsimError(f"say which bits of {field[1]} stand there, the highest first: {field[1]}[11:0]")
    high, low = int(field[2]), int(field[3] or field[2])
    return field[1], high - low + 1, low
