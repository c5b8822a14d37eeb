"""What coralsim's own tools ask about a machine. Nothing here changes it, and none of it is a stable interface."""

from typing import Any

from coralsim.config.devices import device_at
from coralsim.core.hart import WAITING
from coralsim.core.instruction import Instruction
from coralsim.engines.dma import read_chain
from coralsim.events import Operands
from coralsim.machine.execution import Execution
from coralsim.machine.float_abi import uses_float_registers
from coralsim.machine.result import Diagnostic
from coralsim.memory.memory import BUS_ERROR, UNMAPPED

_STACK_POINTER = 2


class Inspection:
    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._hart = execution.runner.hart
        self._memory = execution.runner.memory
        self._engines = execution.runner.engines

    # The core.

    @property
    def findings(self) -> tuple[Diagnostic, ...]:
        """All that has been reported in this run, without the fault that ended it."""
        return self._execution.diagnostics

    @property
    def now(self) -> int:
        """The cycle of the instruction that an observer is being told of."""
        return self._hart.cycle

    @property
    def stack_pointer(self) -> int:
        return self._hart.read_x(_STACK_POINTER)

    @property
    def is_asleep(self) -> bool:
        """Whether it waits in a `wfi`."""
        return self._hart.state == WAITING

    @property
    def trap_message(self) -> str:
        """What caused the latest trap."""
        return self._hart.trap_message

    def tile(self, number: int, element_bits: int) -> bytes:
        """The rows of one of Zvt's tiles."""
        assert self._hart.tiles is not None
        return self._hart.tiles.read(number, element_bits)

    # Memory and code.

    def word_at(self, address: int) -> int | None:
        """None if there is no memory. No device sees the access."""
        word = self._memory.peek(address, 4)
        return None if word == BUS_ERROR else word

    def instruction_at(self, address: int) -> Instruction:
        return self._execution.runner.decoder.at(address)

    def uses_float_registers(self, function: int, abi: str | None = None) -> bool:
        """Whether this function's floats are passed and returned in fa0 and on."""
        return uses_float_registers(self._execution.program, self._memory, function, abi)

    def bank_of(self, address: int) -> int:
        return self._engines.arbiter.bank_of(address)

    def is_in_device(self, address: int, size: int) -> bool:
        if size > 0 and (added := self._engines.devices.added_at(address)):
            return address + size <= added.behaviour.end
        device = device_at(address)
        if device is None or size <= 0 or not device.holds(address + size - 1):
            return False
        return self._memory.region(address) == UNMAPPED and self._engines.devices.answers(address + size - 1)

    @property
    def memory_map(self) -> str:
        """The regions and their addresses, for a message."""
        return self._memory.describe_map()

    # The engines and the plug-ins.

    def agent_name(self, agent: int) -> str:
        """The name of the engine or device that events know by this number."""
        return self._engines.name_of(agent)

    def descriptor_chain(self, address: int, most: int) -> list[dict[str, Any]]:
        return [descriptor.describe() for descriptor in read_chain(self._memory, address, most)]

    def dma_completed_after(self, jobs: int) -> int:
        """What DMA_COMPLETED shows once this many jobs have finished. The program may have set the count."""
        return (jobs + self._engines.completed_offset) % (1 << 32)

    @property
    def matrix_operands(self) -> Operands:
        """The operands of the running job, or else those that the engine's registers describe."""
        matrix = self._engines.matrix
        running = matrix.jobs[0].operands if matrix.jobs else None
        return running or Operands(self._engines.matrix_mode, list(matrix.registers))

    @property
    def plugin_variables(self) -> dict[str, Any] | None:
        """None if the machine has no plug-in."""
        plugins = self._execution.plugins
        return None if plugins is None else plugins.variables()

    def device_registers(self, name: str) -> dict[str, int]:
        assert self._execution.plugins is not None
        return self._execution.plugins.devices[name].registers()
