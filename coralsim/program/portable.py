"""Assembly with the instructions of Zvt or of plug-ins in it, for assemblers that do not know them."""

import re
from collections.abc import Iterable

from coralsim.config import Config
from coralsim.isa.operands import RD, RS1, RS2, WORDS, Operand, Syntax
from coralsim.isa.row import PLUGIN, Row
from coralsim.isa.table import replacing_rows
from coralsim.isa.zvt import ZVT_ROWS

_ADDRESS = re.compile(r"(.*)\(\s*([^()]*?)\s*\)")


def _statements(mnemonics: Iterable[str]) -> re.Pattern[str]:
    """A statement begins a line or follows a semicolon, after any labels. Strings and comments are passed over."""
    names = "|".join(map(re.escape, mnemonics))
    return re.compile(
        rf'(?P<lead>(?:^|;)[ \t]*(?:[\w.$\\@]+:[ \t]*)*)(?P<mnemonic>{names})(?![\w.:])(?P<operands>[^#;/"\r\n]*)'
        r'|"(?:[^"\\\n]|\\.)*+"|(?:#|//).*',
        re.MULTILINE | re.IGNORECASE,
    )


def spell_for_clang(assembly: str, config: Config) -> str:
    """The text with each instruction of Zvt or of a plug-in as an `.insn`, which clang, GNU as and coralsim all take.

    Lines keep their numbers. A register may be a macro's argument, but a tile or an element format must be written out.
    """
    rows = {row.mnemonic: row for row in ZVT_ROWS} | replacing_rows(config.extension_names)
    rows |= {row.mnemonic: row for row in config.added_rows}

    def respell(found: re.Match[str]) -> str:
        if not found["mnemonic"]:
            return found[0]
        mnemonic, operands = found["mnemonic"], found["operands"].strip()
        raw = _as_raw(rows[mnemonic.lower()], [text.strip() for text in operands.split(",") if operands])
        if raw is None:
            return found[0]
        is_last_on_line = assembly[found.end() : found.end() + 1] not in (";", "/")
        return found["lead"] + (f"{raw}  # {mnemonic} {operands}" if is_last_on_line else raw).rstrip(" ")

    # Before version 20, clang takes no symbol for a CSR.
    for name, number in config.additions.csrs.items() if config.additions else ():
        assembly = re.sub(rf"(\bcsr\w+[ \t]+(?:[\w\\]+[ \t]*,[ \t]*)?){name}\b", rf"\g<1>{number:#x}", assembly)
    return _statements(rows).sub(respell, assembly)


def _one_for_each_operand(row: Row, texts: list[str]) -> list[str]:
    """A text for each of the row's operands. An offset is split from its base, and a missing mask is empty."""
    texts = texts.copy()
    for index, operand in enumerate(row.operands):
        if operand.syntax is Syntax.OFFSET and (address := _ADDRESS.fullmatch("".join(texts[index : index + 1]))):
            texts[index : index + 1] = address[1].strip() or "0", address[2]
        elif operand.default is not None and index == len(texts):
            texts.append("")
    return texts


def _value(operand: Operand, text: str) -> int | None:
    if not text:
        return operand.default
    if operand.syntax in WORDS:
        return WORDS[operand.syntax].get(text.lower())
    return int(text, 0) if re.fullmatch(r"-?(0|[1-9]\d{0,10}|0x[\da-fA-F]+)", text) else None


def _as_raw(row: Row, texts: list[str]) -> str | None:
    """None if the operands do not fit, which is then left for the assembler to report."""
    if row.extension == PLUGIN:
        texts = _one_for_each_operand(row, texts)
    if len(texts) != len(row.operands):
        return None
    word, unknown = row.match, {}
    for operand, text in zip(row.operands, texts, strict=True):
        name = text.strip("() \t") if operand.is_base else text
        value = _value(operand, name)
        if value is not None and value in operand.values:
            word |= operand.encode(value)
        elif operand.syntax in (Syntax.X, Syntax.V) and not any(name.lower() in each for each in WORDS.values()):
            unknown[operand.name] = name
        else:
            return None
    fields = ", ".join(unknown.get(field.name, f"x{field.decode(word)}") for field in (RD, RS1, RS2))
    return f".insn r {word & 0x7F:#04x}, {word >> 12 & 7}, {word >> 25:#04x}, {fields}"
