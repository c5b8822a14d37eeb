"""A place in memory, as users name it: an address, a symbol, or a symbol and an offset."""

import operator
import re
from typing import NamedTuple

from coralsim.config import parse_integer
from coralsim.errors import CoralsimError
from coralsim.program import Program

Where = str | int

_WITH_OFFSET = re.compile(r"([^+-]+)([+-])([^+-]+)")


class Place(NamedTuple):
    """`room` is the bytes from the address to the end of its symbol, where the program states a size."""

    address: int
    room: int | None = None


def find_place(program: Program, where: Where) -> Place:
    if not isinstance(where, str):
        return Place(operator.index(where))
    name, offset = where.strip(), 0
    if program.find_symbol(name) is None and (match := _WITH_OFFSET.fullmatch(name)):
        if (distance := parse_integer(match[3])) is not None:
            name, offset = match[1].strip(), distance if match[2] == "+" else -distance
    if (address := parse_integer(name)) is not None:
        return Place(address + offset)
    if name[:1].isdigit():
        raise CoralsimError(f"{where!r} is neither a symbol nor an address such as 0x10000")
    symbol = program.symbol(name)
    return Place(symbol.address + offset, max(symbol.size - offset, 0) if symbol.size and offset >= 0 else None)
