"""The machine's memory and registers as the storage of values. Writes go through the debugger, which records them."""

from typing import TYPE_CHECKING, NamedTuple

from coralsim.config.devices import DMA, explain_refusal
from coralsim.core.vector.state import lmul_eighths_of, sew_of
from coralsim.debug.values import Type, Unavailable, Value, integer
from coralsim.errors import CoralsimError
from coralsim.isa.registers import V_NAMES, V_NUMBERS
from coralsim.isa.vtype import VILL, VLENB

if TYPE_CHECKING:
    from coralsim.debug.control.debugger import Debugger


class Memory(NamedTuple):
    debugger: "Debugger"

    def at(self, type: Type, address: int) -> Value:
        return Value(type, self, address & 0xFFFFFFFF, in_memory=True)

    def read(self, offset: int, size: int) -> bytes:
        self._require(offset, size)
        return self.debugger.machine.read_bytes(offset, size)

    def write(self, offset: int, data: bytes) -> None:
        self._require(offset, len(data))
        self.debugger.write_memory(offset, data)

    def _require(self, address: int, size: int) -> None:
        machine = self.debugger.machine
        if machine.inspect.is_in_device(address, size):
            return
        if size < 0 or machine.config.region_at(address, max(size, 1)) is None:
            why = "those are the DMA's registers; see info dma" if DMA.holds(address) else explain_refusal(address)
            why = why or f"there is {machine.inspect.memory_map}"
            raise CoralsimError(f"cannot access {size:,} bytes of memory at {address:#x}: {why}")


class Register(NamedTuple):
    """A vector register is followed by the rest of its group."""

    debugger: "Debugger"
    name: str

    def read(self, offset: int, size: int) -> bytes:
        data = b"".join(map(self._content, self._names(offset + size)))
        if offset + size > len(data):
            raise Unavailable(f"the value does not fit in ${self.name}")
        return data[offset : offset + size]

    def write(self, offset: int, data: bytes) -> None:
        names = self._names(offset + len(data))
        content = bytearray(b"".join(map(self._content, names)))
        content[offset : offset + len(data)] = data
        for index, name in enumerate(names):
            if name in V_NUMBERS:
                self.debugger.set_register(name, bytes(content[index * VLENB : (index + 1) * VLENB]))
            else:
                self.debugger.set_register(name, int.from_bytes(content, "little"))

    def _names(self, size: int) -> tuple[str, ...]:
        first = V_NUMBERS.get(self.name)
        return (self.name,) if first is None else V_NAMES[first : first + -(-size // VLENB)]

    def _content(self, name: str) -> bytes:
        content: int | bytes = self.debugger.machine.registers[name]
        return content if isinstance(content, bytes) else content.to_bytes(4, "little")


def vector_register(debugger: "Debugger", name: str) -> Value:
    """Its lanes under the present vtype: those of a whole group, if it is the first of one. Bytes while vill is set."""
    vtype = debugger.machine.registers["vtype"]
    width, group = (1, 1) if vtype & VILL else (sew_of(vtype) // 8, max(lmul_eighths_of(vtype) // 8, 1))
    size = VLENB * (1 if V_NUMBERS[name] % group else group)
    lane = integer(width, True)
    return Value(Type("vector", f"{lane.name} [{size // width}]", size, target=lane), Register(debugger, name))
