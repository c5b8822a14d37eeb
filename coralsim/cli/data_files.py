"""Arrays and raw bytes from files, and whether they look like what their place in the program expects."""

import io
import re
from typing import TYPE_CHECKING, Any

from coralsim.errors import CoralsimError
from coralsim.isa.table import find_row
from coralsim.machine.arrays import bytes_of
from coralsim.machine.places import find_place
from coralsim.program import Program, Symbol, read_program_file

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Perhaps after a byte-order mark and a line of headings.
_NUMBERS_AS_TEXT = re.compile(
    rb"(?:\xef\xbb\xbf|\xff\xfe)?(?:[ -~\t]*\r?\n)?(?=[\s\S]*\d[\s,;]+[-+.]?\d)[-+.,;\s\deExa-fA-F\[\]{}\"]*"
)
_FLOAT_MNEMONIC = re.compile(r"f(?!ence)|vt?f|vmf")
_TEXT_SAMPLE = 1024
_DEFAULT_NUMPY_BYTES = 8
# A label without a size reaches to the next, and alignment may lie between.
_MOST_PADDING = 15


def read_array(path: str) -> "NDArray[Any]":
    import numpy

    content = read_program_file(path)
    if path.lower().endswith(".npz"):
        raise CoralsimError(f"{path} is an archive of arrays; save one array with numpy.save")
    try:
        return numpy.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception as error:
        # NumPy's header parser lets errors of many types through.
        raise CoralsimError(f"{path} is not a .npy file of numbers: {error}") from None


def read_data_file(path: str) -> "bytes | NDArray[Any]":
    return read_array(path) if path.lower().endswith((".npy", ".npz")) else read_program_file(path)


def doubts_about(program: Program, where: str, data: "bytes | NDArray[Any]") -> list[str]:
    """Why the data are probably not what the program expects there. What is surely wrong is an error."""
    address, room = find_place(program, where)
    size = len(bytes_of(data))
    found = program.symbol_at(address)
    what = f"{size:,} bytes" if isinstance(data, bytes) else f"{data.size:,} of {data.dtype}, {size:,} bytes"
    doubts = []
    if isinstance(data, bytes) and _NUMBERS_AS_TEXT.fullmatch(data[:_TEXT_SAMPLE].replace(b"\0", b"")):
        doubts.append("the file is text, and its characters are loaded, not its numbers; save those with numpy.save")
    if found is None or size == 0:
        return doubts
    symbol, offset = found
    section = program.section_at(address)
    later = [each for each in program.symbols if each.kind != "constant" and each.address > address]
    following = min(later, key=lambda each: (each.address, -each.size, each.name.startswith("_")), default=None)
    end = min(following.address if following else 1 << 32, section.address + section.size if section else 1 << 32)
    reach = end - address if room is None else room
    is_wide = not isinstance(data, bytes) and data.dtype.itemsize == _DEFAULT_NUMPY_BYTES
    cast = "; NumPy's default types have 8 bytes, so cast it with astype" * is_wide
    if size > reach:
        victim = following.label if following and following.address < address + size else "what follows"
        problem = f"the file has {what}, but {symbol.label} has room for {reach:,}: it would overwrite {victim}{cast}"
        if is_wide or room is not None:
            raise CoralsimError(problem)
        doubts.append(problem)
    elif offset == 0 and size < reach - (_MOST_PADDING if room is None else 0):
        doubts.append(f"the file has {what}, and fills only a part of the {reach:,} bytes of {symbol.label}{cast}")
    if not isinstance(data, bytes) and (declared := _element_type(program, symbol)):
        name, is_float, element_bytes = declared
        if (is_float, element_bytes) != (data.dtype.kind == "f", data.dtype.itemsize):
            doubts.append(f"the array is {data.dtype}, but {symbol.label} holds {name}; nothing is converted")
    elif not isinstance(data, bytes) and data.dtype.kind in "fc" and not _has_float_code(program):
        doubts.append(f"the array is {data.dtype}, but the program has no float instruction; nothing is converted")
    return doubts


def _element_type(program: Program, symbol: Symbol) -> tuple[str, bool, int] | None:
    """Its name, whether it is a float, and its bytes, if the DWARF says that the symbol is an array of numbers."""
    from coralsim.debug.dwarf.info import DebugInfo

    info = DebugInfo(program)
    entries = info.globals.get(symbol.label, [])
    if len(entries) != 1:
        return None
    element = info.type_of(entries[0])
    while element.has_elements:
        element = element.element
    return (element.name, element.kind == "float", element.size) if element.kind in ("int", "char", "float") else None


def _has_float_code(program: Program) -> bool:
    code = (program.read(each.address, each.size & -4) for each in program.sections if each.executable)
    rows = (find_row(word) for text in code for word in set(memoryview(text).cast("I")))
    return any(row and _FLOAT_MNEMONIC.match(row.mnemonic) for row in rows)
