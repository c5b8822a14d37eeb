"""An observer that stops a guest at its first access outside what it was given."""

from collections.abc import Sequence

from coralsim.errors import CoralsimError
from coralsim.events import HOST, Observer
from coralsim.machine import Machine
from coralsim.machine.calls import MARGIN_BYTES, declared_stack_top
from coralsim.testing.arguments import Placed


class Fence(Observer):
    def __init__(
        self, machine: Machine, placed: Sequence[Placed], argument_count: int, symbols: Sequence[str], is_shell: bool
    ) -> None:
        super().__init__()
        self._machine = machine
        self._placed = placed
        config, program = machine.config, machine.program
        self._dram_start = 1 << 32 if is_shell else config.extmem.start
        # A call leaves the arguments that have no register just above the stack pointer.
        declared = declared_stack_top(program)
        self._stack_top = declared.address if declared else machine.inspect.stack_pointer + 4 * argument_count
        own = [(each.address, each.address + each.size) for each in program.sections if is_shell and each.writable]
        for name in symbols:
            symbol = program.symbol(name)
            if not symbol.size:
                raise CoralsimError(f"the program states no size for {name}; add `.size {name}, . - {name}` after it")
            own.append((symbol.address, symbol.address + symbol.size))
        self._writable = own + [(each.address, each.end) for each in placed if each.is_result]
        self._readable = [(each.address, each.end) for each in placed] + own + [(config.itcm.start, config.itcm.end)]

    def on_access(self, cycle: int, agent: int, pc: int, address: int, size: int, is_write: bool) -> None:
        end = address + size
        if address < self._dram_start:
            for low, high in self._writable if is_write else self._readable:
                if low <= address and end <= high:
                    return
            if agent == HOST or 0 < self._machine.inspect.stack_pointer <= address and end <= self._stack_top:
                return
        if not self.stop_requested:
            name = self._machine.inspect.agent_name(agent)
            access = f"the {name} {'wrote' if is_write else 'read'} {size} byte{'s' * (size != 1)}"
            message = f"{access} at {address:#x}, {self._locate(address, end)}"
            self._machine.report("outside-buffers", message, pc, cycle=cycle)
            self.stop()

    def _locate(self, address: int, end: int) -> str:
        if address >= self._dram_start:
            return "which is outside the TCMs; a kernel leaves DRAM to its shell, and shell=True says that this is one"
        for each in self._placed:
            if each.address <= address and end <= each.end:
                return f"in {each.name}, an input; if it may, pass it as InOut or Output"
        for each in sorted(self._placed, key=lambda each: (each.address > address, abs(each.address - address))):
            if each.address <= address < each.end + MARGIN_BYTES:
                return f"up to byte {end - 1 - each.address:,} of {each.name}, which has {len(each.content):,}"
            if each.address - MARGIN_BYTES <= address < each.address:
                return f"which is byte {address - each.address} of {each.name}"
        if found := self._machine.program.symbol_at(address):
            return f"in {found[0].name}; if it may, pass also=[{found[0].name!r}]"
        return "which is in none of its arrays"
