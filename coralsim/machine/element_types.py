"""Whether an array's elements are those of the C variable that it is written to. Nothing is ever converted."""

from typing import TYPE_CHECKING, Any

from coralsim.errors import CoralsimError
from coralsim.program import Program, Symbol

if TYPE_CHECKING:
    from coralsim.program.dwarf.variables import Element


def element_of(program: Program, symbol: Symbol) -> "Element | None":
    if not program.image:
        return None
    from coralsim.program.dwarf.variables import element_at

    return element_at(program.image, symbol.address)


def require_matching_elements(program: Program, address: int, array: Any) -> None:
    """Refuse an array whose elements the program would misread. Anything but an array of numbers is raw bytes."""
    dtype = getattr(array, "dtype", None)
    found = program.symbol_at(address)
    if dtype is None or dtype.kind not in "biufc" or found is None:
        return
    symbol, offset = found
    # That is how --dump saves a symbol.
    is_raw = dtype == "uint8" and offset + array.size == symbol.size
    if is_raw or offset >= symbol.size or (element := element_of(program, symbol)) is None:
        return
    # A buffer of bytes may be an arena that holds arrays of any type.
    is_arena = element.size == 1 and (offset > 0 or element.base_name == "char")
    is_float, size = dtype.kind in "fc", dtype.itemsize // (2 if dtype.kind == "c" else 1)
    is_bfloat = "bf16" in element.base_name
    # NumPy has no bfloat16, so its bits come as 16-bit integers.
    if is_arena or (size, is_float) == (element.size, element.kind == "float" and not is_bfloat):
        return
    wanted = f"{({'float': 'float', 'signed': 'int', 'unsigned': 'uint'})[element.kind]}{8 * element.size}"
    conversion = "give its bits as uint16" if is_bfloat else f"convert it with astype(np.{wanted})"
    raise CoralsimError(
        f"the array is {dtype}, but {symbol.label} holds {element.name}; {conversion}, "
        "or give raw bytes if the program is to read them as they are"
    )
