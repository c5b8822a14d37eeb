"""A whole program as assembly text that gives the same bytes again."""

from collections.abc import Iterator
from dataclasses import replace

from coralsim.assembler.placement import HALT
from coralsim.assembler.syntax import is_name
from coralsim.config import Config
from coralsim.isa.csrs import CSR_NUMBERS
from coralsim.program import Program, Section, Symbol, disassemble
from coralsim.program.names import demangled
from coralsim.text import printable

_WORDS_PER_LINE = 4
_BLOCK = 1 << 16


def listing(
    program: Program, config: Config | None = None, *, with_data: bool = False, with_source: bool = False
) -> Iterator[str]:
    """The lines of the text. A comment gives each address, and each instruction's word."""
    sections = program.sections or [
        Section(".text" if segment.executable else ".data", segment.address, segment.size, segment.executable)
        for segment in program.segments
    ]
    # Only a name that stands for one address can be a label again.
    labels = [
        symbol
        for symbol in dict.fromkeys(program.symbols)
        if symbol.kind != "constant" and program.find_symbol(symbol.name) == symbol
        if is_name(symbol.name) and symbol.name != "." and symbol.name not in CSR_NUMBERS
    ]
    for section in sections:
        # The assembler adds its halt again.
        if (section.executable or with_data) and section.name != HALT:
            own = [symbol for symbol in labels if 0 <= symbol.address - section.address < section.size]
            taken = set(own)
            labels = [symbol for symbol in labels if symbol not in taken]
            flags = "a" + "w" * section.writable + "x" * section.executable
            name = section.name if is_name(section.name) else ".text" if section.executable else ".data"
            yield f'    .section {name}, "{flags}"{", @nobits" * section.zero_filled}'
            if section.alignment > 1 and section.alignment.bit_count() == 1:
                yield f"    .balign {section.alignment}"
            yield from _contents(program, config, section, own, with_source)
            yield ""


def _contents(
    program: Program, config: Config | None, section: Section, labels: list[Symbol], with_source: bool
) -> Iterator[str]:
    names = replace(program, sections=(section,), symbols=tuple(label._replace(size=0) for label in labels))
    end = section.address + section.size
    # A header may claim gigabytes, so only what the file holds is listed word by word.
    stored = section.address
    for segment in () if section.zero_filled else sorted(program.segments, key=lambda segment: segment.address):
        if segment.address <= stored:
            stored = min(max(stored, segment.address + len(segment.data)), end)
    waiting = sorted(labels, key=lambda label: label.address, reverse=True)
    sources: dict[str, list[str]] = {}
    address, shown = section.address, None
    while address < end:
        is_code = section.executable and address + 4 <= stored
        while waiting and waiting[-1].address < address + (4 if is_code else 1):
            label = waiting.pop()
            inside = label.address - address
            yield f"    .set {label.name}, . + {inside}" if inside else f"{label.name}:{_readable(label.name, '  # ')}"
        if is_code:
            if with_source and (line := program.line_at(address)) and line != shown:
                if line.file not in sources:
                    sources[line.file] = program.source_lines(line.file)
                text = "".join(sources[line.file][line.line - 1 : line.line]).strip()
                yield f"    # {line}: {printable(text)}"
                shown = line
            word = int.from_bytes(program.read(address, 4), "little")
            mnemonic, _, operands = disassemble(word, address, names, config, mangled=True).partition(" ")
            text, size, note = f"{mnemonic:7} {operands}", 4, f": {word:08x}"
            note += _readable(operands.rpartition(" ")[2].partition("+")[0], "  ")
        else:
            room = (waiting[-1].address if waiting else end) - address
            text, size = _data(program, address, room) if address < stored else (f".zero {room}", room)
            note = ""
        yield f"    {text:43} # {address:08x}{note}"
        address += size


def _readable(label: str, lead: str) -> str:
    """A label must stay mangled, so the C++ name goes in a comment."""
    name = demangled(label)
    return "" if name == label else lead + printable(name)


def _data(program: Program, address: int, room: int) -> tuple[str, int]:
    data = program.read(address, min(room, 4 * _WORDS_PER_LINE))
    if not any(data):
        block = program.read(address, min(room, _BLOCK))
        size = len(block) - len(block.lstrip(b"\0"))
        size -= size % 4 if size < len(block) else 0
        return f".zero {size}", size
    if len(data) < 4 or address % 4:
        data = data[: 4 - address % 4]
        return f".byte {', '.join(f'{byte:#04x}' for byte in data)}", len(data)
    words = [int.from_bytes(data[start : start + 4], "little") for start in range(0, len(data) - 3, 4)]
    return f".word {', '.join(f'{word:#010x}' for word in words)}", 4 * len(words)
