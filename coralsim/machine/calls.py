"""Calling one guest function: where its arrays go, and the RISC-V calling convention."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from coralsim.config import Config, Region
from coralsim.errors import CoralsimError
from coralsim.machine.arrays import bytes_of
from coralsim.machine.registers import bits_of_float, is_float, word_of
from coralsim.machine.result import Result
from coralsim.machine.runner import Runner
from coralsim.program import Program, Symbol
from coralsim.program.firmware import Heap, forget_dma_tickets

# No machine has memory here, so only the function's return leads to it.
RETURN_ADDRESS = 0x1FFFFFFC
STACK_BYTES = 2048
# Unused on each side of an array, so that an overrun of one does not look like an access to the next.
MARGIN_BYTES = 32

_ALIGNMENT = 32
_ARGUMENT_REGISTERS = 8
_RA, _SP, _GP, _TP, _A0 = 1, 2, 3, 4, 10
STACK_TOPS = ("__stack_end__", "__stack_top", "_stack_top", "__stack")
UNUSED_SECTIONS = (".heap", "._heap")


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array argument, placed in "dtcm", in "dram" or at an address, `offset` bytes past a 32-byte boundary."""

    array: Any
    where: str | int = "dtcm"
    offset: int = 0


@dataclass(frozen=True)
class CallResult(Result):
    """`value` is a0 as a signed integer, or None if the function did not return. `arguments` are the words passed."""

    value: int | None
    arguments: tuple[int, ...]


def as_buffer(argument: Any) -> Buffer | None:
    if isinstance(argument, Buffer):
        return argument
    is_array = getattr(argument, "ndim", 0) > 0 or isinstance(argument, bytes | bytearray)
    return Buffer(argument) if is_array else None


def declared_stack_top(program: Program) -> Symbol | None:
    return next(filter(None, map(program.find_symbol, STACK_TOPS)), None)


class _FreeSpace:
    """Hands out what no section occupies: from the top down, away from where a heap grows.

    A program whose stack has all of the free DTCM gets it from the bottom up, away from that stack.
    """

    def __init__(self, config: Config, program: Program, heap: Heap | None) -> None:
        self._regions = {"dtcm": [config.dtcm], "dram": [config.extmem, config.ddr]}
        self._taken = [(each.address, each.size) for each in program.sections if each.name not in UNUSED_SECTIONS]
        if not program.sections:
            self._taken = [(each.address, each.size) for each in program.segments]
        stack_bottom = program.find_symbol("__stack_start__")
        self._upward = config.dtcm if stack_bottom and not program.section_at(stack_bottom.address) else None
        if heap:
            self.reserve(heap.start, heap.used)
            if stack_bottom and stack_bottom.address == heap.end:
                self.reserve(heap.end, config.dtcm.end - heap.end)
                self._upward = None

    def reserve(self, address: int, size: int) -> None:
        self._taken.append((address, size))

    def allocate(self, where: str, size: int, what: str) -> int:
        if where.lower() not in self._regions:
            raise CoralsimError(f"{what} cannot go in {where!r}: use 'dtcm', 'dram' or an address")
        for region in self._regions[where.lower()]:
            find_gap = self._lowest_gap if region is self._upward else self._highest_gap
            if (address := find_gap(region, size)) is not None:
                self.reserve(address, size)
                return address
        raise CoralsimError(
            f"{what} needs {size:,} bytes, and the {where.upper()} has no such room left; "
            "pass Buffer(array, 'dram'), or use a larger machine such as coralnpu-highmem"
        )

    def _lowest_gap(self, region: Region, size: int) -> int | None:
        address = region.start
        for start, length in sorted(self._taken):
            if start < address + size and address < start + length:
                address = -(-(start + length) // _ALIGNMENT) * _ALIGNMENT
        return address if address + size <= region.end else None

    def _highest_gap(self, region: Region, size: int) -> int | None:
        address = (region.end - size) // _ALIGNMENT * _ALIGNMENT
        for start, length in sorted(self._taken, key=sum, reverse=True):
            if start < address + size and address < start + length:
                address = (start - size) // _ALIGNMENT * _ALIGNMENT
        return address if address >= region.start else None


def set_up_call(
    runner: Runner,
    config: Config,
    program: Program,
    arguments: Sequence[Any],
    write: Callable[[int, bytes], None],
    hard_float: bool = False,
) -> tuple[int, ...]:
    """Place the arrays, and fill the stack and every register but the pc. Return the word passed for each argument."""
    heap = Heap.of(program, runner.memory)
    space = _FreeSpace(config, program, heap)
    buffers = [as_buffer(argument) for argument in arguments]
    contents = [b"" if buffer is None else bytes_of(buffer.array) for buffer in buffers]
    for buffer, content in zip(buffers, contents, strict=True):
        if buffer is not None and not isinstance(buffer.where, str):
            space.reserve(buffer.where + buffer.offset, len(content))
    declared = declared_stack_top(program)
    stack_top = declared.address if declared else space.allocate("dtcm", STACK_BYTES, "the stack") + STACK_BYTES
    space.reserve(stack_top - STACK_BYTES, STACK_BYTES)

    words = []
    placed: dict[tuple[int, str | int, int], int] = {}
    for position, (argument, buffer, content) in enumerate(zip(arguments, buffers, contents, strict=True), 1):
        what = f"argument {position}"
        if buffer is None:
            words.append(bits_of_float(argument) if is_float(argument) else word_of(argument, what))
            continue
        # One array passed twice is one buffer, as in C.
        identity = (id(buffer.array), buffer.where, buffer.offset)
        if identity not in placed:
            if buffer.offset < 0:
                raise CoralsimError(f"{what} has the negative offset {buffer.offset}")
            base = buffer.where
            if isinstance(base, str):
                base = space.allocate(base, buffer.offset + len(content) + 2 * MARGIN_BYTES, what) + MARGIN_BYTES
            placed[identity] = int(base + buffer.offset)
            write(placed[identity], content)
        words.append(placed[identity])

    if heap:
        heap.stay_below((address - MARGIN_BYTES for address in placed.values()), runner.memory)
    forget_dma_tickets(program, runner.memory)

    hart = runner.hart
    floats = [index for index, each in enumerate(arguments) if buffers[index] is None and is_float(each)]
    in_float_registers = floats[:_ARGUMENT_REGISTERS] if hard_float else []
    for register, index in enumerate(in_float_registers, _A0):
        hart.write_f(register, words[index])
    rest = [word for index, word in enumerate(words) if index not in in_float_registers]
    for register, word in enumerate(rest[:_ARGUMENT_REGISTERS], _A0):
        hart.write_x(register, word)
    stacked = b"".join(word.to_bytes(4, "little") for word in rest[_ARGUMENT_REGISTERS:])
    stack_pointer = (stack_top - len(stacked)) // 16 * 16
    if stacked:
        write(stack_pointer, stacked)
    hart.write_x(_RA, RETURN_ADDRESS)
    hart.write_x(_SP, stack_pointer)
    for register, name in ((_GP, "__global_pointer$"), (_TP, "__tls_base"), (_TP, "__tdata_start")):
        if symbol := program.find_symbol(name):
            hart.write_x(register, symbol.address)
    return tuple(words)
