"""What a test passes to a guest: inputs, outputs and numbers, and where each array lies during a run."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy
from numpy.typing import DTypeLike

from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.machine import Buffer, Machine
from coralsim.machine.arrays import bytes_of
from coralsim.machine.calls import MARGIN_BYTES, as_buffer

# A function's arguments in order, or a whole program's by the symbol that each goes to.
Arguments = Sequence[Any] | Mapping[str, Any]

# Fills outputs and margins: unlike zero it is seldom a right answer, so bytes that were never written stand out.
POISON = 0xA5


class InOut(Buffer):
    """An array that the guest updates in place. The test's own array stays as it is."""


class Output(Buffer):
    """An array that the guest has to fill. `where` and `offset` are as for `Buffer`."""

    def __init__(
        self, dtype: DTypeLike, shape: int | Sequence[int], where: str | int = "dtcm", offset: int = 0
    ) -> None:
        array = numpy.empty(shape, dtype)
        array.reshape(-1).view(numpy.uint8).fill(POISON)
        super().__init__(array, where, offset)

    def __repr__(self) -> str:
        return f"Output({self.array.dtype}, {self.array.shape}, {self.where!r}, {self.offset})"


class Placed(NamedTuple):
    """An array in the guest's memory, with `margin` bytes of poison on each side."""

    name: str
    buffer: Buffer
    address: int
    content: bytes
    margin: int

    @property
    def end(self) -> int:
        return self.address + len(self.content)

    @property
    def is_result(self) -> bool:
        return isinstance(self.buffer, Output | InOut)


def named(arguments: Arguments) -> dict[str, Any]:
    if isinstance(arguments, Mapping):
        return dict(arguments)
    return {f"argument {position}": argument for position, argument in enumerate(arguments, 1)}


def place(machine: Machine, function: str | None, arguments: Arguments) -> list[Placed]:
    """Make a loaded machine ready to run with these arguments."""
    if function is None:
        if not isinstance(arguments, Mapping):
            raise CoralsimError("a whole program takes {symbol: array}; to pass a list, give Guest a function's name")
        buffers = {name: as_buffer(value) or Buffer(value) for name, value in arguments.items()}
        for name, buffer in buffers.items():
            with warnings.catch_warnings():
                # Start-up code may wipe an output.
                if isinstance(buffer, Output):
                    warnings.simplefilter("ignore", CoralsimWarning)
                machine.write(name, buffer.array)
        return [Placed(name, each, machine.address_of(name), bytes_of(each.array), 0) for name, each in buffers.items()]

    if not isinstance(arguments, list | tuple):
        raise CoralsimError(f"the arguments of {function} must be a list or a tuple, not {type(arguments).__name__}")
    words = machine.prepare_call(function, *arguments)
    placed = []
    for (name, argument), address in zip(named(arguments).items(), words, strict=True):
        if (passed := as_buffer(argument)) is not None:
            margin = MARGIN_BYTES if isinstance(passed.where, str) else 0
            placed.append(Placed(name, passed, address, bytes_of(passed.array), margin))
            if margin:
                for start in (address - margin, placed[-1].end):
                    machine.write(start, bytes([POISON]) * margin)
    return placed


def find_damage(machine: Machine, placed: Sequence[Placed]) -> str | None:
    """Say how a run changed an input or a margin, if it did."""
    results = {each.address for each in placed if each.is_result}
    for each in placed:
        poison = bytes([POISON]) * each.margin
        before = poison + each.content + poison
        after = machine.read_bytes(each.address - each.margin, len(before)) if before else b""
        changed = numpy.flatnonzero(numpy.frombuffer(before, "u1") != numpy.frombuffer(after, "u1")) - each.margin
        size = len(each.content)
        if changed.size and changed[-1] >= size:
            return f"wrote past the end of {each.name}: it has {size:,} bytes, and byte {changed[-1]:,} changed"
        if changed.size and changed[0] < 0:
            return f"wrote before the start of {each.name}: byte {changed[0]} changed"
        if changed.size and each.address not in results:
            return f"changed byte {changed[0]:,} of {each.name}, an input; if it may, pass it as InOut or Output"
    return None


def call_reference(reference: Any, arguments: Arguments) -> Any:
    """Call it with all but the outputs, and with copies of the arrays, so that it cannot disturb a replay."""
    inputs = {}
    for name, argument in named(arguments).items():
        if not isinstance(argument, Output):
            value = argument.array if isinstance(argument, Buffer) else argument
            inputs[name] = value.copy() if isinstance(value, numpy.ndarray) else value
    return reference(**inputs) if isinstance(arguments, Mapping) else reference(*inputs.values())
