"""What an interrupt tells the program.

An interrupt comes whether or not the program waits for it. What a handler sees therefore reaches the code that it
interrupted only through a wfi, through the values that the handler changed, or through a job that follows it. Where we
cannot tell what a handler changed, all that it saw counts.
"""

from typing import Any, Final, final

from mypy_extensions import i64

from coralsim.check.live.knowledge import MOST_FOLLOWED, Knowledge, Stored, other_engine
from coralsim.check.live.values import ZERO, Changed, Value, once_finished
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.engines.engine import Engine, restore_fields, save_fields
from coralsim.engines.engines import Engines
from coralsim.events import DMA, MATRIX
from coralsim.isa import csrs, kinds

_SAVED: Final = "handled_dma handled_matrix just_woken source_unknown registers_before"


@final
class Interrupts:
    def __init__(self, hart: Hart, engines: Engines, knowledge: Knowledge) -> None:
        self._hart: Final = hart
        self._engines: Final = engines
        self._knowledge: Final = knowledge
        # The jobs that handlers have seen finish.
        self.handled_dma: i64 = 0
        self.handled_matrix: i64 = 0
        self.just_woken = False
        self.source_unknown = False  # either engine may have raised the last interrupt
        # How things stood before the present handler: the registers, and the memory that it has stored to.
        self.registers_before: list[Value] = []
        self._memory_before: dict[int, Stored] = {}

    def seen_anywhere(self, engine: i64) -> i64:
        return max(self._knowledge.seen(engine), self.handled_dma if engine == DMA else self.handled_matrix)

    def on_wake(self) -> None:
        self._learn_from_line()
        self.just_woken = True

    def on_trap(self, is_interrupt: bool) -> None:
        knowledge = self._knowledge
        awaited = self.just_woken or knowledge.provisional
        knowledge.confirm()
        if is_interrupt:
            if not awaited:
                self.registers_before = [knowledge.register(number) for number in range(32)]
                self._memory_before = {}
                knowledge.begin_provisional()
            self._learn_from_line()
        knowledge.look_ahead()

    def on_status_read(self, engine: i64, value: i64) -> None:
        """If it was not this engine that interrupted, it was the other."""
        if self.source_unknown:
            self.source_unknown = False
            other = self._engine(other_engine(engine))
            if value & csrs.DONE_BIT == 0 and other.done:
                self._knowledge.learn(other.agent, other.finished)

    def on_store_by_handler(self, address: i64, size: i64) -> None:
        first = self._memory_before.get(address)
        is_simple = (address & 3) + size <= 4 and (first is None or first.size == size)
        if not is_simple or len(self._memory_before) >= MOST_FOLLOWED:
            self._knowledge.confirm()
        elif first is None:
            self._memory_before[address] = Stored(address, size, self._knowledge.in_memory(address, size))

    def concerns(self, kind: i64) -> bool:
        """Whether `follow` must be shown the instruction that has just run."""
        return kind == kinds.CSR or kind == kinds.MRET or self.just_woken

    def follow(self, instruction: Instruction) -> None:
        self.just_woken = False
        knowledge = self._knowledge
        if instruction.csr == csrs.MIP and (source := self._source()) is not None:
            knowledge.incoming = once_finished(ZERO, self._hart.mip, source.agent, source.finished)
        if not knowledge.provisional:
            return
        if instruction.kind == kinds.MRET:
            self._return()
        elif instruction.kind == kinds.CSR and instruction.rd == 0:
            # A handler can send word through the core's own CSRs too, or return elsewhere.
            if not csrs.DMA_CTRL <= instruction.csr < csrs.MCYCLE:
                knowledge.confirm()

    def _engine(self, agent: i64) -> Engine:
        return self._engines.dma if agent == DMA else self._engines.matrix

    def _may_interrupt(self, engine: Engine) -> bool:
        return engine.interrupts and (engine.done or engine.started > self.seen_anywhere(engine.agent))

    def _only_engines_interrupt(self) -> bool:
        return self._engines.interrupting and self._engines.devices.pending() & self._hart.mie == 0

    def _source(self) -> Engine | None:
        """The engine that holds the line up, if the program can know that it is not the other."""
        dma, matrix = self._engines.dma, self._engines.matrix
        if not self._only_engines_interrupt() or self._may_interrupt(dma) == self._may_interrupt(matrix):
            return None
        return dma if self._may_interrupt(dma) else matrix

    def _learn_from_line(self) -> None:
        source = self._source()
        self.source_unknown = source is None and self._only_engines_interrupt()
        if source is not None:
            self._knowledge.learn(source.agent, source.finished)

    def _return(self) -> None:
        knowledge = self._knowledge
        dma, matrix = knowledge.dma, knowledge.matrix
        self.handled_dma, self.handled_matrix = self.seen_anywhere(DMA), self.seen_anywhere(MATRIX)
        knowledge.take_back()
        for number in range(i64(1), 32):
            value = _change(self.registers_before[number], knowledge.register(number), dma, matrix)
            knowledge.set_register(number, value)
        for before in self._memory_before.values():
            value = _change(before.value, knowledge.in_memory(before.address, before.size), dma, matrix)
            knowledge.set_memory(Stored(before.address, before.size, value))

    def save(self) -> tuple[Any, ...]:
        return save_fields(self, _SAVED), self._memory_before.copy()

    def restore(self, state: tuple[Any, ...]) -> None:
        restore_fields(self, _SAVED, state[0])
        self._memory_before = state[1].copy()


def _change(before: Value, after: Value, dma: i64, matrix: i64) -> Value:
    return before if before.actual == after.actual else Changed(before, after, dma, matrix)
