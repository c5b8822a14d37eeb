"""The SoC's devices but the DMA, as the core, the DMA and the host reach them: 32-bit registers at addresses."""

from collections.abc import Callable
from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.config.devices import (
    CLINT,
    CLOCK_TABLE,
    EXTERNAL_INTERRUPT_BIT,
    PLIC,
    SOFTWARE_INTERRUPT_BIT,
    TIMER_INTERRUPT_BIT,
    UARTS,
    Device,
    device_at,
)
from coralsim.engines.accelerator import Accelerator
from coralsim.engines.clint import Clint
from coralsim.engines.plic import Plic
from coralsim.memory.memory import BUS_ERROR

ON_THE_BUS: Final = (CLINT, PLIC, *UARTS, CLOCK_TABLE)

# OpenTitan's UART. It sends at once and never receives, so both FIFOs are always empty and idle.
_UART_CONTROL: Final = 0x10
_UART_STATUS: Final = 0x14
_UART_DATA: Final = 0x1C
_UART_LAST: Final = 0x30
_UART_IDLE: Final = 0x3C
# "CLKT", then the MHz of the main, ISP and SPI clocks.
_CLOCKS: Final = (0x434C_4B54, 50, 10, 100)


def _ignore(text: bytes) -> None:
    pass


@final
class Devices:
    """An access is of 1, 2 or 4 bytes within one register. The bytes that a narrow store leaves out are 0."""

    def __init__(self) -> None:
        self.clint: Final = Clint()
        self.plic: Final = Plic()
        self.added: Final[list[Accelerator]] = []  # by plug-ins
        self.uart_controls = [0] * len(UARTS)
        self.on_text: Callable[[bytes], None] = _ignore

    def pending(self) -> i64:
        """The bits of mip that they raise."""
        bits: i64 = EXTERNAL_INTERRUPT_BIT if self.plic.interrupting else 0
        if self.clint.software:
            bits |= SOFTWARE_INTERRUPT_BIT
        return bits | TIMER_INTERRUPT_BIT if self.clint.expired else bits

    def added_at(self, address: i64) -> Accelerator | None:
        for each in self.added:
            if each.behaviour.start <= address < each.behaviour.end:
                return each
        return None

    def answers(self, address: i64) -> bool:
        """Whether the DMA reaches a register there. It reaches none of a plug-in's."""
        return _device_of(address, 1) is not None

    def peek(self, address: i64, size: i64, cycle: i64) -> i64:
        """What a load would give, or BUS_ERROR. It changes nothing."""
        device = _device_of(address, size)
        if device is None:
            added = self.added_at(address)
            return BUS_ERROR if added is None else added.behaviour.load(address, size, 0, True)
        offset: i64 = address & ~3
        offset -= device.start
        if device is CLINT:
            word: i64 = self.clint.read(offset, cycle)
        elif device is PLIC:
            word = self.plic.peek(offset)
        elif device is CLOCK_TABLE:
            word = _CLOCKS[offset >> 2 & 3]
        elif offset == _UART_CONTROL:
            word = self.uart_controls[UARTS.index(device)]
        else:
            word = _UART_IDLE if offset == _UART_STATUS else 0
        return word >> 8 * (address & 3) & (i64(1) << 8 * size) - 1

    def load(self, address: i64, size: i64, cycle: i64) -> i64:
        value: i64 = self.peek(address, size, cycle)
        if value != BUS_ERROR and PLIC.holds(address):
            self.plic.read((address & ~3) - PLIC.start)
        return value

    def store(self, address: i64, size: i64, value: i64, cycle: i64) -> bool:
        """False is a bus error."""
        device = _device_of(address, size)
        if device is None:
            added = self.added_at(address)
            return added is not None and added.behaviour.store(address, size, value, cycle, 0)
        offset: i64 = address & ~3
        offset -= device.start
        word: i64 = value << 8 * (address & 3)
        if device is CLINT:
            self.clint.write(offset, word, cycle)
        elif device is PLIC:
            self.plic.write(offset, word)
        elif device in UARTS and offset == _UART_CONTROL:
            self.uart_controls[UARTS.index(device)] = word
        elif device in UARTS and offset == _UART_DATA:
            self.on_text(bytes([word & 0xFF]))
        return True

    def read(self, address: i64, size: i64, cycle: i64, quietly: bool) -> bytes:
        """Any range, a register at a time. Where none answers, the bytes are 0."""
        data = b""
        for start, length in _pieces(address, size):
            value: i64 = self.peek(start, length, cycle) if quietly else self.load(start, length, cycle)
            data += int(max(value, 0)).to_bytes(length, "little")
        return data

    def write(self, address: i64, data: bytes, cycle: i64) -> None:
        for start, length in _pieces(address, len(data)):
            offset: i64 = start - address
            self.store(start, length, int.from_bytes(data[offset : offset + length], "little"), cycle)

    def describe(self, cycle: i64) -> dict[str, Any]:
        return {"clint": self.clint.describe(cycle), "plic": self.plic.save()}

    def save(self) -> dict[str, Any]:
        return {"clint": self.clint.save(), "plic": self.plic.save(), "uarts": self.uart_controls.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        self.clint.restore(state["clint"])
        self.plic.restore(state["plic"])
        self.uart_controls = list(state["uarts"])


def _pieces(address: int, size: int) -> list[tuple[int, int]]:
    starts = [max(word, address) for word in range(address & ~3, address + size, 4)]
    return [(start, min((start | 3) + 1, address + size) - start) for start in starts]


def _device_of(address: i64, size: i64) -> Device | None:
    device = device_at(address)
    if device is None or device not in ON_THE_BUS or (address & 3) + size > 4:
        return None
    return None if device in UARTS and (address & ~3) - device.start > _UART_LAST else device
