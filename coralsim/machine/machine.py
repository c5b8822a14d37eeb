"""The machine as users and tools drive it."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import coralsim
from coralsim.config import Config, load_config
from coralsim.config.config import with_plugins
from coralsim.core.bits import signed
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import HALTED, Hart
from coralsim.engines.engines import Engines
from coralsim.engines.plic import LAST_LINE
from coralsim.errors import CoralsimError, CoralsimWarning, suggest
from coralsim.events import Observer
from coralsim.machine.arrays import bytes_of, read_array
from coralsim.machine.calls import CallResult, as_buffer, set_up_call
from coralsim.machine.companion import Companion
from coralsim.machine.early_inputs import BssClearing, bss_around, may_clear_bss_unseen
from coralsim.machine.element_types import require_matching_elements
from coralsim.machine.endings import Ending
from coralsim.machine.execution import FOREVER, Execution
from coralsim.machine.guest_files import GuestFiles
from coralsim.machine.inspection import Inspection
from coralsim.machine.loader import Defines, Folders, Source, copy_into, fitting_config, made_for, read_program
from coralsim.machine.places import Where, find_place
from coralsim.machine.registers import Registers, is_float
from coralsim.machine.result import Diagnostic, Result, Severity
from coralsim.machine.snapshot import Snapshot, damaged, read_snapshot
from coralsim.memory.memory import Memory
from coralsim.program import Program
from coralsim.program.firmware import Heap, note_constructed, pending_constructors
from coralsim.timing.causes import NAMES
from coralsim.timing.pipeline import CorePipeline

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from coralsim.hardware.plugin import Source as PluginSource

DEFAULT_MAX_CYCLES = 20_000_000_000
# How long a trial run waits for start-up code to clear .bss.
_START_UP_INSTRUCTIONS, _CLEARING_INSTRUCTIONS_A_BYTE = 10_000, 5


class Machine:
    """A CoralNPU with its memory and engines. Machines share nothing.

    `config` is a preset's name, a machine file or a `Config`, and `settings` go on top. With no `config`, a
    compiled network gets the machine that it was made for, and an ELF file that needs coralnpu-highmem gets that.

    A `functional` machine has no timing: its engines finish at once, and its counts of cycles are None. The guest can
    open files only inside the folder `files`, and reads `stdin` as its standard input. `on_output` is given each piece
    of its output as it appears. `plugins` add instructions and devices: each is a Python file, a module, or a function
    or class that `coralsim.hardware` has decorated.
    """

    def __init__(
        self,
        config: str | os.PathLike[str] | Config | Mapping[str, object] | None = None,
        settings: Mapping[str, object] | None = None,
        *,
        plugins: "Collection[PluginSource]" = (),
        functional: bool = False,
        files: str | os.PathLike[str] | None = None,
        stdin: bytes = b"",
        on_output: Callable[[bytes], None] | None = None,
    ) -> None:
        if coralsim._UNCOMPILED_BECAUSE and not os.environ.get("CORALSIM_UNCOMPILED"):
            _warn(f"running uncompiled, many times slower, because {coralsim._UNCOMPILED_BECAUSE}")
        if isinstance(config, Mapping) and not isinstance(config, Config):
            settings = {**config, **(settings or {})}
            config = None
        self.breakpoints: set[int] = set()
        self._functional = functional
        self._files = GuestFiles(files)
        self._stdin = stdin
        self._on_output = on_output
        self._observers: list[Observer] = []
        self._companions: list[Companion] = []
        # The address and size of each write since the load, for as long as nothing else has changed memory.
        self._written: set[tuple[int, int]] | None = set()
        self._may_switch_preset = config is None
        if self._may_switch_preset:
            settings, plugins = with_plugins(settings or {}, plugins), ()
        self._settings = dict(settings or {})
        self._wanted_config = load_config(config, settings, plugins=plugins)
        self._build(self._wanted_config)
        self._loaded = self._execution.blank
        self._loaded_from_program = True

    def _build(self, config: Config) -> None:
        self._execution = Execution(config, self._functional, self._files, self._companions)
        self._inspection = Inspection(self._execution)
        self._execution.host.input = self._stdin
        self._execution.host.on_output = self._on_output
        self._connect_observers()

    def load(self, source: Source, *, defines: Defines | None = None, include_dirs: Folders = ()) -> Program:
        """Reset, and load an ELF, assembly, C or C++ file, text, files to link, an ELF image or a `Program`."""
        program = read_program(source, self._wanted_config, defines or {}, include_dirs, self._may_switch_preset)
        recorded = made_for(program, self._settings) if self._may_switch_preset else None
        config = fitting_config(program, recorded or self._wanted_config, self._may_switch_preset)
        if config != self.config:
            self._build(config)
        execution = self._execution
        execution.restore(execution.blank)
        copy_into(self.memory, program, config)
        execution.use_program(program)
        execution.host.deliver_again()
        self.hart.pc = program.entry
        self.breakpoints.clear()
        self._loaded = execution.snapshot()
        self._loaded_from_program = True
        self._begin_again(set())
        return program

    def reset(self) -> None:
        """Go back to just after `load`, memory included. Breakpoints and observers stay."""
        self._execution.restore(self._loaded)
        self._execution.host.deliver_again()
        self._begin_again(set() if self._loaded_from_program else None)

    def restart(self) -> None:
        """Go back to the program's entry with a reset core and counters, on memory as it is."""
        self._execution.restart_at(self.program.entry)
        for companion in self._companions:
            companion.on_call([])

    def _begin_again(self, written: set[tuple[int, int]] | None) -> None:
        self._written = written
        for companion in self._companions:
            companion.begin(written)

    # Memory and registers.

    def address_of(self, where: Where) -> int:
        """The address of `"symbol"`, `"symbol+16"`, `"0x10000"` or an integer."""
        return find_place(self.program, where).address

    def write(self, where: Where, data: Any) -> None:
        """Write a NumPy array or bytes. More than the symbol's size is refused, as is another element type."""
        content = bytes_of(data)
        address, room = find_place(self.program, where)
        if room is not None and len(content) > room:
            raise CoralsimError(f"cannot write {len(content):,} bytes to {where}, which has room for {room:,}")
        if isinstance(where, str):
            require_matching_elements(self.program, address, data)
        self._write(address, content)
        self._execution.hold_if_early(address, content)

    def _write(self, address: int, content: bytes) -> None:
        if self.inspect.is_in_device(address, len(content)):
            self.engines.devices.write(address, content, self._execution.runner.cycles)
            self._execution.runner.port.review_devices()
            return
        self.memory.write(address, content)
        if self._written is not None:
            self._written.add((address, len(content)))
        for companion in self._companions:
            companion.on_write(address, len(content))

    def read_bytes(self, where: Where, size: int | None = None) -> bytes:
        """A copy of memory. With no size, it has the whole symbol."""
        address, size = self.address_of(where), self._size_of(where) if size is None else size
        if self.inspect.is_in_device(address, size):
            return self.engines.devices.read(address, size, self._execution.runner.cycles, True)
        return self.memory.read(address, size)

    def set_interrupt_line(self, line: int, raised: bool = True) -> None:
        """Raise or lower one of the PLIC's lines, which are numbered from 1."""
        if not 1 <= line <= LAST_LINE:
            raise CoralsimError(f"the PLIC has the lines 1 to {LAST_LINE}, and no line {line}")
        self.engines.devices.plic.set_line(line, bool(raised))
        self._execution.runner.port.review_devices()

    def read(
        self, where: Where, dtype: "DTypeLike" = "uint8", shape: int | Sequence[int] | None = None
    ) -> "NDArray[Any]":
        """A copy of memory as an array. With no shape, the whole symbol in one dimension."""
        whole_size = self._size_of(where) if shape is None else 0
        return read_array(lambda size: self.read_bytes(where, size), dtype, shape, whole_size)

    def _size_of(self, where: Where) -> int:
        room = find_place(self.program, where).room
        if room is None:
            raise CoralsimError(f"the program states no size for {where}: say how much to read")
        return room

    @property
    def registers(self) -> Registers:
        return Registers(self._execution.runner, self.config.additions.csrs if self.config.additions else {})

    @property
    def plugin_state(self) -> Any:
        """The `state` that the instructions of its plug-ins are given."""
        if self._execution.plugins is None:
            raise CoralsimError("the machine has no plug-in")
        return self._execution.plugins.state

    def device(self, name: str) -> Any:
        """The instance of the device that a plug-in's class of this name declares."""
        devices = self._execution.plugins.devices if self._execution.plugins else {}
        if name not in devices:
            raise CoralsimError(f"the machine has no device {name!r}{suggest(name, devices)}")
        return devices[name].device

    # Running.

    def run(
        self,
        max_cycles: int | None = DEFAULT_MAX_CYCLES,
        *,
        until_cycle: int | None = None,
        progress: Callable[[], None] | None = None,
    ) -> Result:
        """Run to the program's end, a breakpoint, an observer's stop, or the start of cycle `until_cycle`.

        Both counts are from the program's start, and `max_cycles=None` is no limit. `progress` is called many times a
        second. Ctrl-C raises KeyboardInterrupt between two instructions, and the run can go on.
        """
        until = FOREVER + 1 if until_cycle is None else _count(until_cycle, "until_cycle")
        return self._run(FOREVER, until, max_cycles, progress)

    def step(self, count: int = 1, max_cycles: int | None = DEFAULT_MAX_CYCLES) -> Result:
        """Execute `count` instructions, or fewer if the run ends or stops first."""
        return self._run(min(_count(count, "the count of steps"), FOREVER - 1), FOREVER + 1, max_cycles, None)

    def _run(self, count: int, until: int, max_cycles: int | None, progress: Callable[[], None] | None) -> Result:
        if self.program is self._execution.blank.program and self.memory.peek(self.pc, 4) == 0:
            raise CoralsimError("no program is loaded: call load() first")
        if self.pc == self.program.entry and self.program.find_symbol("__no_main"):
            raise CoralsimError(f"{self.program.name} has no main: add one, or run its functions with Machine.call()")
        self._require_inputs_to_survive()
        limit = FOREVER if max_cycles is None else _count(max_cycles, "max_cycles")
        self._written = None
        self.engines.host_is_awake = until <= limit
        try:
            return self._execution.run(count, until, limit, self.breakpoints, progress)
        finally:
            self.engines.host_is_awake = False

    def _require_inputs_to_survive(self) -> None:
        """Refuse a run whose start-up code would wipe an input, if it has no `main` at which to write that again."""
        inputs = [each for each in self._execution.early_inputs if any(each.content)]
        if not (inputs and may_clear_bss_unseen(self.program)):
            return
        places = {bss_around(each, self.program, self.config.dtcm): each.address for each in reversed(inputs)}
        for section, place in places.items():
            if section is None:
                continue
            trial, clearing = Machine.from_snapshot(replace(self.snapshot(), _early_inputs=())), BssClearing(section)
            trial.attach(clearing)
            to_clear = section.size if self.program.sections else self.config.dtcm.size
            trial.step(_START_UP_INSTRUCTIONS + _CLEARING_INSTRUCTIONS_A_BYTE * to_clear)
            if clearing.is_complete and not trial.read_bytes(section.address, section.size & -4).strip(b"\0"):
                raise CoralsimError(
                    f"the input at {self.program.describe(place)} would be lost: {self.program.name} clears "
                    f"{section.name} before it reads it, and has no symbol `main` at which coralsim could write the "
                    "input again. Put it in .data"
                )

    def add_breakpoint(self, where: Where) -> int:
        """Stop before the instruction there. Return its address, which is now in `breakpoints`."""
        address = self.address_of(where)
        if address % 4 or self.config.region_at(address) is None:
            raise CoralsimError(f"there can be no instruction at {address:#x} to stop at")
        self.breakpoints.add(address)
        return address

    def remove_breakpoint(self, where: Where) -> None:
        self.breakpoints.discard(self.address_of(where))

    def call(
        self, function: Where, *arguments: Any, max_cycles: int | None = DEFAULT_MAX_CYCLES, abi: str | None = None
    ) -> CallResult:
        """Run one function, without the start-up code, on a reset core and on memory as it is.

        An argument is an integer, a float, an array, or a `Buffer` that says where its array goes. An array is passed
        as its address, and is afterwards updated in place unless it is read-only. If coralsim built the program
        with its libraries, the first call is preceded by the static constructors, which are not counted.

        `abi` is "ilp32", or "ilp32f" for floats in fa0 and on. Without it, that is what the ELF file states, and
        assembly gets "ilp32f" if it reads one of those registers before it writes it.
        """
        words = self.prepare_call(function, *arguments, abi=abi)
        buffers = [(as_buffer(argument), word) for argument, word in zip(arguments, words, strict=True)]
        result = self.run(max_cycles)
        for buffer, address in buffers:
            array = None if buffer is None else buffer.array
            if isinstance(array, bytearray):
                array[:] = self.read_bytes(address, len(array))
            elif array is not None and hasattr(array, "flags") and array.flags.writeable:
                array[...] = self.read(address, array.dtype, array.shape)
        value = signed(self.registers["a0"]) if self._execution.has_returned else None
        return CallResult(**vars(result), value=value, arguments=words)

    def prepare_call(self, function: Where, *arguments: Any, abi: str | None = None) -> tuple[int, ...]:
        """The first half of `call`, to be followed by `run` or `step`. Return the word passed for each argument."""
        execution = self._execution
        address = self.address_of(function)
        may_matter = abi is not None or any(as_buffer(each) is None and is_float(each) for each in arguments)
        hard_float = may_matter and self.inspect.uses_float_registers(address, abi)
        self._construct()
        execution.restart_at(address)
        execution.calling = True
        self._written = None
        placed = []

        def place(address: int, content: bytes) -> None:
            self._write(address, content)
            placed.append((address, len(content)))

        words = set_up_call(execution.runner, self.config, self.program, arguments, place, hard_float)
        for companion in self._companions:
            companion.on_call(placed)
        return words

    def _construct(self) -> None:
        execution = self._execution
        if not (constructors := pending_constructors(self.program, self.memory)):
            return
        execution.runner.observe([], False, False)
        try:
            for constructor in constructors:
                execution.restart_at(constructor)
                execution.calling = True
                set_up_call(execution.runner, self.config, self.program, (), self._write)
                result = execution.run(FOREVER, FOREVER + 1, DEFAULT_MAX_CYCLES, set(), None)
                if not execution.has_returned:
                    why = result.diagnostics[-1] if result.diagnostics else result.reason
                    raise CoralsimError(f"a static constructor of {self.program.name} did not return: {why}")
        finally:
            self._connect_observers()
        note_constructed(self.program, self.memory)
        if heap := Heap.of(self.program, self.memory):
            for companion in self._companions:
                companion.on_write(heap.start, heap.used)

    # Snapshots.

    def snapshot(self) -> Snapshot:
        snapshot = self._execution.snapshot()
        snapshot._companions.update({companion: companion.save() for companion in self._companions})
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        """Go to a snapshot of this machine, or of one with the same settings. Observers are not told."""
        if missing := [each.name for each in snapshot.config.plugins if each not in self.config.plugins]:
            raise CoralsimError(f"the snapshot needs the plug-in {missing[0]}, as it was when the snapshot was taken")
        if snapshot.config != self.config or (snapshot.cycles is None) != self._functional:
            raise CoralsimError(
                "the snapshot is of a machine with other settings; Machine.from_snapshot() builds the one that it needs"
            )
        self._execution.restore(snapshot)
        self._written = None
        for companion in self._companions:
            if companion in snapshot._companions:
                companion.restore(snapshot._companions[companion])
            else:
                companion.begin(None)

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot | str | os.PathLike[str], **options: Any) -> "Machine":
        """A new machine at a snapshot or a saved one, to which `reset` then returns. `options` go to `Machine`.

        A file only names its plug-ins, so they have to be among the options.
        """
        plugins = options.pop("plugins", ())
        state = snapshot if isinstance(snapshot, Snapshot) else read_snapshot(snapshot, plugins)
        machine = cls(state.config, functional=state.cycles is None, **options)
        machine._loaded, machine._loaded_from_program = state, False
        try:
            machine.reset()
        except (LookupError, OverflowError, TypeError, ValueError) as error:
            raise damaged(str(snapshot), error) from None
        if "pipeline" not in state._state and state.cycles:
            _warn(f"{snapshot} is from another timing model, so the pipeline starts empty: a few cycles may differ")
        return machine

    # Observing.

    def attach(self, observer: Observer) -> None:
        if observer not in self._observers:
            observer.stop_requested = False
            self._observers.append(observer)
            self._connect_observers()

    def detach(self, observer: Observer) -> None:
        if observer in self._observers:
            self._observers.remove(observer)
            self._connect_observers()

    def _connect_observers(self) -> None:
        # Reporting the core's accesses and stalls takes them off the fast path, so it happens only if someone listens.
        accesses = any(type(observer).on_access is not Observer.on_access for observer in self._observers)
        stalls = any(type(observer).on_stall is not Observer.on_stall for observer in self._observers)
        self._execution.runner.observe(list(self._observers), accesses, stalls)

    def report(
        self, kind: str, message: str, pc: int, severity: Severity = "error", cycle: int | None = None, **details: Any
    ) -> Diagnostic:
        """Add a finding to this run's results. `details` must be data that JSON can hold."""
        when = self.hart.cycle if cycle is None else cycle
        diagnostic = self._execution.diagnose(kind, message, pc, severity, when, details)
        self._execution.diagnostics += (diagnostic,)
        return diagnostic

    # Where the run stands.

    @property
    def config(self) -> Config:
        return self._execution.config

    @property
    def program(self) -> Program:
        return self._execution.program

    @property
    def pc(self) -> int:
        return self.hart.pc

    @property
    def cycles(self) -> int | None:
        """The cycles from the first dispatch through the latest, or None on a functional machine."""
        return self._execution.cycles

    @property
    def instructions(self) -> int:
        return self.hart.instructions

    @property
    def finished(self) -> bool:
        """Whether the program has halted or faulted."""
        return self.hart.state >= HALTED

    @property
    def result(self) -> Result:
        return self._execution.standing()

    def describe_engines(self) -> dict[str, Any]:
        """The state and the counters of the DMA, the matrix engine, plug-ins' devices and the banks, as plain data."""
        return self.engines.describe(self._execution.runner.cycles)

    # What coralsim's own tools ask of it. This is not a stable interface.

    @property
    def inspect(self) -> Inspection:
        return self._inspection

    def count_stalls(self) -> None:
        """Count stalls from now on, for `stall_cycles`. That costs less than an observer does."""
        self.pipeline.count_stalls()

    def stall_cycles(self) -> Counter[str]:
        """The stalls that were counted, by cause."""
        return Counter(dict(zip(NAMES, self.pipeline.stall_cycles(), strict=True)))

    def clone(self, settings: Mapping[str, object]) -> "Machine":
        """A machine in this state and with these inputs, but with other timing settings and no observers."""
        state = replace(self.snapshot(), config=self.config.with_settings(settings))
        return Machine.from_snapshot(state, files=self._files.folder, stdin=self._stdin)

    @property
    def is_self_contained(self) -> bool:
        """Whether it cannot touch the host's files, so that a clone can run again with no side effect."""
        return self._files.folder is None

    @property
    def companions(self) -> tuple[Companion, ...]:
        return tuple(self._companions)

    def add_companion(self, companion: Companion) -> None:
        self._companions.append(companion)
        companion.begin(self._written)

    def remove_companion(self, companion: Companion) -> None:
        if companion in self._companions:
            self._companions.remove(companion)

    def put_beneath(self, earlier: Snapshot) -> None:
        """Bring back what memory held before the load, wherever the program has neither contents nor its .bss."""
        for address, page in earlier._pages.items():
            if self.config.region_at(address, len(page)):
                self.memory.write(address, page)
        for section in self.program.sections if earlier._pages else ():
            if section.name in (".bss", ".sbss"):
                self.memory.write(section.address, bytes(section.size))
        copy_into(self.memory, self.program, self.config)

    def ignore_host_calls(self) -> None:
        """Until the next load, `tohost` is plain memory."""
        self.memory.clear_watches()

    def give_up(self, kind: str, message: str, pc: int) -> None:
        """Turn the stop that an observer is asking for into a fault. The run can still go on from it."""
        self._execution.hopeless = Ending(kind, message, pc)

    # The parts, for the few modules that put an observer inside the core. `load` may replace them.

    @property
    def execution(self) -> Execution:
        return self._execution

    @property
    def hart(self) -> Hart:
        return self._execution.runner.hart

    @property
    def memory(self) -> Memory:
        return self._execution.runner.memory

    @property
    def engines(self) -> Engines:
        return self._execution.runner.engines

    @property
    def pipeline(self) -> CorePipeline:
        return self._execution.runner.pipeline

    @property
    def decoder(self) -> DecodeCache:
        return self._execution.runner.decoder


def _count(value: int, what: str) -> int:
    if value < 0:
        raise CoralsimError(f"{what} cannot be negative, and is {value}")
    return int(min(value, FOREVER))


def _warn(message: str) -> None:
    warnings.warn(message, CoralsimWarning, stacklevel=3)
