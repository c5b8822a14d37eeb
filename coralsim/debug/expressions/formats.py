"""Values as text, in GDB's notation and with its format letters."""

from itertools import groupby

from coralsim.debug.expressions.names import Names
from coralsim.debug.values import (
    BFLOAT,
    CHAR,
    DOUBLE,
    FLOAT,
    INT,
    Constant,
    Type,
    Unavailable,
    Value,
    array_of,
    constant,
    encode,
    integer,
)
from coralsim.errors import CoralsimError

FORMAT_LETTERS = "xduotcfazs"
MOST_ELEMENTS = 200
FLOATS_BY_SIZE = {each.size: each for each in (BFLOAT, FLOAT, DOUBLE)}

_REPEATS = 10
_MOST_ELEMENTS_READ = 1 << 16


class Formatter:
    """For one value: an array stops once `MOST_ELEMENTS` have been shown in all."""

    def __init__(self, names: Names, letter: str = "") -> None:
        self._names = names
        self._letter = "" if letter == "s" else letter
        self._room = MOST_ELEMENTS

    def text(self, value: Value) -> str:
        try:
            return self._text(value)
        except Unavailable:
            return "<optimized out>"

    def _text(self, value: Value) -> str:
        type = value.type
        if value.storage == Constant(None):
            raise Unavailable
        if type.kind == "void":
            return "void"
        if type.kind == "unreadable":
            return f"<cannot read {type.name}>"
        if type.kind == "struct":
            members = (
                f"{each.name}{' = ' if each.name else ''}{self.text(value.member(each))}" for each in type.members
            )
            return f"{{{', '.join(members)}}}"
        if type.has_elements:
            return self._elements(value) if type.count or not value.in_memory else self.address(value.offset)
        if type.kind == "label":
            unit = INT if type.size % 4 == 0 else integer(2 - type.size % 2, True)
            data = value.part(unit if type.size == unit.size else array_of(unit, type.size // unit.size))
            is_mapped = self._names.debugger.machine.config.region_at(value.offset, type.size) is not None
            return self.address(value.offset) + (f" holds {self.text(data)}" if is_mapped else "")
        return self._lettered(value) if self._letter else self._scalar(value)

    def address(self, address: int) -> str:
        program = self._names.debugger.machine.program
        return f"{address:#x} <{program.describe(address)}>" if program.symbol_at(address) else f"{address:#x}"

    def _scalar(self, value: Value) -> str:
        type, number = value.type, value.number
        if isinstance(number, float):
            return float_text(number, type)
        if type.kind in ("pointer", "function"):
            text = (
                self.address(number) if number or type.element.kind == "function" or type.kind == "function" else "0x0"
            )
            is_string = type.element.kind == "char" and number and self._names.debugger.machine.config.region_at(number)
            return f"{text} {self.string_at(number)[0]}" if is_string else text
        if type.kind == "char":
            return _character(number)
        if type.kind == "bool" and number in (0, 1):
            return "true" if number else "false"
        return type.enumerators.get(number, str(number))

    def _lettered(self, value: Value) -> str:
        """Every letter but c shows the bits as they are: /x of a float is its encoding, and /f of a word its float."""
        data = value.read() if value.type.kind != "function" else encode(INT, value.offset)
        bits, width = int.from_bytes(data, "little"), 8 * len(data)
        match self._letter:
            case "f" if len(data) in FLOATS_BY_SIZE and value.type.kind != "function":
                type = value.type if value.type.kind == "float" else FLOATS_BY_SIZE[len(data)]
                return float_text(float(value.part(type).number), type)
            case "f" | "d":
                return str(bits - (bits >> width - 1 << width))
            case "c":
                return _character(constant(CHAR, value.number).whole)
            case "a":
                return self.address(bits)
            case "z":
                return f"0x{bits:0{width // 4}x}"
            case "o":
                return f"0{bits:o}" if bits else "0"
        return format(bits, {"x": "#x", "u": "d", "t": "b"}[self._letter])

    def _elements(self, value: Value) -> str:
        type = value.type
        if type.element.kind == "char" and not self._letter:
            data = value.part(array_of(CHAR, min(type.size, MOST_ELEMENTS))).read()
            return _quoted(data.rstrip(b"\0")) + "..." * (type.size > MOST_ELEMENTS and b"\0" not in data)
        texts: list[str] = []
        shown = 0
        elements = map(value.element, range(min(type.count, _MOST_ELEMENTS_READ)))
        for _, group in groupby(elements, key=_identity):
            run = list(group)
            # Lanes are counted by eye, so none is left out.
            is_long = len(run) >= _REPEATS and value.in_memory
            for element in run[:1] if is_long else run:
                if self._room <= 0:
                    return f"{{{', '.join(texts)}...}}"
                self._room -= not element.type.has_elements
                texts.append(self.text(element) + (f" <repeats {len(run)} times>" if is_long else ""))
            shown += len(run)
        return f"{{{', '.join(texts)}{'...' * (shown < type.count)}}}"

    def string_at(self, address: int) -> tuple[str, int]:
        """The quoted string, and how many bytes it took."""
        data = bytearray()
        while len(data) < MOST_ELEMENTS and (byte := self._names.memory.read(address + len(data), 1)) != b"\0":
            data += byte
        is_cut = len(data) == MOST_ELEMENTS
        return _quoted(data) + "..." * is_cut, len(data) + (not is_cut)


def _identity(value: Value) -> object:
    try:
        return value.read()
    except CoralsimError:
        return value.offset


def float_text(number: float, type: Type) -> str:
    """The fewest digits that give the same float back."""
    import numpy

    narrow = numpy.float16 if type.is_ieee_half else numpy.float32
    return str(number if type.size > FLOAT.size else narrow(number)).removesuffix(".0")


def _quoted(data: bytes | bytearray) -> str:
    return '"' + data.decode("latin-1").encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _character(number: int) -> str:
    return f"{number} {repr(bytes([number % 256]))[1:]}"
