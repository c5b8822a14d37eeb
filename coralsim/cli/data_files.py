"""Arrays and raw bytes from files, and whether they look like what their place in the program expects."""

import io
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from typing import TYPE_CHECKING, Any

from coralsim.errors import CoralsimError
from coralsim.isa.table import find_row
from coralsim.machine.arrays import bytes_of
from coralsim.machine.element_types import element_of, require_matching_elements
from coralsim.machine.places import find_place
from coralsim.program import Program, Symbol, read_program_file
from coralsim.text import decoded

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from coralsim.program.dwarf.variables import Element

# Perhaps after a line of headings, or comments as numpy.savetxt writes them.
_NUMBERS_AS_TEXT = re.compile(
    r"(?:[^\n]*\n)?(?:#[^\n]*\n)*+(?=[\s\S]*\d(?:[\s,;]+[-+.]?\d|\n\Z))(?:[-+.,;\s\dxa-f\[\]{}\"]|nan|inf)*+.?.?",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1f]")
_TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".txt", ".hex", ".mem", ".vmem", ".h", ".c", ".cc")
_NPY_MAGIC = b"\x93NUMPY"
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
    content = read_program_file(path)
    return read_array(path) if path.lower().endswith((".npy", ".npz")) or content.startswith(_NPY_MAGIC) else content


def doubts_about(program: Program, where: str, path: str, data: "bytes | NDArray[Any]") -> list[str]:
    """Why the data of the file `path` may not be what the program expects there. What is surely wrong is an error."""
    address, room = find_place(program, where)
    size = len(bytes_of(data))
    found = program.symbol_at(address)
    element = element_of(program, found[0]) if found and found[1] < found[0].size else None
    if isinstance(data, bytes):
        doubts = _doubts_about_text(path, data, element, fills_its_place=size == room)
    else:
        require_matching_elements(program, address, data)
        doubts = _doubts_about_numbers(program, data, element)
    if found is None or size == 0:
        return doubts
    symbol, offset = found
    following = _symbol_after(program, address)
    section = program.section_at(address)
    end = min(following.address if following else 1 << 32, section.address + section.size if section else 1 << 32)
    reach = end - address if room is None else room
    what = f"{size:,} bytes" if isinstance(data, bytes) else f"{data.size:,} of {data.dtype}, {size:,} bytes"
    is_wide = element is None and not isinstance(data, bytes) and data.dtype.itemsize == _DEFAULT_NUMPY_BYTES
    if size > reach:
        victim = following.label if following and following.address < address + size else "what follows"
        problem = f"the file has {what}, but {symbol.label} has room for {reach:,}: it would overwrite {victim}"
    elif offset == 0 and size < reach - (_MOST_PADDING if room is None else 0):
        problem = f"the file has {what}, and fills only a part of the {reach:,} bytes of {symbol.label}"
    else:
        return doubts
    if is_wide:
        raise CoralsimError(f"{problem}; NumPy's default types have 8 bytes, so cast it with astype")
    if size > reach and room is not None:
        raise CoralsimError(problem)
    return [*doubts, problem]


def _symbol_after(program: Program, address: int) -> Symbol | None:
    later = [each for each in program.symbols if each.kind != "constant" and each.address > address]
    return min(later, key=lambda each: (each.address, -each.size, each.name.startswith("_")), default=None)


def _doubts_about_text(path: str, content: bytes, element: "Element | None", fills_its_place: bool) -> list[str]:
    """Text is right for an array of char, and prose may be right for other bytes."""
    if element is not None and element.base_name == "char":
        return []
    sample = content[:_TEXT_SAMPLE]
    is_named_as_text = path.lower().endswith(_TEXT_SUFFIXES)
    # The digits of a file in UTF-16 are the same mistake.
    text = decoded(sample[2:].replace(b"\0", b"") if sample.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else sample)
    if not text.strip() or _CONTROL.search(text) or not (is_named_as_text or "".join(text.split()).isprintable()):
        return []
    has_numbers = _NUMBERS_AS_TEXT.fullmatch(text) or (is_named_as_text and text.strip().lstrip("-").isdecimal())
    is_for_wide_numbers = element is not None and element.size > 1
    if not (has_numbers or (is_for_wide_numbers and (is_named_as_text or text.endswith("\n")))):
        return []
    problem = "the file is text, and its characters would be loaded, not its numbers; save those with numpy.save"
    # A few raw bytes can look like digits by chance.
    if fills_its_place and path.lower().endswith((".bin", ".raw")) and not text.endswith("\n"):
        return [problem]
    raise CoralsimError(f"{problem}. If the program reads text, declare the array as char, or save it as uint8")


def _doubts_about_numbers(program: Program, array: "NDArray[Any]", element: "Element | None") -> list[str]:
    if element is None:
        if array.dtype.kind in "fc" and not _has_float_code(program):
            return [f"the array is {array.dtype}, but the program has no float instruction; nothing is converted"]
    elif array.size and array.dtype.kind in "iu" and element.kind != "float" and array.dtype.itemsize == element.size:
        is_signed = element.kind == "signed"
        if array.min() < 0 and not is_signed or is_signed and array.max() >= 1 << 8 * element.size - 1:
            return [f"the array is {array.dtype}, and some of its values read differently as {element.name}"]
    return []


def _has_float_code(program: Program) -> bool:
    code = (program.read(each.address, each.size & -4) for each in program.sections if each.executable)
    rows = (find_row(word) for text in code for word in set(memoryview(text).cast("I")))
    return any(row and _FLOAT_MNEMONIC.match(row.mnemonic) for row in rows)
