"""The registers by name."""

import operator
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from coralsim.config.presets import presets_with
from coralsim.core.csr_file import read_csr, write_csr
from coralsim.core.hart import RUNNING, WAITING
from coralsim.core.zvt.tiles import TILE_WORDS, Tiles
from coralsim.errors import CoralsimError, suggest
from coralsim.isa.csrs import CORE_CSRS, ENGINE_CSRS
from coralsim.isa.mtype import TILES
from coralsim.isa.registers import F_NAMES, F_NUMBERS, V_NAMES, V_NUMBERS, X_NAMES, X_NUMBERS
from coralsim.isa.vtype import VLENB
from coralsim.machine.arrays import bytes_of
from coralsim.machine.runner import Runner

_CSRS = CORE_CSRS | ENGINE_CSRS
_NAMES = ("pc", *X_NAMES, *F_NAMES, *V_NAMES, *_CSRS)
TILE_NUMBERS = {f"mt{number}": number for number in range(0, TILES, 4)}
_SPELLINGS = {*_NAMES, *TILE_NUMBERS, *X_NUMBERS, *F_NUMBERS}


class UnknownRegister(CoralsimError, KeyError):
    __str__ = Exception.__str__


def word_of(value: Any, what: str) -> int:
    """The 32 bits of a signed or unsigned integer."""
    try:
        number = operator.index(value)
    except TypeError:
        raise CoralsimError(f"{what} takes an integer, not {value!r}") from None
    if not -(1 << 31) <= number < 1 << 32:
        raise CoralsimError(f"{what} takes 32 bits, and {number} does not fit")
    return number & 0xFFFFFFFF


def bits_of_float(value: float) -> int:
    try:
        return int.from_bytes(struct.pack("<f", value), "little")
    except OverflowError:
        raise CoralsimError(f"{value} is too large for a 32-bit float") from None


def is_float(value: object) -> bool:
    return isinstance(value, float) or getattr(getattr(value, "dtype", None), "kind", "") == "f"


class Registers(Mapping[str, Any]):
    """`registers["a0"]`: `pc`, the x, f and v registers under any of their names, and the CSRs.

    A vector register is 16 bytes, and takes any array of that size. Every other is an unsigned integer; an f register
    also takes a float. With Zvt, `mt0`, `mt4`, `mt8` and `mt12` are each the bytes of a 16 x 16 array of words.
    """

    def __init__(self, runner: Runner, added_csrs: Mapping[str, int]) -> None:
        self._added_csrs = added_csrs
        self._csrs = _CSRS | dict(added_csrs)
        self._runner = runner

    def __getitem__(self, name: str) -> Any:
        name, hart = self._normal(name), self._runner.hart
        if name in X_NUMBERS:
            return hart.read_x(X_NUMBERS[name])
        if name in F_NUMBERS:
            return hart.read_f(F_NUMBERS[name])
        if name in V_NUMBERS:
            return hart.vector.read_register(V_NUMBERS[name])
        if name in TILE_NUMBERS:
            return self._tiles(name).read(TILE_NUMBERS[name], 32)
        return hart.pc if name == "pc" else read_csr(hart, self._csrs[name])

    def __setitem__(self, name: str, value: Any) -> None:
        name, hart = self._normal(name), self._runner.hart
        if name in X_NUMBERS:
            hart.write_x(X_NUMBERS[name], word_of(value, name))
        elif name in F_NUMBERS:
            hart.write_f(F_NUMBERS[name], bits_of_float(value) if is_float(value) else word_of(value, name))
        elif name in V_NUMBERS:
            hart.vector.write_register(V_NUMBERS[name], _sized(value, VLENB, name))
        elif name in TILE_NUMBERS:
            self._tiles(name).write(TILE_NUMBERS[name], _sized(value, 4 * TILE_WORDS, name))
        elif name == "pc":
            self._jump(word_of(value, name))
        elif name == "vl":
            hart.vector.set_length(word_of(value, name))
        elif name == "vtype":
            hart.vector.configure(word_of(value, name), hart.vector.vl)
        else:
            write_csr(hart, self._csrs[name], word_of(value, name))

    def _normal(self, name: str) -> str:
        return name if name in self._added_csrs else _normal(name)

    def _tiles(self, name: str) -> Tiles:
        tiles = self._runner.hart.tiles
        if tiles is None:
            raise UnknownRegister(f"{name} is a tile of Zvt, which is only on --machine {presets_with('Zvt')}")
        return tiles

    def _jump(self, address: int) -> None:
        """A hart that had halted or faulted runs on from there."""
        hart = self._runner.hart
        if address == hart.pc and hart.state <= WAITING:
            return
        hart.stop(address, RUNNING)
        hart.review_interrupts()

    def __iter__(self) -> Iterator[str]:
        return iter((*_NAMES, *self._added_csrs))

    def __len__(self) -> int:
        return len(_NAMES) + len(self._added_csrs)


def _sized(value: Any, size: int, name: str) -> bytes:
    content = bytes_of(value)
    if len(content) != size:
        raise CoralsimError(f"{name} takes {size} bytes, not {len(content)}")
    return content


def _normal(name: str) -> str:
    """The exact spelling wins, since `kisa` and `KISA` are two registers."""
    for spelling in (name, name.lower(), name.upper()):
        if spelling in _SPELLINGS:
            return spelling
    raise UnknownRegister(f"there is no register {name!r}{suggest(name, _SPELLINGS)}")
