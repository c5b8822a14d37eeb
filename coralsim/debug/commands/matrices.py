"""Memory, or a tile of Zvt, as a typed matrix."""

import re
from typing import NamedTuple

from coralsim.config.presets import presets_with
from coralsim.debug.commands.examining import split_format
from coralsim.debug.commands.table import COMMANDS
from coralsim.debug.expressions.formats import FORMAT_LETTERS
from coralsim.debug.expressions.syntax import parse_type
from coralsim.debug.prompt.session import Session
from coralsim.debug.values import ELEMENT_TYPES, INT, Constant, Type, Value, integer
from coralsim.errors import CoralsimError
from coralsim.isa.mtype import EDGE, TILES

_MOST_ELEMENTS = 1 << 16
_SHAPED = re.compile(
    r"(.+?)[\s,]+([1-9]\d{0,8})(?:\s*[x,]\s*|\s+)(\d{1,9})(?:[\s,]+(?!stride)(\w+))?(?:[\s,]+stride\s+(.+))?"
)
_TILE = re.compile(r"\$?mt(\d{1,2})(?:[\s,]+(\w+))?")
_USAGE = "matrix ADDRESS TYPE ROWSxCOLUMNS, as in matrix sums int32 16x16; see help matrix"


class _Matrix(NamedTuple):
    address: int
    element: Type
    rows: int
    columns: int
    stride: int


@COMMANDS.add("matrix")
def matrix(session: Session, arguments: str) -> None:
    """matrix[/FORMAT] ADDRESS [TYPE] ROWSxCOLUMNS [stride BYTES]

    Show memory as a row-major matrix.
    Types are int8, uint8, int16, uint16, int32, uint32, float32 and bfloat16, or i8, u8 and so on.
    matrix table          a two-dimensional C array needs no more
    matrix engine A       an operand of the matrix engine: A, B or O
    matrix mt4 [TYPE]     a tile of Zvt, as int32 unless another type is named"""
    _, letter, _, text = split_format(arguments, FORMAT_LETTERS)
    if tile := _TILE.fullmatch(text):
        _show_tile(session, int(tile[1]), tile[2] or "int32", letter)
        return
    address, element, rows, columns, stride = _parse(session, text)
    if not 0 < rows * columns <= _MOST_ELEMENTS:
        raise CoralsimError(f"a matrix is shown with 1 to {_MOST_ELEMENTS:,} elements, not {rows}x{columns}")
    lines = _grid(session, session.names.memory.at(element, address), rows, columns, stride, letter)
    session.say(f"{rows}x{columns} {element.name} at {session.address(address)}, rows {stride:,} bytes apart")
    session.say("\n".join(lines))


def _grid(session: Session, first: Value, rows: int, columns: int, stride: int, letter: str) -> list[str]:
    cells = [["", *(f"[{column}]" for column in range(columns))]]
    for row in range(rows):
        values = (first.part(first.type, row * stride + column * first.type.size) for column in range(columns))
        cells.append([f"[{row}]", *(session.show(value, letter) for value in values)])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)) for line in cells]


def _show_tile(session: Session, number: int, type_name: str, letter: str) -> None:
    element = ELEMENT_TYPES.get(type_name)
    if not session.machine.config.has("Zvt"):
        raise CoralsimError(f"mt{number} is a tile of Zvt, which is only on --machine {presets_with('Zvt')}")
    if element is None or element.size > 4:
        raise CoralsimError(f"a tile has no elements of type {type_name}; see help matrix")
    if number >= TILES or number % element.size:
        raise CoralsimError(f"the tiles of {element.name} are mt0 to mt{TILES - element.size}, {element.size} apart")
    first = Value(element, Constant(session.machine.inspect.tile(number, 8 * element.size)))
    session.say(f"{EDGE}x{EDGE} {element.name} in mt{number}")
    session.say("\n".join(_grid(session, first, EDGE, EDGE, EDGE * element.size, letter)))


def _parse(session: Session, text: str) -> _Matrix:
    if operand := re.fullmatch(r"engine\s+([abo])", text.lower()):
        return _operand(session, operand[1])
    match = _SHAPED.fullmatch(text)
    if match is None:
        value = session.evaluate(text) if text and not re.search(r"\w\s+\w", text) else None
        if value is None or not value.in_memory or not value.type.element.has_elements:
            raise CoralsimError(f"the form is {_USAGE}")
        row = value.type.element
        return _Matrix(value.offset, row.element, value.type.count, row.count, row.size)
    where, _, last = match[1].replace(",", " ").rpartition(" ")
    element = parse_type(match[4] or last, session.find_type)
    if element is None and (match[4] or re.search(r"[\w\]]\s+\w+$", match[1])):
        raise CoralsimError(f"there is no element type {match[4] or last}; the form is {_USAGE}")
    value = session.evaluate(where if element and not match[4] else match[1])
    if element is None:
        element = value.type.element
        while element.has_elements:
            element = element.element
    if element.size == 0:
        raise CoralsimError(f"the elements need a type; the form is {_USAGE}")
    rows, columns = int(match[2]), int(match[3])
    stride = session.evaluate(match[5]).whole if match[5] else columns * element.size
    return _Matrix(
        value.whole & 0xFFFFFFFF, integer(1, True) if element.kind == "char" else element, rows, columns, stride
    )


def _operand(session: Session, name: str) -> _Matrix:
    job = session.machine.inspect.matrix_operands
    return {
        "a": _Matrix(job.a, integer(1, not job.a_unsigned), job.m, job.k, job.stride_a),
        "b": _Matrix(job.b, integer(1, not job.b_unsigned), job.k, job.n, job.stride_b),
        "o": _Matrix(job.o, INT, job.m, job.n, job.stride_o),
    }[name]
