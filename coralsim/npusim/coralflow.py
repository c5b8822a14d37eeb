"""A backend for upstream's CoralFlow, whose tests are coroutines that take a fixture."""

import asyncio
import math
import operator
import os
import time
from collections.abc import Callable, Coroutine, Iterable
from functools import partial
from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from coralsim.errors import CoralsimError
from coralsim.machine import Machine, Result
from coralsim.npusim.simulator import CoralNPUV2Simulator

# Upstream looks these up unasked.
_USUAL_SYMBOLS = (
    *("tohost", "fromhost", "minstret_val"),
    *("cycle_count", "csr_cycle_count", "cycle_count_lo", "cycle_count_hi"),
)


class Word(int):
    """Older tests treat a word as an array of four bytes."""

    def tobytes(self) -> bytes:
        return self.to_bytes(4, "little")

    def view(self, dtype: DTypeLike = numpy.uint32) -> NDArray[Any]:
        return numpy.frombuffer(self.tobytes(), dtype)


class CoralFlowFixture:
    """The methods of upstream's BaseCoralNPUFixture. `options` go to `CoralNPUV2Simulator`, which is `sim`."""

    def __init__(self, highmem: bool = True, **options: Any) -> None:
        self._new_simulator = partial(CoralNPUV2Simulator, **{"highmem_ld": highmem, **options})
        self.sim = self._new_simulator()
        self.entry_point: int | None = None
        self.symbols: dict[str, int] = {}
        self.symbol_sizes: dict[str, int] = {}
        self.cycle_count: int | None = None

    @classmethod
    async def Create(cls, highmem: bool = True, **options: Any) -> "CoralFlowFixture":
        return cls(highmem, **options)

    @property
    def _machine(self) -> Machine:
        return self.sim.machine

    def has_symbol(self, symbol: str) -> bool:
        return symbol in self.symbols

    def resolve_address(self, addr_or_symbol: str | int, offset: int = 0) -> int:
        if not isinstance(addr_or_symbol, str):
            return operator.index(addr_or_symbol) + offset
        if addr_or_symbol not in self.symbols:
            raise ValueError(f"{addr_or_symbol!r} is not among the symbols that were looked up: {sorted(self.symbols)}")
        return self.symbols[addr_or_symbol] + offset

    async def load_elf_and_lookup_symbols(
        self,
        elf_path: str | os.PathLike[str],
        symbols: Iterable[str] | None = None,
        optional: bool = False,
        optional_symbols: Iterable[str] | None = None,
    ) -> dict[str, int]:
        """Each program gets a new machine."""
        simulator, required = self._new_simulator(), list(symbols or ())
        simulator.load_program(elf_path)
        program = simulator.machine.program
        names = (*required, *(optional_symbols or ()), *_USUAL_SYMBOLS)
        found = {name: symbol for name in names if (symbol := program.find_symbol(name))}
        if not optional and (missing := [name for name in required if name not in found]):
            raise ValueError(f"{elf_path} has no symbol {', '.join(missing)}; pass optional=True if it need not")
        self.sim, self.entry_point, self.cycle_count = simulator, program.entry, None
        self.symbols = {name: symbol.address for name, symbol in found.items()}
        self.symbol_sizes = {name: symbol.size for name, symbol in found.items()}
        return self.symbols

    async def write(self, symbol: str | int, data: Any, offset: int = 0) -> None:
        """An array, a NumPy scalar, bytes, or an integer as a word."""
        word = numpy.uint32(data % 2**32) if isinstance(data, int) else data
        self._machine.write(self.resolve_address(symbol, offset), word)

    async def write_word(self, symbol: str | int, data: int, offset: int = 0, signed: bool = False) -> None:
        await self.write(symbol, int(data), offset)

    async def write_ptr(self, addr_symbol: str, data_symbol: str, offset: int = 0) -> None:
        await self.write(addr_symbol, self.resolve_address(data_symbol, offset))

    async def read(
        self,
        symbol: str | int,
        size: int | None = None,
        dtype: DTypeLike | None = None,
        shape: tuple[int, ...] | None = None,
        offset: int = 0,
    ) -> NDArray[Any]:
        """`size` bytes, else those of `shape`, else the rest of the symbol, else one element."""
        address, element = self.resolve_address(symbol, offset), numpy.dtype(numpy.uint8 if dtype is None else dtype)
        whole = self.symbol_sizes.get(symbol, 0) if isinstance(symbol, str) else 0
        if size is None:
            if dtype is None and shape is None and not whole:
                raise ValueError(f"the program states no size for {symbol!r}: give size, or dtype and shape")
            count = 1 if shape is None else int(numpy.prod(shape))
            size = whole - offset if whole and shape is None else count * element.itemsize
        array = self.sim.read_memory(address, int(size)).view(element)
        return array if shape is None else array.reshape(shape)

    async def read_word(self, symbol: str | int, offset: int = 0) -> Word:
        return Word.from_bytes(self._machine.read_bytes(self.resolve_address(symbol, offset), 4), "little")

    async def run_to_halt(self, timeout_sec: float = 60.0, timeout_cycles: int | None = None) -> int:
        """Run from the entry point, and return the cycles. A fault raises. `timeout_cycles` replaces `timeout_sec`."""
        result = self._run(timeout_sec, timeout_cycles)
        if not result.ok:
            raise CoralsimError("\n".join(map(str, result.diagnostics)) or f"the run was stopped: {result.reason}")
        return result.cycles or 0

    async def run_to_fault(self, timeout_sec: float = 60.0, timeout_cycles: int | None = None) -> int:
        result = self._run(timeout_sec, timeout_cycles)
        if not self.fault():
            raise CoralsimError(f"the run ended without a fault: {result.reason}")
        return result.cycles or 0

    def fault(self) -> bool:
        return self.sim.result is not None and self.sim.result.status == "fault"

    def get_cycle_count(self) -> int | None:
        return self.cycle_count

    def _run(self, seconds: float, cycles: int | None) -> Result:
        deadline = time.monotonic() + seconds if cycles is None else math.inf

        def check_the_time() -> None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"the program was still running after timeout_sec={seconds}")

        if self.cycle_count is not None:
            self._machine.restart()
        try:
            self.sim.result = result = self._machine.run(cycles, progress=check_the_time)
        finally:
            self.cycle_count = self._machine.cycles
        if result.status == "limit":
            raise TimeoutError(str(result.diagnostics[-1]))
        return result


def coralflow_test(test: Callable[[CoralFlowFixture], Coroutine[Any, Any, None]] | None = None, **options: Any) -> Any:
    """Make a coroutine that takes a fixture into a plain function, for a script or for pytest to call."""
    if test is None:
        return partial(coralflow_test, **options)

    def run(**more: Any) -> None:
        asyncio.run(test(CoralFlowFixture(**options | more)))

    # functools.wraps would show pytest the parameter, which it would take for a fixture of its own.
    run.__name__, run.__module__, run.__doc__ = test.__name__, test.__module__, test.__doc__
    return run
