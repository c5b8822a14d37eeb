"""Trips of a loop, taken down as they run, and timed again on a model of their own with something left out.

What a change saves is thus measured by the rules that gave the cycles, and not by a second table of latencies.
"""

from collections.abc import Mapping
from typing import Final, final

from librt.vecs import append
from mypy_extensions import i64

from coralsim.core.code import Code
from coralsim.core.decoder import decode
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.arbiter import Arbiter
from coralsim.isa.operands import RD
from coralsim.timing.addresses import Addresses
from coralsim.timing.deferred import Deferred
from coralsim.timing.demand import Demand
from coralsim.timing.demands import Demands
from coralsim.timing.model import Interval, Model
from coralsim.timing.operation import Operation
from coralsim.timing.targets import Targets
from coralsim.timing.vector import uop as uops

NO_UNIT: Final = -1

_LUI: Final = 0x37
# Enough to fill every queue.
_WARM_UP_INSTRUCTIONS: Final = 128
_TIMED_INSTRUCTIONS: Final = 512


@final
class Performance:
    """One execution of an instruction. `unit` is from `vector.uop`; `reads` and `writes` mask vector registers."""

    def __init__(self, operation: Operation, demand: Demand) -> None:
        self.operation: Final = operation
        self.demand: Final = demand
        self.instruction: Final = operation.instruction
        self.unit: Final[i64] = uops.unit_of(demand.uops[0]) if len(demand.uops) > 0 else i64(NO_UNIT)
        self.reads: i64 = 0
        self.writes: i64 = 0
        for uop in demand.uops:
            self.reads |= uop >> uops.READS_SHIFT
            self.writes |= uops.writes_of(uop)

    def left_out(self) -> "Performance":
        """It still takes its place in the fetch and in a lane."""
        instruction = self.instruction
        filler = decode(instruction.pc, _LUI | RD.encode(RD.decode(instruction.word)))
        return Performance(Operation(filler), Demand())

    def not_waiting_for(self, registers: i64) -> "Performance":
        return self._without_bits(registers << uops.READS_SHIFT)

    def needing_no_port(self) -> "Performance":
        return self._without_bits(3 << uops.PORTS_SHIFT)

    def _without_bits(self, bits: i64) -> "Performance":
        if self.unit == NO_UNIT:
            return self
        demand = Demand()
        demand.access = self.demand.access
        for uop in self.demand.uops:
            demand.uops = append(demand.uops, uop & ~bits)
        return Performance(self.operation, demand)


@final
class Rehearsal:
    def __init__(self, config: Mapping[str, int], hart: Hart, code: Code) -> None:
        self._config: Final = config
        self._code: Final = code
        self._deferred: Final = Deferred(config)
        self._demands: Final = Demands(hart, Targets(config), Addresses(Arbiter(config)), self._deferred)
        self._operations: Final[dict[Instruction, Operation]] = {}

    def expect(self, instruction: Instruction) -> Operation:
        """Call before it executes."""
        operation = self._operations.get(instruction)
        if operation is None:
            operation = self._operations[instruction] = Operation(instruction)
        if operation.reads_operands:
            self._demands.read_operands(operation)
        return operation

    def take_down(self, operation: Operation) -> Performance:
        """Call straight after it has executed."""
        demand = self._demands.demand(operation, self._demands.key(operation, operation.instruction.pc))
        self._deferred.clear()
        return Performance(operation, self._demands.whole_demand(operation) if demand.is_deferred else demand)

    def cycles_a_round(self, performances: list[Performance]) -> float:
        """In the steady state of repeating them for ever. The last must lead to the first."""
        model = Model(self._config, self._code)
        model.go_to(performances[0].instruction.pc)
        self._repeat(model, performances, 1 + _WARM_UP_INSTRUCTIONS // len(performances))
        rounds: i64 = 1 + _TIMED_INSTRUCTIONS // len(performances)
        return int(self._repeat(model, performances, rounds)) / int(rounds)

    def _repeat(self, model: Model, performances: list[Performance], rounds: i64) -> i64:
        interval = Interval()
        for _ in range(rounds):
            for each in performances:
                model.wait(each.operation, interval)
                model.dispatch(each.operation, each.demand)
        return interval.cycles
