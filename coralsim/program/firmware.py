"""What a call has to know of firmware/'s C and C++ library, whose start-up code it skips."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from coralsim.memory.memory import Memory
from coralsim.program.model import Program


class Heap(NamedTuple):
    """The stack is above `end`, if the two share a memory. `state` is the address of the allocator's two counts."""

    start: int
    used: int
    end: int
    state: int

    @classmethod
    def of(cls, program: Program, memory: Memory) -> "Heap | None":
        state, start, end = map(program.find_symbol, ("__heap", "__heap_start__", "__heap_end__"))
        if not (state and start and end):
            return None
        (used,) = struct.unpack("<I", memory.read(state.address, 4))
        return cls(start.address, used, end.address, state.address)

    def stay_below(self, addresses: Iterable[int], memory: Memory) -> None:
        lowest = min((each for each in addresses if self.start + self.used <= each < self.end), default=self.end)
        memory.write(self.state + 4, struct.pack("<I", self.end - lowest))


def pending_constructors(program: Program, memory: Memory) -> list[int]:
    done, start, end = map(program.find_symbol, ("__constructed", "__init_array_start", "__init_array_end"))
    if not (done and start and end) or any(memory.read(done.address, 4)):
        return []
    table = memory.read(start.address, end.address - start.address)
    return [address for (address,) in struct.iter_unpack("<I", table) if address]


def note_constructed(program: Program, memory: Memory) -> None:
    memory.write(program.symbol("__constructed").address, struct.pack("<I", 1))


def forget_dma_tickets(program: Program, memory: Memory) -> None:
    """The firmware counts DMA starts in step with the engine, which a call resets."""
    if tickets := program.find_symbol("__dma_tickets"):
        memory.write(tickets.address, bytes(tickets.size))
