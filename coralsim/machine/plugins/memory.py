"""Memory as a plug-in reaches it. An instruction goes the core's way, so observers see it and the LSU times it."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from coralsim.core.hart import Hart
from coralsim.core.plugged import PluginPort
from coralsim.machine.arrays import bytes_of, read_array
from coralsim.memory.memory import BUS_ERROR
from coralsim.timing.access import MOST_CELLS
from coralsim.timing.targets import ROW_BYTES

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_WORD = 0xFFFF_FFFF
_SCALAR_SIZES = (1, 2, 4)


class AccessFault(BaseException):
    """It passes through the plug-in's code, whose `except Exception` must not catch it."""

    def __init__(self, address: int, size: int, is_store: bool) -> None:
        self.address, self.size, self.is_store = address, size, is_store


class Accesses:
    def load(self, address: int, size: int = 4) -> int:
        """An unsigned integer of 1, 2 or 4 bytes."""
        return int.from_bytes(self.read_bytes(address, _scalar_size(size)), "little")

    def store(self, address: int, value: int, size: int = 4) -> None:
        """The low 1, 2 or 4 bytes of an integer."""
        self.write(address, (operator.index(value) & _WORD).to_bytes(4, "little")[: _scalar_size(size)])

    def read(self, address: int, dtype: "DTypeLike", shape: int | Sequence[int]) -> "NDArray[Any]":
        return read_array(lambda size: self.read_bytes(address, size), dtype, shape, 0)

    def read_bytes(self, address: int, size: int) -> bytes:
        if size < 0:
            raise ValueError(f"it cannot read {size} bytes")
        return self._read(operator.index(address) & _WORD, operator.index(size))

    def write(self, address: int, data: Any) -> None:
        """An array or bytes."""
        self._write(operator.index(address) & _WORD, data if type(data) is bytes else bytes_of(data))

    def _read(self, address: int, size: int) -> bytes:
        raise NotImplementedError

    def _write(self, address: int, data: bytes) -> None:
        raise NotImplementedError


class CoreMemory(Accesses):
    def __init__(self, hart: Hart, port: PluginPort) -> None:
        self._hart = hart
        self._port = port
        # The accesses of the present instruction: each an address, a size and whether it writes.
        self.accesses: list[tuple[int, int, bool]] = []

    def begin(self) -> None:
        self._port.rows, self._port.wrote, self.accesses = [], False, []

    def _write(self, address: int, data: bytes) -> None:
        done = 0
        for start, size in self._pieces(address, len(data), True):
            if not self._hart.memory.store(start, size, int.from_bytes(data[done : done + size], "little")):
                raise AccessFault(start, size, True)
            done += size

    def _read(self, address: int, size: int) -> bytes:
        content = b""
        for start, length in self._pieces(address, size, False):
            value = self._hart.memory.load(start, length)
            if value == BUS_ERROR:
                raise AccessFault(start, length, False)
            content += int(value).to_bytes(length, "little")
        return content

    def _pieces(self, address: int, size: int, is_store: bool) -> list[tuple[int, int]]:
        """Note an access for its timing, and cut it into pieces that the memory takes."""
        rows = self._port.rows
        if size == 0:
            return []
        touched = range(address & -ROW_BYTES, address + size, ROW_BYTES)
        # An access that goes on in the row of the last one shares its transaction.
        goes_on = bool(rows) and rows[-1] == touched[0] and self.accesses[-1][2] == is_store
        if len(rows) + len(touched) - goes_on > MOST_CELLS:
            raise ValueError(
                f"one instruction may reach {MOST_CELLS} rows of {ROW_BYTES} bytes; for more, add a device"
            )
        rows += [row & _WORD for row in touched[goes_on:]]
        self._port.wrote = self._port.wrote or is_store
        self.accesses.append((address, size, is_store))
        if size in _SCALAR_SIZES:
            return [(address, size)]
        words = [(address + offset & _WORD, 4) for offset in range(0, size - 3, 4)]
        return words + [(address + (size & ~(2 * each - 1)) & _WORD, each) for each in (2, 1) if size & each]


def _scalar_size(size: int) -> int:
    if size not in _SCALAR_SIZES:
        raise ValueError(f"load and store take a size of 1, 2 or 4, not {size}; read and write take arrays")
    return size
