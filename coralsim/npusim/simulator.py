"""The class of upstream's coralnpu_v2_sim_utils.py."""

import enum
import os
import sys
import threading
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from coralsim.config import Config
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.machine import Diagnostic, Machine, Result
from coralsim.machine.loader import MAP_KEYS, data_sections, read_program
from coralsim.program import Program, load_elf

# Between slices, other threads may look at the machine or halt it.
_SLICE_CYCLES = 50_000


class Architecture(enum.Enum):
    """Upstream's names for the generations of its simulator. The last has Zvt, and the other two are alike."""

    kV2 = enum.auto()
    kM3 = enum.auto()
    kM4 = enum.auto()


class CoralNPUV2Simulator:
    """Upstream's constructor and methods. `machine` is the coralsim machine behind them, and `result` its last result.

    With `highmem_ld`, the memory map is the one that the ELF file was linked for. As on the hardware, `ebreak` always
    ends the run. The guest can open files only inside the folder `files`.
    """

    def __init__(
        self,
        highmem_ld: bool = True,
        exit_on_ebreak: bool = True,
        semihost_htif: bool = True,
        architecture: Architecture = Architecture.kM3,
        *,
        settings: dict[str, object] | None = None,
        files: str | os.PathLike[str] | None = None,
    ) -> None:
        generation = getattr(architecture, "name", None)
        if generation not in Architecture.__members__:
            raise CoralsimError(f"coralsim has no model of the architecture {architecture}; use Architecture.kM3")
        self._has_zvt = generation == "kM4"
        self._settings = settings or {}
        self._options: dict[str, Any] = {"files": files, "on_output": _print}
        self._highmem = highmem_ld
        self._serves_htif = semihost_htif
        self.machine = Machine(self._config(highmem_ld), **self._options)
        self._warned_of: tuple[Diagnostic, ...] = ()
        self.result: Result | None = None
        self._lock = threading.Lock()
        self._halting = threading.Event()
        self._thread: threading.Thread | None = None
        self._failure: Exception | None = None

    def _config(self, highmem: bool) -> Config:
        if not self._has_zvt:
            return Config("coralnpu-highmem" if highmem else "coralnpu", self._settings)
        small_map = {} if highmem else {key: Config()[key] for key in MAP_KEYS}
        return Config("chip-vme", small_map | self._settings)

    def load_program(self, elf_path: str | os.PathLike[str], entry_point: int | None = None) -> None:
        """Breakpoints stay, and so does the memory that the file gives no contents. Registers and counts are reset."""
        self.halt()
        program = read_program(Path(elf_path), self._config(self._highmem), {}, ())
        config = self._config(self._highmem and not _is_linked_for_the_small_map(program))
        before, breakpoints = self.machine.snapshot(), set(self.machine.breakpoints)
        machine = self.machine if config == self.machine.config else Machine(config, **self._options)
        machine.load(program)
        machine.put_beneath(before)
        machine.breakpoints |= breakpoints
        if not self._serves_htif:
            machine.ignore_host_calls()
        if entry_point is not None:
            machine.registers["pc"] = entry_point
        self.machine, self.result, self._warned_of = machine, None, ()

    def run(self) -> None:
        """Start to run, and return at once."""
        if self._thread is not None and self._thread.is_alive():
            return
        self._halting.clear()
        self._thread = threading.Thread(target=self._run_in_slices, daemon=True)
        self._thread.start()

    def _run_in_slices(self) -> None:
        try:
            while not self._halting.is_set():
                with self._lock:
                    self.result = self.machine.run(None, until_cycle=(self.machine.cycles or 0) + _SLICE_CYCLES)
                if self.result.reason != "cycle":
                    return
                # Locks are not fair: without a pause, a thread that waits for this one might never get it.
                self._halting.wait(1e-5)
        except Exception as error:
            self._failure = error

    def wait(self) -> None:
        """Wait until the program ends, meets a breakpoint or is halted. A fault or a refused call gives a warning."""
        if self._thread is None:
            return
        try:
            self._thread.join()
        finally:
            self._halting.set()
        self._thread = None
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure
        self._warn()

    def _warn(self) -> None:
        earlier, self._warned_of = self._warned_of, self.result.diagnostics if self.result else ()
        for diagnostic in self._warned_of:
            if diagnostic not in earlier:
                warnings.warn(str(diagnostic), CoralsimWarning, stacklevel=3)

    def halt(self) -> None:
        self._halting.set()
        self.wait()

    def step(self, num_steps: int) -> int:
        """Return how many instructions were executed. A fault or a refused call gives a warning."""
        with self._lock:
            before = self.machine.instructions
            self.result = self.machine.step(num_steps, max_cycles=None)
            self._warn()
            return self.result.instructions - before

    def set_sw_breakpoint(self, address: int) -> None:
        with self._lock:
            self.machine.add_breakpoint(address)

    def clear_sw_breakpoint(self, address: int) -> None:
        with self._lock:
            self.machine.remove_breakpoint(address)

    def get_cycle_count(self) -> int:
        with self._lock:
            return self.machine.cycles or 0

    def read_memory(self, address: int, length: int) -> NDArray[numpy.uint8]:
        with self._lock:
            return self.machine.read(address, numpy.uint8, length)

    def write_memory(self, address: int, data: NDArray[Any]) -> None:
        if not isinstance(data, numpy.ndarray):
            raise TypeError("data must be a numpy array")
        with self._lock:
            self.machine.write(address, data)

    def write_word(self, address: int, data: numpy.uint32) -> None:
        if getattr(data, "dtype", None) != numpy.uint32:
            raise TypeError("data must be a numpy uint32")
        self.write_memory(address, numpy.reshape(data, 1))

    def write_ptr(self, address: int, ptr_address: int) -> None:
        self.write_word(address, numpy.uint32(int(ptr_address) & 0xFFFFFFFF))

    def read_register(self, name: str) -> str:
        """The value in hex."""
        with self._lock:
            value = self.machine.registers[name]
        return hex(int.from_bytes(value, "little") if isinstance(value, bytes) else value)

    def write_register(self, name: str, value: int) -> None:
        """Registers have 32 bits, and take the low ones of a wider value."""
        if not isinstance(name, str):
            raise TypeError(f"Register name must be a string, got {type(name).__name__}")
        if not isinstance(value, int):
            raise TypeError(f"Register value must be an integer, got {type(value).__name__}")
        with self._lock:
            is_vector = isinstance(self.machine.registers[name], bytes)
            self.machine.registers[name] = (value % 2**128).to_bytes(16, "little") if is_vector else value % 2**32

    def get_elf_entry_and_symbol(
        self, filename: str | os.PathLike[str], symbol_names: Iterable[str] | None = None
    ) -> tuple[int, dict[str, int]]:
        """The entry point, and each named symbol's address: 0 if there is no such symbol."""
        program = load_elf(filename)
        found = {name: program.find_symbol(name) for name in symbol_names or ()}
        return program.entry, {name: symbol.address if symbol else 0 for name, symbol in found.items()}


def _is_linked_for_the_small_map(program: Program) -> bool:
    return any(Config().dtcm.holds(section.address) for section in data_sections(program))


def _print(data: bytes) -> None:
    sys.stdout.write(data.decode(errors="replace"))
