"""Directives that put bytes in a section: numbers, strings, fills, alignment and binary files."""

import math
import re
from collections.abc import Callable
from functools import partial

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.expressions import Expression
from coralsim.assembler.includes import Includes
from coralsim.assembler.instructions import NOP
from coralsim.assembler.sections import Location
from coralsim.assembler.symbols import Scope
from coralsim.assembler.syntax import parse_expression, parse_number, parse_strings, parse_text
from coralsim.assembler.text import split_operands
from coralsim.errors import CoralsimError
from coralsim.program import read_program_file
from coralsim.program.dwarf.writer import leb128

MAX_STORED_BYTES = 256 << 20

_INTEGER_SIZES = {
    1: (".byte", ".1byte", ".dc.b"),
    2: (".half", ".hword", ".short", ".2byte", ".dc", ".dc.w"),
    4: (".word", ".long", ".int", ".4byte", ".dtprelword", ".dc.l", ".dc.a"),
    8: (".dword", ".quad", ".8byte"),
    16: (".octa",),
}
# Bits of exponent and of fraction.
_FLOAT_FORMATS = {".float": (8, 23), ".single": (8, 23), ".double": (11, 52), ".float16": (5, 10), ".bfloat16": (8, 7)}
_FLOAT_FORMATS |= {".dc.s": (8, 23), ".dc.d": (11, 52)}
# The suffixes of .ds and .dcb.
_BLOCK_SIZES = {"": 2, ".b": 1, ".w": 2, ".l": 4}
_DECIMAL = re.compile(
    r"(?:0[fd])?([+-]?)\s*((?:\d{1,400}\.?\d{0,400}|\.\d{1,400})(?:e[+-]?\d{1,9})?|inf|infinity|nan)f?"
)
_HEXADECIMAL = re.compile(r"([+-]?)(0x[\da-f]{0,99}\.?[\da-f]{0,99}p[+-]?\d{1,3})")


class DataDirectives:
    def __init__(self, scope: Scope, includes: Includes) -> None:
        self.scope = scope
        self.output = scope.output
        self.includes = includes
        self.included_bytes = 0
        self.table: dict[str, Callable[[str], None]] = {
            **{name: partial(self._integers, size) for size, names in _INTEGER_SIZES.items() for name in names},
            **{name: partial(self._floats, *bits) for name, bits in _FLOAT_FORMATS.items()},
            ".uleb128": partial(self._leb128, False),
            ".sleb128": partial(self._leb128, True),
            ".ascii": partial(self._strings, b""),
            ".asciz": partial(self._strings, b"\0"),
            ".string": partial(self._strings, b"\0"),
            **dict.fromkeys((".zero", ".space", ".skip"), partial(self._block, 1)),
            ".fill": self._fill,
            **{
                name + suffix: partial(self._block, n) for name in (".ds", ".dcb") for suffix, n in _BLOCK_SIZES.items()
            },
            **{f".ds.{suffix}": partial(self._block, n) for suffix, n in (("s", 4), ("d", 8), ("x", 12), ("p", 12))},
            ".org": self.org,
            ".incbin": self._incbin,
            ".align": partial(self._align, 1, True),
            **{f".p2align{suffix}": partial(self._align, size, True) for suffix, size in _PATTERN_SIZES},
            **{f".balign{suffix}": partial(self._align, size, False) for suffix, size in _PATTERN_SIZES},
        }

    def _constants(self, texts: list[str], form: str, *defaults: int) -> list[int]:
        """Optional arguments, any of which may be empty."""
        if len(texts) > len(defaults):
            raise Problem(f"too many arguments; the form is '{form}'", texts[len(defaults)])
        given = [self.scope.constant(parse_expression(text)) if text else None for text in texts]
        given += [None] * (len(defaults) - len(given))
        return [default if value is None else value for value, default in zip(given, defaults, strict=True)]

    def _integers(self, size: int, rest: str) -> None:
        if self.output.section.is_code:
            self.output.mark_line()
        for position, text in enumerate(split_operands(rest)):
            number = parse_number(text)
            value = self.scope.resolve(parse_expression(text)) if number is None else number
            if isinstance(value, int):
                self.output.emit(_integer(value, size, text, position))
            else:
                self.output.emit_later(bytes(size), partial(self._late_integer, value, size, text, position))

    def _late_integer(self, value: Expression, size: int, text: str, position: int, _address: int) -> bytes:
        return _integer(self.scope.evaluate(value), size, text, position)

    def _floats(self, exponent_bits: int, fraction_bits: int, rest: str) -> None:
        for text in split_operands(rest):
            found = _DECIMAL.fullmatch(text.lower()) or _HEXADECIMAL.fullmatch(text.lower())
            if found:
                sign, digits = found.groups()
            else:
                value = self.scope.constant(parse_expression(text))
                sign, digits = "-" * (value < 0), str(abs(value))
            bits = (sign == "-") << exponent_bits + fraction_bits | _round_float(digits, exponent_bits, fraction_bits)
            self.output.emit(bits.to_bytes((exponent_bits + fraction_bits + 1) // 8, "little"))

    def _leb128(self, is_signed: bool, rest: str) -> None:
        def render(value: Expression, _address: int, size: int) -> bytes:
            number = self.scope.evaluate(value)
            return leb128(number if is_signed else number % (1 << 64), is_signed=is_signed, size=size)

        def measure(value: Expression, address: int, size: int) -> int:
            return len(render(value, address, size))

        for text in split_operands(rest):
            value = self.scope.resolve(parse_expression(text))
            if isinstance(value, int):
                self.output.emit(render(value, 0, 1))
            else:
                self.output.emit_tail(1, partial(render, value), partial(measure, value))

    def _strings(self, ending: bytes, rest: str) -> None:
        for text in split_operands(rest):
            self.output.emit(parse_strings(text) + ending)

    def _block(self, size: int, rest: str) -> None:
        count, *others = split_operands(rest) or [""]
        [value] = self._constants(others, ".space count[, value]", 0)
        self._repeat(_integer(value, size, "".join(others), 1), count)

    def _fill(self, rest: str) -> None:
        count, *others = split_operands(rest) or [""]
        size, value = self._constants(others, ".fill count[, size[, value]]", 1, 0)
        if not 0 <= size <= 8:
            raise Problem(f".fill's size is from 0 to 8 bytes, not {size}", others[0], 1)
        # As in GNU as, only the value's low four bytes count.
        self._repeat((value % (1 << 32)).to_bytes(8, "little")[:size], count)

    def _repeat(self, pattern: bytes, text: str) -> None:
        count = self.scope.resolve(parse_expression(text))

        def checked() -> int:
            value = self.scope.evaluate(count)
            if value < 0:
                raise Problem(f"a size cannot be negative, and this is {value}", text)
            return value

        if isinstance(count, int):
            self.output.fill(pattern, checked())
        else:
            self.output.emit_tail(
                0,
                lambda _, size: pattern * checked() if size or checked() else b"",
                lambda *_: len(pattern) * max(self.scope.evaluate(count), 0),
                is_zero=not any(pattern),
            )

    def org(self, rest: str) -> None:
        text, *others = split_operands(rest) or [""]
        [value] = self._constants(others, ".org offset[, byte]", 0)
        pattern = _integer(value, 1, "".join(others), 1)
        target, section = self.scope.resolve(parse_expression(text)), self.output.section

        def distance(address: int) -> int:
            place = self.scope.locate(target, complete=True)
            if isinstance(place, int):
                return section.fragments[0].address + place - address
            if place is None or place.fragment.section is not section:
                raise Problem(f".org takes an offset into {section.name}, or a label in it plus a constant", text)
            return place.address - address

        def checked(gap: int) -> int:
            if gap < 0:
                raise Problem(f".org cannot move back: {section.name} is already {-gap:,} bytes past that", text)
            return gap

        place, here = self.scope.locate(target), self.output.here().anchored()
        if isinstance(place, int):
            place = Location(section.fragments[0], place)
        if place is not None and place.fragment is here.fragment:
            self.output.fill(pattern, checked(place.offset - here.offset))
        else:
            self.output.emit_tail(
                0,
                lambda address, _: pattern * checked(distance(address)),
                lambda address, _: max(distance(address), 0),
                is_padding=True,
                is_zero=value == 0,
            )

    def _align(self, pattern_size: int, is_power: bool, rest: str) -> None:
        text, *others = split_operands(rest) or [""]
        amount = self.scope.constant(parse_expression(text))
        value, most = self._constants(others, ".balign bytes[, fill[, most]]", 0, 0)
        if is_power and not 0 <= amount < 32:
            raise Problem(f"this aligns to 2 to the power of {amount}; for a number of bytes, use .balign", text)
        pattern = _integer(value, pattern_size, others[0], 1) if others and others[0] else None
        self.align(1 << amount if is_power else amount or 1, pattern, most)

    def align(self, alignment: int, pattern: bytes | None = None, most: int = 0) -> None:
        if not 0 < alignment < 1 << 32 or alignment & alignment - 1:
            raise Problem(f"an alignment must be a power of two, and {alignment} is not")
        section = self.output.section
        section.alignment = max(section.alignment, alignment)
        unit = pattern or (NOP.to_bytes(4, "little") if section.is_code else b"\0")

        def measure(address: int, _size: int = 0) -> int:
            gap = -address % alignment
            return 0 if 0 < most < gap else gap

        offset = self.output.known_offset()
        if offset is None:
            self.output.emit_tail(
                0,
                lambda _, size: bytes(size % len(unit)) + unit * (size // len(unit)),
                measure,
                is_padding=True,
                is_zero=not any(unit),
            )
        else:
            count, odd_bytes = divmod(measure(offset), len(unit))
            self.output.emit(bytes(odd_bytes))
            self.output.fill(unit, count)

    def _incbin(self, rest: str) -> None:
        name, *others = split_operands(rest) or [""]
        try:
            content = read_program_file(self.includes.find(parse_text(name), self.output.line))
        except CoralsimError as error:
            raise Problem(str(error), name) from None
        skip, count = self._constants(others, '.incbin "file"[, skip[, count]]', 0, len(content))
        if not 0 <= skip <= len(content) or count < 0:
            raise Problem(f"{name} has only {len(content):,} bytes", others[0], 1)
        part = content[skip : skip + count]
        self.included_bytes += len(part) + len(content) // 64
        if self.included_bytes > MAX_STORED_BYTES:
            raise Problem(f".incbin brings in more than {MAX_STORED_BYTES >> 20} MiB, the limit; use --load instead")
        self.output.emit(part)


_PATTERN_SIZES = (("", 1), ("w", 2), ("l", 4))


def _integer(value: int, size: int, text: str, position: int) -> bytes:
    limit = 1 << 8 * size
    if not -limit // 2 <= value < limit:
        raise Problem(f"{value} does not fit in {8 * size} bits", text, position)
    return (value % limit).to_bytes(size, "little")


def _round_float(digits: str, exponent_bits: int, fraction_bits: int) -> int:
    """The bits of an unsigned number, rounded once from its exact value: going through a double would round twice."""
    from fractions import Fraction

    infinity = (1 << exponent_bits) - 1 << fraction_bits
    if digits == "nan":
        return infinity | (1 << fraction_bits) - 1
    try:
        nearest = float.fromhex(digits) if digits.startswith("0x") else float(digits)
    except OverflowError:
        return infinity
    except ValueError:
        raise Problem(f"'{digits}' is not a number", digits) from None
    if nearest == 0 or math.isinf(nearest):
        return infinity if nearest else 0
    exact = Fraction(nearest if digits.startswith("0x") else digits)
    lowest = 2 - (1 << exponent_bits - 1)
    exponent = math.frexp(nearest)[1] - 1
    exponent = max(exponent - (exact < Fraction(2) ** exponent), lowest)
    significand = round(exact * Fraction(2) ** (fraction_bits - exponent))
    return min((exponent - lowest << fraction_bits) + significand, infinity)
